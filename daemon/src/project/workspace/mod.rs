//! A run's workspace: a git repository with one commit for each node that changed it.
//!
//! A node *visits* a folder, and whatever it leaves there uncommitted is rolled back before the next node may come in.
//! Writers have the main folder, one at a time. Readers overlap, but one that runs code could write, so it has a folder
//! to itself: the main one if that is free, or else a copy, which later readers use again.
//!
//! `visit.rs` is what a run uses, and is async. All below it blocks: `checkouts.rs` hands out the folders, `history.rs`
//! makes the commits, `folder.rs` reads and writes the files, and `seed.rs` makes a new workspace.

mod checkouts;
mod copy;
mod folder;
mod git;
mod history;
mod merge;
mod permissions;
mod problem;
mod replay;
mod screening;
mod seed;
#[cfg(test)]
mod tests;
mod tree;
mod visit;

pub(crate) use self::checkouts::Role;
pub(crate) use self::permissions::remove_all;
pub(crate) use self::problem::unusable_workspace;
pub(crate) use self::seed::Seed;
pub(crate) use self::visit::{Changes, StoppingProcess, Visit, Workspace};
