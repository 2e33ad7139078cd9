//! Waiting out a provider's usage limit.
//!
//! The attempt ends, the node gives up its slot, and the time at which it goes on is in the log. So other nodes run
//! meanwhile, and a restart neither shortens the wait nor begins it again. The next attempt carries on from the checkpoints.
//! It is no retry: the pauses of one try share one deadline, and together last a day at most.

use std::time::Duration;

use super::job::AttemptId;
use super::machine::Machine;
use super::messages::{Effect, Input};
use crate::model::{Attempt, AttemptEnd, Change, NodeIndex, NodeState, Note, Phase, StoredFailure, Timestamp};
use crate::secrets::Hidden;

const MAX_PAUSED: Duration = Duration::from_secs(24 * 60 * 60);
/// A limit that is still there when it was said to end is asked less and less often, but at least this often.
const MAX_BACKOFF: Duration = Duration::from_secs(15 * 60);
/// Nodes that meet a limit together come back this far apart, within `MAX_SPREAD_MS`, lest they all meet it again.
const SPACING_MS: u64 = 50;
const MAX_SPREAD_MS: u64 = 60_000;

impl Machine {
    /// Gives the failure back if the limit lasts too long.
    pub(super) fn pause(
        &mut self,
        index: NodeIndex,
        asked: Duration,
        failure: StoredFailure,
    ) -> Result<(), StoredFailure> {
        let node = self.node(index);
        let last_answer = self.state().costs.last().map(|call| call.at);
        let mut wait = asked.max(least_wait(node, last_answer));
        if self.spec(index).deadline.is_none() {
            wait = wait.saturating_add(Duration::from_millis(self.waits.len() as u64 * SPACING_MS % MAX_SPREAD_MS));
        }
        let running_for = node.attempts.last().map_or(Duration::ZERO, |attempt| self.now.since(attempt.started_at));
        let used = (time_before_attempt(node) + running_for).saturating_add(wait);
        let too_long = match self.spec(index).deadline {
            Some(deadline) if used >= deadline => Some("its deadline"),
            Some(_) | None if used > MAX_PAUSED + running_for => Some("a day"),
            Some(_) | None => None,
        };
        if let Some(limit) = too_long {
            let message = self.secrets.hide(&format!("{}; the node waits no longer than {limit}", failure.message));
            return Err(StoredFailure { message, ..failure });
        }
        let until = self.now + wait;
        let notice = self.secrets.hide(&format!("{}; trying again in {wait:?}, at {until}", failure.message));
        self.record(Change::Noted { node: index, note: Note::Notice(notice) });
        self.free_slot(index);
        self.record(Change::AttemptPaused { node: index, until, failure });
        self.sit_out_pause(index);
        Ok(())
    }

    pub(super) fn sit_out_pause(&mut self, node: NodeIndex) {
        let Phase::Paused { until, failure } = &self.node(node).phase else { return };
        let wait = until.since(self.now);
        let reason =
            format!("`{}` waits until {until} for a usage limit to end: {}", self.node(node).plan.id, failure.message);
        self.waits.insert(node, reason);
        self.busy.insert(node);
        self.effects.push(Effect::Later(wait, Box::new(Input::PauseOver(node))));
    }

    pub(super) fn on_pause_over(&mut self, node: NodeIndex) {
        if matches!(self.node(node).phase, Phase::Paused { .. }) && self.waits.remove(&node).is_some() {
            self.enqueue(node);
        }
    }

    /// A `workflow://` node waits for whatever its nested run does.
    pub(super) fn on_wait_inside(&mut self, AttemptId { node, number }: AttemptId, reason: Option<Hidden>) {
        if self.node(node).phase != (Phase::Running { attempt: number }) {
            return;
        }
        let Some(reason) = reason else {
            self.waits.remove(&node);
            return;
        };
        self.waits.insert(node, format!("in `{}`, {reason}", self.node(node).plan.id));
        self.queue.release_overall_slot(node);
    }

    /// There is no use in waiting for a call that the run's budget would refuse.
    pub(super) fn end_pauses_past_budget(&mut self) {
        if self.waits.is_empty() || !self.is_stopped_by_budget() {
            return;
        }
        for node in Vec::from_iter(self.waits.keys().copied()) {
            if let Some(failure) = self.refusal_of_retry(node) {
                self.fail(node, &failure);
            }
        }
    }
}

/// How much of its deadline the node's latest attempt has lost to the pauses before it, and to the attempts that met them.
/// The time for which the daemon was down does not count.
pub(super) fn time_before_attempt(node: &NodeState) -> Duration {
    let mut used = Duration::ZERO;
    for attempt in carried_on(node) {
        if let Some((_, AttemptEnd::Paused { until })) = attempt.end {
            used += until.since(attempt.started_at);
        }
    }
    used
}

/// Doubles from the third time in a row that an attempt has met the limit without getting any further. While other calls
/// of the run are answered, the limit is only on their rate, and nothing doubles.
fn least_wait(node: &NodeState, last_answer: Option<Timestamp>) -> Duration {
    let got_further = |attempt: &Attempt| {
        last_answer.is_some_and(|at| at >= attempt.started_at) || attempt.notes.iter().any(Note::is_checkpoint)
    };
    if node.attempts.last().is_some_and(got_further) {
        return Duration::ZERO;
    }
    let fruitless = carried_on(node).take_while(|attempt| !got_further(attempt));
    match fruitless.filter(|attempt| !attempt.was_interrupted()).count() {
        0 | 1 => Duration::ZERO,
        times => Duration::from_secs(1 << times.min(16)).min(MAX_BACKOFF),
    }
}

/// The attempts before the latest one that were paused or cut off, back to the last that failed. The latest comes first.
fn carried_on(node: &NodeState) -> impl Iterator<Item = &Attempt> {
    let earlier = node.current_attempts().iter().rev().skip(1);
    earlier.take_while(|attempt| {
        matches!(attempt.end, Some((_, AttemptEnd::Paused { .. } | AttemptEnd::Interrupted { .. })))
    })
}
