//! A task's life: its streams, its history, a restart, and what its caller may see and do.

use serde_json::{Value, json};

use super::caller::{ASKS, Caller, OTHER_KEY, Publisher, answer, each, message, with};
use crate::harness::{Mock, Reply, World, assert_has, eventually};

fn start(caller: &Caller, message: Value) -> Value {
    caller.result("SendMessage", json!({"message": message, "configuration": {"returnImmediately": true}}))["task"]
        .take()
}

fn texts_of(task: &Value) -> Value {
    each(&task["history"], "/parts/0/text")
}

#[test]
fn every_stream_has_the_same_updates_and_a_closed_one_affects_nothing() {
    let agent = Mock::agent();
    let world = World::with_agent(&agent, "nodes:\n  held: {agent: AGENT}\n  last: {agent: AGENT, depends_on: held}");
    let publisher = Publisher::serving(world, "[{path: w.yaml, name: greet}]");
    let caller = publisher.caller();
    let mut sent = caller.stream("SendStreamingMessage", json!({"message": message("go")}));
    let task = sent.next().unwrap()["result"]["task"].take();
    assert_eq!((&task["status"]["state"], texts_of(&task)), (&json!("TASK_STATE_WORKING"), json!(["go"])));
    let [kept, closed] = [(); 2].map(|()| {
        let mut stream = caller.stream("SubscribeToTask", json!({"id": task["id"]}));
        assert_eq!(stream.next().unwrap()["result"]["task"], task);
        stream
    });
    drop(closed);
    agent.release();

    let updates: Value = sent.collect();
    assert_eq!(kept.collect::<Value>(), updates);
    let remarks = json!(["Steps completed: 1.", "Steps completed: 2.", null, null]);
    assert_eq!(each(&updates, "/result/statusUpdate/status/message/parts/0/text"), remarks);
    let done = caller.task(&task["id"]);
    let ids = json!({"taskId": task["id"], "contextId": task["contextId"]});
    let artifact_update = with(with(ids.clone(), "artifact", done["artifacts"][0].clone()), "lastChunk", true);
    assert_eq!(updates[2]["result"], json!({"artifactUpdate": artifact_update}));
    assert_eq!(updates[3]["result"], json!({"statusUpdate": with(ids, "status", done["status"].clone())}));
    assert_eq!(done["artifacts"][0]["parts"], json!([{"text": "last"}]));

    let again: Value = caller.stream("SendStreamingMessage", json!({"message": message("go")})).collect();
    assert_eq!(each(&again, "/result"), json!([{"task": done}, updates[3]["result"]]));
}

#[test]
fn a_subscriber_to_a_waiting_task_sees_its_cancel_or_the_gateways_end() {
    let publisher = Publisher::of(&format!("{ASKS}\n  age: {{agent: human://input}}"));
    let caller = publisher.caller();
    let [cancelled, mut cut_short] = ["Ada", "Bob"].map(|who| {
        let mut stream = caller.stream("tasks/resubscribe", json!({"id": caller.send(message(who))["id"]}));
        (stream.next().unwrap()["result"]["id"].take(), stream)
    });
    caller.result("CancelTask", json!({"id": cancelled.0}));
    let updates: Value = cancelled.1.collect();
    assert_eq!(
        [each(&updates, "/result/status/state"), each(&updates, "/result/final")],
        [json!(["canceled"]), json!([true])]
    );

    drop(publisher.gateway);
    assert_has(&cut_short.1.next().unwrap()["error"]["message"], "the agent is stopping");
    assert_eq!(publisher.world.json(&format!("status {}", cut_short.0.as_str().unwrap()))["status"], "waiting");
}

