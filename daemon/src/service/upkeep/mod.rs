//! The work on the store that belongs to no run: clean-ups, backups, imports, and the collector of traces.
//!
//! The writes themselves go through the runtime's `Upkeep`, which keeps them apart from clean-ups.

mod collector;
mod history;
mod housekeeping;
mod traces;

pub(super) use collector::Collector;
pub(crate) use collector::{Collection, PendingTraces, Receipt};
pub(super) use history::HistoryImports;
pub(super) use housekeeping::Housekeeping;
pub(super) use traces::TraceImports;
