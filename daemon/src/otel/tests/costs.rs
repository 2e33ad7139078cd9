//! What a trace costs.

use serde_json::{Value, json};

use super::{failed, run_of, run_with, span, trace_of, with};
use crate::config::{Config, Price};

/// What `call` costs.
const CALL: f64 = 0.00021;

fn usage(operation: &str, input: u64, output: u64) -> Value {
    json!({
        "gen_ai.operation.name": operation,
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.usage.input_tokens": input,
        "gen_ai.usage.output_tokens": output,
    })
}

fn call() -> Value {
    usage("chat", 1000, 100)
}

fn silent_call() -> Value {
    json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"})
}

/// Each billed node's id and cost.
#[track_caller]
fn check(spans: &[Value], expected: &[(&str, Option<f64>)]) {
    let run = run_of(spans);
    let mut billed = Vec::new();
    for node in &run.nodes {
        billed.extend(node.costs.iter().map(|&call| (node.plan.id.as_str(), run.costs[call].cost.amount)));
    }
    assert_eq!(billed, expected);
}

fn cost_of(attributes: Value) -> Option<f64> {
    run_of(&[span(1, 0, attributes)]).costs[0].cost.amount
}

#[test]
fn cached_tokens_are_priced_alike_whether_they_are_within_the_input_or_on_top() {
    let langfuse = |details| json!({"langfuse.observation.usage_details": details});
    let anthropic = json!({
        "input_tokens": 2000, "output_tokens": 100, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 400,
    });
    let conventions = [
        json!({
            "gen_ai.usage.input_tokens": 3000, "gen_ai.usage.output_tokens": 100,
            "gen_ai.usage.cache_read.input_tokens": 600, "gen_ai.usage.cache_creation.input_tokens": 400,
        }),
        json!({
            "gen_ai.usage.prompt_tokens": 3000, "gen_ai.usage.completion_tokens": 100, "llm.usage.total_tokens": 3100,
            "gen_ai.usage.cache_read_input_tokens": 600, "gen_ai.usage.cache_creation_input_tokens": 400,
        }),
        json!({
            "gen_ai.usage.input_tokens": 2000, "gen_ai.usage.output_tokens": 100, "gen_ai.usage.total_tokens": 3100,
            "gen_ai.usage.cache_read_input_tokens": 600, "gen_ai.usage.cache_write_input_tokens": 400,
        }),
        json!({
            "llm.token_count.prompt": "3000", "llm.token_count.completion": "100",
            "llm.token_count.prompt_details.cache_read": 600, "llm.token_count.prompt_details.cache_write": 400,
        }),
        json!({
            "gen_ai.usage.input_tokens": 3000, "gen_ai.usage.output_tokens": 100,
            "gen_ai.usage.details.cache_read_tokens": 600, "gen_ai.usage.details.cache_write_tokens": 400,
        }),
        json!({
            "ai.usage.promptTokens": 2000, "ai.usage.completionTokens": 100,
            "ai.response.providerMetadata": {"anthropic": {"usage": anthropic}},
        }),
        langfuse(anthropic.clone()),
        langfuse(json!({
            "input": 2000, "input_cache_read": 600, "input_cache_creation": 400, "output": 70, "output_reasoning": 30,
        })),
        langfuse(json!({
            "input": 2000, "cache_read_input_tokens": 600, "output": 100,
            "input_cache_creation_5m": 300, "input_cache_creation_1h": 100,
        })),
        langfuse(json!({
            "input": 0, "input_modality_1": 1500, "input_modality_2": 500, "input_cache_read": 600,
            "input_ephemeral_5m_input_tokens": 300, "input_ephemeral_1h_input_tokens": 100,
            "output": 0, "output_modality_1": 100,
        })),
    ];
    for counts in conventions {
        // At $3 in, $0.30 read, $3.75 written and $15 out.
        let attributes = with(counts, json!({"gen_ai.request.model": "claude-sonnet-4-5"}));
        assert_eq!(cost_of(attributes.clone()), Some(0.00918), "{attributes}");
    }
}

#[test]
fn more_cached_tokens_than_input_are_on_top_of_it() {
    assert_eq!(cost_of(with(call(), json!({"gen_ai.usage.cache_read.input_tokens": 2000}))), Some(0.00036));
}

