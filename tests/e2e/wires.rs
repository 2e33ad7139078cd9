//! Models as their providers and proxies really answer.

use serde_json::{Value, json};

use crate::harness::{Mock, REPOSITORY, Reply, Runnable, Seen, World, assert_has, eventually, venv};

const CALCULATOR: &str = "tools: [builtin://calculator]";

/// One node `a` on a model that the mock serves, with more of its `config` and more of its keys.
pub(crate) fn one_node(server: &Mock, model: &str, config: &str, keys: &str) -> World {
    let config = format!("api_base: '{}', api_key: sk-test-0123456789, {config}", server.url);
    World::with(&format!("nodes:\n  a: {{agent: 'llm://{model}', config: {{{config}}}, {keys}}}"))
}

fn events(chunks: &[Value]) -> Reply {
    Reply::body("text/event-stream", chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect::<String>())
}

fn delta(delta: &Value, finish_reason: Option<&str>) -> Value {
    json!({"choices": [{"delta": delta, "finish_reason": finish_reason}]})
}

pub(crate) fn claude(content: &Value) -> Reply {
    let stop_reason = if content.to_string().contains("tool_use") { "tool_use" } else { "end_turn" };
    Reply::json(
        json!({"content": content, "stop_reason": stop_reason, "usage": {"input_tokens": 9, "output_tokens": 9}}),
    )
}

