//! Adds up the events of ConverseStream. Only a tool call's block has a start, and the usage comes after the stop reason.

use std::collections::BTreeMap;

use crate::wires::draft::{Draft, Member};
use crate::wires::fields::Fields;
use crate::wires::fold::{Flow, Fold};

#[derive(Default)]
pub(in crate::wires) struct ConverseFold {
    response: Draft,
    blocks: BTreeMap<(u64, Kind), Draft>,
}

/// Some models' thinking and text share an index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Reasoning,
    Text,
    ToolUse,
}

impl Fold for ConverseFold {
    fn push(&mut self, event: &Fields, text: &mut String) -> Flow {
        if event.has("contentBlockStart") {
            let start = event.object("contentBlockStart");
            if start.object("start").has("toolUse") {
                self.block(&start, Kind::ToolUse).set_all(&start.object("start").object("toolUse"));
            }
        } else if event.has("contentBlockDelta") {
            self.take_delta(&event.object("contentBlockDelta"), text);
        } else if event.has("messageStop") {
            self.response.set_all(&event.object("messageStop"));
        } else if let Some(usage) = event.object("metadata").get("usage") {
            self.response.set("usage", usage);
        }
        Flow::Open
    }

    fn size(&self) -> usize {
        self.blocks.values().map(Draft::size).sum()
    }

    fn into_body(self: Box<Self>) -> Draft {
        let mut content = Vec::new();
        for ((_, kind), mut block) in self.blocks {
            content.push(match kind {
                Kind::Text => block,
                Kind::Reasoning if block.has("redactedContent") => Draft::default().with("reasoningContent", block),
                Kind::Reasoning => {
                    if !block.has("text") {
                        block.set("text", "");
                    }
                    Draft::default().with("reasoningContent", Draft::default().with("reasoningText", block))
                }
                Kind::ToolUse => {
                    let input = block.take_as_json("input").unwrap_or(Member::Object(Draft::default()));
                    Draft::default().with("toolUse", block.with("input", input))
                }
            });
        }
        self.response.with("output", Draft::default().with("message", Draft::default().with("content", content)))
    }
}

impl ConverseFold {
    fn block(&mut self, event: &Fields, kind: Kind) -> &mut Draft {
        self.blocks.entry((event.count("contentBlockIndex"), kind)).or_default()
    }

    fn take_delta(&mut self, event: &Fields, text: &mut String) {
        let delta = event.object("delta");
        if delta.has("text") {
            *text += &delta.text("text");
            self.block(event, Kind::Text).append_from(&delta, "text");
        }
        if delta.has("toolUse") {
            self.block(event, Kind::ToolUse).append_from(&delta.object("toolUse"), "input");
        }
        for (key, piece) in delta.object("reasoningContent").iter() {
            self.block(event, Kind::Reasoning).append(key, piece);
        }
    }
}
