//! Workflows whose nodes use the MCP servers in `tests/e2e/servers`.

use serde_json::{Value, json};

use super::{Mock, REPOSITORY, Reply, Seen, World};

pub(crate) fn server_script(name: &str) -> String {
    format!("{REPOSITORY}/tests/e2e/servers/{name}")
}

/// A model that makes one of these calls in each round, to the one server that its node has. A call names the tool
/// without that server.
pub(crate) fn caller_in_turn(calls: &[(&'static str, Value)]) -> Mock {
    let calls = calls.to_vec();
    Mock::new(move |request| {
        let messages = request.body["messages"].as_array().unwrap();
        let Some((tool, arguments)) = calls.get(messages.iter().filter(|said| said["role"] == "tool").count()) else {
            return Reply::text(request, "done");
        };
        let server = request.offered()[0].split("__").next().unwrap();
        Reply::calls(request, &[(&format!("{server}__{tool}"), &arguments.to_string())])
    })
}

impl Seen {
    /// The names of the tools that a model is offered.
    pub(crate) fn offered(&self) -> Vec<&str> {
        self.body["tools"].as_array().unwrap().iter().map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
    }
}

impl World {
    /// Writes `w.yaml` with a node for each server, of the same name and with these further settings.
    pub(crate) fn use_mcp_servers(&self, servers: &Value, settings: Value) {
        let mut nodes = json!({});
        for name in servers.as_object().unwrap().keys() {
            nodes[name] = settings.clone();
            nodes[name]["agent"] = "llm://openai/gpt-4o-mini".into();
            nodes[name]["tools"] = json!([format!("mcp://{name}")]);
        }
        self.write(
            "w.yaml",
            &json!({"name": "test", "concurrency": 32, "mcp_servers": servers, "nodes": nodes}).to_string(),
        );
    }

    /// Asserts that the tool calls of each server's node gave these results.
    #[track_caller]
    pub(crate) fn assert_each_got(&self, servers: &Value, results: &[&str]) {
        for name in servers.as_object().unwrap().keys() {
            assert_eq!(self.tool_results(name), results, "{name}");
        }
    }
}
