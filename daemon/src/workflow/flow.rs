//! A node's `back_edge`, which makes a loop, and its `foreach`, which runs it once for each item of a list.

use super::condition::Condition;
use super::reference::Reference;
use crate::model::{Json, SpecIndex};

#[derive(Debug, Clone)]
pub(crate) struct BackEdge {
    /// The nodes at which the next pass starts.
    pub(crate) targets: Vec<SpecIndex>,
    pub(crate) when: Condition,
    /// The most passes after the first.
    pub(crate) max_repeats: u32,
    pub(crate) on_limit: OnLimit,
    /// Every node on a path from a target to the edge's own node.
    pub(crate) body: Vec<SpecIndex>,
}

/// What becomes of a loop whose condition still holds after its last pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnLimit {
    /// The edge's node fails, unless a person who attends the run accepts the result.
    Fail,
    /// The last result stands, with a warning.
    Continue,
    /// The last result stands, without a warning. Reaching the limit is the usual end of a pattern's loop.
    Finish,
}

/// The settings of a `foreach`.
pub(crate) struct FanOut {
    /// The node that joins the workers' results.
    pub(crate) gatherer: SpecIndex,
    pub(crate) list: List,
    /// Whether the prompt or the inputs refer to the node that gives the list.
    pub(crate) is_source_read: bool,
    /// The node's `when`, if it reads the item. Each worker is then skipped or not by itself.
    pub(crate) item_when: Option<Condition>,
    pub(crate) max_items: usize,
    pub(crate) max_parallel: Option<usize>,
    /// The part of an item that names its worker. The reference's path starts at the item.
    pub(crate) item_key: Option<Reference>,
    pub(crate) on_failure: OnItemFailure,
}

/// Where the items of a `foreach` come from.
#[derive(PartialEq)]
pub(crate) enum List {
    /// This node's first artifact.
    OutputOf(SpecIndex),
    Referenced(Reference),
    /// Written in the file, or given as an input.
    Given(Json),
}

impl List {
    /// The node that gives it.
    pub(crate) fn source(&self) -> Option<SpecIndex> {
        match self {
            Self::OutputOf(node) | Self::Referenced(Reference { node, .. }) => Some(*node),
            Self::Given(_) => None,
        }
    }
}

/// What becomes of a `foreach` when the worker for one item fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnItemFailure {
    /// The other items are tried, and then the node fails.
    Fail,
    /// The node goes on without the item, unless none succeeds.
    Continue,
    /// The other workers are cancelled.
    FailFast,
}
