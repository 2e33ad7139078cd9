//! Adds up the events of a response. Its last event has the whole of it, so the pieces before are only shown.

use crate::wires::draft::{Draft, Member};
use crate::wires::fields::Fields;
use crate::wires::fold::{Flow, Fold};

#[derive(Default)]
pub(in crate::wires) struct ResponsesFold {
    response: Draft,
    /// The items that are done. Some servers leave them out of the last event.
    items: Vec<Member>,
    is_in_commentary: bool,
    /// The length of all pieces so far, of thinking and arguments too.
    streamed_bytes: usize,
}

impl Fold for ResponsesFold {
    fn push(&mut self, event: &Fields, text: &mut String) -> Flow {
        self.streamed_bytes += event.get("delta").map_or(0, |piece| piece.get().len());
        match event.text("type").as_str() {
            "response.output_item.added" => self.is_in_commentary = event.object("item").is("phase", "commentary"),
            "response.output_text.delta" if !self.is_in_commentary => *text += &event.text("delta"),
            "response.output_item.done" => self.items.extend(event.get("item").map(Member::from)),
            "response.completed" | "response.incomplete" | "response.failed" => {
                let response = event.object("response");
                self.response = Draft::of(&response);
                if response.list("output").is_empty() {
                    self.response.remove("output");
                } else {
                    self.items.clear();
                }
                return Flow::Ended;
            }
            _ => {}
        }
        Flow::Open
    }

    fn size(&self) -> usize {
        let held = self.response.size() + self.items.iter().map(Member::size).sum::<usize>();
        held.max(self.streamed_bytes)
    }

    fn into_body(self: Box<Self>) -> Draft {
        if self.response.has("output") { self.response } else { self.response.with("output", self.items) }
    }
}
