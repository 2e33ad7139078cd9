//! Replies and streams with the oddities of particular providers.

use serde_json::json;

use super::transcripts::aws_frame;
use super::*;

fn chat_stream(deltas: &[Value]) -> Reply {
    let mut events: String =
        deltas.iter().map(|delta| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}))).collect();
    events += "data: {\"choices\": [{\"finish_reason\": \"stop\"}]}\n\n";
    fold(Wire::Chat, vec![events.into_bytes()]).reply.unwrap()
}

/// Each piece is an index, an id, a name and arguments. Gives each call as `NAME ARGUMENTS`.
fn calls_of(pieces: &[(u64, &str, &str, &str)]) -> Vec<String> {
    let delta = |(index, id, name, arguments): &(u64, &str, &str, &str)| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
    let reply = chat_stream(&Vec::from_iter(pieces.iter().map(delta)));
    reply.turn.calls.iter().map(|call| format!("{} {}", call.name, call.arguments.raw())).collect()
}

fn chat_text(text: &str) -> (String, String) {
    let turn = chat_stream(&[json!({"content": text})]).turn;
    (turn.thinking, turn.text)
}

#[test]
fn a_call_that_is_streamed_oddly_is_made_once() {
    let whole = r#"{"a":1}"#;
    for pieces in [
        &[(0, "c", "lo", ""), (0, "", "ok", ""), (0, "", "", whole)][..],
        &[(0, "c", "", ""), (0, "", "look", whole)],
        &[(0, "c", "look", "{}"), (0, "", "", "{\"a\""), (0, "", "", ":1}")],
        &[(0, "c", "look", "{\"a\""), (0, "", "", ":1}"), (0, "c", "look", whole)],
        &[(0, "c", "look", whole), (0, "", "", whole)],
        &[(0, "c", "look", ""), (1, "", "", "{\"a\""), (2, "", "", ":1}")],
        &[(0, "c", "look", whole), (1, "", "", "")],
    ] {
        assert_eq!(calls_of(pieces), [r#"look {"a":1}"#], "{pieces:?}");
    }
}

#[test]
fn calls_that_are_all_sent_again_at_the_end_are_made_once() {
    let first = [(0, "a", "pay", r#"{"to":"}"}"#), (0, "b", "pay", r#"{"to":"\""}"#)];
    let again = [(0, "a", "pay", r#"{"to": "}"}"#), (0, "b", "pay", r#"{"to": "\""}"#)];
    assert_eq!(calls_of(&[first, again].concat()), [r#"pay {"to":"}"}"#, r#"pay {"to":"\""}"#]);
}

#[test]
fn a_last_chunk_that_says_stop_does_not_undo_a_bad_end() {
    for (reason, stop) in [("length", Stop::TokenLimit), ("content_filter", Stop::Withheld), ("abort", Stop::BrokenOff)]
    {
        let end = |reason| format!("data: {}\n\n", json!({"choices": [{"finish_reason": reason}]})).into_bytes();
        assert_eq!(fold(Wire::Chat, vec![end(reason), end("stop")]).reply.unwrap().stop(), stop);
        assert_eq!(fold(Wire::Chat, vec![end("stop"), end(reason)]).reply.unwrap().stop(), stop);
    }
}

#[test]
fn calls_that_are_alike_stay_two() {
    for pieces in [
        [(0, "a", "ring", ""), (0, "b", "ring", "")],
        [(0, "", "ring", "{}"), (1, "", "ring", "{}")],
        [(0, "c", "ring", "{}"), (1, "c", "ring", "{}")],
    ] {
        assert_eq!(calls_of(&pieces), ["ring {}", "ring {}"], "{pieces:?}");
    }
}

#[test]
fn an_answer_that_speaks_of_think_tags_is_left_whole() {
    for text in
        ["Use <think>…</think>\nto think.", "End with </think> always.", "```\n</think>\n```", "  kept\n", "<thinker>"]
    {
        assert_eq!(chat_text(text), (String::new(), text.to_owned()));
    }
    for text in ["The closing tag is\n</think>", "Close:\n</think>\nOpen:\n<think>", "a\n</think>\nb\n</think>\nc"] {
        assert_eq!(chat_text(text), (String::new(), text.to_owned()));
    }
    assert_eq!(chat_text("Low? No.\n</think>\n\nhigh"), ("Low? No.".into(), "high".into()));
    assert_eq!(chat_text("<think>Low?"), ("Low?".into(), String::new()));
    assert_eq!(chat_text("<think>a</think> <think>b</think>c </think>"), ("a\n\nb".into(), "c </think>".into()));
}

#[test]
fn mistrals_and_openrouters_thinking_is_put_together() {
    let thought = |text: &str| json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]});
    let turn = chat_stream(&[thought("h"), thought("m"), json!({"content": "yes"})]).turn;
    assert_eq!((turn.thinking.as_str(), turn.text.as_str()), ("hm", "yes"));

    let detail =
        |member: &str, text: &str| json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, member: text}]});
    let turn = chat_stream(&[detail("text", "h"), detail("text", "m"), detail("signature", "S")]).turn;
    let whole = json!([{"type": "reasoning.text", "index": 0, "text": "hm", "signature": "S"}]);
    assert_eq!(parsed(turn.native.unwrap().entries[0].raw())["reasoning_details"], whole);
}

#[test]
fn only_known_good_stop_reasons_are_finished() {
    let converse = |reason: &str| {
        (Wire::Converse, json!({"output": {"message": {"content": [{"text": "x"}]}}, "stopReason": reason}))
    };
    let chat =
        |reason: Value| (Wire::Chat, json!({"choices": [{"message": {"content": "x"}, "finish_reason": reason}]}));
    let refusal = json!({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]});
    let cases = [
        (chat(json!("eos")), Stop::Finished),
        (chat(json!("network_error")), Stop::BrokenOff),
        (chat(json!("abort")), Stop::BrokenOff),
        (chat(Value::Null), Stop::BrokenOff),
        (chat(json!("sensitive")), Stop::Withheld),
        (converse("content_filtered"), Stop::Withheld),
        (converse("guardrail_intervened"), Stop::Withheld),
        (converse("malformed_tool_use"), Stop::BrokenOff),
        (converse("model_context_window_exceeded"), Stop::ContextFull),
        ((Wire::Anthropic, json!({"content": [], "stop_reason": "pause_turn"})), Stop::BrokenOff),
        ((Wire::Gemini, json!({"promptFeedback": {"blockReason": "OTHER"}})), Stop::Withheld),
        ((Wire::Gemini, json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})), Stop::BrokenOff),
        ((Wire::Responses, json!({"status": "completed", "output": [refusal]})), Stop::Withheld),
        (
            (
                Wire::Responses,
                json!({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": []}),
            ),
            Stop::TokenLimit,
        ),
        ((Wire::Ollama, json!({"message": {"content": "x"}, "done": true, "done_reason": "unload"})), Stop::BrokenOff),
    ];
    for ((wire, body), stop) in cases {
        assert_eq!(wire.read_reply(&body.to_string()).unwrap().stop(), stop, "{body}");
    }
}

