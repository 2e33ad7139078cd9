//! Stored runs as the API shows them. `summaries.rs` needs only a run's state, and `content.rs` reads the store too.

mod calls;
mod content;
mod summaries;

pub(super) use calls::{Calls, tool_request};
pub(super) use content::{Views, run_with_successor};
pub(super) use summaries::{answered, cost, fan_out_of, input_ids, node_summary, output_ids, run, span};
