//! Adds up the events of a message: its start, each block's start and pieces, and its end.

use std::collections::HashMap;

use crate::wires::draft::Draft;
use crate::wires::fields::Fields;
use crate::wires::fold::{Flow, Fold};

#[derive(Default)]
pub(in crate::wires) struct AnthropicFold {
    message: Draft,
    usage: Draft,
    blocks: Vec<Draft>,
    /// Where the latest block with each index stands. Proxies may give several blocks one index, or none.
    positions: HashMap<Option<u64>, usize>,
}

impl Fold for AnthropicFold {
    fn push(&mut self, event: &Fields, text: &mut String) -> Flow {
        match event.text("type").as_str() {
            "message_start" => {
                let message = event.object("message");
                self.message.set_all(&message);
                self.take_usage(&message);
            }
            "content_block_start" => {
                let block = event.object("content_block");
                *text += &block.text("text");
                self.positions.insert(event.index("index"), self.blocks.len());
                self.blocks.push(Draft::of(&block));
            }
            "content_block_delta" => self.take_delta(event, text),
            "message_delta" => {
                self.message.set_all(&event.object("delta"));
                self.take_usage(event);
            }
            "message_stop" => return Flow::Ended,
            _ => {}
        }
        Flow::Open
    }

    fn size(&self) -> usize {
        self.blocks.iter().map(Draft::size).sum()
    }

    fn into_body(mut self: Box<Self>) -> Draft {
        for block in &mut self.blocks {
            if let Some(input) = block.take_as_json("partial_json") {
                block.set("input", input);
            }
        }
        self.message.with("content", self.blocks).with("usage", self.usage)
    }
}

impl AnthropicFold {
    /// The counts are running totals. Proxies send 0 for those that they do not know.
    fn take_usage(&mut self, holder: &Fields) {
        for (key, count) in holder.object("usage").iter() {
            if count.get() != "0" {
                self.usage.set(key, count);
            }
        }
    }

    fn take_delta(&mut self, event: &Fields, text: &mut String) {
        let delta = event.object("delta");
        *text += &delta.text("text");
        let kind = if delta.has("text") {
            "text"
        } else if delta.has("thinking") {
            "thinking"
        } else {
            ""
        };
        let block = self.block_for(event.index("index"), kind);
        for key in ["text", "thinking", "partial_json"] {
            block.append_from(&delta, key);
        }
        if let Some(signature) = delta.get("signature") {
            block.set("signature", signature);
        }
        if let Some(citation) = delta.get("citation") {
            block.push("citations", citation);
        }
    }

    /// Text or thinking whose block was never started gets a new one, of the type `kind`.
    fn block_for(&mut self, index: Option<u64>, kind: &str) -> &mut Draft {
        let known = self.positions.get(&index).copied().or(self.blocks.len().checked_sub(1));
        if let Some(position) = known
            && (kind.is_empty() || self.blocks[position].escaped("type") == kind)
        {
            return &mut self.blocks[position];
        }
        self.positions.insert(index, self.blocks.len());
        self.blocks.push_mut(Draft::default().with("type", kind))
    }
}