#[test]
fn a_task_its_history_and_its_context_outlast_a_restart_and_a_resent_message_does_nothing_more() {
    let mut publisher = Publisher::of(&format!("{ASKS}\n  age: {{agent: human://input, depends_on: [city]}}"));
    // The padding is too large for a record, so the message goes to a blob.
    let first = json!({
        "messageId": "first", "contextId": "talk", "role": "ROLE_USER", "referenceTaskIds": ["earlier"],
        "parts": [{"data": {"who": "Ada"}}, {"text": "please"}], "metadata": {"padding": "x".repeat(20_000)},
    });
    let converse = |caller: Caller| {
        let task = caller.send(first.clone());
        caller.send(with(answer("", &task), "parts", json!([{"data": {"city": "Paris"}}])))
    };
    let task = converse(publisher.caller());
    assert_eq!(task["status"]["state"], "TASK_STATE_INPUT_REQUIRED");
    assert_eq!(task["history"][0], with(first.clone(), "taskId", task["id"].clone()));
    assert_eq!(each(&task["history"], "/role"), json!(["ROLE_USER", "ROLE_AGENT", "ROLE_USER"]));
    assert_eq!(task["history"][2]["parts"], json!([{"data": {"city": "Paris"}}]));
    assert_eq!(converse(publisher.caller()), task);

    publisher.restart();
    let caller = publisher.caller();
    assert_eq!(converse(publisher.caller()), task);
    assert_eq!(
        caller.result("ListTasks", json!({"contextId": "talk", "includeArtifacts": true}))["tasks"],
        json!([task])
    );
    let params = json!({"message": answer("36", &task), "configuration": {"historyLength": 2}});
    let done = caller.result("SendMessage", params)["task"].take();
    assert_eq!(texts_of(&done), json!(["What is your input?", "36"]));
    assert_eq!(done["history"][0], task["status"]["message"]);
    assert_eq!(caller.result("GetTask", json!({"id": task["id"], "historyLength": 0})).get("history"), None);
}

#[test]
fn questions_that_are_open_together_are_put_one_at_a_time() {
    let ask = |id| format!("\n  {id}: {{agent: human://input, system_prompt: '{id}?'}}");
    let publisher = Publisher::of(&format!("nodes:{}{}", ask("left"), ask("right")));
    let caller = publisher.caller();
    let mut task = caller.send(message("go"));
    for _ in 0..2 {
        let question = task["status"]["message"]["parts"][0]["text"].as_str().unwrap();
        task = caller.send(answer(question.trim_end_matches('?'), &task));
    }
    assert_eq!(each(&task["artifacts"], "/parts/0/text"), json!(["left", "right"]));
    assert_eq!(each(&task["artifacts"], "/name"), json!(["left", "right"]));
}

#[test]
fn two_messages_at_once_answer_one_question_once() {
    let publisher = Publisher::of(ASKS);
    let caller = publisher.caller();
    let task = caller.send(message("Ada"));
    let errors = std::thread::scope(|scope| {
        let send = |city| caller.error("SendMessage", json!({"message": answer(city, &task)}));
        ["Paris", "Rome"].map(|city| scope.spawn(move || send(city))).map(|sender| sender.join().unwrap())
    });
    let taken = match &errors {
        [Value::Null, Value::Object(_)] => "Paris",
        [Value::Object(_), Value::Null] => "Rome",
        _ => panic!("{errors:?}"),
    };
    let done = caller.task(&task["id"]);
    assert_eq!([&done["artifacts"][0]["parts"][0]["text"], &texts_of(&done)[2]], [taken, taken]);
}

#[test]
fn a_caller_neither_gives_nor_sees_an_approval() {
    let gate = "gate: {agent: human://approve, system_prompt: 'May they have it?'}";
    let publisher = Publisher::of(&format!("nodes:\n  {gate}\n  note: {{agent: human://input, depends_on: gate}}"));
    let caller = publisher.caller();
    let task = start(&caller, message("please"));
    publisher.world.binex("wait latest").exits(3);
    assert_eq!(caller.error("SendMessage", json!({"message": answer("yes", &task)}))["code"], -32602);
    let waiting = caller.task(&task["id"]);
    assert_eq!(waiting["status"]["state"], "TASK_STATE_WORKING");
    assert!(!waiting.to_string().contains("May they"));

    publisher.world.binex("answer latest gate yes").exits(0);
    eventually("it asks", || caller.task(&task["id"])["status"]["state"] == "TASK_STATE_INPUT_REQUIRED");
    publisher.world.binex("answer latest note ours").exits(0);
    eventually("it ends", || caller.task(&task["id"])["status"]["state"] == "TASK_STATE_COMPLETED");
    assert_eq!(texts_of(&caller.task(&task["id"])), json!(["please", "What is your input?"]));
}

