//! Requests that a published workflow refuses, each with the error that A2A has for it.

use std::io::Write;
use std::net::TcpStream;

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use super::caller::{ASKS, Caller, KEY, Publisher, answer, envelope, http, message, with};
use crate::harness::{World, assert_has};

fn reply_to(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.json().unwrap())
}

/// Asserts that both bindings refuse a message, with the same details.
#[track_caller]
fn assert_send_refused(caller: &Caller, params: Value, code: i32, reason: &str) -> Value {
    let error = caller.error("SendMessage", params.clone());
    let info =
        json!({"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": "a2a-protocol.org"});
    assert_eq!((&error["code"], &error["data"][0]), (&json!(code), &info), "{params}");
    let (status, body) = reply_to(caller.post("/message:send", &params));
    assert_eq!(status, if code == -32001 { 404 } else { 400 });
    assert_eq!((&body["error"]["code"], &body["error"]["details"]), (&json!(status), &error["data"]));
    error
}

#[test]
fn a_request_that_is_not_json_rpc_starts_nothing() {
    let publisher = Publisher::of(ASKS);
    let caller = publisher.caller();
    let sound = envelope("SendMessage", json!({"message": message("Ada")}));
    let cases = [
        (with(sound.clone(), "jsonrpc", "1.0"), -32600, json!(1)),
        (with(sound.clone(), "id", json!({"a": 1})), -32600, json!(null)),
        (with(sound.clone(), "id", true), -32600, json!(null)),
        (with(sound.clone(), "method", 7), -32600, json!(1)),
        (json!([sound]), -32600, json!(null)),
        (with(sound.clone(), "method", "SendTaskMessage"), -32601, json!(1)),
        (with(sound.clone(), "method", "tasks/list"), -32601, json!(1)),
        (with(sound.clone(), "params", json!([])), -32602, json!(1)),
        (envelope("GetTask", json!({})), -32602, json!(1)),
        (envelope("tasks/get", json!({"id": "t", "historyLength": -1})), -32602, json!(1)),
    ];
    for (request, code, id) in cases {
        let (status, response) = reply_to(caller.post("", &request));
        assert_eq!((status, &response["error"]["code"], &response["id"]), (200, &json!(code), &id), "{request}");
    }
    assert_eq!(reply_to(caller.post("", &sound).body("{")).1["error"]["code"], -32700);
    let as_text = http().post(&caller.url).bearer_auth(KEY).header("content-type", "text/plain");
    assert_eq!(reply_to(as_text.body(sound.to_string())).1["error"]["code"], -32005);
    assert_eq!(publisher.run_count(), 0);

    let notification = json!({"jsonrpc": "2.0", "method": "SendMessage", "params": sound["params"]});
    assert_eq!(caller.post("", &notification).send().unwrap().status(), 204);
    assert_eq!(publisher.run_count(), 1);
}

#[test]
fn a_version_is_matched_by_major_and_minor_in_a_header_or_the_query() {
    let publisher = Publisher::of(ASKS);
    let caller = publisher.caller();
    let send = envelope("SendMessage", json!({"message": message("Ada")}));
    for version in ["99.0", "1.1", "1", "0.2", "one", "0.3"] {
        assert_eq!(reply_to(caller.post("", &send).header("a2a-version", version)).1["error"]["code"], -32009);
        let (status, body) = reply_to(caller.get(&format!("/tasks?A2A-Version={version}")));
        assert_eq!((status, &body["error"]["details"][0]["reason"]), (400, &json!("VERSION_NOT_SUPPORTED")));
    }
    assert_eq!(publisher.run_count(), 0);

    let task = reply_to(caller.post("", &send).header("a2a-version", "1.0.1")).1["result"]["task"].take();
    let get = envelope("tasks/get", json!({"id": task["id"]}));
    for version in ["", "0.3", "0.3.0"] {
        let result = reply_to(caller.post("", &get).header("a2a-version", version)).1["result"].take();
        assert_eq!([&result["kind"], &result["status"]["state"]], ["task", "input-required"]);
    }
    assert_eq!(reply_to(caller.post("", &get).header("a2a-version", "1.0")).1["error"]["code"], -32009);
}

#[test]
fn a_message_is_checked_whole_and_the_error_names_the_field() {
    let publisher = Publisher::of(ASKS);
    let caller = publisher.caller();
    let cases = [
        ("role", json!(null), "message.role"),
        ("role", json!("ROLE_UNSPECIFIED"), "message.role"),
        ("messageId", json!(""), "message.messageId"),
        ("contextId", json!(7), "message.contextId"),
        ("metadata", json!("x"), "message.metadata"),
        ("parts", json!([]), "message.parts"),
        ("parts", json!([{"text": "Ada"}, {"smell": "x"}]), "message.parts[1]"),
        ("parts", json!([{"text": "Ada", "data": {}}]), "message.parts[0]"),
        ("parts", json!([{"text": 7}]), "message.parts[0].text"),
        ("parts", json!([{"raw": "!", "mediaType": "text/plain"}]), "message.parts[0].raw"),
    ];
    for (field, value, path) in cases {
        let params = json!({"message": with(message("Ada"), field, value)});
        let error = assert_send_refused(&caller, params, -32602, "INVALID_PARAMS");
        assert_eq!(error["data"][1]["fieldViolations"][0]["field"], path);
    }
    let long_context = json!({"message": with(message("Ada"), "contextId", "c".repeat(501))});
    assert_has(&assert_send_refused(&caller, long_context, -32602, "INVALID_PARAMS")["message"], "at most 500");
    for part in [json!({"kind": "video", "text": "Ada"}), json!({"kind": "data", "data": [1]}), json!({"kind": "text"})]
    {
        let params = json!({"message": {"messageId": "m", "role": "user", "parts": [part]}});
        assert_eq!(caller.error("message/send", params)["code"], -32602);
    }

    let files = [
        json!({"raw": "AA=="}),
        json!({"raw": "AA==", "mediaType": "image/png"}),
        json!({"url": publisher.url(), "mediaType": "text/plain"}),
    ];
    for file in files {
        let params = json!({"message": with(message("Ada"), "parts", json!([{"text": "Ada"}, file]))});
        assert_send_refused(&caller, params, -32005, "CONTENT_TYPE_NOT_SUPPORTED");
    }
    assert_eq!(publisher.run_count(), 0);
}

