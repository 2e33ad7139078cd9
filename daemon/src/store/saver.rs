//! Saves the index a little while after a write, so that a start has only the last seconds of the log to apply.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::error::Result;
use super::index::Index;
use super::log::{Kind, NewRecord};
use super::writer::Writer;

const DELAY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Saver {
    state: Mutex<State>,
    has_changed: Condvar,
}

#[derive(Default)]
struct State {
    has_unsaved: bool,
    is_closed: bool,
}

impl Saver {
    pub(super) fn note_write(&self) {
        let had_unsaved = std::mem::replace(&mut crate::lock(&self.state).has_unsaved, true);
        if !had_unsaved {
            self.has_changed.notify_one();
        }
    }

    /// The life of the saver's thread, until `close`.
    pub(super) fn serve(&self, writer: &Writer, index: &Index) {
        loop {
            let state = crate::lock(&self.state);
            let is_idle = |state: &mut State| !state.has_unsaved && !state.is_closed;
            let state = self.has_changed.wait_while(state, is_idle).unwrap_or_else(PoisonError::into_inner);
            let waited = self.has_changed.wait_timeout_while(state, DELAY, |state| !state.is_closed);
            if waited.unwrap_or_else(PoisonError::into_inner).0.is_closed || self.save(writer, index).is_err() {
                return;
            }
        }
    }

    /// The mark tells a rebuild that damage in the last write is no tear.
    pub(super) fn save(&self, writer: &Writer, index: &Index) -> Result<()> {
        writer.write_here(vec![NewRecord::new(Kind::Mark, None, |_| Ok(()))?])?;
        crate::lock(&self.state).has_unsaved = false;
        // A write that has failed halfway through the index must not be saved.
        writer.flush()?;
        index.save().inspect_err(|error| writer.fail_with(error))
    }

    pub(super) fn has_unsaved(&self) -> bool {
        crate::lock(&self.state).has_unsaved
    }

    pub(super) fn close(&self) {
        crate::lock(&self.state).is_closed = true;
        self.has_changed.notify_one();
    }
}
