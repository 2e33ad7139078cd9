//! The top-level `output`. It becomes the workflow's last node, so it is stored, replayed and passed up like any output.

use super::loader::Loader;
use super::placeholder::Place;
use crate::document::Item;
use crate::model::OUTPUT_AGENT;
use crate::workflow::reference::Source;
use crate::workflow::{Agent, Node};

pub(super) const OUTPUT_ID: &str = "(output)";

impl Loader<'_> {
    /// One without any reference is ignored, since a file may have used the key for its own notes.
    pub(super) fn output_node(&mut self, item: &Item) -> Option<Node> {
        let mut node = Node { id: OUTPUT_ID.into(), uri: OUTPUT_AGENT.into(), agent: Agent::Output, ..Node::default() };
        node.inputs.push(("output".to_owned(), self.input_value(item, Place::Input)));
        let references = node.references();
        if references.is_empty() {
            self.findings
                .warning(&item.span, "`output` reads no node, and is ignored")
                .hint("write it as a reference, such as `${report.result}`");
            return None;
        }
        node.watches = references.iter().filter(|it| it.source != Source::Output).map(|it| it.node).collect();
        Some(node)
    }
}
