//! A gateway that publishes a workflow, and calls to it in A2A's JSON.

use std::io::{BufRead, BufReader};

use reqwest::blocking::{Client, RequestBuilder, Response};
use serde_json::{Value, json};

use crate::harness::{Server, World};

pub(super) const KEY: &str = "the-gateway-key";
pub(super) const OTHER_KEY: &str = "another-callers-key";
pub(super) const ASKS: &str = "nodes:\n  city: {agent: human://input, system_prompt: 'Where does ${user.who} live?'}";

pub(super) struct Publisher {
    pub(super) gateway: Server,
    pub(super) world: World,
}

pub(super) fn http() -> Client {
    Client::builder().no_proxy().timeout(std::time::Duration::from_secs(120)).build().unwrap()
}

impl Publisher {
    /// Publishes a workflow as `greet`.
    pub(super) fn of(workflow: &str) -> Self {
        Self::serving(World::with(workflow), "[{path: w.yaml, name: greet}]")
    }

    pub(super) fn serving(world: World, workflows: &str) -> Self {
        let keys = format!("[{{name: ci, key: {KEY}}}, {{name: other, key: {OTHER_KEY}}}]");
        world.write("gateway.yaml", &format!("auth: {{keys: {keys}}}\nworkflows: {workflows}"));
        Self { gateway: Server::start(&mut world.command("gateway --port 0")), world }
    }

    pub(super) fn restart(&mut self) {
        self.world.kill_daemon();
        self.gateway = Server::start(&mut self.world.command("gateway --port 0"));
    }

    pub(super) fn url(&self) -> String {
        format!("{}/workflows/greet", self.gateway.url)
    }

    pub(super) fn caller(&self) -> Caller {
        Caller { url: self.url(), key: KEY }
    }

    pub(super) fn run_count(&self) -> usize {
        self.world.json("runs").as_array().unwrap().len()
    }
}

pub(super) struct Caller {
    pub(super) url: String,
    pub(super) key: &'static str,
}

impl Caller {
    pub(super) fn get(&self, path: &str) -> RequestBuilder {
        http().get(format!("{}{path}", self.url)).header("x-api-key", self.key)
    }

    pub(super) fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        http().post(format!("{}{path}", self.url)).header("x-api-key", self.key).json(body)
    }

    /// A JSON-RPC call, in the version that its method is of.
    fn call(&self, method: &str, params: Value) -> Response {
        let request = self.post("", &envelope(method, params));
        request.header("a2a-version", if method.contains('/') { "" } else { "1.0" }).send().unwrap()
    }

    #[track_caller]
    pub(super) fn result(&self, method: &str, params: Value) -> Value {
        let mut response: Value = self.call(method, params).json().unwrap();
        assert!(response["error"].is_null(), "{response}");
        response["result"].take()
    }

    pub(super) fn error(&self, method: &str, params: Value) -> Value {
        self.call(method, params).json::<Value>().unwrap()["error"].take()
    }

    /// Sends a message, and returns its task once that is settled.
    #[track_caller]
    pub(super) fn send(&self, message: Value) -> Value {
        self.result("SendMessage", json!({"message": message}))["task"].take()
    }

    #[track_caller]
    pub(super) fn task(&self, id: &Value) -> Value {
        self.result("GetTask", json!({"id": id}))
    }

    /// The JSON-RPC responses of a stream, as they come.
    pub(super) fn stream(&self, method: &str, params: Value) -> impl Iterator<Item = Value> + use<> {
        let response = self.call(method, params);
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let lines = BufReader::new(response).lines().map_while(Result::ok);
        lines.filter_map(|line| Some(serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
    }
}

pub(super) fn envelope(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

/// A message of 1.0, whose id comes from its text.
pub(super) fn message(text: &str) -> Value {
    json!({"messageId": format!("m-{}", text.len()), "role": "ROLE_USER", "parts": [{"text": text}]})
}

pub(super) fn answer(text: &str, task: &Value) -> Value {
    with(message(text), "taskId", task["id"].clone())
}

pub(super) fn with(mut object: Value, field: &str, value: impl Into<Value>) -> Value {
    object[field] = value.into();
    object
}

/// What a JSON pointer finds in each item of a list.
pub(super) fn each(list: &Value, pointer: &str) -> Value {
    list.as_array().into_iter().flatten().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}
