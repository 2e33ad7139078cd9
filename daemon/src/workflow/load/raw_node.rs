//! A node whose id and place in the workflow are settled, and whose keys are yet to be read.

use std::borrow::Cow;

use super::wiring::Wiring;
use crate::document::{Entry, Span};
use crate::model::SpecIndex;

pub(super) struct RawNode<'a> {
    pub(super) id: String,
    /// The node's entry in the file, or one that a pattern or an override has made from that.
    pub(super) entry: Cow<'a, Entry>,
    pub(super) role: RawRole,
}

pub(super) enum RawRole {
    /// The only node that its entry in the file stands for.
    Single,
    PatternStep(Box<Wiring>),
    /// The first of the two nodes of a `foreach`, which share one entry.
    Splitter {
        gatherer: SpecIndex,
    },
    /// The second of the two nodes of a `foreach`.
    Gatherer {
        splitter: SpecIndex,
    },
}

impl RawNode<'_> {
    /// Where the node's id stands in the file. Problems with the node as a whole are reported there.
    pub(super) fn id_span(&self) -> &Span {
        &self.entry.key_span
    }

    /// `None` unless the node is a step of a pattern.
    pub(super) fn wiring(&self) -> Option<&Wiring> {
        if let RawRole::PatternStep(wiring) = &self.role { Some(wiring) } else { None }
    }
}