#[test]
fn a_task_whose_approval_is_refused_is_rejected_also_in_a_nested_run() {
    let gated = "nodes:\n  gate: {agent: human://approve}\n  send: {agent: local://echo, depends_on: gate}";
    for (workflow, asking) in [(gated, "gate"), ("nodes:\n  sub: {agent: workflow://inner.yaml}", "sub")] {
        let world = World::with(workflow);
        world.write("inner.yaml", &format!("name: inner\n{gated}"));
        let publisher = Publisher::serving(world, "[{path: w.yaml, name: greet}]");
        let caller = publisher.caller();
        let mut stream = caller.stream("SendStreamingMessage", json!({"message": message("go")}));
        let id = stream.next().unwrap()["result"]["task"]["id"].take();
        let id_text = id.as_str().unwrap();
        publisher.world.binex(&format!("wait {id_text}")).exits(3);
        publisher.world.binex(&format!("answer {id_text} {asking} no")).exits(0);
        assert_eq!(stream.last().unwrap()["result"]["statusUpdate"]["status"]["state"], "TASK_STATE_REJECTED");
        assert_eq!(caller.result("tasks/get", json!({"id": id}))["status"]["state"], "rejected");
        for (state, total) in [("TASK_STATE_REJECTED", 1), ("TASK_STATE_COMPLETED", 0)] {
            assert_eq!(caller.result("ListTasks", json!({"status": state}))["totalSize"], total);
        }
    }
}

#[test]
fn a_message_finds_its_task_again_in_any_order_of_keys_and_after_an_edit() {
    let publisher = Publisher::of(ASKS);
    let send = |data: Value| publisher.caller().send(with(message(""), "parts", json!([{"data": data}])))["id"].take();
    let id = send(json!({"who": "Ada", "age": 36}));
    assert_eq!(send(json!({"age": 36, "who": "Ada"})), id);
    publisher.world.edit("w.yaml", "user.who", "user.age");
    assert_eq!(send(json!({"who": "Ada", "age": 36})), id);
    assert_eq!(publisher.run_count(), 1);
}

