//! One node of a run, as the run's events have left it.
//!
//! A node ends once in each pass of a loop. Its `attempts` are those of all passes, and most of its other fields are
//! about the current pass alone.

use std::ops::Range;
use std::time::Duration;

use super::{
    Artifact, ArtifactId, Caller, Ending, NodeIndex, Note, PlannedNode, Repeats, RunId, Spend, StoredFailure, Timestamp,
};
use crate::secrets::Hidden;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct NodeState {
    pub(crate) plan: PlannedNode,
    pub(crate) phase: Phase,
    pub(crate) attempts: Vec<Attempt>,
    pub(crate) spend: Spend,
    /// What counts against its budget besides `spend`.
    pub(super) spent_before: Spend,
    /// The number of its latest question, open or not.
    pub(crate) last_question: Option<usize>,
    /// The positions of its calls in the run's `costs`.
    pub(crate) costs: Vec<usize>,
    /// How many calls its attempts have noted.
    pub(crate) call_count: u32,
    pub(crate) reused_from: Option<RunId>,
    /// How often a loop has brought it round again.
    pub(crate) pass: u32,
    /// How often it has itself sent a loop round, since an outer loop last brought it round.
    pub(crate) repeats: Repeats,
    /// What its next attempt gets beyond its dependencies' output, each with its producer.
    pub(crate) feedback: Vec<(NodeIndex, Artifact)>,
    /// For a splitter: its workers in this pass.
    pub(crate) workers: Range<NodeIndex>,
    /// For a `wait://` node: whether its latest attempt has done its waiting.
    pub(crate) has_waited: bool,
    /// Whether a person has answered at its breakpoint, in this pass.
    pub(crate) has_passed_breakpoint: bool,
    /// What it had finished in the run that this one resumes.
    pub(super) inherited_checkpoints: Vec<Note>,
}

