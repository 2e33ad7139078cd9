//! The events by which a fork's nodes take over what they had in the earlier run: a result, checkpoints, or a loop's pass.

use std::collections::{BTreeSet, HashSet};

use super::comparison::{CallFork, Comparison, forks_its_nested_run};
use super::selection::{Fate, follows_a_running_node};
use crate::model::{
    BySpec, Caller, Change, Ending, FailureKind, NodeIndex, NodeState, Note, Repeats, RunId, RunState, SpecIndex, Tape,
};
use crate::workflow::BackEdge;

/// Has a node end as it did in the run `old`, with the notes that still describe it.
pub(super) fn reuse(node: NodeIndex, old: RunId, earlier: &NodeState, ending: &Ending) -> Change {
    let continued = earlier.continued_attempts();
    let superseded = &earlier.attempts[..earlier.attempts.len() - continued.len()];
    let mut notes = Vec::new();
    // What every pass wrote is part of the workspace.
    for attempt in superseded {
        notes.extend(attempt.notes.iter().filter(|note| matches!(note, Note::Committed(_))).cloned());
    }
    // A worker that failed may yet be resumed, from its whole conversation.
    let may_go_on = !matches!(ending, Ending::Completed(_));
    if may_go_on {
        notes.extend(earlier.checkpoints().filter(|note| note.is_of_conversation()).cloned());
        notes.extend(earlier.tape().notes().map(Note::taken_over));
    } else {
        // A program's last attempt may have had its calls played back from those before it.
        let replaced = &earlier.current_attempts()[..earlier.current_attempts().len() - continued.len()];
        let calls = replaced.iter().flat_map(|attempt| &attempt.notes).filter(|note| note.is_on_tape());
        notes.extend(calls.filter(|note| note.outlasts_reuse()).map(Note::taken_over));
    }
    for note in continued.iter().flat_map(|attempt| &attempt.notes) {
        if note.outlasts_reuse() && !(may_go_on && (note.is_of_conversation() || note.is_on_tape())) {
            notes.push(note.taken_over());
        }
    }
    Change::Reused {
        node,
        from: earlier.reused_from.unwrap_or(old),
        inputs: earlier.attempts.last().map(|attempt| attempt.inputs.clone()).unwrap_or_default(),
        notes,
        ending: ending.clone(),
    }
}

/// The checkpoints of each node that runs again on the same input as before, and so need not repeat its finished calls.
pub(super) fn continued_nodes(comparison: &Comparison, fates: &BySpec<Fate>) -> Vec<Change> {
    let fork = comparison.fork;
    let mut changes = Vec::new();
    for (node, compared) in comparison.nodes.iter_enumerated() {
        let Some(earlier) = compared.earlier else { continue };
        if fates[node] != Fate::Runs || fork.chosen.contains(&node) || follows_a_running_node(comparison, fates, node) {
            continue;
        }
        let was_cut_short = fork.kind.resumes() && !compared.has_result;
        let forks_nested_run = forks_its_nested_run(&comparison.workflow.nodes[node], fork.kind);
        if (was_cut_short && !compared.is_edited()) || forks_nested_run {
            changes.extend(continue_from(node.in_run(), earlier));
        } else if was_cut_short {
            changes.extend(continue_after_edit(node.in_run(), earlier));
        }
    }
    changes
}

/// Has a node go on from where it stopped. `None` if it has nothing to go on from.
pub(super) fn continue_from(node: NodeIndex, earlier: &NodeState) -> Option<Change> {
    let checkpoints = usable_checkpoints(earlier);
    let tape = if earlier.has_completed() { Tape::default() } else { earlier.tape() };
    continued(node, with_tape(earlier, checkpoints, &tape))
}

/// A program's calls and steps are known by all that they ask, so they hold after an edit too. A graph's state does not.
fn continue_after_edit(node: NodeIndex, earlier: &NodeState) -> Option<Change> {
    let holds =
        |note: &&Note| matches!(note, Note::Step(_)) || note.call().is_some_and(|call| call.of_program().is_some());
    continued(node, earlier.tape().notes().filter(holds).map(Note::taken_over).collect())
}

/// Has a node go on from just before one of its calls, with the feedback that it had then.
pub(super) fn continue_at_call(node: NodeIndex, fork: &CallFork, new: &RunState) -> Vec<Change> {
    let CallFork { before, feedback, changed } = fork;
    let checkpoints = before.checkpoints().filter(|note| note.is_of_conversation()).cloned().collect();
    let mut tape = Tape { own: before.tape().own, inherited: Vec::new() };
    tape.own.retain(|note| !matches!(note, Note::ChangedCall(_)));
    let mut notes = with_tape(before, checkpoints, &tape);
    notes.extend(changed.clone().map(|changed| Note::ChangedCall(Box::new(changed))));

    let NodeState { pass, repeats, .. } = new.nodes[node];
    let feedback = feedback.iter().filter_map(|(id, artifact)| Some((new.node_named(id)?, artifact.clone())));
    let mut changes = vec![Change::LoopResumed { node, pass, repeats, feedback: feedback.collect() }];
    changes.extend(continued(node, notes));
    changes
}

