//! OpenTelemetry: other programs' traces as runs, and our runs as traces.

pub(crate) mod export;
pub(crate) mod import;
mod spans;

pub(crate) use spans::{Span, read_spans};
