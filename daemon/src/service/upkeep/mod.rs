//! The work on the store that belongs to no run: clean-ups, backups, imports, and the collector of traces.
//!
//! The writes themselves go through the runtime's `Upkeep`, which keeps them apart from clean-ups.

mod collector;
mod history;
mod housekeeping;
mod pending_traces;
mod sparing;
mod traces;

pub(super) use collector::Collector;
pub(crate) use collector::{Collection, TraceInbox};
pub(super) use history::HistoryImports;
pub(super) use housekeeping::Housekeeping;
pub(crate) use pending_traces::Receipt;
pub(super) use traces::TraceImports;
