//! Where each record is, and the lists and sums that are made from records. All of it can be had again from the log.
//!
//! Each record is applied once it is on disk, and that changes only memory. `save` writes the changes to sled, with the
//! address up to which they go, and the next start applies the records after that. An index that is gone, or in any doubt,
//! starts empty, and so gets the whole log.

mod runs;
mod spending;
mod state;
mod tables;

pub(super) use runs::Row;
pub(crate) use runs::{ListPosition, ListedRun, Series};
pub(crate) use spending::SpendingTotal;
pub(super) use spending::{Totals, day_of};
pub(super) use state::Index;
pub(super) use tables::open_sled;
