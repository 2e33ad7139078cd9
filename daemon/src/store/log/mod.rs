//! The log: a folder of numbered files, the segments, each a row of records.
//!
//! Records are added only to the last segment. The others are sealed, and change only when a sweep puts a shorter copy in
//! their place. A record keeps the address at which it was first written, so nothing that points to it has to change then.

mod appender;
mod bodies;
mod record;
mod segments;
mod values;

pub(super) use appender::Appender;
pub(super) use bodies::{
    ContentHead, CopiedPart, EventsHead, InfoHead, ValueHead, new_record, new_record_of_json, split_body,
};
pub(crate) use bodies::{LogPosition, Spent};
pub(super) use record::{Address, Damage, Found, Kind, NewRecord, Record, scan};
pub(super) use segments::{ReadRecord, Segments};
pub(super) use values::{removal_record, value_record};
