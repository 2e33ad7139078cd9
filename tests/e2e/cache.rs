use crate::harness::{Mock, Reply, World};

#[test]
fn a_hit_costs_nothing_and_is_checked_again() {
    let model =
        Mock::new(|request| Reply::text(request, &format!("reply {} {}", request.number, "long ".repeat(3000))));
    let world = World::with_model(
        &model,
        "nodes:\n a: {agent: MODEL, system_prompt: one, cache: true}\n b: {agent: MODEL, depends_on: a}",
    );
    world.binex("run w.yaml --offline").exits(1).says("run once with --cache");
    let first = world.json("run w.yaml --cache");
    world.binex("clean blobs").exits(0);
    world.kill_daemon();
    let second = world.json("run w.yaml --offline");
    assert!(
        second["output"] == first["output"]
            && second["total_cost"] == 0.0
            && world.node("b")["cached_from"] == first["run_id"]
    );
    assert_eq!(world.node("b")["outputs"][0]["run_id"], second["run_id"]);
    world.json("run w.yaml");
    assert_eq!(model.seen().len(), 3, "only `a` asks for the cache");
    world.edit("w.yaml", "cache: true", "cache: true, assertions: [{contains: absent}]");
    world.binex("run w.yaml").exits(1).says("assertion failed");
    world.edit("w.yaml", ", assertions: [{contains: absent}]", "");
    assert_eq!((model.seen().len(), &world.json("clean cache")["removed"]), (3, &2.into()));
    world.binex("run w.yaml --offline").exits(1);
}

#[test]
fn an_edited_handler_and_a_person_are_asked_again() {
    let world = World::with("nodes: {a: {agent: local://steps.step}, b: {agent: human://input}}");
    for word in ["old", "new"] {
        world.write("steps.py", &format!("def step(task, artifacts): return '{word}'"));
        assert_eq!(
            world.json(&format!("run w.yaml --cache --answer b={word}"))["output"],
            serde_json::json!({"a": word, "b": word})
        );
    }
}

#[test]
fn a_fallbacks_answer_is_not_served_under_no_fallback() {
    let model = Mock::new(|request| match request.body["model"].as_str() {
        Some("gpt-4o") => Reply::text(request, "spare"),
        _ => Reply::error(503, "down"),
    });
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL, cache: true, fallbacks: [openai/gpt-4o]}}");
    assert_eq!(world.json("run w.yaml")["output"]["a"], "spare");
    world.binex("run w.yaml --no-fallback").exits(1).says("down");
}

#[test]
fn a_node_that_writes_a_file_is_never_skipped() {
    let model = Mock::caller(&[("write_file", serde_json::json!({"path": "r.txt", "content": "report"}))]);
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL, cache: true, tools: [builtin://write_file]}}");
    for _ in 0..2 {
        world.json("run w.yaml --cache");
        std::fs::remove_file(world.project.join("r.txt")).unwrap();
    }
    assert_eq!(model.seen().len(), 4);
}
