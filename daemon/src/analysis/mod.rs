//! What can be worked out from stored runs. Nothing here calls an agent or changes a run.

pub(crate) mod bisect;
pub(crate) mod diagnose;
pub(crate) mod diff;
mod digest;
pub(crate) mod graph;
mod likeness;
mod similarity;
pub(crate) mod verdict;

pub(crate) use digest::{Digest, NodeDigest, node_status};
pub(crate) use likeness::{Likeness, likeness};
pub(crate) use similarity::unified_diff;
