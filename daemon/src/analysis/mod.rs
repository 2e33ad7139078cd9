//! What can be worked out from stored runs. Nothing here calls an agent or changes a run.
//!
//! `diagnose` and `graph` explain one run, from its state. Two runs are compared as `Digest`s, which hold each node's
//! content: `diff` lists what changed, `bisect` finds the first change in a diff, and `likeness` sums the changes up as
//! one ratio. `verdict` reads the reply of a model that was asked to judge. `search` finds a text in a run.
//! `calls` reads a recorded call, and `call_diff` compares those of two runs.

pub(crate) mod bisect;
pub(crate) mod call_diff;
pub(crate) mod calls;
pub(crate) mod diagnose;
pub(crate) mod diff;
mod digest;
pub(crate) mod graph;
mod json_similarity;
mod likeness;
mod ratio;
pub(crate) mod search;
mod text_similarity;
pub(crate) mod verdict;

pub(crate) use digest::{Digest, NodeDigest, node_status};
pub(crate) use likeness::{Likeness, likeness};
pub(crate) use text_similarity::unified_diff;
