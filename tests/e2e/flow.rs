#![expect(clippy::wildcard_enum_match_arm, reason = "the mocks match on JSON values")]

//! `back_edge` and `foreach`.

use serde_json::json;

use crate::harness::{Mock, Reply, Runnable, Terminal, World, assert_has, eventually};

#[test]
fn a_side_branch_waits_for_the_last_pass_and_a_person_decides_at_the_limit() {
    let agent = Mock::new(|request| {
        Reply::artifact(format!(
            "{} {}",
            request.skill(),
            request.header("idempotency-key").rsplit('_').next().unwrap()
        ))
    });
    let world = World::with(
        &"nodes:
  draft: {agent: AGENT}
  side: {agent: local://echo, depends_on: draft}
  check: {agent: AGENT, depends_on: draft, back_edge: {target: draft, when: true, max_iterations: 2}}"
            .replace("AGENT", &format!("'a2a://{}'", agent.url)),
    );
    world.binex("run w.yaml").exits(1).says("has run 3 times, which is its limit");
    assert_eq!(world.node("side")["status"], "blocked");
    let third = &agent.seen_at("/execute")[4].body["artifacts"];
    assert_eq!(
        (&third[0]["content"], &third[1]["content"], &world.node("draft")["iteration"]),
        (&json!("draft draft@2"), &json!("check check@2"), &json!(3))
    );
    let mut terminal = Terminal::run(world.command("run w.yaml"));
    terminal.expect("which is its limit").enter("n").enter("");
    assert_eq!((terminal.exit_code(), &world.node("side")["status"]), (Some(1), &json!("blocked")));

    world.edit("w.yaml", "max_iterations: 2", "max_iterations: 2, on_limit: continue");
    assert_eq!(world.json("run w.yaml")["output"]["side"], json!({"art_draft": "draft draft@3"}));
    let diagnosis = world.json("diagnose latest");
    assert_eq!(diagnosis["status"], "issues_found");
    assert!(diagnosis["recommendations"].to_string().contains("its last result stands"));
}

/// Its agent fails for the item `bad`, and holds the reply to `held`.
fn fan_out(items: serde_json::Value, settings: &str) -> (World, Mock) {
    let agent = Mock::new(move |request| match &request.body["artifacts"][0]["content"] {
        _ if request.skill() == "list" => Reply::artifact(items.clone()),
        item if item["id"] == "bad" => Reply::error(400, "no"),
        item => Reply::artifact(item.clone()).held_if(item["id"] == "held"),
    });
    let text = format!("nodes:\n list: {{agent: AGENT}}\n each: {{agent: AGENT, foreach: list, {settings}}}");
    (World::with(&text.replace("AGENT", &format!("'a2a://{}'", agent.url))), agent)
}

#[test]
fn workers_are_named_counted_and_replayed() {
    let items = json!([{"id": "a b"}, {"id": "bad"}, {"id": "a b"}, {"id": "aggregate"}, "BIG"]);
    let (world, agent) = fan_out(items.clone(), "on_item_failure: continue, item_key: $.id");
    let run = world.json("run w.yaml");
    let ids: Vec<_> =
        run["nodes"].as_array().unwrap()[3..].iter().map(|node| node["node_id"].as_str().unwrap()).collect();
    assert_eq!(ids, ["each::a-b", "each::bad", "each::a-b-2", "each::aggregate-3", "each::3940e5173f8f"]);
    let gathered = json!({"results": [items[0], items[2], items[3], items[4]], "total": 5, "succeeded": 4, "failed": ["each::bad"]});
    let mut found = run["output"]["each::aggregate"].clone();
    let listed = found.as_object_mut().unwrap().remove("items").unwrap();
    assert_eq!((&found, &run["total_nodes"], &run["failed_nodes"]), (&gathered, &json!(8), &json!(1)));
    assert_eq!(
        listed[2],
        json!({"key": "a-b-2", "item": items[2], "status": "completed", "result": items[2], "error": null})
    );
    assert_eq!((&listed[1]["item"], &listed[1]["status"]), (&items[1], &json!("failed")));
    assert_has(&listed[1]["error"], "400");
    assert_eq!(world.json("replay latest --from each::a-b")["output"], run["output"]);
    assert_eq!(agent.skills().len(), 6 + 2, "the worker that was named, and the one that failed");
    world.json("replay latest --from each");
    assert_eq!(agent.skills().len(), 8 + 5);
    world.edit("w.yaml", "item_key: $.id}", "}\n again: {agent: local://echo, foreach: each}");
    assert_eq!(world.json("run w.yaml")["output"]["again::aggregate"]["total"], 4);
}

#[test]
fn fail_fast_stops_the_other_workers() {
    let (world, agent) =
        fan_out(json!([{"id": "held"}, {"id": "bad"}, {"id": "later"}]), "on_item_failure: fail_fast, max_parallel: 2");
    world.binex("run w.yaml").exits(1).says("1 failed, 1 blocked, 2 cancelled");
    eventually("the held call is dropped", || agent.open() == 0);
    assert!(agent.skills().len() <= 3);
}

#[test]
fn a_list_is_checked_before_any_worker_starts() {
    for (items, settings, says) in
        [(json!("prose"), "", "needs a JSON array"), (json!([1, 2, 3]), "max_items: 2", "`max_items` is 2")]
    {
        let (world, agent) = fan_out(items, settings);
        world.binex("run w.yaml").exits(1).says(says);
        assert_eq!(agent.skills(), ["list"]);
    }
    assert_eq!(
        fan_out(json!("None: ```json\n[]\n```"), "").0.json("run w.yaml")["output"]["each::aggregate"]["total"],
        0
    );
}

#[test]
fn no_call_starts_once_the_budget_is_spent() {
    let list = json!(Vec::from_iter(0..100)).to_string();
    let model = Mock::new(move |request| Reply::text(request, &list));
    let workflow = "budget: {max_cost: 0.002, policy: stop}\nconcurrency: 100\nnodes: {list: {agent: MODEL}, each: {agent: MODEL, foreach: list}}";
    let world = World::with_model(&model, workflow);
    world.write("../home/config.yaml", "provider_caps: {openai: 4}");
    let run = world.binex("run w.yaml --json").exits(1).json();
    // The tenth call spends it, and three may be in flight then.
    assert!(run["status"] == "over_budget" && (10..=13).contains(&model.seen().len()), "{} calls", model.seen().len());
    assert_eq!(world.json("cost show latest")["nodes"].as_array().unwrap().len(), model.seen().len());
}

#[test]
fn loops_and_workers_play_back_offline() {
    let model = Mock::new(|request| Reply::text(request, &format!("[{}, 0]", request.number + 1)));
    let world = World::with_model(
        &model,
        "nodes:\n a: {agent: MODEL, back_edge: {target: a, when: '${a.out.0} < 3'}}\n b: {agent: MODEL, foreach: a}",
    );
    world.write("suite.yaml", "name: s\nworkflow: w.yaml\ncases: [{id: one}]");
    world.binex("eval run suite.yaml");
    world.command("eval bless suite.yaml").outcome().exits(0);
    assert_has(&world.json("eval run suite.yaml --offline")["cases"][0]["verdict"], "pass");
    assert_eq!(model.seen().len(), 5);
}

#[test]
fn a_resumed_loop_goes_on_from_its_last_pass() {
    let model = Mock::new(|request| {
        if request.number == 2 {
            Reply::error(400, "no")
        } else {
            Reply::text(request, &format!("reply {}", request.number))
        }
    });
    let world = World::with_model(
        &model,
        "nodes: {a: {agent: MODEL, back_edge: {target: a, when: true, max_iterations: 3, on_limit: continue}}}",
    );
    world.binex("run w.yaml").exits(1);
    assert_eq!(world.json("resume latest")["output"]["a"], "reply 4");
    assert!(model.seen()[3].said("user").contains("reply 1"));
    assert_eq!(world.json("replay latest --only a")["output"]["a"], "reply 5");
    assert_eq!(world.json("replay latest --from a")["output"]["a"], "reply 9");
}

#[test]
fn an_overspend_in_the_last_workers_still_gives_their_results() {
    let model = Mock::model("[1]");
    let world = World::with_model(
        &model,
        "budget: {max_cost: 0.0003, policy: stop}\nnodes: {list: {agent: MODEL}, each: {agent: MODEL, foreach: list}}",
    );
    assert_eq!(world.json("run w.yaml")["output"]["each::aggregate"]["succeeded"], 1);
}

#[test]
fn every_item_is_tried_a_failure_fails_the_fan_out_and_resume_runs_only_that() {
    let agent = Mock::new(|request| match &request.body["artifacts"][0]["content"] {
        _ if request.skill() == "list" => Reply::artifact(json!(["a", "b", "c"])),
        item if item == "a" && request.number < 4 => Reply::error(400, "no"),
        item => Reply::artifact(item.clone()),
    });
    let nodes = "list: {agent: AGENT}, each: {agent: AGENT, foreach: list}, send: {agent: AGENT, depends_on: each}";
    let world = World::with_agent(&agent, &format!("concurrency: 1\nnodes: {{{nodes}}}"));
    world.binex("run w.yaml").exits(1).says("1 of 3 items failed");
    assert_eq!(agent.skills(), ["list", "each", "each", "each"]);
    assert_eq!(world.json("resume latest")["output"]["send"]["results"], json!(["a", "b", "c"]));
    assert_eq!(agent.skills()[4..], ["each", "send"]);
}

#[test]
fn a_fan_out_that_may_lose_items_fails_with_none_left_and_diagnose_names_the_loss() {
    let (world, _agent) = fan_out(json!([{"id": "bad"}, {"id": "bad"}]), "on_item_failure: continue");
    world.binex("run w.yaml").exits(1).says("2 of 2 items failed");
    assert_eq!(world.binex("diagnose latest").stdout.matches("binex re").count(), 1);
    let (world, _agent) = fan_out(json!([{"id": "bad"}, 1]), "on_item_failure: continue");
    world.binex("run w.yaml").exits(0).says("1 of 2 items failed");
    assert_eq!(world.json("diagnose latest")["status"], "issues_found");
}

#[test]
fn a_node_that_loops_on_itself_stays_under_its_providers_cap() {
    let agent = Mock::new(|request| {
        let is_again = request.header("idempotency-key").ends_with("@2");
        Reply::artifact(if is_again { "done" } else { "again" }).held_if(is_again)
    });
    let edge = "back_edge: {target: a, when: '${a.result} == again'}";
    let world = World::with_agent(&agent, &format!("nodes: {{a: {{agent: AGENT, {edge}}}}}"));
    world.write("../home/config.yaml", "provider_caps: {a2a: 2}");
    let runs = [(); 6].map(|()| world.detach());
    eventually("the cap is reached", || agent.open() == 2);
    agent.release();
    for run in runs {
        world.binex(&format!("wait {run}")).exits(0);
    }
    assert_eq!((agent.most_open(), agent.skills().len()), (2, 12));
}
