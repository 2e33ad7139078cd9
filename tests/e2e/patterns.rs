use crate::harness::{Mock, Reply, World};

/// The steps that ran, each with its number of passes if that is over one.
fn steps(pattern: &str, settings: &str, reply: fn(&str, usize) -> &'static str) -> (String, Mock) {
    let model = Mock::new(move |request| Reply::text(request, reply(&request.said("system"), request.number)));
    let nodes = format!(
        "p: {{pattern: {pattern}, agent: MODEL, inputs: {{task: otters}}, {settings}}}, after: {{agent: local://echo, inputs: {{x: '${{p.out}}'}}}}"
    );
    let run = World::with_model(&model, &format!("nodes: {{{nodes}}}")).json("run w.yaml");
    assert!(model.seen().iter().all(|request| request.said("user").contains("task: otters")));
    let ran = run["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|node| node["status"] == "completed" && node["node_id"] != "after");
    let names = ran.map(|node| {
        format!("{}*{}", node["node_id"].as_str().unwrap(), node["attempts"]).replace("p.", "").replace("*1", "")
    });
    (Vec::from_iter(names).join(" "), model)
}

#[test]
fn each_pattern_has_its_steps_and_passes() {
    for (pattern, settings, expected) in [
        ("critic", "config: {rounds: 2}", "draft*2 critique*2 refine*2"),
        ("debate", "", "agent_1 agent_2 collector judge"),
        ("best_of_n", "config: {n: 2}", "variant_1 variant_2 judge"),
        ("reflexion", "", "actor*3 reflector*3"),
        ("fsm", "config: {states: [a, b, c]}", "a b c"),
        ("constitutional", "", "generate critique_principles revise"),
        ("chain_of_verification", "", "generate extract_claims verify_each revise"),
        ("plan_execute", "config: {max_iterations: 2}", "planner*2 executor*2 verifier*2"),
    ] {
        assert_eq!(steps(pattern, settings, |_, _| "Done well, but not yet").0, expected);
    }
}

#[test]
fn replies_steer_the_patterns_that_listen() {
    assert_eq!(
        steps("reflexion", "", |_, number| if number == 3 { "DONE\nwork" } else { "work" }).0,
        "actor*2 reflector*2"
    );
    let jumps = |_: &str, number| ["ok", "NEXT: a", "NEXT: d", "ok"][number];
    assert_eq!(steps("fsm", "config: {states: [a, b, c, d]}", jumps).0, "a*2 d");
    let (ran, model) = steps("scatter", "steps: {worker: {prompt: Do it., model: gpt-4o}}", |_, _| r#"["x", "y"]"#);
    assert_eq!(ran, "mapper worker_1 worker_2 reducer");
    let shares = model
        .seen()
        .into_iter()
        .filter(|request| request.body["model"] == "gpt-4o" && request.said("system") == "Do it.");
    assert_eq!(
        shares
            .filter(|request| request.said("user").contains("share: x") != request.said("user").contains("share: y"))
            .count(),
        2
    );
}

#[test]
fn when_gates_the_whole_and_a_replay_names_the_whole() {
    let model = Mock::model("text");
    let world = World::with_model(
        &model,
        "nodes:\n ok: {agent: human://approve}\n p: {pattern: fsm, agent: MODEL, depends_on: ok, when: '${ok.decision} == approved'}",
    );
    world.binex("run w.yaml --answer ok=no").exits(0).says("2 skipped");
    world.json("run w.yaml --answer ok=yes");
    world.json("replay latest --from p --model gpt-4o");
    assert_eq!(
        Vec::from_iter(model.seen().iter().map(|request| request.body["model"] == "gpt-4o")),
        [false, false, true, true]
    );
}
