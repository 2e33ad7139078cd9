//! `local://` Python handlers, and the `binex` package that they import.

use std::process::Command;

use serde_json::json;

use crate::harness::{Mock, Reply, Runnable, World, assert_has, venv};

pub(crate) fn with_handlers(workflow: &str) -> World {
    let world = World::with(workflow);
    world.copy("tests/e2e/python/handlers", "");
    world
}

#[test]
fn a_handler_gets_its_task_and_returns_artifacts_or_a_value() {
    let world = with_handlers(
        "nodes:
  make: {agent: local://good.artifacts}
  see:
    agent: local://good.sees
    system_prompt: On ${make.second}
    inputs: {data: '${make.first}'}
    config: {mode: '${user.mode}', deep: [1.5, true]}
    deadline_ms: 60000
  odd: {agent: local://good.odd_values}
  retried: {agent: local://good.second_time_lucky, retry_policy: {max_retries: 2}}",
    );
    let outcome = world.binex("run w.yaml --var mode=fast --json").exits(0);
    let outcome = outcome.says(r#"[{"at":"2027-01-02","value":null},[3],1000000000000000000000000000000]"#);
    let (run, ids) = (outcome.json(), world.node("make")["output_artifact_refs"].clone());
    let task = json!({
        "id": format!("{}_see", run["run_id"].as_str().unwrap()), "run_id": run["run_id"], "node_id": "see",
        "agent": "local://good.sees", "system_prompt": "On é", "inputs": {"data": {"n": 1}}, "status": "requested",
        "input_artifact_refs": ids, "output_artifact_refs": [], "attempt": 1, "deadline_ms": 60000, "tools": [],
        "retry_policy": {"max_retries": 1, "backoff": "exponential"}, "config": {"mode": "fast", "deep": [1.5, true]},
    });
    let artifacts =
        json!([["first", {"n": 1}, "complete", {"m": 2}, "make"], ["second", "é", "partial", null, "make"]]);
    assert_eq!(run["output"]["see"], json!({"task": task, "artifacts": artifacts}));
    assert_ne!(ids[0], ids[1]);
    assert_eq!(run["output"]["retried"], 2);
}

#[test]
fn progress_keeps_a_node_alive_and_costs_add_up() {
    let world = with_handlers(
        "nodes:
  a: {agent: local://good.reports, heartbeat_timeout_ms: 1200}
  wrapped: {agent: local://good.adapter}
  silent: {agent: local://unruly.waits_for_go, heartbeat_timeout_ms: 200}",
    );
    assert_eq!(world.binex("run w.yaml --json").exits(1).json()["total_cost"], 0.7);
    let record = world.node("a");
    assert_eq!((&record["status"], &record["attempts"][0]["log"]), (&json!("completed"), &json!(["no line break"])));
    assert_eq!((&record["costs"][0]["unit"], &record["costs"][0]["quantity"]), (&json!("seconds"), &json!(10.0)));
    let events = record["trace_events"].as_array().unwrap();
    assert_eq!([&events[0]["type"], &events[7]["message"], &events[8]["status"]], ["task_start", "halfway", "ok"]);
    assert_eq!(events[6]["fraction"], 1.0);
    let silent = world.node("silent");
    assert_has(&silent["error"], "no progress for 200 ms");
}

#[test]
fn binary_artifacts_pass_by_hash() {
    let model = Mock::model("A picture.");
    let world = with_handlers(&format!(
        "nodes:
  draw: {{agent: local://good.draw}}
  measure: {{agent: local://good.measure, depends_on: draw}}
  describe: {{agent: llm://gpt-4o, depends_on: draw, config: {{api_base: '{}'}}}}",
        model.url
    ));
    assert_eq!(world.json("run w.yaml")["output"]["measure"], json!([true, 32_640]));
    assert_has(
        &model.seen()[0].body["messages"][0]["content"][0]["text"],
        "[image/png, 256 bytes, sha256 40aff2e9d2d8, from draw]",
    );
}

#[test]
fn a_failed_import_is_not_retried_and_says_what_to_do() {
    let world = with_handlers("nodes:\n  a: {agent: local://needy.run, retry_policy: {max_retries: 3}}");
    world.write("needy.py", "import crewai_tools\n");
    world
        .binex("run w.yaml")
        .exits(1)
        .says("No module named 'crewai_tools'")
        .says("install")
        .says("needy.py\", line 1");
    assert_eq!(world.node("a")["attempts"].as_array().unwrap().len(), 1);
    world.write("w.yaml", "name: t\nnodes:\n  a: {agent: local://scripts/needy.py}");
    world.binex("validate w.yaml").exits(2).says("not the dotted path");
}

#[test]
fn the_interpreter_is_chosen_in_order_and_our_package_hides_python_binex() {
    let world = with_handlers("nodes:\n  a: {agent: local://good.identity}");
    let prefix_with = |env: &[(&str, &std::path::Path)]| {
        let found = world.command("run w.yaml --json").envs(env.iter().copied()).outcome().exits(0).json();
        assert_eq!(found["output"]["a"]["sdk"], env!("CARGO_PKG_VERSION"));
        found["output"]["a"]["prefix"].clone()
    };
    let (tools, theirs) = (venv("tools"), venv("python-binex"));
    world.use_venv("tools");
    assert_eq!(prefix_with(&[]), json!(world.project.join(".venv")));
    assert_eq!(prefix_with(&[("VIRTUAL_ENV", &theirs)]), json!(theirs));
    assert_eq!(prefix_with(&[("VIRTUAL_ENV", &theirs), ("BINEX_PYTHON", &tools.join("bin/python"))]), json!(tools));
    let plugins = world.command("plugins list --json").env("VIRTUAL_ENV", &theirs).outcome().exits(0).json();
    assert_eq!(plugins["plugins"].as_array().unwrap().len(), 3, "Python Binex's own entry points do not clash");

    let without_python = |file| world.command(&format!("run {file}")).env("BINEX_PYTHON", "/no/python").outcome();
    without_python("w.yaml").exits(2).says("BINEX_PYTHON is `/no/python`");
    world.write("plain.yaml", "name: t\nnodes:\n  a: {agent: local://echo}");
    without_python("plain.yaml").exits(0);
}

#[test]
fn the_sdk_installs_and_works_without_a_daemon() {
    let world = with_handlers("");
    world.copy("daemon/python", "sdk");
    let tools = venv("tools").join("bin");
    let mut install = Command::new(tools.join("uv"));
    install.args(["pip", "install", "-q", "--target", "installed", "./sdk", "--python"]).arg(tools.join("python"));
    install.current_dir(&world.project).outcome().exits(0);
    world.program(tools.join("python")).arg("unit_test.py").env("PYTHONPATH", "installed").outcome().exits(0);
}

#[test]
fn secrets_that_python_prints_are_masked_and_needed_again_after_a_crash() {
    let world = with_handlers(
        "nodes:
  leak: {agent: local://good.leaks}
  ask: {agent: human://input}
  later: {agent: local://good.token_length, depends_on: ask}",
    );
    let secrets = [("SERVICE_TOKEN", "tok-from-the-shell"), ("SIGNING_KEY", "first-line-1234\nsecond-line-5678")];
    world.command("run w.yaml").envs(secrets).outcome().exits(3).says("ValueError: <redacted SERVICE_TOKEN>");
    assert_eq!(world.node("leak")["attempts"][0]["log"], json!(["<redacted SIGNING_KEY>"]));
    world.kill_daemon();
    world.binex("wait latest").exits(3).says("needs SERVICE_TOKEN, SIGNING_KEY");
    assert_eq!(world.command("attach latest --json").envs(secrets).fed("go\n").exits(1).json()["output"]["later"], 18);
    assert!(world.files_holding("tok-from").is_empty() && world.files_holding("second-line").is_empty());
}

#[test]
fn an_edit_to_any_module_that_a_handler_imports_is_seen() {
    let world = World::with("nodes:\n  a: {agent: local://pkg.run, cache: true}");
    world.write("pkg/__init__.py", "from .steps import run");
    world.write("pkg/steps.py", "def run(task, artifacts):\n    import shared\n    return shared.value");
    world.write("libs/shared.py", "value = 1");
    world.write(".env", "PYTHONPATH=libs");
    assert_eq!(world.json("run w.yaml")["output"]["a"], 1);
    world.write("unrelated.py", "value = 0");
    world.binex("replay latest --changed").says("nothing has changed");
    world.write("libs/shared.py", "value = 2");
    assert_eq!(world.json("replay latest --changed")["output"]["a"], 2);
    world.edit("pkg/steps.py", "shared.value", "-shared.value");
    assert_eq!(world.json("run w.yaml")["output"]["a"], -2);
}

#[test]
fn a_member_of_a_uv_workspace_uses_the_shared_environment() {
    let world = World::new();
    world.use_venv("tools");
    world.write("pyproject.toml", "[tool.uv.workspace]\nmembers = ['packages/*']\nexclude = ['packages/apart']");
    let uses_shared = |package: &str| {
        world.copy("tests/e2e/python/handlers", package);
        world.write(&format!("{package}/pyproject.toml"), "[project]");
        world.write(&format!("{package}/w.yaml"), "name: t\nnodes:\n  a: {agent: local://good.identity}");
        world.json(&format!("run {package}/w.yaml"))["output"]["a"]["prefix"] == json!(world.project.join(".venv"))
    };
    assert_eq!(["packages/member", "packages/apart", "elsewhere"].map(uses_shared), [true, false, false]);
}

#[test]
fn an_http_error_has_its_own_kind_unless_the_handler_then_fails_by_itself() {
    let provider = Mock::new(|_| Reply::error(429, "slow down"));
    let world = World::with("nodes:\n  a: {agent: local://calls.plain}\n  b: {agent: local://calls.faulty}");
    let handlers = "import urllib.request
def plain(task, artifacts): urllib.request.urlopen('URL')
def faulty(task, artifacts):
    try: plain(task, artifacts)
    except OSError: return 1 / 0";
    world.write("calls.py", &handlers.replace("URL", &provider.url));
    world.binex("run w.yaml").exits(1);
    let causes = world.binex("diagnose latest --json").json()["root_causes"].as_array().unwrap().clone();
    let kind_of = |node| causes.iter().find(|cause| cause["node_id"] == node).unwrap()["kind"].clone();
    assert_eq!(["a", "b"].map(kind_of), ["rate_limit", "exception"]);
    assert_eq!(
        world.node("a")["error"],
        "a request that it made got HTTP 429: HTTPError: HTTP Error 429: Too Many Requests"
    );
}

#[test]
fn a_cost_that_cannot_be_read_is_unknown() {
    let world = World::with("nodes:\n  a: {agent: local://costs.run}");
    let handler = "from binex.models import CostRecord, ExecutionResult
def run(task, artifacts, report_cost):
    for cost in (float('nan'), -1, 'free', object()): report_cost(cost=cost)
    report_cost(seconds=3)
    return ExecutionResult(artifacts=[], cost=CostRecord(id='', run_id='', task_id='', source='agent_report', cost=[1]))";
    world.write("costs.py", handler);
    world.json("run w.yaml");
    let costs = world.node("a")["costs"].as_array().unwrap().clone();
    assert_eq!(Vec::from_iter(costs.iter().map(|cost| cost["cost"].is_null())), [true; 6]);
}

#[test]
fn a_deleted_project_is_named_as_the_cause() {
    let world = World::new();
    world.write(
        "inner/w.yaml",
        "name: t\nnodes:\n  ask: {agent: human://input}\n  a: {agent: local://m.f, depends_on: ask}",
    );
    world.write("inner/m.py", "def f(task, artifacts): return 1");
    world.binex("run inner/w.yaml").exits(3);
    std::fs::remove_dir_all(world.project.join("inner")).unwrap();
    world.binex("answer latest ask go").exits(0);
    world.binex("wait latest").exits(1);
    assert_has(&world.node("a")["error"], "project/inner is gone");
}
