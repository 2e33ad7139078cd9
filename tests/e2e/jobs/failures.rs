//! `run: on_failure`, `run: always` and `when: otherwise`.

use super::{await_reason, statuses};
use crate::harness::{Mock, Reply, Runnable, World, assert_has, eventually};

const HANDLERS: &str = "
  after: {agent: local://echo, depends_on: work}
  alarm: {agent: 'shell://', run: on_failure, command: 'echo ${run.id} ${error.work} >> alarms'}
  tidy: {agent: 'shell://', run: always, depends_on: after, command: 'echo x >> tidied'}
  later: {agent: local://echo, depends_on: tidy}";
const NODES: [&str; 4] = ["after", "alarm", "tidy", "later"];

#[test]
fn a_failure_runs_its_path_and_still_fails_the_run() {
    let hook = Mock::new(|_| Reply::json(serde_json::json!({})));
    let work = "work: {agent: 'shell://', command: 'cat mended'}";
    let world = World::with(&format!("webhook: {{url: '{}'}}\nnodes:\n  {work}{HANDLERS}", hook.url));
    let run = world.binex("run w.yaml --json").exits(1).json();
    assert_eq!(statuses(&world, NODES), ["blocked", "completed", "completed", "blocked"]);
    let alarm = world.read("alarms");
    assert!(alarm.starts_with(run["run_id"].as_str().unwrap()) && alarm.contains("mended"), "{alarm}");
    eventually("the webhook is told", || !hook.seen().is_empty());
    assert_eq!(hook.seen()[0].body["data"]["failed_node"], "work");
    assert_has(&hook.seen()[0].body["data"]["error"], "mended");

    world.write("mended", "");
    world.binex("resume latest").exits(0);
    assert_eq!(statuses(&world, NODES), ["completed", "skipped", "completed", "completed"]);
    assert_eq!((world.read("alarms"), world.read("tidied")), (alarm, "x\nx\n".to_owned()));
}

#[test]
fn after_a_rejection_or_a_cancel_only_the_cleanup_runs() {
    let world = World::with(&format!("nodes:\n  work: {{agent: human://approve}}{HANDLERS}"));
    world.binex("run w.yaml --answer work=no").exits(0);
    assert_eq!(statuses(&world, NODES), ["skipped", "skipped", "completed", "skipped"]);

    world.edit("w.yaml", "human://approve", "wait://event");
    world.detach();
    await_reason(&world, "waits for a signal");
    world.binex("cancel latest").exits(0);
    eventually("the run has ended", || world.json("status latest")["status"] == "cancelled");
    assert_eq!(statuses(&world, NODES), ["cancelled", "cancelled", "completed", "cancelled"]);
}

#[test]
fn a_cancelled_runs_cleanup_survives_a_crash() {
    let world = World::with(
        "nodes:
  work: {agent: wait://event}
  tidy: {agent: 'shell://', run: always, command: 'if [ -e began ]; then touch tidied; else touch began; sleep 600; fi'}",
    );
    let run = world.detach();
    let mut cancel = world.command(&format!("cancel {run}")).spawn().unwrap();
    eventually("the cleanup has begun", || world.project.join("began").exists());
    world.kill_daemon();
    eventually("the run has ended", || world.json("status latest")["status"] == "cancelled");
    assert!(world.project.join("tidied").exists());
    cancel.wait().unwrap();
}

#[test]
fn otherwise_runs_if_no_sibling_was_chosen_but_never_after_a_rejection() {
    let world = World::with(
        "nodes:
  gate: {agent: human://approve}
  kind: {agent: 'shell://', depends_on: gate, command: 'echo ${user.kind}'}
  bug: {agent: local://echo, depends_on: kind, when: '${kind.stdout} == bug'}
  rest: {agent: local://echo, depends_on: kind, when: otherwise}",
    );
    for (kind, answer, expected) in [
        ("bug", "yes", ["completed", "skipped"]),
        ("idea", "yes", ["skipped", "completed"]),
        ("idea", "no", ["skipped", "skipped"]),
    ] {
        world.binex(&format!("run w.yaml --var kind={kind} --answer gate={answer}")).exits(0);
        assert_eq!(statuses(&world, ["bug", "rest"]), expected);
    }
}

#[test]
fn a_rejection_stops_a_failure_path_also_through_a_blocked_node() {
    let world = World::with(
        "nodes:
  build: {agent: 'shell://', command: 'exit 4'}
  gate: {agent: human://approve}
  deploy: {agent: local://echo, depends_on: [build, gate]}
  force: {agent: local://echo, run: on_failure, depends_on: deploy}
  why: {agent: 'shell://', run: on_failure, depends_on: build, when: '${build.code} == 4', command: 'echo ${build.code}'}
  page: {agent: local://echo, run: on_failure}",
    );
    world.binex("run w.yaml").exits(3);
    world.binex("answer latest gate no");
    world.binex("attach latest").exits(1);
    assert_eq!(statuses(&world, ["force", "why", "page"]), ["skipped", "completed", "completed"]);
    assert_eq!(world.node("why")["outputs"][0]["content"], "4\n");
}

#[test]
fn the_whole_workflows_handlers_come_after_all_else() {
    let world = World::with(
        "nodes:
  unlock: {agent: 'shell://', run: always, command: 'echo unlock >> log'}
  undo: {agent: 'shell://', run: on_failure, command: 'sleep 0.2; echo undo >> log'}
  test: {agent: local://echo}
  tidy: {agent: local://echo, run: always, depends_on: test}
  publish: {agent: 'shell://', depends_on: tidy, command: 'echo publish >> log; exit 1'}",
    );
    world.binex("run w.yaml").exits(1);
    assert_eq!(world.read("log"), "publish\nundo\nunlock\n");
}

#[test]
fn after_a_cancel_the_cleanup_waits_for_the_work_and_for_a_childs_cleanup() {
    let cleanup = |words| format!("tidy: {{agent: 'shell://', run: always, command: '{words} >> log'}}");
    let world = World::with(&format!("nodes:\n  child: {{agent: 'workflow://c.yaml'}}\n  {}", cleanup("echo outer")));
    let work = r#"trap "sleep 0.3; echo stopped >> log; exit" TERM; touch began; sleep 600 & wait"#;
    let inner = cleanup("sleep 0.2; echo inner");
    world.write("c.yaml", &format!("name: c\nnodes:\n  work: {{agent: 'shell://', command: '{work}'}}\n  {inner}"));
    world.detach();
    eventually("the work has begun", || world.project.join("began").exists());
    world.binex("cancel latest").exits(0);
    eventually("the run has ended", || world.json("status latest")["status"] == "cancelled");
    assert_eq!(world.read("log"), "stopped\ninner\nouter\n");
}

#[test]
fn a_cancel_does_not_drop_the_cleanup_for_want_of_a_credential() {
    let world =
        World::with("nodes: {a: {agent: wait://event}, tidy: {agent: 'shell://', run: always, command: touch tidied}}");
    let with_token = |arguments| world.command(arguments).env("MY_TOKEN", "a1B2c3D4e5F6").outcome();
    with_token("run w.yaml --detach").exits(0);
    world.kill_daemon();
    world.binex("cancel latest").exits(1).says("MY_TOKEN");
    with_token("cancel latest").exits(0);
    eventually("the cleanup has run", || world.project.join("tidied").exists());
}