#[test]
fn a_stated_cost_is_taken() {
    for stated in [
        json!({"llm.cost.total": 0.5, "llm.cost.prompt": 0.1}),
        json!({"llm.cost.prompt": 0.2, "llm.cost.completion": 0.3}),
        json!({"langfuse.observation.cost_details": {"input": 0.1, "total": 0.5}}),
        json!({"langfuse.observation.cost_details": {"input": 0.1, "cache_read_input_tokens": 0.1, "output": 0.3}}),
    ] {
        assert_eq!(cost_of(with(call(), stated)), Some(0.5));
    }
    assert_eq!(cost_of(with(call(), json!({"llm.cost.total": "inf"}))), Some(CALL));
    assert_eq!(cost_of(with(call(), json!({"gen_ai.usage.cost": 0}))), Some(CALL));
    assert_eq!(cost_of(with(call(), json!({"gen_ai.usage.cost": 0, "gen_ai.request.model": "homemade"}))), Some(0.0));
}

#[test]
fn a_model_is_priced_at_its_provider() {
    let at = |model: &str, place| cost_of(with(with(call(), json!({"gen_ai.request.model": model})), place));
    assert_eq!(at("qwen3", json!({"gen_ai.system": "Ollama"})), Some(0.0));
    let azure = json!({"gen_ai.provider.name": "azure.ai.openai", "gen_ai.response.model": "gpt-4o-mini-2024-07-18"});
    assert_eq!(at("gpt-4", azure), Some(CALL));
    let at_azures_host = json!({
        "gen_ai.system": "openai", "server.address": "oak.openai.azure.com", "gen_ai.response.model": "gpt-4o-mini",
    });
    assert_eq!(at("gpt-4", at_azures_host), Some(CALL));
    assert_eq!(at("models/gemini-2.5-flash", json!({"gen_ai.system": "Google"})), Some(0.00055));
    let through_openais_sdk = json!({"gen_ai.system": "openai", "server.address": "api.groq.com"});
    assert_eq!(at("llama-3.3-70b-versatile", through_openais_sdk), Some(0.000669));
    assert_eq!(at("homemade", json!({})), None);
}

#[test]
fn a_configured_price_holds_for_the_dated_name_of_its_model() {
    let mut config = Config::default();
    config
        .prices
        .insert("openai/gpt-4o".into(), Price { input: 1.0, output: 1.0, cached_input: 1.0, cache_write: 1.0 });
    let generation = json!({
        "langfuse.observation.model.name": "gpt-4o-2024-08-06", "langfuse.observation.usage_details": {"input": 1000},
    });
    assert_eq!(run_with(&config, trace_of(&[span(1, 0, generation)])).costs[0].cost.amount, Some(0.001));
}

#[test]
fn agent_spans_total_is_not_counted_again() {
    check(&[span(1, 0, usage("invoke_agent", 1000, 100)), span(2, 1, call())], &[("s2", Some(CALL))]);
    // The total may be of both calls, of the last alone, or of earlier runs of the agent too.
    for total in [usage("invoke_agent", 2000, 200), usage("invoke_agent", 1000, 100), usage("invoke_agent", 9000, 9)] {
        let spans = [span(1, 0, total), span(2, 1, json!({})), span(3, 2, call()), span(4, 1, call())];
        check(&spans, &[("s3", Some(CALL)), ("s4", Some(CALL))]);
    }
    let spans = [span(1, 0, usage("chat", 2000, 200)), span(2, 1, call()), span(3, 1, call())];
    check(&spans, &[("s2", Some(CALL)), ("s3", Some(CALL))]);
}

#[test]
fn an_agent_whose_calls_report_nothing_is_billed_itself() {
    check(&[span(1, 0, usage("invoke_agent", 1000, 100)), span(2, 1, silent_call())], &[("s1", Some(CALL))]);
}

#[test]
fn a_call_that_a_tool_makes_is_counted_beside_the_one_that_asked_for_the_tool() {
    let tool = json!({"gen_ai.operation.name": "execute_tool"});
    check(&[span(1, 0, call()), span(2, 1, tool), span(3, 2, call())], &[("s1", Some(CALL)), ("s3", Some(CALL))]);
}

