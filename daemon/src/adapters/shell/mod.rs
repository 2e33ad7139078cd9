//! `shell://`: a command, with its calls to models recorded.
//!
//! The daemon runs it (`process.rs`), unless a client has offered to run it on its own terminal (`terminals.rs`), as
//! `binex record` does.

mod adapter;
mod invocation;
mod process;
mod terminals;

pub(super) use adapter::ShellAdapter;
pub(crate) use invocation::{Ended, Invocation};
pub(crate) use terminals::Terminals;
