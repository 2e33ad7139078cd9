//! Each example in examples/features runs, and gives the same result if the daemon is killed during any model call.

use serde_json::Value;

use crate::harness::{Mock, Reply, Seen, World, eventually};

/// Plays every part that the examples have for a model.
fn actor(request: &Seen) -> Reply {
    let (system, user, results) = (request.said("system"), request.said("user"), request.said("tool"));
    let text = match system.split([' ', ',']).take(2).collect::<Vec<_>>()[..] {
        ["Work", _] if results.is_empty() => {
            return Reply::calls(request, &[("price_of", r#"{"fruit":"pear"}"#), ("price_of", r#"{"fruit":"fig"}"#)]);
        }
        ["Work", _] if results.ends_with('}') => {
            return Reply::calls(request, &[("calculator", r#"{"expression":"3*0.5+2*0.8"}"#)]);
        }
        _ if system.contains("to poem.txt") && results.is_empty() => {
            return Reply::calls(request, &[("write_file", r#"{"path":"poem.txt","content":"Roses"}"#)]);
        }
        ["Read", _] if results.is_empty() => return Reply::calls(request, &[("read_file", r#"{"path":"poem.txt"}"#)]),
        ["Classify", _] if !user.contains("does not fit") => r#"{"severity": "grave"}"#.into(),
        ["Classify", _] => "```json\n{\"severity\": \"high\", \"summary\": \"data loss\",}\n```".into(),
        ["Write", _] if system.contains("slogan") => {
            if user.contains("warmer") { "Warm bread" } else { "Bread" }.into()
        }
        ["Reply", _] => if user.contains("Warm") { "GOOD" } else { "Make it warmer" }.into(),
        ["List", "three"] => r#"[{"name": "Oslo"}, {"name": "Lima"}, {"name": "São Paulo"}]"#.into(),
        ["Name", "the"] => format!("sees an image: {}", user.contains("data:image/png;base64,iVBOR")),
        _ if !results.is_empty() => results,
        _ => format!("{system} [{}]", user.len()),
    };
    Reply::text(request, &text)
}

fn world_of(example: &str, model: &Mock) -> World {
    let world = World::with_model(model, "");
    world.copy("examples/features", ".");
    world.write("w.yaml", &world.read(&format!("{example}.yaml")));
    world
}

fn check(example: &str, calls: usize, says: &str) {
    let model = Mock::new(actor);
    let calm = world_of(example, &model).json("run w.yaml");
    assert!(calm["output"].to_string().contains(says), "{calm:#}");
    assert_eq!(model.seen().len(), calls);
    for answered in 0..calls.min(6) {
        let model = Mock::new(move |request| actor(request).held_if(request.number >= answered));
        let world = world_of(example, &model);
        let run = world.detach();
        eventually("a call is held", || model.seen().len() > answered);
        world.kill_daemon();
        let at_most = model.seen().len().min(answered + 3) - answered;
        model.release();
        world.binex(&format!("wait {run}")).exits(0);
        let troubled: Value = world.json(&format!("attach {run}"));
        assert_eq!(troubled["output"], calm["output"], "killed after {answered} replies");
        // A reply that is beside the held call, and not before it, may be lost on its way to the disk.
        let is_parallel = matches!(example, "foreach" | "nested" | "pattern");
        let repeated = model.seen().len() - calls;
        assert!(
            if is_parallel { repeated <= 3 } else { repeated == at_most },
            "{repeated} calls were repeated after {answered}"
        );
        assert!(is_parallel || troubled["total_cost"] == calm["total_cost"]);
    }
}

#[test]
fn tools() {
    check("tools", 3, r#"0.5}\n{\"each\": 0.8}\n3.1"#);
}
#[test]
fn image() {
    check("image", 1, "sees an image: true");
}
#[test]
fn triage() {
    check("triage", 3, "alert about: data loss");
}
#[test]
fn back_edge() {
    check("loop", 4, "GOOD");
}
#[test]
fn foreach() {
    check("foreach", 5, "sight in São Paulo");
}
#[test]
fn pattern() {
    check("pattern", 10, "decide.judge");
}
#[test]
fn nested() {
    check("nested", 6, "postcard");
}
#[test]
fn cache() {
    check("cache", 2, "quiz");
}
#[test]
fn workspace() {
    check("workspace", 4, "Roses");
}