#[test]
fn an_error_in_a_stream_is_no_reply() {
    let events = |json: Value| format!("data: {json}\n\n").into_bytes();
    let cases = [
        (
            Wire::Chat,
            events(json!({"error": {"message": "gone"}, "choices": [{"delta": {}, "finish_reason": "error"}]})),
        ),
        (Wire::Chat, events(json!({"choices": [{"error": {"message": "gone"}, "finish_reason": "stop"}]}))),
        (Wire::Responses, events(json!({"type": "error", "message": "gone"}))),
        (Wire::Responses, events(json!({"type": "response.failed", "response": {"error": {"message": "gone"}}}))),
        (Wire::Anthropic, events(json!({"type": "error", "error": {"message": "gone"}}))),
        (Wire::Converse, aws_frame(":exception-type", "throttlingException", json!({"message": "gone"}).to_string())),
        (Wire::Ollama, json!({"error": "gone"}).to_string().into_bytes()),
    ];
    for (wire, bytes) in cases {
        let reply = fold(wire, vec![bytes]).reply;
        assert!(matches!(&reply, Err(Unreadable::Error(json)) if json.contains("gone")), "{wire:?}: {reply:?}");
    }
}

#[test]
fn usage_is_read_in_each_providers_spelling() {
    let usage =
        |usage: Value| Wire::Chat.read_reply(&json!({"choices": [{}], "usage": usage}).to_string()).unwrap().usage;
    assert_eq!(usage(json!({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 42})).output, 32);
    assert_eq!(usage(json!({"prompt_tokens": 10, "prompt_cache_hit_tokens": 8})).cache_read, 8);
    assert_eq!(
        usage(json!({"cost": 0.5, "is_byok": true, "cost_details": {"upstream_inference_cost": 2}})).cost,
        Some(2.5)
    );
    assert_eq!(usage(json!({"cost": {"total_cost": 0.25}})).cost, Some(0.25));
    assert_eq!(usage(json!({"cost": -1})).cost, None);
}

#[test]
fn half_a_surrogate_pair_spoils_no_request() {
    let content = r#"[{"role": "user", "content": "a\ud83d", "parts": [{"text": "a\ud83d"}, {"other": "\ud83d"}]}]"#;
    for (wire, key) in [(Wire::Chat, "messages"), (Wire::Ollama, "messages"), (Wire::Gemini, "contents")] {
        let request = wire.read_request(&format!("{{\"{key}\": {content}}}")).unwrap();
        assert!(format!("{:?}", request.messages).contains("a\u{fffd}"), "{request:?}");
    }
}

#[test]
fn an_event_past_the_limit_is_refused_before_it_ends() {
    for framing in [Framing::ServerSentEvents, Framing::Lines] {
        let endless = stream::repeat_with(|| Ok(Bytes::from_static(b"data: more and more")));
        assert_eq!(Events::new(framing, endless, 1000).next().now_or_never(), Some(Err(StreamError::TooLarge)));
    }
}
