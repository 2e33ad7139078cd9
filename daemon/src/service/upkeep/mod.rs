//! What adds to the store or takes from it outside any run: clean-ups, backups, imports, and the collector of traces.
//!
//! The writes themselves go through the runtime's `Upkeep`, which keeps them apart from clean-ups.

mod collector;
mod history;
mod housekeeping;
mod traces;

pub(super) use collector::Collector;
pub(crate) use collector::{Collection, PendingTraces};
pub(super) use history::HistoryImports;
pub(super) use housekeeping::Housekeeping;
pub(super) use traces::TraceImports;
