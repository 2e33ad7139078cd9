//! `ListTasks`: its order, its filters and its pages.

use serde_json::{Value, json};

use super::caller::{ASKS, Caller, Publisher, answer, each, message, with};
use crate::harness::assert_has;

/// Whom each listed task is about.
fn names_in(page: &Value) -> Value {
    each(&page["tasks"], "/history/0/parts/0/text")
}

/// Makes tasks whose statuses change last for Ada, and before that for Bob, Dan and Cy.
fn make_tasks(caller: &Caller) {
    let [ada, bob, ..] = [("Ada", "one"), ("Bob", "one"), ("Cy", "two"), ("Dan", "one")]
        .map(|(who, context)| caller.send(with(message(who), "contextId", context)));
    caller.result("CancelTask", json!({"id": bob["id"]}));
    caller.send(answer("Paris", &ada));
}

#[test]
fn tasks_are_filtered_and_the_latest_change_comes_first() {
    let publisher = Publisher::of(ASKS);
    let caller = publisher.caller();
    assert_eq!(
        caller.result("ListTasks", json!(null)),
        json!({"tasks": [], "nextPageToken": "", "pageSize": 50, "totalSize": 0})
    );
    make_tasks(&caller);
    let all = caller.result("ListTasks", json!({}));
    assert_eq!(names_in(&all), json!(["Ada", "Bob", "Dan", "Cy"]));
    assert_eq!(all["tasks"][0].get("artifacts"), None);

    let dans_time = all["tasks"][2]["status"]["timestamp"].as_str().unwrap();
    assert!(dans_time.len() == "2027-01-31T10:00:00.000Z".len() && dans_time.ends_with('Z'), "{dans_time}");
    let cases = [
        (json!({"contextId": "one"}), json!(["Ada", "Bob", "Dan"])),
        (json!({"status": "TASK_STATE_INPUT_REQUIRED"}), json!(["Dan", "Cy"])),
        (json!({"status": "TASK_STATE_INPUT_REQUIRED", "context_id": "two"}), json!(["Cy"])),
        (json!({"status": 5}), json!(["Bob"])),
        (json!({"status": "TASK_STATE_REJECTED"}), json!([])),
        (json!({"statusTimestampAfter": dans_time, "contextId": "one"}), json!(["Ada", "Bob", "Dan"])),
        (json!({"statusTimestampAfter": "2999-01-01T00:00:00+01:00"}), json!([])),
    ];
    for (params, names) in cases {
        let page = caller.result("ListTasks", params.clone());
        assert_eq!(
            (names_in(&page), &page["totalSize"]),
            (names.clone(), &json!(names.as_array().unwrap().len())),
            "{params}"
        );
    }

    let query = "/tasks?status=TASK_STATE_COMPLETED&includeArtifacts=true&historyLength=1";
    let completed: Value = caller.get(query).send().unwrap().json().unwrap();
    assert_eq!(
        completed["tasks"],
        json!([caller.result("GetTask", json!({"id": all["tasks"][0]["id"], "historyLength": 1}))])
    );
    let in_0_3: Value = caller.get("/v1/tasks").send().unwrap().json().unwrap();
    assert_eq!(each(&in_0_3, "/id"), each(&all["tasks"], "/id"));
}

#[test]
fn a_page_follows_on_from_the_last_whatever_has_been_added_or_deleted() {
    let publisher = Publisher::of(ASKS);
    let caller = publisher.caller();
    make_tasks(&caller);
    let first = caller.result("ListTasks", json!({"pageSize": 2}));
    assert_eq!((names_in(&first), &first["totalSize"]), (json!(["Ada", "Bob"]), &json!(4)));

    caller.send(message("Eve"));
    publisher.world.binex("clean runs --older-than 0").exits(0);
    let second = caller.result("ListTasks", json!({"pageSize": 2, "pageToken": first["nextPageToken"]}));
    assert_eq!(names_in(&second), json!(["Dan", "Cy"]));
    assert_eq!((&second["totalSize"], &second["nextPageToken"]), (&json!(3), &json!("")));
    assert_eq!(caller.error("GetTask", json!({"id": first["tasks"][0]["id"]}))["code"], -32001);
}

#[test]
fn a_query_that_is_out_of_range_is_refused() {
    let publisher = Publisher::of(ASKS);
    let queries = [
        "pageSize=0",
        "pageSize=101",
        "pageSize=1.5",
        "historyLength=-1",
        "status=working",
        "pageToken=x",
        "includeArtifacts=1",
        "statusTimestampAfter=noon",
    ];
    for query in queries {
        let response = publisher.caller().get(&format!("/tasks?{query}")).send().unwrap();
        assert_eq!(response.status(), 400, "{query}");
        let message = response.json::<Value>().unwrap()["error"]["message"].take();
        assert_has(&message, query.split('=').next().unwrap());
    }
}
