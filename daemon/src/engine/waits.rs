//! `wait://` nodes. The attempt says until when it waits, gives up its slot, and goes on at that time or on its signal.
//!
//! The time and the signal are in the log, so a restart neither shortens a wait nor begins it again.

use super::machine::Machine;
use super::messages::{Effect, Input};
use crate::model::{Change, NodeIndex, Note, Payload, Phase, Timestamp};
use crate::workflow::{Agent, Wait};

impl Machine {
    pub(super) fn begin_wait(&mut self, node: NodeIndex, until: Option<Timestamp>) {
        self.free_slot(node);
        let notice = self.secrets.hide(&self.what_it_waits_for(node, until));
        self.record(Change::Noted { node, note: Note::Notice(notice) });
        self.record(Change::WaitBegan { node, until });
        self.keep_waiting(node, until);
    }

    /// A signal may be what has woken the run, and must not overtake a time that has passed.
    pub(super) fn keep_waiting(&mut self, node: NodeIndex, until: Option<Timestamp>) {
        if self.state().signals.contains_key(&node) || until.is_some_and(|until| until <= self.now) {
            return self.end_wait(node);
        }
        self.waits.insert(node, format!("`{}` {}", self.node(node).plan.id, self.what_it_waits_for(node, until)));
        self.busy.insert(node);
        if let Some(until) = until {
            self.effects.push(Effect::Later(until.since(self.now), Box::new(Input::WaitOver(node, until))));
        }
    }

    fn what_it_waits_for(&self, node: NodeIndex, until: Option<Timestamp>) -> String {
        let what = if let Agent::Wait(Wait::Event) = self.spec(node).agent { "waits for a signal" } else { "waits" };
        until.map_or(what.to_owned(), |until| format!("{what} until {until}"))
    }

    /// The timer of an earlier pass has another time.
    pub(super) fn on_wait_over(&mut self, node: NodeIndex, until: Timestamp) {
        if self.node(node).phase == (Phase::Waiting { until: Some(until) }) {
            self.end_wait(node);
        }
    }

    pub(super) fn on_signal(&mut self, node: NodeIndex, data: Payload) {
        if self.state().ignores_signal(node) {
            return;
        }
        self.record(Change::Signalled { node, data });
        if let Phase::Waiting { .. } = self.node(node).phase {
            self.end_wait(node);
        }
    }

    fn end_wait(&mut self, node: NodeIndex) {
        self.waits.remove(&node);
        self.record(Change::WaitEnded { node });
        self.enqueue(node);
    }

    /// Whether a person is all that could move the run on, but for a wait, which may last for days.
    pub(super) fn asks_beside_waits(&self) -> bool {
        let is_a_wait =
            |node: &NodeIndex| matches!(self.node(*node).phase, Phase::Waiting { .. } | Phase::Running { .. });
        let needs_a_person = self.state().progress.open_questions > 0 || self.state().held_nodes().next().is_some();
        needs_a_person && self.only_waits() && self.waits.keys().next().is_some_and(is_a_wait)
    }
}