#[test]
fn a_message_must_fit_its_task() {
    let publisher = Publisher::of(ASKS);
    let caller = publisher.caller();
    let task = caller.send(with(message("Ada"), "contextId", "talk"));
    let refused = |message, code, reason| assert_send_refused(&caller, json!({"message": message}), code, reason);
    refused(with(answer("Paris", &task), "contextId", "another talk"), -32602, "INVALID_PARAMS");
    refused(answer(" ", &task), -32602, "INVALID_PARAMS");
    refused(with(message("Paris"), "taskId", &task["id"].as_str().unwrap()[..10]), -32001, "TASK_NOT_FOUND");
    assert_eq!(caller.task(&task["id"]), task);

    assert_eq!(caller.send(answer("Paris", &task))["contextId"], "talk");
    refused(answer("Rome", &task), -32004, "UNSUPPORTED_OPERATION");
    assert_eq!(caller.error("SubscribeToTask", json!({"id": task["id"]}))["code"], -32004);
    assert_eq!(caller.stream("tasks/resubscribe", json!({"id": task["id"]})).last().unwrap()["error"]["code"], -32004);
    assert_eq!(caller.error("CancelTask", json!({"id": task["id"]}))["code"], -32002);
}

#[test]
fn what_the_card_does_not_offer_is_refused() {
    let publisher = Publisher::of(ASKS);
    let caller = publisher.caller();
    let cases = [
        ("CreateTaskPushNotificationConfig", -32003),
        ("ListTaskPushNotificationConfigs", -32003),
        ("tasks/pushNotificationConfig/get", -32003),
        ("tasks/pushNotificationConfig/delete", -32003),
        ("GetExtendedAgentCard", -32004),
        ("agent/getAuthenticatedExtendedCard", -32007),
    ];
    for (method, code) in cases {
        assert_eq!(caller.error(method, json!(null))["code"], code, "{method}");
    }
    let configuration = json!({"taskPushNotificationConfig": {"url": publisher.url()}});
    let params = json!({"message": message("Ada"), "configuration": configuration});
    assert_send_refused(&caller, params, -32003, "PUSH_NOTIFICATION_NOT_SUPPORTED");
    assert_eq!(reply_to(caller.get("/extendedAgentCard")).1["error"]["status"], "FAILED_PRECONDITION");
    assert_eq!(reply_to(caller.get("/v1/tasks/t/pushNotificationConfigs/p")).1["code"], -32003);
}

#[test]
fn http_has_its_statuses_and_media_types() {
    let world = World::with(ASKS);
    world.write("../home/config.yaml", "limits: {artifact_mb: 1}");
    let publisher = Publisher::serving(world, "[{path: w.yaml, name: greet}]");
    let caller = publisher.caller();
    let media_type = |request: RequestBuilder| request.send().unwrap().headers()["content-type"].clone();
    assert_eq!(media_type(caller.get("/tasks")), "application/a2a+json");
    assert_eq!(media_type(caller.get("/tasks/none")), "application/a2a+json");
    assert_eq!(media_type(caller.get("/tasks").header("accept", "application/json")), "application/json");
    assert_eq!(media_type(caller.get("/v1/tasks")), "application/json");

    let stranger = Caller { key: "wrong", ..publisher.caller() };
    for request in [stranger.get("/tasks"), stranger.get("/v1/tasks"), stranger.post("", &json!({}))] {
        let response = request.send().unwrap();
        assert_eq!(response.status(), 401);
        assert_eq!(response.headers()["www-authenticate"], "Bearer realm=\"binex\"");
    }
    let wrong_method = caller.get("/message:send").send().unwrap();
    assert_eq!((wrong_method.status().as_u16(), wrong_method.headers()["allow"].to_str().unwrap()), (405, "POST"));
    assert_eq!(reply_to(caller.get("/nothing")).1["error"]["status"], "NOT_FOUND");

    // The body is never sent, since the refusal must not wait for it.
    let mut connection = TcpStream::connect(publisher.gateway.url.trim_start_matches("http://")).unwrap();
    let headers = format!("Host: localhost\r\nX-API-Key: {KEY}\r\nContent-Length: 2000000\r\nConnection: close");
    write!(connection, "POST /workflows/greet/message:send HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    let response = std::io::read_to_string(connection).unwrap();
    assert!(response.starts_with("HTTP/1.1 413") && response.contains("at most 1 MiB"), "{response}");
}
