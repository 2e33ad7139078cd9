//! Streaming changes no reply, and a stream that is cut short or damaged gives no wrong one.

use fastrand::Rng;

use super::transcripts::{Said, cut};
use super::*;

const SEEDS: u64 = 400;

fn assert_says(reply: &Reply, said: &Said, case: &str) {
    let calls: Vec<_> =
        reply.turn.calls.iter().map(|call| (call.name.clone(), call.arguments.raw().to_owned())).collect();
    assert_eq!((&reply.turn.text, &reply.turn.thinking, &calls), (&said.text, &said.thinking, &said.calls), "{case}");
}

/// The request that follows the reply, with the ids that the two have in common.
fn next_request(wire: Wire, mut turn: Turn) -> Value {
    for (number, call) in turn.calls.iter_mut().enumerate() {
        call.id = format!("c{number}");
    }
    let mut sent =
        parsed(&written(wire, "m", &Request { messages: vec![Message::Assistant(turn)], ..Request::default() }));
    // A stream has no way to say that these are there and empty.
    if let Some(Value::Object(message)) = sent.pointer_mut("/messages/0") {
        message.retain(|_, value| *value != "" && *value != Value::Array(Vec::new()));
    }
    sent
}

#[test]
fn a_stream_gives_the_unstreamed_reply_however_it_is_cut_and_numbered() {
    for (seed, wire) in (0..SEEDS).flat_map(|seed| WIRES.map(|wire| (seed, wire))) {
        let rng = &mut Rng::with_seed(seed);
        let said = Said::random(rng);
        let bytes = said.streamed(wire, rng);
        let case = format!("seed {seed} of {wire:?}:\n{}", String::from_utf8_lossy(&bytes));
        let whole = wire.read_reply(&said.whole(wire)).unwrap();
        let Folded { reply, shown } = fold(wire, cut(&bytes, rng));
        let streamed = reply.expect(&case);

        assert_says(&whole, &said, &case);
        assert_says(&streamed, &said, &case);
        assert_eq!((streamed.stop(), streamed.usage), (Stop::Finished, whole.usage), "{case}");
        assert_eq!((whole.usage.input, whole.usage.output), (100, 20), "{case}");
        assert_eq!(whole.usage.cache_read, if wire == Wire::Ollama { 0 } else { 60 }, "{case}");
        assert!(shown == said.text || shown.contains('\u{fffd}'), "{shown:?} was shown in {case}");
        assert_eq!(streamed.turn.native.clone().unwrap().into_turn().calls, streamed.turn.calls, "{case}");

        let next = next_request(wire, streamed.turn);
        assert_eq!(next, next_request(wire, whole.turn), "{case}");
        let is_signed = match wire {
            Wire::Chat | Wire::Gemini => !said.calls.is_empty(),
            Wire::Responses | Wire::Anthropic | Wire::Converse => !said.thinking.is_empty(),
            Wire::Ollama => false,
        };
        assert_eq!(next.to_string().contains(r#":"S""#), is_signed, "{next} in {case}");
    }
}

#[test]
fn a_stream_that_ends_early_is_whole_or_broken_off() {
    let mut broken_off = 0;
    for (seed, wire) in (0..SEEDS).flat_map(|seed| WIRES.map(|wire| (seed, wire))) {
        let rng = &mut Rng::with_seed(seed);
        let said = Said::random(rng);
        let mut bytes = said.streamed(wire, rng);
        bytes.truncate(rng.usize(..bytes.len()));
        match fold(wire, vec![bytes]).reply {
            Ok(reply) if reply.stop() == Stop::Finished => {
                assert_says(&reply, &said, &format!("seed {seed} of {wire:?}"));
            }
            Ok(_) | Err(_) => broken_off += 1,
        }
    }
    assert!(broken_off > SEEDS * 4);
}

#[test]
fn damaged_bodies_and_streams_cause_no_panic() {
    let mut read = 0;
    for (seed, wire) in (0..SEEDS).flat_map(|seed| WIRES.map(|wire| (seed, wire))) {
        let rng = &mut Rng::with_seed(seed);
        let said = Said::random(rng);
        let mut bytes = said.streamed(wire, rng);
        let position = rng.usize(..bytes.len());
        bytes[position] = b"0\"{}[]:,\\\n\xff"[rng.usize(..11)];
        let other_wire = WIRES[rng.usize(..WIRES.len())];
        let other_type = ["null", "7", "[]", "[null]", "\"x\"", "{}"][rng.usize(..6)];
        let key = ["content", "parts", "tool_calls", "input", "usage", "name", "text"][rng.usize(..7)];
        let odd = said.whole(wire).replace(&format!("\"{key}\":"), &format!("\"{key}\":{other_type},\"was\":"));
        for reply in
            [fold(wire, vec![bytes]).reply, wire.read_reply(&odd), other_wire.read_reply(&odd)].into_iter().flatten()
        {
            let request = Request { messages: vec![Message::Assistant(reply.turn)], ..Request::default() };
            assert!(other_wire.read_request(&written(other_wire, "m", &request)).is_ok(), "seed {seed} of {wire:?}");
            read += 1;
        }
    }
    assert!(read > SEEDS * 4);
}

#[test]
fn thinking_in_tags_is_neither_in_the_answer_nor_shown() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let said = Said::random(rng);
        let text = format!("\n<think>\n{}\n</think>\n\n{}", said.thinking, said.text);
        let tagged = Said { thinking: String::new(), text, calls: said.calls.clone() };
        let wire = WIRES[rng.usize(..WIRES.len())];
        let Folded { reply, shown } = fold(wire, vec![tagged.streamed(wire, rng)]);
        assert_says(&reply.unwrap(), &said, &format!("seed {seed}"));
        assert!(shown == said.text || shown.contains('\u{fffd}'), "{shown:?} was shown for seed {seed}");
    }
}
