//! Adds up the lines of a chat. Each has a piece of the message, and the last has the counts. Tool calls come whole.

use crate::wires::draft::Draft;
use crate::wires::fields::Fields;
use crate::wires::fold::{Flow, Fold};

#[derive(Default)]
pub(in crate::wires) struct OllamaFold {
    response: Draft,
    message: Draft,
}

impl Fold for OllamaFold {
    fn push(&mut self, line: &Fields, text: &mut String) -> Flow {
        let message = line.object("message");
        *text += &message.text("content");
        self.message.append_from(&message, "content");
        self.message.append_from(&message, "thinking");
        for call in message.list("tool_calls") {
            self.message.push("tool_calls", call);
        }
        if !line.is_true("done") {
            return Flow::Open;
        }
        self.response = Draft::of(line);
        Flow::Ended
    }

    fn size(&self) -> usize {
        self.message.size()
    }

    fn into_body(self: Box<Self>) -> Draft {
        self.response.with("message", self.message)
    }
}
