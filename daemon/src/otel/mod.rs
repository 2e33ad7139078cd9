//! OpenTelemetry: other programs' traces as runs, and our runs as traces.
//!
//! On the way in, `spans.rs` reads OTLP, and `import.rs` turns the spans of one trace into a run's events, with the
//! help of `conventions.rs` for what their attributes mean. On the way out, `run_spans.rs` turns a finished run into
//! spans, and `export.rs` sends them to a collector.

mod conventions;
pub(crate) mod export;
pub(crate) mod import;
mod run_spans;
mod spans;

pub(crate) use spans::{Span, read_spans};
