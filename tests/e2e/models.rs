//! `llm://` nodes: prompts, cost, retries and fallbacks.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::{Mock, Reply, Runnable, Terminal, World, assert_has, eventually};

pub(crate) fn served_by(model: &Mock, workflow: &str) -> World {
    let world = World::with(workflow);
    world.write(".env", &format!("OPENAI_BASE_URL={}/v1\nOPENAI_API_KEY=sk-test-key", model.url));
    world
}

const ONE: &str = "nodes:\n  a: {agent: llm://gpt-4o-mini}";

#[test]
fn each_node_sends_its_own_settings_and_the_prompt_is_kept() {
    let model = Mock::model("An idea.");
    let world = served_by(
        &model,
        "nodes:
  data: {agent: local://echo}
  first: {agent: llm://gpt-4o-mini}
  second:
    agent: llm://gpt-4o-mini
    depends_on: [first, data]
    system_prompt: Be brief.
    inputs: {idea: 'It was: ${first.text}', count: 2}
    config: {temperature: 0, max_tokens: 50, top_p: 0.5, stop: END, seed: 7, presence_penalty: 0.25}",
    );
    world.binex("run w.yaml").exits(0);
    let seen = model.seen();
    let no_input = json!([{"role": "user", "content": "There is no further input."}]);
    assert_eq!(seen[0].body, json!({"model": "gpt-4o-mini", "stream": false, "messages": no_input}));
    let user = "idea: It was: An idea.\ncount: 2\n\nInput (result) from data:\n{\"msg\":\"no input\"}";
    let messages = json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": user}]);
    let expected = json!({
        "model": "gpt-4o-mini", "stream": false, "messages": messages,
        "temperature": 0.0, "max_tokens": 50, "top_p": 0.5, "stop": ["END"], "seed": 7, "presence_penalty": 0.25,
    });
    assert_eq!(seen[1].body, expected);
    assert_eq!(world.node("second")["messages"], messages);
}

#[test]
fn cost_counts_cached_tokens_and_never_guesses() {
    let model = Mock::new(|request| match request.path.as_str() {
        // Anthropic counts cached tokens on top of the input, and OpenAI within it.
        "/v1/messages" => Reply::json(json!({
            "content": [{"type": "text", "text": "x"}], "stop_reason": "end_turn",
            "usage": {"input_tokens": 200, "cache_read_input_tokens": 800, "cache_creation_input_tokens": 400, "output_tokens": 100},
        })),
        _ => Reply::json(json!({
            "choices": [{"message": {"content": "x"}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 800}},
        })),
    });
    let world = served_by(
        &model,
        &format!(
            "budget: {{max_cost: 1, policy: warn}}
nodes:
  openai: {{agent: llm://gpt-4o-mini}}
  anthropic: {{agent: llm://claude-haiku-4-5, config: {{api_base: '{}'}}}}
  mine: {{agent: llm://openai/mine}}
  unknown: {{agent: llm://openai/unheard-of}}",
            model.url
        ),
    );
    world.write("../home/config.yaml", "prices:\n  openai/mine: {input: 10, output: 20, cached_input: 1}");
    world.binex("run w.yaml").exits(0).says("+ unknown").says("cannot count a call");
    let micro_dollars = |node| world.node(node)["cost"].as_f64().map(|cost| (cost * 1e6).round());
    assert_eq!(micro_dollars("openai"), Some(200.0 * 0.15 + 800.0 * 0.075 + 100.0 * 0.6));
    assert_eq!(micro_dollars("anthropic"), Some(200.0 + 800.0 * 0.1 + 400.0 * 1.25 + 100.0 * 5.0));
    assert_eq!((micro_dollars("mine"), micro_dollars("unknown")), (Some(4800.0), None));
}

#[test]
fn streaming_changes_only_the_display() {
    let model = Mock::model("Word by word.");
    let world = served_by(&model, ONE);
    let plain = world.json("run w.yaml");
    let streamed = world.binex("run w.yaml --stream --json").exits(0).json();
    assert_eq!((&streamed["output"], &streamed["total_cost"]), (&plain["output"], &plain["total_cost"]));
    assert_eq!([&model.seen()[0].body["stream"], &model.seen()[1].body["stream"]], [false, true]);
}

#[test]
fn tokens_show_before_the_reply_ends() {
    let model = Mock::new(|_| {
        let first = Ok::<_, String>("data: {\"choices\": [{\"delta\": {\"content\": \"An early word\"}}]}\n\n");
        let stalled =
            futures_util::StreamExt::chain(futures_util::stream::iter([first]), futures_util::stream::pending());
        Reply::body("text/event-stream", axum::body::Body::from_stream(stalled))
    });
    let world = served_by(&model, ONE);
    let mut terminal = Terminal::run(world.command("run w.yaml"));
    terminal.expect("An early word");
    world.binex("cancel latest").exits(0);
    assert_eq!(terminal.expect("cancelled").exit_code(), Some(1));

    world.write("w.yaml", "name: t\nnodes:\n  a: {agent: llm://gpt-4o-mini, heartbeat_timeout_ms: 200}");
    world.binex("run w.yaml").exits(1).says("no progress for 200 ms").says("Cost: unknown");
}

#[test]
fn a_cut_stream_is_asked_again_and_an_empty_reply_fails() {
    let model = Mock::new(|request| match request.number {
        0 => Reply::body("text/event-stream", "data: {\"choices\": [{\"delta\": {\"content\": \"Half a\"}}]}\n\n"),
        1 => Reply::chat(request, "A whole reply.", "stop"),
        2 => Reply::chat(request, "", "length"),
        3 => Reply::chat(request, "Some of it", "content_filter"),
        _ => Reply::chat(request, "As far as it", "length"),
    });
    let world = served_by(&model, ONE);
    let run = world.json("run w.yaml --stream");
    assert_eq!((&run["output"]["a"], &run["unpriced_calls"]), (&json!("A whole reply."), &json!(1)));
    let empty = world.binex("run w.yaml --json").exits(1).json();
    assert!(empty["total_cost"].as_f64().unwrap() > 0.0, "a failed call is still billed");
    assert_has(&world.node("a")["error"], "raise `max_tokens`");
    world.binex("run w.yaml").exits(1).says("withheld");
    world.binex("run w.yaml").exits(1).says("cut off at the model's token limit");
    world.write("w.yaml", "name: w\nnodes: {a: {agent: llm://gpt-4o-mini, config: {max_tokens: 4}}}");
    world.binex("run w.yaml").exits(0).says("marked partial");
    assert_eq!(world.node("a")["outputs"][0]["status"], "partial");
}

#[test]
fn retry_after_is_honoured_streamed_or_not() {
    for flag in ["--stream", "--no-stream"] {
        let model = Mock::new(|request| match request.number {
            0 => Reply::error(429, "slow down").header("retry-after", "1"),
            _ => Reply::chat(request, "ok", "stop"),
        });
        let (world, started) = (served_by(&model, ONE), Instant::now());
        world.binex(&format!("run w.yaml {flag}")).exits(0).says("trying again in 1s");
        assert!(started.elapsed() >= Duration::from_secs(1));
        assert_eq!(model.seen().len(), 2);
    }
}

#[test]
fn a_fallback_gets_its_own_providers_key_and_address() {
    let primary = Mock::new(|_| Reply::error(503, "overloaded").header("retry-after", "0"));
    let spare = Mock::model("From the spare.");
    let world = World::with(&format!(
        "nodes:
  a:
    agent: llm://gpt-4o
    fallbacks: [mistral/no-key-set, llm://groq/llama-3.3-70b-versatile]
    config: {{api_base: '{}', api_key: sk-primary-key}}",
        primary.url
    ));
    world.write(".env", &format!("GROQ_API_BASE={}\nGROQ_API_KEY=gsk-spare-key", spare.url));
    world.binex("run w.yaml").exits(0).says("From the spare.");
    assert_eq!((primary.seen().len(), spare.seen()[0].header("authorization")), (3, "Bearer gsk-spare-key"));
    let record = world.node("a");
    assert_eq!([&record["requested_model"], &record["actual_model"]], ["gpt-4o", "groq/llama-3.3-70b-versatile"]);
    let switches = &record["outputs"][0]["metadata"]["fallbacks"];
    assert_eq!([&switches[0]["reason"], &switches[1]["reason"]], ["server_error", "auth_error"]);

    world.binex("run w.yaml --no-fallback").exits(1).says("overloaded");
    world.command("run w.yaml").env("BINEX_NO_FALLBACK", "1").outcome().exits(1);
    assert_eq!(spare.seen().len(), 1);
}

#[test]
fn a_bad_request_is_neither_retried_nor_handed_on() {
    let model = Mock::new(|_| Reply::error(400, "the roles must alternate"));
    let world =
        served_by(&model, "nodes:\n  a: {agent: llm://gpt-4o, fallbacks: gpt-4o-mini, retry_policy: {max_retries: 3}}");
    world.binex("run w.yaml").exits(1).says("the roles must alternate");
    assert_eq!(model.seen().len(), 1);
}

#[test]
fn reasoning_models_that_refuse_settings_work() {
    let model = Mock::new(|request| match (&request.body["max_tokens"], &request.body["temperature"]) {
        (limit, _) if limit.is_number() => Reply::error(
            400,
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        ),
        (_, temperature) if temperature.is_number() => {
            Reply::error(400, "Unsupported value: 'temperature' does not support 0.2 with this model.")
        }
        _ => Reply::chat(request, "thought", "stop"),
    });
    for name in ["o3-mini", "openai/next-reasoner-high", "ft:gpt-4o:acme::abc"] {
        let node = format!("nodes:\n  a: {{agent: 'llm://{name}', config: {{temperature: 0.2, max_tokens: 900}}}}");
        served_by(&model, &node).binex("run w.yaml").exits(0).says("without `temperature`");
        let mut sent = model.seen().pop().unwrap().body;
        sent.as_object_mut().unwrap().remove("messages");
        assert_eq!(
            sent,
            json!({"model": name.trim_start_matches("openai/"), "stream": false, "max_completion_tokens": 900})
        );
    }
}

#[test]
fn a_provider_cap_holds_across_runs() {
    let model = Mock::new(|request| Reply::chat(request, "ok", "stop").held_if(true));
    let nodes: String = (0..4).map(|n| format!("  n{n}: {{agent: llm://gpt-4o-mini}}\n")).collect();
    let world = served_by(&model, &format!("concurrency: 3\nnodes:\n{nodes}  other: {{agent: local://echo}}"));
    world.write("../home/config.yaml", "provider_caps: {openai: 2}");
    let runs = [world.detach(), world.detach(), world.detach()];
    eventually("the cap is reached", || model.open() == 2);
    eventually("queued nodes let others by", || world.node("other")["status"] == "completed");
    assert_eq!(world.node("n0")["status"], "requested");
    model.release();
    for id in &runs {
        world.json(&format!("wait {id}"));
    }
    assert_eq!((model.seen().len(), model.most_open()), (12, 2));
}

#[test]
fn a_spent_budget_stops_the_fallbacks() {
    let model = Mock::new(|request| Reply::chat(request, "", "stop"));
    let node = "nodes:\n  a: {agent: llm://gpt-4o, fallbacks: [gpt-4o-mini]}";
    let world = served_by(&model, &format!("budget: {{max_cost: 0.001, policy: stop}}\n{node}"));
    assert_eq!(world.binex("run w.yaml --json").exits(1).json()["status"], "over_budget");
    assert_eq!(model.seen().len(), 1);
}

#[test]
fn a_model_that_hangs_or_asks_for_too_long_a_wait_is_fallen_back_from() {
    let model = Mock::new(|request| match request.body["model"].as_str() {
        Some("busy") => Reply::error(429, "later").header("retry-after", "60"),
        Some("broken") => Reply::json(json!({"error": {"message": "upstream died"}})),
        name => Reply::chat(request, "  kept as it is\n", "stop").held_if(name == Some("hangs")),
    });
    let world = served_by(
        &model,
        "nodes:
  a: {agent: llm://openai/busy, fallbacks: [gpt-4o], deadline_ms: 30000}
  b: {agent: llm://openai/hangs, fallbacks: [gpt-4o]}
  c: {agent: llm://openai/broken, deadline_ms: 1900}",
    );
    world.write("../home/config.yaml", "limits: {call_seconds: 2}");
    let output = world.binex("run w.yaml --json").exits(1).json()["output"].clone();
    assert_eq!(output, json!({"a": "  kept as it is\n", "b": "  kept as it is\n"}));
    assert_has(&world.node("c")["error"], "upstream died");
}

#[test]
fn a_reply_that_is_cut_at_a_token_limit_fails_unless_the_node_set_it() {
    let model = Mock::new(|request| Reply::chat(request, "half a sen", "length"));
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL, config: {}}}");
    for arguments in ["run w.yaml", "run w.yaml --stream"] {
        world.binex(arguments).exits(1).says("token limit");
    }
    world.edit("w.yaml", "config: {}", "config: {max_tokens: 8000}");
    world.binex("run w.yaml").exits(1).says("token limit");
    world.edit("w.yaml", "8000", "100");
    assert_eq!(world.json("run w.yaml")["output"]["a"], "half a sen");
}

#[test]
fn a_retry_without_a_wait_names_none() {
    let model = Mock::new(|request| match request.number {
        0 => Reply::error(429, "busy").header("retry-after", "0"),
        _ => Reply::text(request, "hi"),
    });
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL, retry_policy: {max_retries: 2}}}");
    let shown = world.binex("run w.yaml -v").exits(0).shown() + &world.binex("debug latest").shown();
    assert!(shown.contains("429") && !shown.contains("0ns"), "{shown}");
}
