//! What reaches a caller of a run's outputs.

use serde_json::{Value, json};

use super::caller::{KEY, Publisher, each, message};
use crate::harness::{Mock, Reply, World};

fn file_with(base64: &str) -> Reply {
    Reply::artifact(json!({"kind": "binary", "mime": "image/png", "base64": base64}))
}

fn publish(agent: &Mock, workflow: &str) -> Publisher {
    Publisher::serving(World::with_agent(agent, workflow), "[{path: w.yaml, name: greet}]")
}

#[test]
fn the_files_of_a_fan_out_come_with_their_bytes_and_without_their_paths() {
    let agent = Mock::new(|request| match request.skill() {
        "list" => Reply::artifact(json!(["YWJj", "eHl6"])),
        _ => file_with(request.body["artifacts"][0]["content"].as_str().unwrap()),
    });
    let publisher = publish(&agent, "nodes:\n  list: {agent: AGENT}\n  draw: {agent: AGENT, foreach: list}");
    let parts = publisher.caller().send(message("go"))["artifacts"][0]["parts"].take();
    assert_eq!(each(&parts, "/raw"), json!([null, "YWJj", "eHl6"]));
    assert_eq!(each(&parts[0]["data"]["results"], "/size"), json!([3, 3]));
    assert!(!parts.to_string().contains("blobs"), "{parts}");
}

#[test]
fn a_marker_does_not_pass_for_a_file_that_holds_a_secret() {
    // The bytes are 0xFF, a space and the token.
    let agent = Mock::new(|_| file_with("/yB0b2stNWYxYzllMjdiNGQ4"));
    let publisher = publish(&agent, "nodes:\n  draw: {agent: AGENT}");
    publisher.world.write(".env", "MY_TOKEN=tok-5f1c9e27b4d8");
    let parts = publisher.caller().send(message("go"))["artifacts"][0]["parts"].take();
    assert_eq!(parts, json!([{"text": "[The file of type image/png holds a secret, and is not sent.]"}]));
}

#[test]
fn a_long_integer_keeps_its_digits_on_the_way_in_and_out() {
    const LONG: &str = "12345678901234567890123";
    let agent =
        Mock::new(|_| Reply::body("application/json", format!(r#"{{"artifacts": [{{"content": [{LONG}]}}]}}"#)));
    let publisher = publish(&agent, "nodes:\n  a: {agent: AGENT, inputs: {id: '${user.id}'}}");
    let body = format!(r#"{{"message": {{"messageId": "m", "role": 1, "parts": [{{"data": {{"id": {LONG}}}}}]}}}}"#);
    let reply: Value = publisher.caller().post("/message:send", &json!({})).body(body).send().unwrap().json().unwrap();
    assert_eq!(reply["task"]["artifacts"][0]["parts"], json!([{"data": [LONG]}]));
    assert_eq!(agent.seen_at("/execute")[0].body["inputs"]["id"], LONG);

    let node = format!("{{agent: 'a2a://{}', inputs: {{id: 1}}, config: {{api_key: {KEY}}}}}", publisher.url());
    assert_eq!(World::with(&format!("nodes:\n  a: {node}")).json("run w.yaml")["output"]["a"], json!([LONG]));
}

#[test]
fn a_page_of_tasks_ends_at_the_limit_on_a_reply() {
    let agent = Mock::new(|_| Reply::artifact("x".repeat(600_000)));
    let world = World::with_agent(&agent, "nodes:\n  a: {agent: AGENT}");
    world.write("../home/config.yaml", "limits: {artifact_mb: 1}");
    let publisher = Publisher::serving(world, "[{path: w.yaml, name: greet}]");
    let caller = publisher.caller();
    let [oldest, middle, latest] = ["a", "bb", "ccc"].map(|text| caller.send(message(text))["id"].take());
    let first = caller.result("ListTasks", json!({"includeArtifacts": true}));
    assert_eq!(each(&first["tasks"], "/id"), json!([latest, middle]));
    let second = caller.result("ListTasks", json!({"includeArtifacts": true, "pageToken": first["nextPageToken"]}));
    assert_eq!((each(&second["tasks"], "/id"), &second["nextPageToken"]), (json!([oldest]), &json!("")));
    assert_eq!(caller.get("/v1/tasks").send().unwrap().json::<Value>().unwrap()["code"], -32004);
}
