//! Clean-ups and backups.

use std::path::Path;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Mock, Outcome, Reply, Runnable, World, files_under, signal};

/// Each run has an output of its own, of 100 KB.
fn world_of_runs(count: usize) -> (World, Mock) {
    let agent = Mock::new(|request| Reply::artifact(format!("{} ", request.number).repeat(50_000)));
    let world = World::with(&format!(
        "nodes: {{a: {{agent: 'a2a://{}'}}, b: {{agent: local://echo, depends_on: a}}}}",
        agent.url
    ));
    for _ in 0..count {
        world.json("run w.yaml");
    }
    (world, agent)
}

/// Every run with all its content.
fn everything(world: &World) -> Vec<(Value, Value)> {
    let runs = world.json("runs --all -n 1000").as_array().unwrap().clone();
    runs.into_iter()
        .map(|run| (world.json(&format!("artifacts list {}", run["run_id"].as_str().unwrap())), run))
        .collect()
}

#[test]
fn a_clean_up_frees_disk_and_spares_what_is_needed() {
    let (world, _agent) = world_of_runs(8);
    world.write("suite.yaml", "name: s\nworkflow: w.yaml\ncases: [{id: one}]");
    world.write("asks.yaml", "name: asks\nnodes: {a: {agent: human://input}}");
    world.binex("run asks.yaml").exits(3);
    world.binex("eval run suite.yaml");
    world.binex("eval bless suite.yaml").exits(0);
    world.json("run w.yaml");
    world.json("replay latest --from b");
    let (before, bytes) = (everything(&world), world.home_bytes());
    world.binex("clean runs").exits(2);
    assert_eq!(world.json("clean runs --older-than 1")["removed"], 0);
    assert_eq!(
        (&world.json("clean runs --keep 1 --dry-run")["removed"], everything(&world) == before),
        (&json!(8), true)
    );
    let cleaned = world.json("clean runs --keep 1");
    assert_eq!((&cleaned["removed"], &cleaned["spared"]), (&json!(8), &json!(3)));
    assert!(everything(&world) == before[..4] && world.home_bytes() < bytes - 750_000, "{cleaned}");
}

#[test]
fn a_backup_taken_in_use_restores_elsewhere_and_a_cut_one_changes_nothing() {
    let ((world, _agent), other) = (world_of_runs(2), World::new());
    let (saved, file) = (everything(&world), world.project.join("b.tar"));
    world.binex("backup b.tar").exits(0);
    world.binex("backup b.tar").exits(2).says("exists already");
    other.json("hello");
    let (own, bytes) = (everything(&other), std::fs::read(&file).unwrap());
    std::fs::write(other.project.join("cut.tar"), &bytes[..bytes.len() / 1024 * 512]).unwrap();
    other.binex("restore cut.tar").exits(2).says("not a whole Binex backup");
    let flipped = bytes.iter().enumerate().map(|(at, byte)| byte ^ u8::from(at == bytes.len() / 2));
    std::fs::write(other.project.join("flipped.tar"), Vec::from_iter(flipped)).unwrap();
    other.binex("restore flipped.tar").exits(2).says("damaged");
    assert!(everything(&other) == own);
    let replaced = other.json(&format!("restore {}", file.display()))["replaced"].clone();
    assert!(everything(&other) == saved);
    other.json(&format!("restore {}", replaced.as_str().unwrap()));
    assert!(everything(&other) == own);
}

#[test]
fn a_backup_of_a_damaged_store_says_so() {
    let world = World::with("nodes: {a: {agent: local://echo}}");
    world.json("run w.yaml");
    world.binex("daemon stop").exits(0);
    let segment = world.files_holding("no input").remove(0);
    let mut bytes = std::fs::read(&segment).unwrap();
    let at = bytes.windows(8).position(|window| window == b"no input").unwrap();
    bytes[at] ^= 1;
    std::fs::write(&segment, bytes).unwrap();
    world.json("hello");
    world.binex("backup b.tar").exits(1).says(segment.file_name().unwrap().to_str().unwrap());
    world.binex("restore b.tar").exits(0);
}

/// Kills a process as soon as a folder has had so many changes, or when `client` has ended.
fn kill_amid(pid: u32, folder: &Path, changes: usize, client: &mut std::process::Child) {
    let (mut last, mut seen) = (files_under(folder), 0);
    while seen < changes && client.try_wait().unwrap().is_none() {
        let now = files_under(folder);
        seen += usize::from(now != last);
        last = now;
    }
    if pid != client.id() || client.try_wait().unwrap().is_none() {
        signal(pid, Signal::KILL);
    }
}

#[test]
fn a_kill_during_a_clean_up_or_a_restore_loses_nothing() {
    let (world, _agent) = world_of_runs(6);
    let all = everything(&world);
    world.binex("backup b.tar").exits(0);
    for changes in [1, 2, 3, 5, 8, 13] {
        let (daemon, mut client) = (world.daemon_pid().unwrap(), world.command("clean runs --keep 2").spawn().unwrap());
        kill_amid(daemon, &world.home, changes, &mut client);
        Outcome::of(client);
        world.wait_for_no_daemon();
        let cleaned = everything(&world);
        assert!(cleaned == all || cleaned == all[..2]);
        world.binex("daemon stop").exits(0);
        let mut restore = world.program(env!("CARGO_BIN_EXE_binexd")).arg("--restore=b.tar").spawn().unwrap();
        kill_amid(restore.id(), &world.home, 2 * changes, &mut restore);
        Outcome::of(restore);
        assert!([&all, &cleaned].contains(&&everything(&world)));
        world.binex("restore b.tar").exits(0);
    }
}

#[test]
fn a_restore_first_names_the_runs_that_it_drops_and_starts_none_by_itself() {
    let agent = Mock::agent();
    let world = World::with_agent(&agent, "nodes: {held: {agent: AGENT}, pay: {agent: AGENT, depends_on: held}}");
    world.write("asks.yaml", "name: asks\nnodes: {a: {agent: human://input}}");
    let run = world.detach();
    agent.await_call("held");
    world.binex("backup b.tar").exits(0);
    agent.release();
    world.binex("wait latest").exits(0);
    let dropped = world.binex("run asks.yaml --json").exits(3).json()["run_id"].as_str().unwrap().to_owned();

    assert!(world.binex("restore b.tar").exits(0).stderr.contains(&dropped));
    world.binex("daemon restart").exits(0);
    world.binex(&format!("wait {run}")).exits(3).says("it comes from a backup");
    assert_eq!(agent.skills(), ["held", "pay"]);
    world.binex(&format!("resume {run}")).exits(0);
}

#[test]
fn a_restore_takes_a_workspace_back_too() {
    let writer = "agent: local://steps.append, workspace: write";
    let nodes = format!(
        "a: {{{writer}}}, ask: {{agent: human://input, depends_on: a}}, b: {{{writer}, depends_on: ask}}, c: {{{writer}, depends_on: b}}"
    );
    let world = World::with(&format!("workspace: {{source: empty}}\nnodes: {{{nodes}}}"));
    let steps = "def append(task, artifacts):
    with open(task.config['_workspace_root'] + '/log', 'a+') as log:
        log.write(task.node_id)
        log.seek(0)
        return log.read()
";
    world.write("steps.py", steps);
    world.binex("run w.yaml").exits(3);
    world.binex("backup b.tar").exits(0);
    world.command("attach latest").fed("go\n").exits(0);
    world.binex("restore b.tar").exits(0);
    assert_eq!(world.command("resume latest --json").fed("go\n").exits(0).json()["output"]["c"], "abc");
}