#[test]
fn a_failure_that_a_fan_out_went_on_without_is_not_given_as_the_reason() {
    let agent = Mock::new(|request| match request.skill() {
        "list" => Reply::artifact(json!(["good", "bad"])),
        _ if request.body.to_string().contains(r#""content":"bad""#) => Reply::error(400, "a tolerated fault"),
        _ => Reply::json(json!({"artifacts": [{"content": "done"}], "cost": 2})),
    });
    let each = "each: {agent: AGENT, foreach: list, on_item_failure: continue}";
    let nodes = format!("list: {{agent: AGENT}}\n  {each}\n  last: {{agent: AGENT, depends_on: each}}");
    let world = World::with_agent(&agent, &format!("budget: {{max_cost: 1}}\nnodes:\n  {nodes}"));
    let status =
        Publisher::serving(world, "[{path: w.yaml, name: greet}]").caller().send(message("go"))["status"].take();
    assert_eq!(status["state"], "TASK_STATE_FAILED");
    assert_has(&status["message"]["parts"][0]["text"], "udget");
}

#[test]
fn a_caller_sees_only_the_runs_that_it_started_through_this_workflow() {
    let world = World::with("nodes:\n  sub: {agent: workflow://inner.yaml}");
    world.write("inner.yaml", "name: inner\nnodes:\n  ask: {agent: human://input}");
    let publisher = Publisher::serving(world, "[{path: w.yaml, name: greet}, {path: inner.yaml}]");
    let caller = publisher.caller();
    let task = caller.send(message("go"));
    let runs = publisher.world.json("runs --children");
    let nested = runs.as_array().unwrap().iter().find(|run| run["workflow_name"] == "inner").unwrap();
    let other_key = Caller { key: OTHER_KEY, ..publisher.caller() };
    let other_workflow = Caller { url: publisher.url().replace("greet", "inner"), ..publisher.caller() };

    let by_hand = json!(publisher.world.detach());
    let unseen = [
        (&other_key, &task["id"]),
        (&other_workflow, &task["id"]),
        (&other_workflow, &nested["run_id"]),
        (&caller, &by_hand),
    ];
    for (stranger, id) in unseen {
        let params = json!({"id": id, "message": with(message("yes"), "taskId", id.clone())});
        for method in ["GetTask", "CancelTask", "SubscribeToTask", "SendMessage", "SendStreamingMessage"] {
            assert_eq!(stranger.error(method, params.clone())["code"], -32001, "{method}");
        }
    }
    for (lister, total) in [(&other_key, 0), (&other_workflow, 0), (&caller, 1)] {
        assert_eq!(lister.result("ListTasks", json!({}))["totalSize"], total);
        assert_eq!(lister.result("ListTasks", json!({"contextId": task["contextId"]}))["totalSize"], total);
    }
}

#[test]
fn a_caller_is_not_told_the_path_of_a_missing_nested_workflow() {
    let world = World::with(&format!("{ASKS}\n  sub: {{agent: workflow://private.yaml, depends_on: city}}"));
    world.write("private.yaml", "name: inner\nnodes:\n  a: {agent: local://echo}");
    let publisher = Publisher::serving(world, "[{path: w.yaml, name: greet}]");
    let task = publisher.caller().send(message("Ada"));
    std::fs::remove_file(publisher.world.project.join("private.yaml")).unwrap();
    let failed = publisher.caller().send(answer("Paris", &task));
    let reason = "`sub` failed: the fault is on the agent's side, where `binex diagnose` says why";
    assert_eq!(failed["status"]["message"]["parts"][0]["text"], reason);
}

#[test]
fn a_caller_sees_no_secret_and_no_fault_in_the_agents_files() {
    const SECRET: &str = "tok-5f1c9e27b4d8";
    let agent = Mock::new(|request| match request.body["artifacts"][0]["content"].as_str() {
        Some("fail") => Reply::error(400, SECRET),
        _ => Reply::artifact(SECRET),
    });
    let ask = "ask: {agent: human://input, system_prompt: 'Is it ${env.MY_TOKEN}?'}";
    let world = World::with_agent(&agent, &format!("nodes:\n  {ask}\n  tell: {{agent: AGENT, depends_on: ask}}"));
    world.write(".env", &format!("MY_TOKEN={SECRET}"));
    let publisher = Publisher::serving(world, "[{path: w.yaml, name: greet}]");
    let caller = publisher.caller();
    for (text, state) in [(SECRET, "TASK_STATE_COMPLETED"), ("fail", "TASK_STATE_FAILED")] {
        let task = caller.send(message(text));
        let events: Value = caller.stream("SendStreamingMessage", json!({"message": answer(text, &task)})).collect();
        let ended = caller.task(&task["id"]);
        assert_eq!(ended["status"]["state"], state);
        let shown = json!([task, events, ended]).to_string();
        assert!(shown.contains("<redacted MY_TOKEN>") && !shown.contains(SECRET), "{shown}");
    }
    assert!(publisher.world.files_holding(SECRET).is_empty());

    publisher.world.edit("w.yaml", "nodes:", "workspace: {source: copy, path: private-folder}\nnodes:");
    let error = caller.error("SendMessage", json!({"message": message("once more")}));
    assert!(error["code"] == -32603 && !error.to_string().contains("private-folder"), "{error}");
    eventually("the log says why", || publisher.world.read("../home/binexd.log").contains("private-folder"));
}
