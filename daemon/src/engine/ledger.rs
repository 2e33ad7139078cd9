//! A run's state, with the events that are in it but not yet stored.
//!
//! A ledger needs no workflow, so a run whose workflow cannot be loaded can still be marked or cancelled.

use crate::model::{Change, Ending, Event, NodeIndex, RunRule, RunState, RunStatus, StoredOutput, Timestamp};
use crate::secrets::Hidden;

/// Why a run that a backup has brought back does not go on by itself.
pub(crate) const RESTORED: &str = "it comes from a backup, and what it did after that backup would be done again";

pub(crate) struct Ledger {
    state: RunState,
    unstored: Vec<Event>,
    /// Whether anything but notes is unstored. Nothing waits on a note, so a note can share a later commit.
    is_urgent: bool,
}

impl Ledger {
    pub(crate) fn new(state: RunState) -> Self {
        Self { state, unstored: Vec::new(), is_urgent: false }
    }

    pub(crate) fn state(&self) -> &RunState {
        &self.state
    }

    pub(crate) fn into_state(self) -> RunState {
        self.state
    }

    pub(super) fn record(&mut self, now: Timestamp, change: Change) {
        if !matches!(change, Change::Noted { .. }) {
            self.is_urgent = true;
        }
        let event = Event(now, change);
        self.state.apply(event.clone());
        self.unstored.push(event);
    }

    pub(crate) fn has_unstored(&self) -> bool {
        !self.unstored.is_empty()
    }

    pub(crate) fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    pub(crate) fn take_unstored(&mut self) -> Vec<Event> {
        self.is_urgent = false;
        std::mem::take(&mut self.unstored)
    }

    /// Does nothing if the run has this status already, or has ended.
    pub(crate) fn set_status(&mut self, now: Timestamp, status: RunStatus, reason: Option<Hidden>) {
        let progress = &self.state.progress;
        let is_same = progress.status == status && progress.reason == reason;
        if !is_same && !progress.status.is_final() {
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

    /// Whether some node with `run: always` has yet to end.
    pub(crate) fn has_work_after_cancel(&self) -> bool {
        self.state.nodes.iter().any(|node| node.plan.run == RunRule::Always && !node.has_ended())
    }

    /// Cancels every node but those with `run: always`. The run ends as cancelled once they have ended.
    pub(crate) fn cancel_but_for_cleanup(&mut self, now: Timestamp) {
        self.record(now, Change::CancelRequested);
        for node in self.state.nodes.keys() {
            if !self.state.nodes[node].has_ended() && self.state.nodes[node].plan.run != RunRule::Always {
                self.record(now, Change::NodeEnded { node, ending: Ending::Cancelled });
            }
        }
    }

    /// For a run that has been planned and no more.
    pub(crate) fn note_previous(&mut self, now: Timestamp, node: NodeIndex, outputs: Vec<StoredOutput>) {
        self.record(now, Change::Previous { node, outputs });
    }

    /// Ends the run where it stands.
    pub(crate) fn abandon(&mut self, now: Timestamp, status: RunStatus, reason: Option<Hidden>) {
        for node in self.state.nodes.keys() {
            if !self.state.nodes[node].has_ended() {
                self.record(now, Change::NodeEnded { node, ending: Ending::Cancelled });
            }
        }
        self.set_status(now, status, reason);
    }
}
