//! One file or folder for each command.
//!
//! Each has its arguments as `Args` or `Command`, whose doc comments are the help text, and an `execute` that sends a
//! request to the daemon and prints the reply. The private modules hold what several commands share.

pub(crate) mod absent;
pub(crate) mod answer;
pub(crate) mod artifacts;
pub(crate) mod attach;
pub(crate) mod backup;
pub(crate) mod bisect;
pub(crate) mod cancel;
pub(crate) mod clean;
pub(crate) mod collect;
pub(crate) mod cost;
pub(crate) mod daemon;
pub(crate) mod debug;
pub(crate) mod diagnose;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod eval;
pub(crate) mod export;
pub(crate) mod freeze;
pub(crate) mod gateway;
pub(crate) mod hello;
pub(crate) mod import;
pub(crate) mod list;
pub(crate) mod mcp;
pub(crate) mod plugins;
pub(crate) mod record;
pub(crate) mod replay;
mod resend;
pub(crate) mod restore;
pub(crate) mod resume;
pub(crate) mod run;
pub(crate) mod runs;
pub(crate) mod scaffold;
pub(crate) mod scheduler;
pub(crate) mod schema;
pub(crate) mod signal;
pub(crate) mod start;
pub(crate) mod status;
pub(crate) mod trace;
pub(crate) mod ui;
pub(crate) mod validate;
pub(crate) mod wait;
pub(crate) mod workflow;

mod judging;
mod run_flags;
mod vars;
mod watch;
