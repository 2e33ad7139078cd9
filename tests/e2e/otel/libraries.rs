//! Real tracing libraries, held to what a native run of the same conversation shows and costs.

use std::process::Command;

use serde_json::{Value, json};

use super::collector_with;
use crate::harness::{Runnable, Server, World, eventually, node_modules, venv};

const ALL_WIRES: &[&str] = &["chat", "responses", "anthropic"];
const CAPTURE: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
const WORKFLOW: &str = "nodes:
  gpt: &clerk
    agent: llm://openai/gpt-4o-mini
    system_prompt: You are a careful clerk.
    inputs: {question: What is 6*7?}
    tools: [builtin://calculator]
  claude: {<<: *clerk, agent: llm://anthropic/claude-sonnet-4-5}";

struct Bench {
    world: World,
    model: Server,
}

/// One conversation's run, and the native node that had the same conversation.
struct Pair {
    name: String,
    run: Value,
    nodes: Vec<Value>,
    native: Value,
}

impl Bench {
    fn new() -> Self {
        let world = World::with(WORKFLOW);
        world.copy("tests/e2e/python/otel", ".");
        let model = Server::start(world.program("python3").arg("model.py"));
        Self { world, model }
    }

    fn python(&self, requirements: &str, library: &str) -> Command {
        let mut python = self.world.program(venv(requirements).join("bin/python"));
        python.args(["traced.py", library]).env("TRACELOOP_TELEMETRY", "false");
        python
    }

    fn run_with_model(&self, program: &mut Command) {
        program.env("OPENAI_BASE_URL", format!("{}/v1", self.model.url)).env("ANTHROPIC_BASE_URL", &self.model.url);
        program.env("OPENAI_API_KEY", "sk-test-0123456789").env("ANTHROPIC_API_KEY", "sk-test-9876543210");
        program.outcome().exits(0);
    }

    /// The collector is stopped to store the traces, so that no pause in the program can cut one in two.
    fn collect(&self, program: &mut Command, wires: &[&str]) -> Vec<Pair> {
        let world = &self.world;
        self.run_with_model(&mut world.command("run w.yaml"));
        let (gpt, claude) = (world.node("gpt"), world.node("claude"));
        let (collector, url) = collector_with(world, "--quiet-period 300");
        self.run_with_model(program.args(wires).env("OTEL_EXPORTER_OTLP_ENDPOINT", url));
        drop(collector);
        let imported = || {
            let runs = world.json("runs").as_array().unwrap().clone();
            Vec::from_iter(runs.into_iter().filter(|run| run["source"] == "otel-import"))
        };
        eventually("each conversation is a run", || imported().len() == 2 * wires.len());

        let mut pairs = Vec::new();
        for run in imported() {
            let name = run["workflow_name"].as_str().unwrap().to_owned();
            let id = run["run_id"].as_str().unwrap();
            let report = world.json(&format!("debug {id}"));
            let record = |node: &Value| world.json(&format!("trace node {id} {}", node["node_id"].as_str().unwrap()));
            let nodes = report["nodes"].as_array().unwrap().iter().map(record).collect();
            let native = if name.starts_with("anthropic") { &claude } else { &gpt };
            pairs.push(Pair { name, run, nodes, native: native.clone() });
        }
        pairs
    }

    fn check(&self, program: &mut Command, wires: &[&str]) -> Vec<Pair> {
        let pairs = self.collect(program, wires);
        for pair in &pairs {
            pair.check_content();
            pair.check_cost();
        }
        pairs
    }
}

/// What a node shows, without its ids and times.
fn content_of(node: &Value) -> Value {
    let pick = |list: &Value, keys: &[&str]| -> Value {
        let items = list.as_array().unwrap().iter();
        items.map(|item| Value::from_iter(keys.iter().map(|&key| (key, item[key].clone())))).collect()
    };
    json!({
        "messages": node["messages"],
        "prompt": node["prompt"],
        "tool_calls": pick(&node["tool_calls"], &["round", "position", "name", "arguments", "result", "is_error"]),
        "outputs": pick(&node["outputs"], &["type", "content", "status"]),
    })
}

impl Pair {
    /// The first call to the model shows all that the native node does but the answer, and the second shows all.
    fn check_content(&self) {
        assert_eq!(self.run["status"], "completed", "{}", self.name);
        let whole = content_of(&self.native);
        assert_eq!(
            (&whole["tool_calls"][0]["result"], &whole["outputs"][0]["content"]),
            (&json!("42"), &json!("It is 42."))
        );
        let mut unanswered = whole.clone();
        unanswered["outputs"] = json!([]);
        let billed = self.nodes.iter().filter(|node| node["costs"] != json!([]));
        assert_eq!(Vec::from_iter(billed.map(content_of)), [unanswered, whole], "{}", self.name);
    }

    fn check_cost(&self) {
        assert!(self.native["costs"][0]["cached_tokens"] == 1024 && self.native["cost"].as_f64() > Some(0.0));
        assert_eq!(self.run["total_cost"], self.native["cost"], "{}", self.name);
    }

    /// Some span that is not the model's has the answer, and another has the tool's call and its result.
    fn check_agent_and_tool(&self) {
        let with_result = |text: &str| {
            let outputs = json!([{"type": "result", "content": text, "status": "complete"}]);
            let found = self.nodes.iter().map(content_of).find(|content| content["outputs"] == outputs);
            found.unwrap_or_else(|| panic!("no span of {} has the result {text}", self.name))
        };
        with_result("It is 42.");
        assert_eq!(with_result("42")["tool_calls"], content_of(&self.native)["tool_calls"], "{}", self.name);
    }
}

#[test]
fn openinference() {
    let bench = Bench::new();
    bench.check(&mut bench.python("tracers", "openinference"), ALL_WIRES);
}

#[test]
fn openllmetry() {
    let bench = Bench::new();
    for pair in bench.check(&mut bench.python("tracers", "openllmetry"), ALL_WIRES) {
        pair.check_agent_and_tool();
    }
}

#[test]
fn the_official_instrumentation_with_content_in_spans_or_in_logs() {
    for (place, wires) in [("SPAN_ONLY", ALL_WIRES), ("EVENT_ONLY", &["chat"])] {
        let bench = Bench::new();
        bench.check(bench.python("tracers", "official").env(CAPTURE, place), wires);
    }
}

/// It reports no cached tokens, so only its content can be compared.
#[test]
fn the_earlier_official_instrumentation_which_logs_each_message() {
    let bench = Bench::new();
    for pair in bench.collect(bench.python("tracers-v2", "official_v2").env(CAPTURE, "true"), &["chat"]) {
        pair.check_content();
    }
}

#[test]
fn pydantic_ai() {
    let bench = Bench::new();
    for pair in bench.check(&mut bench.python("tracers", "pydantic_ai"), ALL_WIRES) {
        pair.check_agent_and_tool();
    }
}

#[test]
fn langfuse() {
    let bench = Bench::new();
    for pair in bench.check(&mut bench.python("tracers", "langfuse"), &["chat", "responses"]) {
        pair.check_agent_and_tool();
    }
}

#[test]
fn vercels_sdk_in_both_its_forms() {
    for form in ["OpenTelemetry", "LegacyOpenTelemetry"] {
        let bench = Bench::new();
        std::os::unix::fs::symlink(node_modules(), bench.world.project.join("node_modules")).unwrap();
        for pair in bench.check(bench.world.program("node").args(["traced.mjs", form]), ALL_WIRES) {
            pair.check_agent_and_tool();
        }
    }
}

#[test]
fn two_instrumentors_at_once() {
    let bench = Bench::new();
    bench.check(&mut bench.python("tracers", "two_at_once"), &["chat"]);
}
