//! One attempt at a node, from the engine's `Job` to its `AttemptResult`.
//!
//! `supervise.rs` gives the attempt a task, and ends it at a deadline or a dismissal. `request.rs` reads the job's inputs
//! into an adapter's request. `pipeline.rs` takes that through the cache, the workspace, the agent and the checks. The
//! agent is an adapter, except for the steps that work on runs: `fan_out.rs`, `nested.rs` and `recorded.rs`.
//!
//! `reporter.rs`, `content.rs`, `account.rs` and `threads.rs` are the runtime's side of the adapters' `Host`.

mod account;
mod breakpoint;
mod cache;
mod checks;
mod clock;
mod content;
mod context;
mod facts;
mod fan_out;
mod given;
mod nested;
mod nested_result;
mod parts;
mod pipeline;
mod recorded;
mod reporter;
mod request;
mod shared_parts;
mod supervise;
mod threads;
mod unjudged;
mod workspace;

pub(super) use context::RunContext;
pub(super) use parts::Attempt;
pub(super) use shared_parts::SharedParts;
