//! Adds up streamed content. Each event is a whole response that holds only the new parts.

use crate::wires::draft::Draft;
use crate::wires::fields::Fields;
use crate::wires::fold::{Flow, Fold};

#[derive(Default)]
pub(in crate::wires) struct GeminiFold {
    response: Draft,
    usage: Draft,
    candidate: Draft,
    parts: Vec<Draft>,
}

impl Fold for GeminiFold {
    fn push(&mut self, event: &Fields, text: &mut String) -> Flow {
        for key in ["modelVersion", "promptFeedback"] {
            if let Some(raw) = event.get(key) {
                self.response.set(key, raw);
            }
        }
        self.usage.set_all(&event.object("usageMetadata"));
        for candidate in event.objects("candidates").iter().filter(|candidate| candidate.count("index") == 0) {
            if let Some(reason) = candidate.get("finishReason") {
                self.candidate.set("finishReason", reason);
            }
            for part in candidate.object("content").objects("parts") {
                if !part.is_true("thought") {
                    *text += &part.text("text");
                }
                self.take_part(&part);
            }
        }
        Flow::Open
    }

    fn size(&self) -> usize {
        self.parts.iter().map(Draft::size).sum()
    }

    fn into_body(self: Box<Self>) -> Draft {
        let candidate = self.candidate.with("content", Draft::default().with("parts", self.parts));
        self.response.with("candidates", vec![candidate]).with("usageMetadata", self.usage)
    }
}

impl GeminiFold {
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
