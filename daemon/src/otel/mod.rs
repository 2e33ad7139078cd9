//! OpenTelemetry: other programs' traces as runs, and our runs as traces.
//!
//! On the way in, `otlp.rs` reads spans, `tree.rs` orders those of one trace, and `import.rs` turns them into a run's
//! events. `conventions.rs` is the one table of what each library calls things. With it, `conversation.rs` finds what
//! was said in a span, `usage.rs` what it used, and `billing.rs` which spans tell of the same `Call`.
//!
//! On the way out, `run_spans.rs` turns a finished run into spans, `export.rs` sends them to a collector, and
//! `delivery.rs` reads the collector's replies.

mod billing;
mod call;
mod conventions;
mod conversation;
mod delivery;
pub(crate) mod export;
mod import;
mod messages;
mod node_ids;
mod otlp;
mod run_spans;
mod side_by_side;
mod spans;
#[cfg(test)]
mod tests;
mod tool_results;
mod tree;
mod usage;

pub(crate) use delivery::RpcStatus;
pub(crate) use import::Importer;
pub(crate) use otlp::{Format, Unreadable, read_traces};
pub(crate) use spans::{LogId, LogRecord, Span, Trace};
