//! After a crash, a resume or a retry, no finished call is made again, and no step.

use super::provider::{counting, holding};
use super::{asked, calls, of_calls, project, record};
use crate::harness::{Outcome, eventually};

#[test]
fn after_a_kill_only_the_call_in_flight_is_made_again() {
    let provider = holding(|request| request.number == 2);
    let world = project(&provider, "model-sdks", "nodes: {a: {agent: local://agent.chain}}");
    world.detach();
    eventually("the third call is made", || provider.seen().len() == 3);
    world.kill_daemon();
    assert_eq!(world.json("attach latest")["output"]["a"], "a#1#2#4#5");
    assert_eq!(asked(&provider), ["a", "a#1", "a#1#2", "a#1#2", "a#1#2#4"]);
    assert_eq!(
        (world.read("sent"), of_calls(&world, "a", "attempt")),
        ("a#1#2\n".into(), [1, 1, 2, 2].map(Into::into).into())
    );
}

#[test]
fn a_retry_asks_anew_for_the_last_reply_and_a_resume_for_none() {
    let provider = counting();
    let world = project(&provider, "model-sdks", "nodes: {a: {agent: local://agent.fails_once}}");
    world.binex("run w.yaml").exits(1);
    world.binex("diagnose latest").says("--node a --call 4");
    world.write("mended", "");
    let resumed = world.json("resume latest");
    assert_eq!((&resumed["output"]["a"], provider.seen().len()), (&"a#1#2#3#4".into(), 4));
    assert_eq!(of_calls(&world, "a", "source"), ["played_back"; 4]);

    std::fs::remove_file(world.project.join("mended")).unwrap();
    world.edit("w.yaml", "fails_once", "fails_once, retry_policy: {max_retries: 2, backoff: fixed}");
    assert_eq!(world.json("run w.yaml")["output"]["a"], "a#5#6#7#9");
    assert_eq!((calls(&world, "a").len(), &*world.read("sent")), (5, "a#1#2\na#5#6\n"));
}

#[test]
fn a_recorded_command_stops_with_the_daemon_and_a_resume_goes_on_from_its_record() {
    let provider = holding(|request| request.number == 3);
    let world = project(&provider, "model-sdks", "");
    let recording = record(&world, "", "agent.py").spawn().unwrap();
    eventually("the last call is made", || provider.seen().len() == 4);
    world.kill_daemon();
    Outcome::of(recording).says("binex resume run_");
    assert_eq!(world.binex("resume latest").exits(0).stdout, "a#1#2#3#5\n");
    assert_eq!(world.read("sent"), "a#1#2\n");
}
