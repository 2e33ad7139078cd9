//! A reply that the recorder plays back says what it said, and a request is known again by what a model reads of it.

use fastrand::Rng;
use jiff::ToSpan;
use jiff::civil::{Date, date};
use serde_json::json;

use super::transcripts::{Said, cut};
use super::*;
use crate::json::Json;

const SEEDS: u64 = 200;

fn asked_on(wire: Wire) -> Asked {
    let path = match wire {
        Wire::Chat => "/v1/chat/completions",
        Wire::Responses => "/v1/responses",
        Wire::Anthropic => "/v1/messages",
        Wire::Gemini | Wire::Converse | Wire::Ollama => "/v1beta/models/m:streamGenerateContent",
    };
    let body =
        json!({"model": "m", "messages": [], "input": "", "contents": [], "stream_options": {"include_usage": true}});
    Asked::of(path, &body.to_string()).unwrap()
}

fn essence(reply: &Reply) -> (String, Vec<String>, Stop) {
    let calls = reply.turn.calls.iter().map(|call| format!("{} {}", call.name, call.arguments.compact().raw()));
    (reply.turn.text.clone(), calls.collect(), reply.stop())
}

#[test]
fn a_reply_is_the_same_when_it_is_streamed_again_or_moved_to_another_wire() {
    let served = &WIRES[..4];
    for (seed, &wire) in (0..SEEDS).flat_map(|seed| served.iter().map(move |wire| (seed, wire))) {
        let rng = &mut Rng::with_seed(seed);
        let whole = Said::random(rng).whole(wire);
        let reply = wire.read_reply(&whole).unwrap();
        let stream = asked_on(wire).stream_of(&Json::parse(whole).unwrap());
        let case = format!("seed {seed} of {wire:?}:\n{stream}");
        let again = fold(wire, cut(stream.as_bytes(), rng)).reply.expect(&case);
        assert_eq!(essence(&again), essence(&reply), "{case}");
        assert_eq!((&again.turn.thinking, again.usage), (&reply.turn.thinking, reply.usage), "{case}");

        let other = served[rng.usize(..served.len())];
        let moved = asked_on(other).write_reply(&Given::new(&reply, "m", seed));
        assert_eq!(essence(&other.read_reply(moved.raw()).unwrap()), essence(&reply), "as {other:?}, {case}");
    }
}

fn conversation(day: Date, call_id: &str, order: &str, result: &str) -> Value {
    let call = json!({"id": call_id, "function": {"name": "find", "arguments": {"id": order}}});
    json!({"messages": [
        {"role": "system", "content": format!("Today is {}.", day.strftime("%A, %B %-d, %Y"))},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]})
}

#[test]
fn a_request_is_known_on_another_day_with_other_ids_but_not_with_other_content() {
    let known_as = |body: &Value, day| NormalForm::of("m", &Json::of(body)).loose(&[day]).hash();
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let [then, now] = [0, 400].map(|days: i32| date(2026, 1, 1) + (days + rng.i32(0..400)).days());
        let [id, other_id, order, other_order] = [1, 2, 3, 4].map(|number| format!("{number}_{}", rng.u64(..)));
        let recorded = known_as(&conversation(then, &id, &order, "sent"), then);

        let mut same = conversation(now, &other_id, &order, "sent");
        same["user"] = json!("someone");
        assert!(known_as(&same, now) == recorded, "seed {seed}");
        for other in [
            conversation(now, &id, &other_order, "sent"),
            conversation(now, &id, &order, "lost"),
            conversation(now + 1.day(), &id, &order, "sent"),
        ] {
            assert!(known_as(&other, now) != recorded, "seed {seed}: {other}");
        }
    }
}
