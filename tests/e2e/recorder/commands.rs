//! `binex record`, `binex.observe`, and the `shell://` node behind them.

use serde_json::json;

use super::provider::{counting, holding};
use super::{KEY, asked, latest, of_calls, project, record};
use crate::harness::{Outcome, REPOSITORY, Runnable, Terminal, World, eventually, is_alive, venv};

#[test]
fn a_script_is_recorded_forked_and_kept_as_a_test() {
    let provider = counting();
    let world = project(&provider, "model-sdks", "");
    assert_eq!(record(&world, "", "agent.py input").fed("héllo\n").exits(0).stdout, "False héllo#1\n");
    let run = world.json("status latest");
    assert_eq!(json!([run["workflow_name"], run["source"], run["observed"]]), json!(["agent", "record", true]));
    assert_eq!(world.binex("replay latest").exits(0).stdout, "False héllo#2\n", "its input is kept");
    assert_eq!(world.json("replay latest --call 1 --reply fixed")["output"]["main"], "False fixed\n");
    world.binex("eval add latest --suite tests/agent.yaml --bless").exits(0);

    world.write(".env", "");
    assert_eq!(world.json("eval run tests/agent.yaml --offline")["passed"], 1);
    world.write("broken", "");
    world.binex("eval run tests/agent.yaml --offline").exits(1).says("exited with code 7");
    assert_eq!(provider.seen().len(), 2);
}

#[test]
fn a_command_keeps_its_terminal_its_arguments_and_its_exit_code() {
    let provider = counting();
    let world = project(&provider, "model-sdks", "");
    world.write("broken", "");
    let mut terminal = Terminal::run(record(&world, "", "agent.py input"));
    assert_eq!(terminal.enter("typed").expect("True typed#1").expect("Recorded 1 call,").exit_code(), Some(7));

    let odd = ["a b", "$(touch x)", "${user.stdin}", "'", "--json", ""];
    let printed = world.command("record -- printf [%s]").args(odd).outcome().exits(0).stdout;
    assert_eq!(printed, odd.map(|word| format!("[{word}]")).concat());
    assert_eq!(world.binex("replay latest").stdout, printed);
    world.binex("record -- no-such-program").exits(127);
    world.command("record -- sh -c").arg("kill -9 $$").outcome().exits(137);
    assert_eq!(world.binex("record -- seq 1000000").exits(0).stdout.lines().count(), 1_000_000);
}

#[test]
fn a_cancel_stops_a_command_on_its_terminal() {
    let provider = holding(|_| true);
    let world = project(&provider, "model-sdks", "");
    let recording = record(&world, "", "agent.py").spawn().unwrap();
    eventually("a call is made", || provider.open() == 1);
    world.binex("cancel latest").exits(0);
    let outcome = Outcome::of(recording).says("The run is cancelled");
    assert_ne!(outcome.code, 0);
}

#[test]
fn an_observed_block_is_a_run_that_can_be_replayed_and_kept() {
    let provider = counting();
    let world = project(&provider, "model-sdks", "");
    let programs = std::path::Path::new(env!("CARGO_BIN_EXE_binex")).with_file_name("");
    let mut script = world.program(venv("model-sdks").join("bin/python"));
    script.args(["agent.py", "observed"]).env("PYTHONPATH", format!("{REPOSITORY}/daemon/python"));
    script.env("OPENAI_BASE_URL", &provider.url).env("OPENAI_API_KEY", KEY).env("PYTHONDONTWRITEBYTECODE", "1");
    let printed = script.env("PATH", &programs).outcome().exits(0).stdout;
    assert_eq!((printed.lines().count(), printed.lines().last()), (2, Some(&*latest(&world))));
    assert_eq!(world.json("status latest")["workflow_name"], "second");
    assert_eq!(of_calls(&world, "main", "reply"), ["second#4", "second#4#5"]);

    world.binex("replay latest --call 2").exits(0);
    assert_eq!(of_calls(&world, "main", "reply"), ["second#4", "second#4#9"]);
    assert_eq!(asked(&provider)[5..8], ["before", "first", "first#7"], "the rest of the script runs as it is");
    world.binex("eval add latest --suite s.yaml --bless").exits(0);
    let (observed, paid) = (latest(&world), provider.seen().len());
    world.binex("eval run s.yaml --offline").exits(1).says("record the whole script");
    world.edit("agent.py", r#"ask("before")"#, "pass");
    script.env("PATH", &programs).outcome().exits(0);
    let first = world.json("runs --workflow first")[0]["run_id"].as_str().unwrap().to_owned();
    world.binex(&format!("eval add {first} --suite first.yaml --bless")).exits(0);
    assert_eq!(world.json("eval run first.yaml --offline")["passed"], 1);
    assert_eq!(provider.seen().len(), paid + 4);

    let unrecorded = script.env("PATH", "/nowhere").outcome().exits(0).says("'first' is not recorded");
    assert_eq!(unrecorded.stdout, "None\nNone\n");

    world.edit("agent.py", r#"("first", "second")"#, r#"("first",)"#);
    world.binex(&format!("replay {observed}")).exits(1).says("without coming to its `binex.observe` block");
}

#[test]
fn a_shell_node_gets_each_value_as_one_word_and_ends_with_the_daemon() {
    let world = World::with(
        r#"nodes:
  a: {agent: 'shell://', command: 'printf "[%s]" ${user.text} "${HOME:+x}"; echo oh >&2; exit 3', ok_codes: [0, 3]}
  b: {agent: 'shell://', command: 'cat; echo ${a.code} ${a.stderr}', stdin: '${a.stdout}'}"#,
    );
    let text = "a  b; $(touch x) \"'*";
    let run = world.command("run w.yaml --json --var").arg(format!("text={text}")).outcome().exits(0).json();
    assert_eq!(run["output"]["b"], format!("[{text}][x]3 oh\n\n"));

    world.write(
        "w.yaml",
        "name: w\nnodes: {a: {agent: 'shell://', command: 'sleep 600 & echo $! > pid; wait', on_interrupt: hold}}",
    );
    for stop in [World::kill_daemon as fn(&World), |world| drop(world.binex("cancel latest --json"))] {
        world.write("pid", "");
        let run = world.detach();
        eventually("it has started", || world.read("pid").ends_with('\n'));
        stop(&world);
        eventually("its child has ended", || !is_alive(world.read("pid").trim().parse().unwrap()));
        world.binex(&format!("cancel {run}"));
    }
}
