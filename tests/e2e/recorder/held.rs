//! Budgets, caps, cancels and limits, call by call.

use super::provider::{counting, holding, numbered};
use super::{calls, of_calls, project, record};
use crate::harness::{Mock, Reply, Runnable, assert_has, eventually};

const REGARDLESS: &str = "nodes: {a: {agent: local://agent.goes_on_regardless, inputs: {model: '${user.model}'}}}";

#[test]
fn a_budget_stops_a_program_between_two_calls_though_it_ignores_the_error() {
    let provider = counting();
    let world = project(&provider, "model-sdks", &format!("budget: {{max_cost: 0.0005, policy: stop}}\n{REGARDLESS}"));
    assert_eq!(world.binex("run w.yaml --var model=gpt-4o-mini --json").exits(1).json()["status"], "over_budget");
    assert_eq!(provider.seen().len(), 3);
    world.binex("run w.yaml --var model=unheard-of").exits(1).says("whose price is unknown");
    record(&world, "--budget 0.0003", "agent.py").outcome().exits(1).says("over the run's budget of $0.0003");
    assert_eq!(provider.seen().len(), 5);
}

#[test]
fn caps_hold_within_one_node_and_a_cancel_cuts_its_calls_off() {
    for (config, concurrency) in [("provider_caps: {openai: 2}", ""), ("", "concurrency: {openai: 2}\n")] {
        let provider = holding(|_| true);
        let world = project(
            &provider,
            "model-sdks",
            &format!("{concurrency}nodes: {{a: {{agent: local://agent.side_by_side}}}}"),
        );
        world.write("../home/config.yaml", config);
        world.detach();
        eventually("two calls are made", || provider.open() == 2);
        world.binex("cancel latest").exits(0);
        eventually("they are cut off", || provider.open() == 0);
        assert_eq!(world.binex("status latest --json").json()["unpriced_calls"], 2);
        provider.release();
        world.binex("run w.yaml").exits(0);
        assert_eq!((provider.most_open(), provider.seen().len()), (2, 16));
    }
}

#[test]
fn a_providers_error_reaches_the_program_as_it_was_and_a_reply_past_the_limit_is_refused() {
    let provider = Mock::new(|request| match (request.body["model"].as_str(), request.number) {
        (Some("large"), _) => Reply::text(request, &"x".repeat(2 << 20)),
        (_, 9) => Reply::error(418, "no tea").header("x-request-id", "req-7"),
        _ => numbered(request),
    });
    let world = project(&provider, "model-sdks", REGARDLESS);
    world.write("../home/config.yaml", "limits: {artifact_mb: 1}");
    world.binex("run w.yaml --var model=gpt-4o-mini").exits(0);
    assert_has(&world.node("a")["attempts"][0]["log"][0], "418 req-7 Error code: 418 - no tea");
    assert_eq!((&of_calls(&world, "a", "http_status")[9], &calls(&world, "a")[9]["cost"]), (&418.into(), &0.0.into()));
    world.binex("diagnose latest").says("Call 10 of `a` failed, and the program went on");

    world.binex("run w.yaml --var model=large").exits(1).says("reply is over the limit of 1 MiB");
    world.edit("agent.py", "Be brief.\"", "x\" * 2**21");
    world.binex("run w.yaml --var model=gpt-4o-mini").exits(1).says("request is over the limit of 1 MiB");
    assert_eq!(provider.seen().len(), 11);
}

#[test]
fn a_call_that_belongs_to_no_attempt_is_refused_and_a_worker_serves_many_runs() {
    let provider = counting();
    let world = project(&provider, "model-sdks", "nodes: {a: {agent: local://which.worker}}");
    world.write(
        "which.py",
        "import os\ndef worker(task, artifacts): return [os.getpid(), os.environ['BINEX_RECORDER']]",
    );
    let worker = world.json("run w.yaml")["output"]["a"].clone();
    assert_eq!(world.json("run w.yaml")["output"]["a"], worker);
    let url = format!("{}/via/OPENAI_BASE_URL/chat/completions", worker[1].as_str().unwrap());
    let reply = reqwest::blocking::Client::new().post(url).body(r#"{"model": "m", "messages": []}"#).send().unwrap();
    assert_eq!((reply.status().as_u16(), provider.seen().len()), (403, 0));
}
