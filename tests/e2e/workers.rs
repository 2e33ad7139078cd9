//! Worker processes: what user code cannot harm, when they are reused, and when they end.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::handlers::with_handlers;
use crate::harness::{Mock, Runnable, World, assert_has, eventually, is_alive};

/// The processes of a node, once it has announced them.
fn pids_of(world: &World, node: &str) -> Vec<u64> {
    let path = world.project.join(format!("{node}.pids"));
    eventually(&format!("{node} starts"), || path.exists());
    std::fs::read_to_string(path).unwrap().split(' ').map(|pid| pid.parse().unwrap()).collect()
}

fn all_end(pids: &[u64]) {
    eventually("the processes end", || !pids.iter().copied().any(is_alive));
}

#[test]
fn unruly_code_affects_only_its_own_node() {
    let names = ["noisy", "raises", "exits", "quits", "segfaults", "floods", "unstorable", "waits_for_go"];
    let nodes: String = names.iter().map(|name| format!("  {name}: {{agent: local://unruly.{name}}}\n")).collect();
    let world = with_handlers(&format!("nodes:\n{nodes}"));
    world.detach();
    eventually("the others end", || {
        let run = world.json("status latest");
        run["completed_nodes"] == 2 && run["failed_nodes"] == 5
    });
    world.write("go", "");
    let output = world.binex("attach latest --json").exits(1).json()["output"].clone();
    assert_eq!((&output["noisy"], &output["floods"]), (&json!(""), &json!("flooded")));
    assert_eq!(output["waits_for_go"], pids_of(&world, "waits_for_go")[0]);

    let log = |node| world.node(node)["attempts"][0]["log"].clone();
    assert_eq!(log("noisy"), json!([r#"{"returned": "a forged reply"}"#, "raw \u{fffd} bytes", "from a child"]));
    assert_eq!((log("raises"), log("exits")), (json!(["about to divide"]), json!(["leaving"])));
    assert_has(log("floods").as_array().unwrap().last().unwrap(), "the log is cut");
    let expected = [
        ("raises", "ZeroDivisionError: division by zero\nTraceback (most recent call last):\n  File"),
        ("raises", "return 1 / 0"),
        ("exits", "exited with code 7"),
        ("quits", "SystemExit: 3"),
        ("segfaults", "segmentation fault"),
        ("segfaults", "in segfaults"),
        ("unstorable", "cannot be stored as JSON"),
    ];
    for (node, text) in expected {
        assert_has(&world.node(node)["error"], text);
    }
}

#[test]
fn a_deadline_ends_the_process_and_its_children_and_spares_a_sibling() {
    let world = with_handlers(
        "nodes:
  spins: {agent: local://unruly.spins, deadline_ms: 4000, config: {own_session: true}}
  sibling: {agent: local://unruly.waits_for_go}",
    );
    world.detach();
    all_end(&pids_of(&world, "spins"));
    world.write("go", "");
    assert_eq!(world.binex("wait latest --json").exits(1).json()["completed_nodes"], 1);
    assert_eq!(world.node("spins")["status"], "timed_out");
}

#[test]
fn a_cancel_lets_code_clean_up_and_then_ends_it() {
    let world =
        with_handlers("nodes:\n  spins: {agent: local://unruly.spins}\n  tidy: {agent: local://unruly.cleans_up}");
    world.detach();
    let pids = [pids_of(&world, "spins"), pids_of(&world, "tidy")].concat();
    world.binex("cancel latest").exits(0);
    all_end(&pids);
    assert!(world.project.join("cleaned").exists());
}

#[test]
fn workers_die_with_the_daemon_busy_or_idle() {
    let world = with_handlers("nodes:\n  spins: {agent: local://unruly.spins}\n  idle: {agent: local://good.identity}");
    world.detach();
    let mut pids = pids_of(&world, "spins");
    eventually("the other node ends", || world.node("idle")["status"] == "completed");
    pids.extend(world.node("idle")["outputs"][0]["content"]["pid"].as_u64());
    world.kill_daemon();
    all_end(&pids);
}

#[test]
fn workers_are_bounded_and_exit_when_idle() {
    let nodes: String = (0..12).map(|n| format!("  n{n}: {{agent: local://good.identity}}\n")).collect();
    let world = with_handlers(&format!("concurrency: 12\nnodes:\n{nodes}"));
    world.write("../home/config.yaml", "python: {workers: 2, idle_seconds: 1}");
    let output = world.json("run w.yaml")["output"].clone();
    let pids: BTreeSet<_> = output.as_object().unwrap().values().map(|found| found["pid"].as_u64().unwrap()).collect();
    assert!(pids.len() <= 2, "{pids:?}");
    all_end(&Vec::from_iter(pids));
}

#[test]
fn a_worker_is_reused_until_its_code_or_its_variables_change() {
    let world = World::with("nodes:\n  a: {agent: local://main.run}");
    let main = |tag: &str| {
        format!(
            "import os, helper\nword = open('word.txt').read()\ndef run(t, a): return [os.getpid(), f'{tag}{{helper.n}}{{word}}{{os.getenv(\"X\", \"\")}}']"
        )
    };
    for (file, text) in &[("main.py", &*main("a")), ("helper.py", "n = 1"), ("word.txt", "w")] {
        world.write(file, text);
    }
    world.binex("daemon start").exits(0);
    let run = |x: &str| world.command("run w.yaml --json").env("X", x).outcome().exits(0).json()["output"]["a"].clone();
    let first = run("");
    assert_eq!((&first[1], &run("")), (&json!("a1w"), &first));
    // Each edit keeps the file's size, and may fall in the same second.
    for (file, text, expected) in
        [("main.py", &*main("b"), "b1w"), ("helper.py", "n = 2", "b2w"), ("word.txt", "v", "b2v")]
    {
        world.write(file, text);
        assert_eq!(run("")[1], expected);
    }
    assert_eq!(run("x")[1], "b2vx");

    world.write("../other/main.py", "def run(t, a): return 'other'");
    world.write("../other/w.yaml", "name: t\nnodes:\n  a: {agent: local://main.run}");
    assert_eq!(world.json("run ../other/w.yaml")["output"]["a"], "other");
    assert!(!world.project.join("__pycache__").exists());
}

#[test]
fn busy_workers_do_not_hold_up_a_check() {
    let world = with_handlers("nodes:\n  a: {agent: local://unruly.waits_for_go}");
    world.write("../home/config.yaml", "python: {workers: 1}");
    world.detach();
    eventually("the node runs", || world.node("a")["status"] == "running");
    world.binex("plugins list").exits(0).says("crewai");
    world.binex("validate w.yaml").exits(0);
    assert_eq!(world.node("a")["status"], "running");
}

#[test]
fn a_cost_is_charged_to_its_own_node_only() {
    let world =
        World::with("nodes:\n  a: {agent: local://late.first}\n  b: {agent: local://late.second, depends_on: [a]}");
    let handlers = "from decimal import Decimal
kept = []
def first(task, artifacts, report_cost):
    report_cost(quantity=Decimal(2), unit_price=Decimal('0.25'))
    kept.append(report_cost)
def second(task, artifacts):
    kept[0](cost=9)";
    world.write("late.py", handlers);
    assert_eq!(world.binex("run w.yaml --json").exits(1).says("after its node had ended").json()["total_cost"], 0.5);
}

#[test]
fn nothing_that_a_run_leaves_in_a_warm_worker_reaches_the_next() {
    let world = World::with("nodes:\n  a: {agent: 'local://${user.module}.run', inputs: {who: '${user.who}'}}");
    let handler = "import os
from space import store
def run(task, artifacts):
    store.seen.append(task.inputs['who'])
    return [os.getpid(), store.seen, os.environ.setdefault('WHO', task.inputs['who'])]\n";
    world.write("space/store.py", "seen = []");
    world.write("plain.py", handler);
    world.write("once.py", &format!("{handler}import multiprocessing\nmultiprocessing.set_start_method('spawn')"));
    world.write(
        "kept.py",
        "BINEX_KEEP_LOADED = True\nseen = []\ndef run(task, artifacts): return seen.append(1) or len(seen)",
    );
    world.binex("daemon start").exits(0);
    let run =
        |module, who| world.json(&format!("run w.yaml --var module={module} --var who={who}"))["output"]["a"].clone();
    let pid = run("plain", "alice")[0].clone();
    assert_eq!(run("plain", "bob"), json!([pid, ["bob"], "bob"]));
    assert_eq!(run("once", "carol"), json!([pid, ["carol"], "carol"]));
    let in_new_worker = run("once", "dan");
    assert_eq!((in_new_worker[0] == pid, &in_new_worker[1]), (false, &json!(["dan"])));
    assert_eq!([run("kept", "x"), run("kept", "x")], [1, 2]);
}

#[test]
fn python_the_shell_tool_and_mcp_servers_get_the_umask_of_their_run() {
    let model = Mock::caller(&[("shell_command", json!({"command": "touch by-shell"}))]);
    let world = World::with_model(
        &model,
        "mcp_servers: {s: {command: touch, args: [by-mcp]}}
nodes:
  python: {agent: local://m.make}
  shell: {agent: MODEL, tools: [builtin://shell_command]}
  mcp: {agent: MODEL, tools: [mcp://s]}",
    );
    world.write("m.py", "def make(task, artifacts): open('by-python', 'w').close()");
    let with_umask = |umask: &str, command: &str| {
        let script = format!("umask {umask}; exec \"$0\" {command}");
        world
            .program("sh")
            .args(["-c", &script, env!("CARGO_BIN_EXE_binex")])
            .env("BINEX_SHELL_ALLOW", "touch")
            .outcome()
    };
    with_umask("027", "daemon start").exits(0);
    for (umask, mode) in [("077", 0o600), ("002", 0o664), ("027", 0o640)] {
        with_umask(umask, "run w.yaml").exits(1).says("cannot connect to the MCP server");
        for file in ["by-python", "by-shell", "by-mcp"].map(|name| world.project.join(name)) {
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, mode, "{file:?}");
            std::fs::remove_file(file).unwrap();
        }
    }
}
