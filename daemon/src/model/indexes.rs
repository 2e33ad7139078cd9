//! The positions of nodes, in a workflow and in a run.
//!
//! A workflow has a fixed list of node specifications. A run starts with one node for each, in the same order, and a
//! `foreach` then adds a worker for each of its items. So every specification has its node, but a worker has no
//! specification of its own: `RunState::spec_of` leads from it to that of its `foreach`.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use typed_index_collections::TiVec;

/// A node's position in a run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct NodeIndex(usize);

/// The position of a node's specification in a workflow.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SpecIndex(usize);

/// One value for each node of a run.
pub(crate) type ByNode<T> = TiVec<NodeIndex, T>;

/// One value for each node of a workflow.
pub(crate) type BySpec<T> = TiVec<SpecIndex, T>;

impl SpecIndex {
    /// The node that a run of the workflow has for this specification.
    pub(crate) fn in_run(self) -> NodeIndex {
        NodeIndex(self.0)
    }
}

impl From<usize> for NodeIndex {
    fn from(position: usize) -> Self {
        Self(position)
    }
}

impl From<NodeIndex> for usize {
    fn from(index: NodeIndex) -> Self {
        index.0
    }
}

impl From<usize> for SpecIndex {
    fn from(position: usize) -> Self {
        Self(position)
    }
}

impl From<SpecIndex> for usize {
    fn from(index: SpecIndex) -> Self {
        index.0
    }
}

/// Lets a `Range` of indexes be walked, which Rust allows only for its own integers.
pub(crate) trait IndexRange<I> {
    fn indexes(&self) -> impl DoubleEndedIterator<Item = I> + ExactSizeIterator + Clone + use<I, Self>;
}

impl<I: Copy + From<usize> + Into<usize>> IndexRange<I> for Range<I> {
    fn indexes(&self) -> impl DoubleEndedIterator<Item = I> + ExactSizeIterator + Clone + use<I> {
        (self.start.into()..self.end.into()).map(I::from)
    }
}