/// OpenAI's newest models: tools work only through Responses, where the model first comments and calls one.
fn newest_openai(request: &Seen) -> Reply {
    if !request.path.ends_with("/responses") {
        let advice = "Function tools with reasoning_effort are not supported in /v1/chat/completions. Please use /v1/responses instead.";
        return if request.body["tools"].is_null() {
            Reply::text(request, "by chat")
        } else {
            Reply::error(400, advice)
        };
    }
    let message = |phase: &str, text: &str| json!({"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]});
    let call = json!({"type": "function_call", "call_id": "c", "name": "calculator", "arguments": "{\"expression\": \"1+1\"}"});
    let is_first =
        !request.body["tools"].is_null() && !request.body["input"].to_string().contains("function_call_output");
    let last = if is_first { call } else { message("final_answer", "two END three") };
    Reply::json(json!({"status": "completed", "output": [message("commentary", "Let me see."), last]}))
}

#[test]
fn the_providers_own_sdks_read_the_same_replies_and_accept_the_requests() {
    let world = World::new();
    let mut oracle = world.program(venv("model-sdks").join("bin/python"));
    oracle.arg(format!("{REPOSITORY}/tests/e2e/python/sdk_oracle.py")).arg(env!("CARGO_BIN_EXE_binex"));
    oracle.outcome().exits(0).says("60 conversations agree");
}

#[test]
fn openais_models_are_asked_through_the_api_that_takes_the_request() {
    // The model, its config, its keys, and the paths of its calls.
    let cases = [
        ("gpt-5.6", "", CALCULATOR, "/responses /responses"),
        ("gpt-6-luna", "", "", "/chat/completions"),
        ("gpt-5.4", "reasoning_effort: low", CALCULATOR, "/responses /responses"),
        ("o3-deep-research", "", "", "/responses"),
        ("openai/responses/mine", "", "", "/responses"),
        ("azure/our-codex", "", "", "/openai/v1/responses"),
        ("azure/d", "", CALCULATOR, "/openai/deployments/d/chat/completions /openai/v1/responses /openai/v1/responses"),
    ];
    for (model, config, keys, paths) in cases {
        let server = Mock::new(newest_openai);
        one_node(&server, model, config, keys).json("run w.yaml");
        let seen = server.seen();
        assert_eq!(Vec::from_iter(seen.iter().filter_map(|seen| seen.path.split('?').next())).join(" "), paths);
        assert_eq!(seen[0].body["model"], model.rsplit('/').next().unwrap());
        assert!(!seen[0].body.to_string().contains("prompt_cache"), "{model}");
    }
    let proxy = Mock::new(|request| match request.path.as_str() {
        "/responses" => Reply::error(404, "Not Found"),
        _ => Reply::text(request, "by chat"),
    });
    assert_eq!(one_node(&proxy, "gpt-5.6", "", CALCULATOR).json("run w.yaml")["output"]["a"], "by chat");
}

#[test]
fn responses_gives_only_its_final_answer_and_gets_no_setting_that_it_lacks() {
    let server = Mock::new(newest_openai);
    let world = one_node(&server, "gpt-5.6", "seed: 7, stop: ' END'", CALCULATOR);
    let run = world.binex("run w.yaml --json").exits(0).says("`stop` is not sent");
    assert_eq!(
        (run.json()["output"]["a"].as_str(), run.stderr.matches("`seed` is not sent").count()),
        (Some("two"), 1)
    );
    assert!(server.seen().iter().all(|seen| seen.body["seed"].is_null() && seen.body["stop"].is_null()));
    assert_eq!(server.seen()[1].body["input"][1]["phase"], "commentary");
    assert_has(&world.node("a")["thinking"], "Let me see.");
}

#[test]
fn a_refusal_is_quoted_and_a_refused_stop_is_applied_here() {
    let server = Mock::new(|request| match (request.number, request.body["stop"].is_null()) {
        (0, _) => {
            Reply::json(json!({"choices": [{"message": {"refusal": "I cannot help."}, "finish_reason": "stop"}]}))
        }
        (_, false) => Reply::error(400, "Unsupported parameter: 'stop' is not supported with this model."),
        (_, true) => Reply::text(request, "one;two"),
    });
    let world = one_node(&server, "o3", "stop: ';'", "");
    world.binex("run w.yaml").exits(1).says("I cannot help.");
    assert_eq!(world.binex("run w.yaml --json").exits(0).says("without `stop`").json()["output"]["a"], "one");
}

#[test]
fn an_empty_account_a_bad_key_and_an_overflow_go_to_the_fallback_at_once() {
    let cases = [
        ("gpt-5.4", 429, json!({"code": "insufficient_quota", "message": "You exceeded your quota."}), "no_credit"),
        ("claude-haiku-4-5", 400, json!({"message": "Your credit balance is too low."}), "no_credit"),
        ("openrouter/a/b", 402, json!({"message": "Top up."}), "no_credit"),
        ("gemini/m", 400, json!({"message": "API key not valid. Please pass a valid API key."}), "auth_error"),
        ("claude-haiku-4-5", 400, json!({"message": "prompt is too long: 9 tokens > 8 maximum"}), "context_overflow"),
    ];
    let spare = Mock::model("spare");
    for (model, status, error, reason) in cases {
        let server = Mock::new(move |_| Reply::json(json!({"error": error})).status(status));
        let world = one_node(&server, model, "", "fallbacks: [groq/m], retry_policy: {max_retries: 3}");
        world.write(".env", &format!("GROQ_API_BASE={}", spare.url));
        assert_eq!(world.json("run w.yaml --stream")["output"]["a"], "spare");
        assert_eq!(world.node("a")["outputs"][0]["metadata"]["fallbacks"][0]["reason"], reason);
        world.binex("run w.yaml --no-fallback").exits(1);
        assert_eq!(server.seen().len(), 2, "{model} was tried again");
    }
}

#[test]
fn thinking_is_kept_for_debug_and_is_no_part_of_the_output() {
    let model = Mock::model("<think>Perhaps {\"level\": \"low\"}? No.</think>\n\n{\"level\": \"high\"}");
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL, output_schema: {type: object}}}");
    for flag in ["--stream", "--no-stream"] {
        let run = world.binex(&format!("run w.yaml {flag}")).exits(0).says("high");
        assert!(!run.shown().contains("Perhaps"), "{}", run.shown());
        world.binex("debug latest").says("Perhaps");
        assert_eq!(world.node("a")["thinking"], "Perhaps {\"level\": \"low\"}? No.");
    }
}