/// Where a node stands. `engine/mod.rs` lists the transitions.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Phase {
    Pending,
    /// `attempt` counts from 1, over all passes.
    Running {
        attempt: usize,
    },
    /// An attempt has failed, and the node waits to be tried again.
    Backoff {
        failure: StoredFailure,
    },
    /// The node waits for a usage limit to end, and holds no slot.
    Paused {
        until: Timestamp,
        failure: StoredFailure,
    },
    /// The attempt waits for the answer to the run's question of this number.
    Asking {
        question: usize,
    },
    /// The attempt of a `wait://` node waits for its signal or its time, and holds no slot.
    Waiting {
        until: Option<Timestamp>,
    },
    /// The attempt was interrupted, and the node does not run again until a person resumes the run.
    Held {
        reason: Option<Hidden>,
    },
    Ended {
        at: Timestamp,
        ending: Ending,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Attempt {
    pub(crate) started_at: Timestamp,
    pub(crate) inputs: Vec<ArtifactId>,
    /// How many of the last `inputs` are feedback.
    pub(crate) feedback_count: usize,
    /// All its notes but its costs, which the run keeps.
    pub(crate) notes: Vec<Note>,
    pub(crate) end: Option<(Timestamp, AttemptEnd)>,
    pub(crate) pass: u32,
    /// Its output, if a retry or a later pass has since taken its place.
    pub(crate) superseded: Vec<Artifact>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum AttemptEnd {
    Completed,
    Failed(StoredFailure),
    Paused {
        until: Timestamp,
    },
    /// `was_released` is set once a person has said that the held node may run again.
    Interrupted {
        was_released: bool,
    },
    Cancelled,
}

/// The rejection with which the nested run of a `workflow://` node ended.
pub(crate) struct RejectionInside<'a> {
    /// The path to that decision in the node's output, if it can be read there.
    pub(crate) readable_at: Option<&'a [String]>,
}

impl NodeState {
    pub(super) fn new(plan: PlannedNode) -> Self {
        Self {
            plan,
            phase: Phase::Pending,
            attempts: Vec::new(),
            spend: Spend::default(),
            spent_before: Spend::default(),
            last_question: None,
            costs: Vec::new(),
            call_count: 0,
            reused_from: None,
            pass: 0,
            repeats: Repeats::Count(0),
            feedback: Vec::new(),
            workers: Range::default(),
            has_waited: false,
            has_passed_breakpoint: false,
            inherited_checkpoints: Vec::new(),
        }
    }

    pub(super) fn start_attempt(&mut self, started_at: Timestamp, inputs: Vec<ArtifactId>) -> &mut Attempt {
        // Most nodes have one attempt, and a `Vec` would make room for four.
        if self.attempts.is_empty() {
            self.attempts.reserve_exact(1);
        }
        self.phase = Phase::Running { attempt: self.attempts.len() + 1 };
        self.has_waited = false;
        self.attempts.push_mut(Attempt {
            started_at,
            inputs,
            feedback_count: 0,
            notes: Vec::new(),
            end: None,
            pass: self.pass,
            superseded: Vec::new(),
        })
    }

    /// An attempt that has ended already keeps that end.
    pub(super) fn end_attempt(&mut self, at: Timestamp, end: AttemptEnd) {
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.end.get_or_insert((at, end));
        }
    }

    /// Has the attempt carry on that has asked a question, or waited.
    pub(super) fn carry_on(&mut self) {
        self.phase = Phase::Running { attempt: self.attempts.len() };
    }

    pub(crate) fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running { .. })
    }

    pub(crate) fn is_asking(&self) -> bool {
        matches!(self.phase, Phase::Asking { .. })
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended { .. })
    }

    pub(crate) fn has_completed(&self) -> bool {
        matches!(self.ending(), Some(Ending::Completed(_)))
    }

    pub(crate) fn ending(&self) -> Option<&Ending> {
        if let Phase::Ended { ending, .. } = &self.phase { Some(ending) } else { None }
    }

    pub(crate) fn ended_at(&self) -> Option<Timestamp> {
        if let Phase::Ended { at, .. } = self.phase { Some(at) } else { None }
    }

    /// What its dependents receive.
    pub(crate) fn outputs(&self) -> &[Artifact] {
        if let Some(Ending::Completed(outputs)) = self.ending() { outputs } else { &[] }
    }

    /// What it ended with, even if that was refused.
    pub(crate) fn artifacts(&self) -> &[Artifact] {
        if let Some(Ending::Failed { discarded, .. }) = self.ending() { discarded } else { self.outputs() }
    }

    /// Its artifacts of all passes and attempts, oldest first.
    pub(crate) fn all_artifacts(&self) -> impl Iterator<Item = &Artifact> {
        self.attempts.iter().flat_map(|attempt| &attempt.superseded).chain(self.artifacts())
    }

    /// What one of its artifacts was made from.
    pub(crate) fn inputs_of(&self, id: ArtifactId) -> &[ArtifactId] {
        let earlier = self.attempts.iter().find(|attempt| attempt.superseded.iter().any(|artifact| artifact.id == id));
        match earlier.or(self.attempts.last()) {
            Some(attempt) => &attempt.inputs,
            None => &[],
        }
    }

    /// Why it failed, or why it is about to be tried again.
    pub(crate) fn failure(&self) -> Option<&StoredFailure> {
        match &self.phase {
            Phase::Backoff { failure }
            | Phase::Paused { failure, .. }
            | Phase::Ended { ending: Ending::Failed { failure, .. }, .. } => Some(failure),
            Phase::Pending
            | Phase::Running { .. }
            | Phase::Asking { .. }
            | Phase::Waiting { .. }
            | Phase::Held { .. }
            | Phase::Ended { .. } => None,
        }
    }

    /// The attempts of this pass.
    pub(crate) fn current_attempts(&self) -> &[Attempt] {
        let first = self.attempts.partition_point(|attempt| attempt.pass < self.pass);
        &self.attempts[first..]
    }

    /// The attempts whose work the latest one carries on: those of this pass, since the last whose output was refused.
    pub(crate) fn continued_attempts(&self) -> &[Attempt] {
        let current = self.current_attempts();
        match current.iter().rposition(|attempt| !attempt.superseded.is_empty()) {
            Some(refused) => &current[refused + 1..],
            None => current,
        }
    }

    /// Whether a restart cut off its latest attempt in this pass.
    pub(crate) fn was_interrupted(&self) -> bool {
        self.current_attempts().last().is_some_and(Attempt::was_interrupted)
    }

    /// How many attempts have failed in this pass.
    pub(crate) fn failed_attempts(&self) -> u32 {
        self.current_attempts().iter().filter_map(Attempt::failure).count() as u32
    }

    /// The finished work that its next attempt goes on from.
    pub(crate) fn checkpoints(&self) -> impl Iterator<Item = &Note> {
        let own = self.continued_attempts().iter().flat_map(|attempt| &attempt.notes);
        self.inherited_checkpoints.iter().chain(own).filter(|note| note.is_checkpoint())
    }

    /// Whether it has taken over any unfinished work from an earlier run.
    pub(crate) fn has_inherited_work(&self) -> bool {
        !self.inherited_checkpoints.is_empty()
    }

    /// Makes the conversation that the node has taken over part of its new attempt, so that its calls are listed in order.
    pub(super) fn adopt_conversation(&mut self) {
        let has_rounds =
            self.inherited_checkpoints.iter().filter_map(Note::call).any(|call| call.caller == Caller::Node);
        if has_rounds && let Some(attempt) = self.attempts.last_mut() {
            let is_adopted = |note: &mut Note| note.is_of_conversation() || note.is_on_tape();
            attempt.notes.extend(self.inherited_checkpoints.extract_if(.., is_adopted));
            self.call_count = self.calls().count() as u32;
        }
    }

    /// For a `workflow://` node: its latest nested run in this pass.
    pub(crate) fn child(&self) -> Option<RunId> {
        for note in self.current_attempts().iter().flat_map(|attempt| &attempt.notes).rev() {
            if let Note::Child(run) = note {
                return Some(*run);
            }
        }
        None
    }

    pub(crate) fn rejection_inside(&self) -> Option<RejectionInside<'_>> {
        for note in &self.current_attempts().last()?.notes {
            if let Note::RejectedInside { readable_at } = note {
                return Some(RejectionInside { readable_at: readable_at.as_deref() });
            }
        }
        None
    }

    pub(crate) fn spend_under_budget(&self) -> Spend {
        self.spend.plus(self.spent_before)
    }

    /// The time spent in attempts. Queueing and backoff are not latency.
    pub(crate) fn latency(&self) -> Duration {
        self.attempts.iter().map(Attempt::latency).sum()
    }
}

impl Attempt {
    pub(crate) fn failure(&self) -> Option<&StoredFailure> {
        if let Some((_, AttemptEnd::Failed(failure))) = &self.end { Some(failure) } else { None }
    }

    pub(crate) fn was_interrupted(&self) -> bool {
        matches!(self.end, Some((_, AttemptEnd::Interrupted { .. })))
    }

    pub(crate) fn was_released(&self) -> bool {
        matches!(self.end, Some((_, AttemptEnd::Interrupted { was_released: true })))
    }

    pub(crate) fn latency(&self) -> Duration {
        match &self.end {
            // When an interrupted attempt really stopped is unknown.
            None | Some((_, AttemptEnd::Interrupted { .. })) => Duration::ZERO,
            Some((ended_at, _)) => ended_at.since(self.started_at),
        }
    }
}
