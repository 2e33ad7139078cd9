//! Runs a recorded command on this terminal.
//!
//! The daemon says what to run, over a stream that stays open for as long as the command may go on (`command.rs`). What
//! the command reads and prints passes through this process, which keeps a copy for the run (`tee.rs`). `observer.rs` does
//! the same for a program that is running already, and has started this one.

mod command;
mod observer;
mod tee;

pub(crate) use self::command::serve;
pub(crate) use self::observer::serve_observer;