/// The checkpoints and the tape as one list. A conversation and its calls stay in the order in which they were stored.
fn with_tape(earlier: &NodeState, checkpoints: Vec<Note>, tape: &Tape) -> Vec<Note> {
    let has_conversation = checkpoints.iter().any(Note::is_of_conversation);
    if !has_conversation {
        let is_of_use = |note: &&Note| note.call().is_none_or(|call| call.of_program().is_some());
        return checkpoints.into_iter().chain(tape.notes().filter(is_of_use).map(Note::taken_over)).collect();
    }
    let on_tape: HashSet<_> = tape.own.iter().filter_map(Note::id_on_tape).collect();
    let stored = Vec::from_iter(earlier.continued_attempts().iter().flat_map(|attempt| &attempt.notes));
    let stored_count = stored.iter().filter(|note| note.is_of_conversation()).count();
    let (mut notes, others): (Vec<_>, Vec<_>) = checkpoints.into_iter().partition(Note::is_of_conversation);
    // What is left are those that the earlier node had taken over, and had not yet made its own.
    notes.truncate(notes.len().saturating_sub(stored_count));
    // A round is made again unless its reply became a turn.
    let mut last_round = None;
    for note in stored {
        if note.call().is_some_and(|call| call.caller == Caller::Node) {
            last_round = Some(note);
            continue;
        }
        if let Note::Turn(_) = note {
            notes.extend(last_round.take().map(Note::taken_over));
        }
        if note.is_of_conversation() || note.id_on_tape().is_some_and(|id| on_tape.contains(&id)) {
            notes.push(note.taken_over());
        }
    }
    notes.into_iter().chain(tape.inherited.iter().cloned()).chain(others).collect()
}

fn continued(node: NodeIndex, checkpoints: Vec<Note>) -> Option<Change> {
    if checkpoints.is_empty() { None } else { Some(Change::Continued { node, checkpoints }) }
}

fn usable_checkpoints(earlier: &NodeState) -> Vec<Note> {
    if let Some(Ending::Failed { failure, discarded }) = earlier.ending()
        && !discarded.is_empty()
    {
        if let Some(run) = earlier.child() {
            return vec![Note::RefusedChild(run)];
        }
        // If only the last reply was refused, the tool calls before it stand. Otherwise the work itself is at fault, as
        // when it conflicts with another writer's.
        let is_reply_at_fault = matches!(
            failure.kind,
            FailureKind::Assertion | FailureKind::Budget | FailureKind::Schema | FailureKind::TokenLimit
        );
        if !is_reply_at_fault {
            return Vec::new();
        }
    }
    if earlier.has_completed() && earlier.child().is_none() {
        return Vec::new();
    }
    let mut checkpoints: Vec<_> = earlier.checkpoints().cloned().collect();
    // An output that once waited for its judge has since been accepted or refused.
    let was_refused = matches!(earlier.ending(), Some(Ending::Failed { discarded, .. }) if !discarded.is_empty());
    if was_refused || earlier.has_completed() {
        checkpoints.retain(|note| !matches!(note, Note::Unjudged(_)));
    }
    // A tool's result is of no use without the reply that called for it, which 0.1.0 did not keep for a reused worker.
    if !checkpoints.iter().any(|note| matches!(note, Note::Turn(_))) {
        checkpoints.retain(|note| !note.is_of_conversation());
    }
    checkpoints
}

/// Puts each loop at the pass that it had reached, unless one of its targets starts over.
pub(super) fn resumed_loops(comparison: &Comparison, fates: &BySpec<Fate>) -> Vec<Change> {
    let loop_goes_on = |edge: &BackEdge| !edge.targets.iter().any(|&target| starts_over(comparison, fates, target));
    let mut members = BTreeSet::new();
    let mut closers = BTreeSet::new();
    for (node, spec) in comparison.workflow.nodes.iter_enumerated() {
        for edge in spec.back_edges.iter().filter(|edge| loop_goes_on(edge)) {
            members.extend(edge.body.iter().copied());
            closers.insert(node);
        }
    }
    let mut changes = Vec::new();
    for node in members {
        let Some(earlier) = comparison.nodes[node].earlier else { continue };
        let repeats = if comparison.fork.kind.runs_chosen_alone() {
            Repeats::Off
        } else if !closers.contains(&node) {
            Repeats::Count(0)
        } else if earlier.repeats == Repeats::Off {
            // The count was lost in a replay of one node. No node has repeated a loop more often than it has been round.
            Repeats::Count(earlier.pass)
        } else {
            earlier.repeats
        };
        let mut feedback = Vec::new();
        if earlier.pass > 0 && !starts_over(comparison, fates, node) {
            for (producer, artifact) in &earlier.feedback {
                if let Some(producer) = same_node_today(comparison, *producer) {
                    feedback.push((producer.in_run(), artifact.clone()));
                }
            }
        }
        changes.push(Change::LoopResumed { node: node.in_run(), pass: earlier.pass, repeats, feedback });
    }
    changes
}

/// Whether a node runs again for another reason than that it was cut short in its last pass.
fn starts_over(comparison: &Comparison, fates: &BySpec<Fate>, node: SpecIndex) -> bool {
    if fates[node] != Fate::Runs || comparison.fork.kind.runs_chosen_alone() {
        return false;
    }
    if comparison.fork.at_call.is_some() && comparison.fork.chosen.contains(&node) {
        return follows_a_running_node(comparison, fates, node);
    }
    let compared = &comparison.nodes[node];
    compared.has_result
        || compared.is_edited()
        || comparison.fork.chosen.contains(&node)
        || follows_a_running_node(comparison, fates, node)
}

/// An edit may have moved a node within its file, or removed it.
fn same_node_today(comparison: &Comparison, old_node: NodeIndex) -> Option<SpecIndex> {
    let id = &comparison.old.nodes[old_node].plan.id;
    comparison.workflow.nodes.position(|spec| spec.id == *id)
}
