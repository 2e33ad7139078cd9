use crate::model::{Change, Ending, Event, RunState, RunStatus, Timestamp};
use crate::secrets::Hidden;

pub(crate) const RESTORED: &str = "it comes from a backup, and what it did after that backup would be done again";

/// A run's state, and the events that are in it but not yet stored. It needs no workflow, so a run whose workflow
/// cannot be loaded can still be cancelled.
pub(crate) struct Ledger {
    pub(super) state: RunState,
    unstored: Vec<Event>,
    /// Whether anything but notes is unstored. Nothing waits on a note, so it can share a later commit.
    urgent: bool,
}

impl Ledger {
    pub(crate) fn new(state: RunState) -> Self {
        Self { state, unstored: Vec::new(), urgent: false }
    }

    pub(crate) fn state(&self) -> &RunState {
        &self.state
    }

    /// For a run that has not started, whose id turns out to be taken.
    pub(crate) fn rename(&mut self, id: crate::model::RunId) {
        self.state.id = id;
    }

    pub(super) fn record(&mut self, now: Timestamp, change: Change) {
        self.urgent |= !matches!(change, Change::Noted { .. });
        let event = Event(now, change);
        self.state.apply(event.clone());
        self.unstored.push(event);
    }

    pub(crate) fn has_unstored(&self) -> bool {
        !self.unstored.is_empty()
    }

    pub(crate) fn is_urgent(&self) -> bool {
        self.urgent
    }

    pub(crate) fn take_unstored(&mut self) -> Vec<Event> {
        self.urgent = false;
        std::mem::take(&mut self.unstored)
    }

    pub(crate) fn set_status(&mut self, now: Timestamp, status: RunStatus, reason: Option<Hidden>) {
        let progress = &self.state.progress;
        if !progress.status.is_final() && (progress.status, &progress.reason) != (status, &reason) {
            self.record(now, Change::StatusChanged { status, reason });
        }
    }

    /// Marks a run that a backup has brought back.
    pub(crate) fn hold_after_restore(&mut self, now: Timestamp) {
        self.record(now, Change::Restored);
        self.set_status(now, RunStatus::Interrupted, Some(RESTORED.into()));
    }

    pub(crate) fn resume_after_restore(&mut self, now: Timestamp) {
        if self.state.is_restored {
            self.record(now, Change::ResumedAfterRestore);
        }
    }

    pub(crate) fn cancel(&mut self, now: Timestamp) {
        self.abandon(now, RunStatus::Cancelled, None);
    }

    /// Ends the run where it stands.
    pub(crate) fn abandon(&mut self, now: Timestamp, status: RunStatus, reason: Option<Hidden>) {
        for node in 0..self.state.nodes.len() {
            if self.state.nodes[node].ending().is_none() {
                self.record(now, Change::NodeEnded { node, ending: Ending::Cancelled });
            }
        }
        self.set_status(now, status, reason);
    }
}
