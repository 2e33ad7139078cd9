//! Reads the history that Python Binex 0.8 keeps in a `.binex` folder. Nothing there is written to.
//!
//! The folder has an SQLite database and a file for each artifact, which `history.rs` reads. For each run,
//! `snapshot.rs` finds the variables and secrets in its stored workflow, `plans.rs` rebuilds its graph, and `events.rs`
//! turns its rows into the events that would have led to them.

mod events;
mod history;
mod plans;
mod snapshot;

pub(crate) use self::events::events_of;
pub(crate) use self::history::{History, Row};
pub(crate) use self::snapshot::Recovered;