#[test]
fn anthropic_caches_what_repeats_and_nothing_else() {
    let server = Mock::new(|request| match request.body["messages"].as_array().unwrap().len() {
        1 if !request.body["tools"].is_null() => {
            claude(&json!([{"type": "tool_use", "id": "c", "name": "calculator", "input": {}}]))
        }
        _ => claude(&json!([{"type": "text", "text": "[1, 2]"}])),
    });
    let world = World::with(
        "concurrency: 1
nodes:
  once: {agent: llm://claude-haiku-4-5, system_prompt: Once.}
  tools: {agent: llm://claude-haiku-4-5, system_prompt: Tools., tools: [builtin://calculator]}
  each: {agent: llm://claude-haiku-4-5, system_prompt: Each., foreach: once}
  own: {agent: llm://claude-haiku-4-5, system_prompt: 'Own ${item}.', foreach: once}",
    );
    world.write(".env", &format!("ANTHROPIC_API_BASE={}", server.url));
    let marks_of = |system: &str| -> Vec<_> {
        let calls = server.seen().into_iter().filter(|seen| seen.body["system"].to_string().contains(system));
        calls.map(|seen| seen.body.to_string().matches("cache_control").count()).collect()
    };
    world.json("run w.yaml");
    assert_eq!(["Once", "Tools", "Each", "Own"].map(marks_of), [vec![0], vec![2, 3], vec![1, 1], vec![0, 0]]);
    world.json("run w.yaml");
    assert_eq!(marks_of("Once"), [0, 2]);
}

#[test]
fn what_a_proxy_refuses_of_binexs_own_additions_is_given_up() {
    let server = Mock::new(|request| match request.body["max_tokens"].as_u64() {
        _ if request.body.to_string().contains("cache_control") => {
            Reply::error(400, "cache_control: Extra inputs are not permitted")
        }
        Some(8193..) => Reply::error(400, "max_tokens: 64000 > 8192, which is the maximum allowed"),
        _ => claude(&json!([{"type": "text", "text": "ok"}])),
    });
    one_node(&server, "anthropic/m", "", CALCULATOR)
        .binex("run w.yaml")
        .exits(0)
        .says("without prompt caching")
        .says("limit of 8192");
}

#[test]
fn geminis_blocked_prompt_is_named_and_its_thoughts_are_billed() {
    let server = Mock::new(|request| match request.number {
        0 => Reply::json(json!({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})),
        _ => Reply::json(json!({
            "candidates": [{"content": {"parts": [{"text": "Hmm.", "thought": true}]}, "finishReason": "MAX_TOKENS"}],
            "usageMetadata": {"promptTokenCount": 10, "thoughtsTokenCount": 500},
        })),
    });
    let world = one_node(&server, "gemini/gemini-2.5-flash", "presence_penalty: 0.5", "");
    world.binex("run w.yaml").exits(1).says("the prompt was blocked").says("PROHIBITED_CONTENT");
    world.binex("run w.yaml").exits(1).says("raise `max_tokens`");
    let record = world.node("a");
    assert_eq!((&record["costs"][0]["completion_tokens"], &record["thinking"]), (&json!(500), &json!("Hmm.")));
    assert_eq!(server.seen()[1].body["generationConfig"], json!({"presencePenalty": 0.5}));
}

#[test]
fn bedrocks_cached_tokens_and_openrouters_cost_are_counted() {
    let server = Mock::new(|request| match request.path.as_str() {
        "/chat/completions" => Reply::json(json!({
            "choices": [{"message": {"content": "x"}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "cost": 0.125},
        })),
        _ => Reply::json(json!({
            "output": {"message": {"content": [{"text": "x"}]}}, "stopReason": "end_turn",
            "usage": {"inputTokens": 10, "cacheReadInputTokens": 1000, "cacheWriteInputTokens": 100, "outputTokens": 1},
        })),
    });
    let world = one_node(&server, "openrouter/new/model", "", "budget: 1");
    assert_eq!(world.json("run w.yaml")["total_cost"], 0.125);
    let world = one_node(&server, "bedrock/converse/m", "", "");
    world.write(
        "../home/config.yaml",
        "prices: {bedrock/m: {input: 100, cached_input: 10, cache_write: 200, output: 0}}",
    );
    assert_eq!(world.json("run w.yaml")["total_cost"], 0.031);
}

#[test]
fn extra_settings_reach_their_own_provider_and_no_other() {
    let server = Mock::new(|request| match request.path.as_str() {
        "/api/chat" => Reply::error(404, "model 'qwen3' not found"),
        _ => Reply::text(request, "ok"),
    });
    let config = "num_ctx: '${user.size}', keep_alive: 5m, options: {novel: 1}, frequency_penalty: 0.5, \
                  extra_body: {options: {num_gpu: 0}, shift: false}, extra_headers: {X-Team: owls, X-Api-Token: t0ken-0123456789}";
    let world = one_node(&server, "ollama/qwen3", config, "fallbacks: [fireworks_ai/kimi]");
    world.write(".env", &format!("FIREWORKS_API_BASE={}", server.url));
    world
        .binex("run w.yaml --var size=32768")
        .exits(0)
        .says("`num_ctx` is not sent")
        .says("`extra_headers` are not sent");
    let [ollama, fireworks] = &server.seen()[..] else { panic!("{:?}", server.seen()) };
    assert_eq!(ollama.body["options"], json!({"num_ctx": 32768, "novel": 1, "frequency_penalty": 0.5, "num_gpu": 0}));
    assert_eq!(
        [&ollama.body["keep_alive"], &ollama.body["shift"], &ollama.body["truncate"]],
        [&json!("5m"), &json!(false), &json!(false)]
    );
    assert_eq!([ollama.header("x-team"), fireworks.header("x-team")], ["owls", ""]);
    assert_eq!(
        (&fireworks.body["model"], &fireworks.body["shift"]),
        (&json!("accounts/fireworks/models/kimi"), &Value::Null)
    );
    assert!(world.files_holding("t0ken-0123456789").is_empty());

    let world = one_node(&server, "gpt-5.4", "num_ctx: 1, extra_body: {stream: true}, extra_headers: {a b: c}", "");
    world
        .binex("validate w.yaml")
        .exits(2)
        .says("ignores `config.num_ctx`")
        .says("cannot set `stream`")
        .says("name of a header");
}

#[test]
fn a_stream_is_whole_by_its_finish_reason_and_not_by_its_last_line() {
    let usage = json!({"choices": [{"delta": {}}], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}});
    let model = Mock::new(move |request| match request.number {
        0 => events(&[delta(&json!({"content": "whole"}), Some("stop")), usage.clone()]),
        1 => Reply::body(
            "text/event-stream",
            format!("data: {}\n\ndata: [DONE]\n\n", delta(&json!({"content": "hal"}), None)),
        ),
        2 => Reply::text(request, "again"),
        _ => Reply::chat(request, "hal", "network_error"),
    });
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL}}");
    let run = world.json("run w.yaml --stream");
    assert_eq!((&run["output"]["a"], &run["total_cost"], model.seen().len()), (&json!("whole"), &json!(0.00021), 1));
    assert_eq!(world.json("run w.yaml --stream --cache")["output"]["a"], "again");
    world.binex("run w.yaml --no-stream").exits(1).says("broke off (finish reason: network_error)");
}

#[test]
fn oddly_streamed_calls_run_once_with_their_arguments_and_go_back_whole() {
    let signature = json!({"google": {"thought_signature": "S"}});
    let long = "{\"order\": 123456789012345678901234567890}";
    let calls = [
        json!({"index": 1, "extra_content": signature, "function": {"name": "look", "arguments": long}}),
        json!({"id": "", "function": {"name": "look", "arguments": {"order": 2}}}),
    ];
    let model = Mock::new(move |request| match request.number {
        0 => events(&[
            delta(&json!({"tool_calls": [calls[0]]}), None),
            delta(&json!({"tool_calls": [calls[1]]}), Some("stop")),
        ]),
        _ => Reply::text(request, "ok"),
    });
    let world = World::with_model(&model, "nodes: {a: {agent: MODEL, tools: [python://m.look]}}");
    world.write("m.py", "def look(order: int):\n    'Look.'\n    return repr(order)\n");
    world.json("run w.yaml --stream");
    assert_eq!(world.tool_results("a"), ["123456789012345678901234567890", "2"]);
    let messages = model.seen()[1].body["messages"].clone();
    let sent = &messages[1]["tool_calls"];
    assert_eq!((&sent[0]["extra_content"], &sent[0]["function"]["arguments"]), (&signature, &json!(long)));
    assert_eq!([&sent[0]["id"], &sent[1]["id"]], [&messages[2]["tool_call_id"], &messages[3]["tool_call_id"]]);
    assert!(sent[0]["id"] != sent[1]["id"] && sent[1]["id"] != "");
}

#[test]
fn a_models_slip_in_its_json_is_tried_again() {
    let model = Mock::new(|request| match request.number {
        0 => Reply::json(json!({"error": {"code": "json_validate_failed"}})).status(400).header("retry-after", "0"),
        _ => Reply::text(request, "{}"),
    });
    one_node(&model, "groq/m", "", "output_schema: {type: object}").json("run w.yaml");
    assert!(model.seen()[1].body["response_format"].is_object());
}

#[test]
fn a_call_that_the_runs_end_cuts_off_is_counted_once_nested_or_not() {
    for node in ["MODEL", "workflow://child.yaml"] {
        let model = Mock::new(|request| Reply::text(request, "late").held_if(true));
        let world = World::with_model(&model, &format!("nodes: {{a: {{agent: '{node}'}}}}"));
        world.write("child.yaml", "name: child\nnodes: {a: {agent: llm://gpt-4o-mini}}");
        let run = world.detach();
        eventually("the model is asked", || model.open() == 1);
        world.binex(&format!("cancel {run}")).exits(0);
        let counts = || {
            world
                .json("runs --children")
                .as_array()
                .unwrap()
                .iter()
                .map(|run| run["unpriced_calls"].clone())
                .collect::<Vec<_>>()
        };
        assert_eq!(world.json(&format!("status {run}"))["unpriced_calls"], 1);
        eventually("each run has counted it", || counts().iter().all(|count| count == 1));
    }
}

#[test]
fn a_judge_is_a_model_that_the_run_already_uses() {
    let server = Mock::model("PASS. Fine.");
    let world = one_node(&server, "groq/own", "", "assertions: [{judge: Fine.}]");
    world.write(
        "w.yaml",
        &format!("{}\n  b: {{agent: local://echo, assertions: [{{judge: Fine.}}]}}", world.read("w.yaml")),
    );
    world.json("run w.yaml");
    assert_eq!(Vec::from_iter(server.seen().iter().map(|seen| seen.body["model"].clone())), ["own", "own", "own"]);
}

#[test]
fn a_judge_has_its_nodes_fallbacks_and_choice_of_hosts() {
    let server = Mock::new(|request| match request.body["model"].as_str() {
        Some("gone") => Reply::error(404, "no such model"),
        _ => Reply::text(request, "PASS."),
    });
    let config = "extra_body: {provider: {zdr: true}, guided_choice: [yes]}";
    one_node(&server, "openai/gone", config, "fallbacks: [gpt-5.4], assertions: [{judge: Fine.}]").json("run w.yaml");
    let judged = server.seen().pop().unwrap().body;
    assert_eq!((&judged["provider"], &judged["guided_choice"]), (&json!({"zdr": true}), &Value::Null));
    assert_eq!(server.seen().len(), 4);
}

#[test]
fn an_effort_that_a_model_lacks_becomes_the_nearest_that_it_has() {
    let server = Mock::new(|request| match request.body["reasoning_effort"].as_str() {
        Some("xhigh") => Reply::error(400, "Unsupported value: 'reasoning_effort' does not support 'xhigh'."),
        _ => Reply::text(request, "ok"),
    });
    one_node(&server, "gpt-5.1", "reasoning_effort: xhigh", "").json("run w.yaml");
    assert_eq!(server.seen()[1].body["reasoning_effort"], "high");
}

#[test]
fn a_replay_at_another_provider_gets_none_of_the_nodes_additions_and_they_are_stored_sealed() {
    let first = Mock::model("ok");
    let other = Mock::model("ok");
    let config =
        "extra_headers: {Cookie: 'sid=c00k1e-4711'}, extra_body: {source: {authentication: {key: k3y-0815-Zq}}}";
    let world = one_node(&first, "gpt-5.4", config, "");
    world.write(".env", &format!("GROQ_API_BASE={}\nGROQ_API_KEY=gsk-0123456789\n", other.url));
    world.json("run w.yaml");
    world.json("replay latest --from a --model groq/m");
    assert_eq!(first.seen()[0].header("cookie"), "sid=c00k1e-4711");
    assert_eq!((other.seen()[0].header("cookie"), &other.seen()[0].body["source"]), ("", &Value::Null));
    for secret in ["c00k1e-4711", "k3y-0815-Zq"] {
        assert_eq!(world.files_holding(secret), Vec::<std::path::PathBuf>::new());
    }
}

#[test]
fn a_conversation_that_another_provider_began_is_taken_up_by_thinking_models() {
    let first = Mock::new(|request| match request.said("tool").as_str() {
        "" => Reply::calls(request, &[("calculator", r#"{"expression": "1+1"}"#)]),
        _ => Reply::error(402, "no credit"),
    });
    let other = Mock::new(|request| {
        if request.path.ends_with("/messages") && request.body["thinking"].is_null() {
            claude(&json!([{"type": "text", "text": "two"}]))
        } else if request.path.ends_with("/messages") {
            Reply::error(
                400,
                "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`.",
            )
        } else if request.body["messages"][1]["reasoning_content"].is_null() {
            Reply::error(400, "Missing `reasoning_content` field in the assistant message at message index 1.")
        } else {
            Reply::text(request, "two")
        }
    });
    let world =
        one_node(&first, "groq/m", "reasoning_effort: low", &format!("{CALCULATOR}, fallbacks: [claude-haiku-4-5]"));
    let variables =
        ["ANTHROPIC", "DEEPSEEK"].map(|name| format!("{name}_API_BASE={}\n{name}_API_KEY=sk-0123456789\n", other.url));
    world.write(".env", &variables.concat());
    world.binex("run w.yaml").exits(0).says("asking again without `reasoning_effort`");
    world.edit("w.yaml", "claude-haiku-4-5", "deepseek/deepseek-reasoner");
    world.json("run w.yaml");
    assert_eq!(other.seen().pop().unwrap().body["messages"][1]["reasoning_content"], "thinking");
}
