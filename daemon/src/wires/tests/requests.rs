//! What is written for a model, and that each wire reads it back.

use fastrand::Rng;
use serde_json::json;

use super::transcripts::{Said, random_text};
use super::*;
use crate::json::Json;

fn with_settings(settings: &Value) -> Request {
    let settings = settings.as_object().unwrap().clone();
    Request { messages: vec![Message::user("hi".into())], settings, ..Request::default() }
}

fn random_request(wire: Wire, rng: &mut Rng) -> Request {
    let mime = if wire == Wire::Ollama { "image/*" } else { "image/png" };
    let image = File { mime: mime.into(), name: None, base64: "AAAA".into() };
    let mut request = with_settings(&json!({"temperature": 0.5, "max_tokens": 70}));
    request.tools =
        vec![Tool { name: "look".into(), description: "Looks.".into(), parameters: json!({"type": "object"}) }];
    request.messages =
        vec![Message::System(random_text(rng)), Message::User(vec![Part::Text(random_text(rng)), Part::File(image)])];
    for round in 1..rng.usize(1..4) {
        let mut turn = wire.read_reply(&Said::random(rng).whole(wire)).unwrap().turn;
        turn.give_distinct_ids(round);
        let mut results = Vec::new();
        for ToolUse { id, name, .. } in turn.calls.clone() {
            results.push(ToolResult { call_id: id, name, text: random_text(rng), ..ToolResult::default() });
        }
        let next = if results.is_empty() { Message::user(random_text(rng)) } else { Message::ToolResults(results) };
        request.messages.extend([Message::Assistant(turn), next]);
    }
    request
}

#[test]
fn a_request_is_read_as_it_was_written() {
    for (seed, wire) in (0..100).flat_map(|seed| WIRES.map(|wire| (seed, wire))) {
        let mut request = random_request(wire, &mut Rng::with_seed(seed));
        let mut read = wire.read_request(&written(wire, "m", &request)).unwrap();
        request.forget_provider();
        read.forget_provider();
        assert_eq!(read, request, "seed {seed} of {wire:?}");
    }
}

