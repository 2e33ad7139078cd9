//! Terminal output that several commands share.
//!
//! `out!` prints results on stdout, and `note!` prints everything else on stderr. Text that came from a workflow, an
//! agent or a person must first pass through `safe` or `brief`, so that it cannot control the terminal.

mod calls;
mod errors;
mod nodes;
mod runs;
mod streams;
mod text;

pub(crate) use binex_proto::figures::{cost, dollars, duration, local_time};

pub(crate) use self::calls::{call_diff, call_in_brief, whole_call};
pub(crate) use self::errors::{diagnostics, error};
pub(crate) use self::nodes::{
    FAILURES_SHOWN, FOREACH_ITEM, WORKERS_SHOWN, artifact_label, call_cost, error_or_reason, is_large, node_cost,
    node_mark, node_style, tool_call, try_outcome,
};
pub(crate) use self::runs::{imported_run, next_steps, run, warnings};
pub(crate) use self::streams::{json, note, out, table, table_text, write_err, write_out};
pub(crate) use self::text::{brief, coloured_diff_line, heading, safe, size};
