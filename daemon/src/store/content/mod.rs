//! Large content: prompts, outputs and the like, each stored once.
//!
//! A content is named by its hash, so an equal one is not stored again. One that shares long stretches with recent content,
//! as a prompt does with its inputs and a conversation with its last turn, stores only references to those (`recent.rs`).
//!
//! Its record goes to the disk with the next commit, and costs no sync of its own. Until that commit names it, a [`Lease`]
//! keeps a sweep from taking it for dead.

mod contents;
mod layout;
mod recent;

pub(crate) use contents::{Contents, Lease};
pub(super) use layout::{MARGIN, Stretch, stretches_of};
pub(super) use recent::Recent;
