//! Says why an evaluation's run is no success.

use std::collections::HashSet;

use binex_proto::name_of;

use crate::model::{Ending, NodeIndex, QuestionKind, RunState, RunStatus, Skip};

/// `None` if the run completed, or stopped cleanly at its approvals. `held` are the nodes that wait for an approval.
pub(super) fn problem_of(state: &RunState, held: &HashSet<NodeIndex>) -> Option<String> {
    let asks_for_approval = !held.is_empty();
    if !asks_for_approval && state.progress.status == RunStatus::Completed {
        return None;
    }
    let summary = if asks_for_approval {
        "the run did not get cleanly to its approval".to_owned()
    } else {
        format!("the run ended {}", name_of(state.progress.status))
    };
    if let Some(failure) = first_failure(state) {
        return Some(format!("{summary}: {failure}"));
    }
    if let Some(question) = first_unanswered_input(state) {
        return Some(question);
    }
    if !asks_for_approval {
        return Some(summary);
    }
    let unfinished = first_unfinished_work(state, held)?;
    Some(format!("{summary}: {unfinished}"))
}

/// A failed worker does not count if its `foreach` went on without it.
fn first_failure(state: &RunState) -> Option<String> {
    for node in &state.nodes {
        let is_gathered = state.gatherer_of(node).is_some_and(|gatherer| !state.nodes[gatherer].outputs().is_empty());
        if !is_gathered && let Some(failure) = node.failure() {
            return Some(format!("`{}`: {}", node.plan.id, failure.message));
        }
    }
    None
}

fn first_unanswered_input(state: &RunState) -> Option<String> {
    let asked =
        state.questions.iter().find(|asked| asked.answer.is_none() && asked.question.kind == QuestionKind::Input)?;
    let id = &state.nodes[asked.node].plan.id;
    Some(format!("`{id}` asks a question that the case's `inputs` do not answer: {}", asked.question.text))
}

/// Finds work that was left undone for another reason than an approval.
fn first_unfinished_work(state: &RunState, held: &HashSet<NodeIndex>) -> Option<String> {
    for (index, node) in state.nodes.iter_enumerated() {
        if matches!(node.ending(), Some(Ending::Skipped(Skip::OverBudget))) {
            return Some("its budget is spent".to_owned());
        }
        if matches!(node.ending(), None | Some(Ending::Cancelled)) && !held.contains(&index) {
            return Some(format!("`{}` did not finish", node.plan.id));
        }
    }
    None
}