#[test]
fn two_instrumentors_of_one_call_count_once_with_what_either_knows() {
    let with_cache = with(call(), json!({"gen_ai.usage.cache_read.input_tokens": 800}));
    check(&[span(1, 0, with_cache.clone()), span(2, 1, call())], &[("s1", Some(0.00015))]);
    check(&[span(1, 0, call()), span(2, 1, with_cache)], &[("s1", Some(0.00015))]);
    check(&[span(1, 0, usage("chat", 1000, 101)), span(2, 1, call())], &[("s1", Some(CALL))]);
}

#[test]
fn spans_side_by_side_are_one_call_only_if_two_libraries_saw_it_at_once() {
    let by = |scope, number| with(span(number, 9, call()), json!({"scope": scope, "endTimeUnixNano": 90_000_000}));
    check(&[by("a", 1), by("b", 2)], &[("s1", Some(CALL))]);
    let both = [("s1", Some(CALL)), ("s2", Some(CALL))];
    check(&[by("a", 1), by("a", 2), by("b", 3), by("b", 4)], &both);
    check(&[span(1, 9, call()), by("b", 2)], &both);
}

#[test]
fn a_call_without_usage_is_unpriced_and_not_free() {
    check(&[span(1, 0, silent_call()), span(2, 1, silent_call())], &[("s2", None)]);
    check(&[span(1, 0, silent_call()), span(2, 1, call())], &[("s2", Some(CALL))]);
    check(&[failed(span(1, 0, silent_call()))], &[]);
}

#[test]
fn thinking_that_is_only_in_the_total_is_billed_as_output() {
    let gemini = json!({"gen_ai.request.model": "gemini-2.5-flash", "llm.usage.total_tokens": 2000});
    // At $0.30 in and $2.50 out.
    assert_eq!(cost_of(with(call(), gemini)), Some(0.0028));
}

#[test]
fn a_thousand_calls_in_flight_that_two_libraries_see_count_once_each() {
    for input_of in [|_| 1000, |number| 1000 + number % 1000] {
        let report = |number: usize| {
            let scope = if number <= 1000 { "framework" } else { "sdk" };
            let fields = json!({"scope": scope, "endTimeUnixNano": 1_u64 << 40});
            with(span(number, 9999, usage("chat", input_of(number as u64), 100)), fields)
        };
        assert_eq!(run_of(&Vec::from_iter((1..=2000).map(report))).costs.len(), 1000);
    }
}

#[test]
fn replies_with_ids_of_their_own_are_two_calls_however_alike() {
    let by = |scope, number, parent, id| {
        let fields = json!({"scope": scope, "endTimeUnixNano": 90_000_000});
        with(span(number, parent, with(call(), json!({"gen_ai.response.id": id}))), fields)
    };
    let both = [("s1", Some(CALL)), ("s2", Some(CALL))];
    check(&[by("a", 1, 9, "chatcmpl-1"), by("b", 2, 9, "chatcmpl-2")], &both);
    check(&[by("a", 1, 0, "chatcmpl-1"), by("a", 2, 1, "chatcmpl-2")], &both);
    check(&[by("a", 1, 9, "run-1"), by("b", 2, 9, "chatcmpl-2")], &both[..1]);
}

#[test]
fn an_outer_librarys_estimate_of_a_call_is_no_second_call() {
    let estimate = with(span(1, 0, usage("chat", 987, 98)), json!({"scope": "framework"}));
    check(&[estimate, span(2, 1, call())], &[("s1", Some(CALL))]);
}

#[test]
fn calls_that_are_alike_and_overlap_are_paired_by_their_ends_and_their_replies() {
    let by = |scope, number, end: u64, id| {
        let fields = json!({"scope": scope, "endTimeUnixNano": end * 10_000_000});
        with(span(number, 99, with(call(), json!({"gen_ai.response.id": id}))), fields)
    };
    let both = [("s1", Some(CALL)), ("s2", Some(CALL))];
    // The second call overtakes the first.
    check(&[by("a", 1, 9, ""), by("a", 2, 5, ""), by("b", 3, 4, ""), by("b", 6, 8, "")], &both);
    let without_ids = [by("a", 1, 9, ""), by("a", 2, 9, "")];
    let first = [by("b", 3, 9, "msg_1"), by("c", 4, 9, "msg_1")];
    let second = [by("b", 5, 9, "msg_2"), by("c", 6, 9, "msg_2")];
    check(&[without_ids, first, second].concat(), &both);
}
