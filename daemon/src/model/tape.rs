//! A node's *tape*: the calls, steps and graph states with which its program is brought back to where it stopped.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{
    Attempt, Caller, Circumstances, Ending, EntryId, FailureKind, GraphState, KeptStep, NodeState, Note, Phase,
    RecordedCall,
};

/// Each list is in the order in which its entries were stored.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tape {
    /// The entries that the node's attempts in this run have noted.
    pub(crate) own: Vec<Note>,
    /// Those of an earlier run, which are noted once they are played back.
    pub(crate) inherited: Vec<Note>,
}

impl Note {
    /// `None` unless the note is an entry of a tape.
    pub(crate) fn id_on_tape(&self) -> Option<EntryId> {
        if let Self::Call(call) = self {
            if matches!(call.caller, Caller::Node | Caller::Program(_)) { Some(call.id) } else { None }
        } else if let Self::Step(step) = self {
            Some(step.id)
        } else if let Self::Graph(state) = self {
            Some(state.id)
        } else if let Self::ChangedCall(changed) = self {
            Some(changed.id)
        } else {
            None
        }
    }

    pub(crate) fn is_on_tape(&self) -> bool {
        self.id_on_tape().is_some()
    }

    pub(crate) fn call(&self) -> Option<&RecordedCall> {
        if let Self::Call(call) = self { Some(call) } else { None }
    }

    pub(crate) fn step(&self) -> Option<&KeptStep> {
        if let Self::Step(step) = self { Some(step) } else { None }
    }

    pub(crate) fn graph_state(&self) -> Option<&GraphState> {
        if let Self::Graph(state) = self { Some(state) } else { None }
    }

    /// Those of a program's call or step.
    pub(crate) fn circumstances(&self) -> Option<&Circumstances> {
        if let Self::Step(step) = self {
            return Some(&step.circumstances);
        }
        let call = if let Self::ChangedCall(changed) = self { &changed.earlier } else { self.call()? };
        Some(&call.of_program()?.circumstances)
    }

    /// The note for a run that takes it over.
    pub(crate) fn taken_over(&self) -> Self {
        match self.call() {
            Some(call) => Self::Call(Box::new(call.played_back())),
            None => self.clone(),
        }
    }
}

impl Tape {
    /// The tape that the attempts of one pass have left.
    pub(crate) fn of<'a>(
        attempts: &'a [Attempt],
        is_last_reply_at_fault: impl Fn(&'a Attempt) -> bool,
    ) -> Vec<&'a Note> {
        let mut tape = Vec::new();
        for attempt in attempts {
            tape.extend(attempt.notes.iter().filter(|note| note.is_on_tape()));
            if is_last_reply_at_fault(attempt) {
                forget_last_reply(&mut tape);
            }
        }
        tape
    }

    pub(crate) fn notes(&self) -> impl Iterator<Item = &Note> {
        self.own.iter().chain(&self.inherited)
    }
}

/// A graph's later states hold the reply too. A step stays, since it may have had its effect. So does a reply that
/// a step has acted on, since another reply would make the step act again.
fn forget_last_reply(tape: &mut Vec<&Note>) {
    let Some(last) = tape.iter().rposition(|note| note.call().is_some()) else { return };
    if tape[last..].iter().filter_map(|note| note.step()).any(|step| step.uses_last_reply) {
        return;
    }
    if tape[last].call().is_some_and(|call| call.of_program().is_some() && call.error.is_none()) {
        let later = tape.split_off(last);
        tape.extend(later.into_iter().filter(|note| matches!(note, Note::Step(_) | Note::ChangedCall(_))));
    }
}

impl NodeState {
    /// A retry asks anew for the reply that came last, unless the process died. A resume does so only if the output was
    /// refused, since the same replies would give the same output.
    pub(crate) fn tape(&self) -> Tape {
        let attempts = self.current_attempts();
        let is_last_reply_at_fault = |attempt: &Attempt| {
            let Some(failure) = attempt.failure() else { return false };
            let has_ended_node = matches!(self.ending(), Some(Ending::Failed { .. }))
                && attempts.last().is_some_and(|last| std::ptr::eq(last, attempt));
            if has_ended_node {
                matches!(failure.kind, FailureKind::Assertion | FailureKind::Schema)
            } else {
                failure.kind != FailureKind::Crashed
            }
        };
        let own = Vec::from_iter(Tape::of(attempts, is_last_reply_at_fault).into_iter().cloned());
        let mut inherited = Vec::from_iter(self.inherited_checkpoints.iter().filter(|note| note.is_on_tape()).cloned());
        if !inherited.is_empty() {
            let noted: HashSet<_> = attempts.iter().flat_map(|it| &it.notes).filter_map(Note::id_on_tape).collect();
            inherited.retain(|note| note.id_on_tape().is_some_and(|id| !noted.contains(&id)));
        }
        Tape { own, inherited }
    }

    /// An error is a message for the person who named the number.
    pub(crate) fn call_numbered(&self, number: u32) -> Result<&RecordedCall, String> {
        if let Some((_, call)) = (number as usize).checked_sub(1).and_then(|position| self.calls().nth(position)) {
            return Ok(call);
        }
        let known = match self.call_count {
            0 if self.plan.agent.starts_with("workflow://") => {
                "its calls are in its nested run, which `binex debug` names; give that run's id".to_owned()
            }
            0 => "it made none that Binex recorded".to_owned(),
            count => format!("its calls are 1 to {count}"),
        };
        Err(format!("`{}` has no call {number}: {known}", self.plan.id))
    }

    /// The node without a call of its last attempt, and without all that followed. `None` if that has no such call.
    pub(crate) fn just_before_call(&self, id: EntryId) -> Option<Self> {
        let is_the_call = |note: &Note| note.call().is_some_and(|call| call.id == id);
        let position = self.attempts.last()?.notes.iter().position(is_the_call)?;
        let mut before = self.clone();
        before.phase = Phase::Running { attempt: self.attempts.len() };
        let attempt = before.attempts.last_mut()?;
        attempt.notes.truncate(position);
        attempt.end = None;
        Some(before)
    }

    /// The calls and steps that led to the result of one pass.
    pub(crate) fn tape_of_pass(&self, pass: u32) -> Vec<&Note> {
        let (start, end) = (
            self.attempts.partition_point(|attempt| attempt.pass < pass),
            self.attempts.partition_point(|attempt| attempt.pass <= pass),
        );
        Tape::of(&self.attempts[start..end], |attempt| {
            attempt.failure().is_some_and(|it| it.kind != FailureKind::Crashed)
        })
    }

    /// The node's calls in all its attempts, each with the attempt that made it. The first is call 1.
    pub(crate) fn calls(&self) -> impl Iterator<Item = (usize, &RecordedCall)> {
        let attempts = self.attempts.iter().enumerate();
        attempts.flat_map(|(index, attempt)| attempt.notes.iter().filter_map(Note::call).map(move |call| (index, call)))
    }
}