#[test]
fn a_conversation_moves_to_any_other_wire_with_its_results_and_without_signatures() {
    for (seed, from) in (0..30).flat_map(|seed| WIRES.map(|wire| (seed, wire))) {
        let mut request = random_request(from, &mut Rng::with_seed(seed));
        request.messages.remove(1);
        request.forget_provider();
        let results = |request: &Request| -> Vec<_> {
            let rounds = request.messages.iter().filter(|message| matches!(message, Message::ToolResults(_)));
            rounds.cloned().collect()
        };
        for to in WIRES {
            let body = written(to, "m", &request);
            let mut read = to.read_request(&body).unwrap();
            read.forget_provider();
            assert!(!body.contains(r#":"S""#) && results(&read) == results(&request), "{body}");
        }
    }
}

#[test]
fn each_setting_is_sent_or_listed_as_unsent() {
    let settings = json!({
        "temperature": 0.11, "top_p": 0.12, "top_k": 13013, "max_tokens": 14014, "stop": ["END"], "seed": 15015,
        "frequency_penalty": 0.16, "presence_penalty": 0.17, "num_ctx": 18018, "keep_alive": "19m",
    });
    let request = with_settings(&settings);
    for wire in WIRES {
        let Written { body, unsent, .. } = wire.write_request(&request, sending("m", &request)).unwrap();
        let body = String::from_utf8(body).unwrap();
        for (name, value) in &request.settings {
            assert_ne!(body.contains(&value.to_string()), unsent.contains(name), "{name} in {body}");
        }
        let lacking: &[&str] = match wire {
            Wire::Ollama => &[],
            Wire::Chat | Wire::Gemini => &["num_ctx", "keep_alive"],
            Wire::Anthropic => &["seed", "frequency_penalty", "presence_penalty", "num_ctx", "keep_alive"],
            Wire::Converse => &["top_k", "seed", "frequency_penalty", "presence_penalty", "num_ctx", "keep_alive"],
            Wire::Responses => {
                &["top_k", "stop", "seed", "frequency_penalty", "presence_penalty", "num_ctx", "keep_alive"]
            }
        };
        assert_eq!(unsent, lacking, "{wire:?}");
    }
}

#[test]
fn each_model_is_told_its_effort_in_its_own_way() {
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    let budget = |tokens: u64| json!({"type": "enabled", "budget_tokens": tokens});
    let gemini = "/generationConfig/thinkingConfig";
    #[rustfmt::skip]
    let cases = [
        (Wire::Anthropic, "claude-haiku-4-5", "high", None, "/thinking", budget(24_000)),
        (Wire::Anthropic, "claude-haiku-4-5-20251001", "high", Some(2000), "/thinking", budget(1500)),
        (Wire::Anthropic, "claude-haiku-4-5", "high", Some(500), "/thinking", Value::Null),
        (Wire::Anthropic, "claude-haiku-4-5", "none", None, "/thinking", Value::Null),
        (Wire::Anthropic, "claude-opus-4-7@20260416", "high", Some(500), "/thinking", adaptive.clone()),
        (Wire::Anthropic, "claude-sonnet-5", "minimal", None, "/output_config/effort", json!("low")),
        (Wire::Anthropic, "claude-sonnet-5", "none", None, "/thinking", json!({"type": "disabled"})),
        (Wire::Anthropic, "claude-opus-5-5", "none", None, "/thinking", Value::Null),
        (Wire::Anthropic, "claude-fable-5", "none", None, "/output_config/effort", json!("low")),
        (Wire::Converse, "us.anthropic.claude-opus-4-8", "max", None, "/additionalModelRequestFields/thinking", adaptive),
        (Wire::Converse, "anthropic.claude-opus-4-20250514-v1:0", "low", None, "/inferenceConfig/maxTokens", json!(32_000)),
        (Wire::Converse, "anthropic.claude-opus-4-6-v1", "low", None, "/inferenceConfig/maxTokens", json!(128_000)),
        (Wire::Converse, "amazon.nova-2-lite-v1:0", "max", None, "/additionalModelRequestFields/reasoningConfig/maxReasoningEffort", json!("high")),
        (Wire::Converse, "openai.gpt-oss-20b-1:0", "low", None, "/additionalModelRequestFields/reasoning_effort", json!("low")),
        (Wire::Gemini, "gemini-2.5-flash", "none", None, gemini, json!({"includeThoughts": false, "thinkingBudget": 0})),
        (Wire::Gemini, "gemini-2.5-pro", "none", None, gemini, json!({"includeThoughts": false, "thinkingBudget": 128})),
        (Wire::Gemini, "gemini-3.5-flash", "none", None, gemini, json!({"includeThoughts": false, "thinkingLevel": "minimal"})),
        (Wire::Gemini, "gemini-3.1-pro-preview", "minimal", None, gemini, json!({"includeThoughts": true, "thinkingLevel": "low"})),
        (Wire::Responses, "gpt-6-sol", "max", None, "/reasoning/effort", json!("max")),
        (Wire::Chat, "gpt-5.4-mini", "low", Some(9), "/max_completion_tokens", json!(9)),
        (Wire::Ollama, "qwen3", "none", None, "/think", json!(false)),
        (Wire::Ollama, "gpt-oss:20b", "xhigh", None, "/think", json!("high")),
    ];
    for (wire, model, effort, limit, pointer, expected) in cases {
        let mut request = with_settings(&json!({"reasoning_effort": effort}));
        request.settings.extend(limit.map(|limit: u64| ("max_tokens".to_owned(), limit.into())));
        let body = parsed(&written(wire, model, &request));
        assert_eq!(body.pointer(pointer).unwrap_or(&Value::Null), &expected, "{model} at {effort}: {body}");
    }
}

#[test]
fn openais_models_are_sorted_by_the_api_that_they_need() {
    let cases = [
        (
            Api::Either,
            &["gpt-4o-2024-08-06", "gpt-35-turbo", "gpt-5-2025-08-07", "gpt-5.2", "o3", "gpt-oss-120b", "gemini-3-pro"]
                [..],
        ),
        (Api::ResponsesForToolsWithEffort, &["gpt-5.4-mini", "gpt-5.5-2026-04-23"]),
        (Api::ResponsesForTools, &["gpt-5.6", "gpt-6-luna", "GPT-6.1-sol", "our-gpt-7"]),
        (Api::ResponsesOnly, &["o3-deep-research", "gpt-5.3-codex", "gpt-5.5-pro", "o1-pro"]),
    ];
    for (api, models) in cases {
        for model in models {
            assert_eq!(Abilities::of(model).api, api, "{model}");
        }
    }
}

#[test]
fn a_prompt_has_at_most_four_cache_marks_and_one_is_at_its_end() {
    let caching = Caching { opening: Repeated::FirstPart, is_continued: true };
    for seed in 0..50 {
        for (wire, mark) in [(Wire::Anthropic, "cache_control"), (Wire::Converse, "cachePoint")] {
            let request = random_request(wire, &mut Rng::with_seed(seed));
            let body = wire.write_request(&request, Sending { caching, ..sending("claude", &request) }).unwrap().body;
            let body = String::from_utf8(body).unwrap();
            let last_block = parsed(&body)["messages"].as_array().unwrap().last().unwrap()["content"]
                .as_array()
                .unwrap()
                .last()
                .cloned();
            assert!((2..=4).contains(&body.matches(mark).count()) && last_block.unwrap().get(mark).is_some(), "{body}");
            assert!(!written(wire, "claude", &request).contains(mark));
        }
    }
}

#[test]
fn the_extra_body_is_merged_at_every_depth() {
    let request = with_settings(&json!({"temperature": 0.5, "top_p": 0.5}));
    let extra = json!({"generationConfig": {"topP": null, "mediaResolution": "LOW"}, "labels": {"a": "b"}});
    let sending = Sending { extra_body: extra.as_object(), ..sending("m", &request) };
    let body: Value = serde_json::from_slice(&Wire::Gemini.write_request(&request, sending).unwrap().body).unwrap();
    assert_eq!(body["generationConfig"], json!({"temperature": 0.5, "mediaResolution": "LOW"}));
    assert_eq!(body["labels"], extra["labels"]);
}

#[test]
fn arguments_that_are_no_object_go_back_as_an_empty_one() {
    let call = ToolUse { id: "c".into(), name: "look".into(), arguments: Json::of("{\"half") };
    let request = Request {
        messages: vec![Message::Assistant(Turn { calls: vec![call], ..Turn::default() })],
        ..Request::default()
    };
    for wire in WIRES {
        let Message::Assistant(turn) = &wire.read_request(&written(wire, "m", &request)).unwrap().messages[0] else {
            panic!()
        };
        assert_eq!(turn.calls[0].arguments.raw(), "{}");
    }
}
