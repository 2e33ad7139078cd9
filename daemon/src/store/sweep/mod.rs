//! Gives back the disk that dead records and unnamed blobs take, while runs go on.
//!
//! The open segment is sealed, and the sealed ones are surveyed. The survey reads only the log, so no fault of the index can
//! make it drop what is alive. Then, in an order that a crash may cut anywhere:
//!
//! 1. Content that is alive and copies from dead content is stored again.
//! 2. Each segment with anything dead in it is rewritten, oldest first. So a record of a removal goes only after all that it
//!    removed.
//! 3. The blobs that nothing names are deleted.

mod names;
mod rewrite;
mod survey;

pub(super) use names::contents_named_in;
pub(crate) use rewrite::{Freed, Sweeper};
pub(super) use survey::Survey;
