//! The tools that a model may call: built-in ones, Python functions, and those of MCP servers.
//!
//! An attempt opens a [`Toolbox`], which lists its tools for the model and makes each round of calls. A finished call is
//! committed, and never made again. Secrets in a result are hidden from the model.

mod built_in;
mod calculator;
mod files;
mod hiding;
mod math;
mod names;
mod offers;
mod outcome;
mod parameters;
mod shell;
mod toolbox;
mod trusted;
mod web;

pub(super) use offers::Tools;
pub(super) use toolbox::{Round, Toolbox};
