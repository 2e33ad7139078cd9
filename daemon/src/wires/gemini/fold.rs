//! Adds up streamed content. Each event is a whole response that holds only the new parts.

use std::collections::BTreeMap;

use crate::wires::draft::Draft;
use crate::wires::fields::Fields;
use crate::wires::fold::{Flow, Fold};

#[derive(Default)]
pub(in crate::wires) struct GeminiFold {
    response: Draft,
    usage: Draft,
    candidates: BTreeMap<u64, CandidateFold>,
}

#[derive(Default)]
struct CandidateFold {
    candidate: Draft,
    parts: Vec<Draft>,
}

impl Fold for GeminiFold {
    fn push(&mut self, event: &Fields, text: &mut String) -> Flow {
        for (key, raw) in event.iter().filter(|&(key, _)| key != "candidates" && key != "usageMetadata") {
            self.response.set(key, raw);
        }
        self.usage.set_all(&event.object("usageMetadata"));
        for candidate in event.objects("candidates") {
            let index = candidate.count("index");
            let fold = self.candidates.entry(index).or_default();
            for (key, raw) in candidate.iter().filter(|&(key, _)| key != "content") {
                fold.candidate.set(key, raw);
            }
            for part in candidate.object("content").objects("parts") {
                if index == 0 && !part.is_true("thought") {
                    *text += &part.text("text");
                }
                fold.take_part(&part);
            }
        }
        Flow::Open
    }

    fn size(&self) -> usize {
        self.candidates.values().flat_map(|fold| &fold.parts).map(Draft::size).sum()
    }

    fn into_body(mut self: Box<Self>) -> Draft {
        self.candidates.entry(0).or_default();
        let mut candidates = Vec::new();
        for CandidateFold { candidate, parts } in self.candidates.into_values() {
            candidates.push(candidate.with("content", Draft::default().with("role", "model").with("parts", parts)));
        }
        self.response.with("candidates", candidates).with("usageMetadata", self.usage)
    }
}

impl CandidateFold {
    /// Pieces of text of one kind make one part. A signature ends its part, since no part may have two.
    fn take_part(&mut self, part: &Fields) {
        let is_thought = part.is_true("thought");
        let continues = |last: &Draft| {
            part.has("text") && last.has("text") && last.has("thought") == is_thought && !last.has("thoughtSignature")
        };
        if !self.parts.last().is_some_and(continues) {
            self.parts.push(Draft::default());
        }
        let Some(whole) = self.parts.last_mut() else { return };
        for (key, raw) in part.iter() {
            match key {
                "text" => whole.append(key, raw),
                "thought" if !is_thought => {}
                _ => whole.set(key, raw),
            }
        }
    }
}
