//! The second step of a fork: which nodes run again.

use super::comparison::{Comparison, Edit, ForkKind};
use crate::model::{BySpec, QuestionKind, SpecIndex};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// Nothing before the node runs again, so it keeps its earlier result if it has one.
    Stays,
    /// Something before the node runs again, so its earlier result is void. Yet the replay does not go as far as it.
    LeftOut,
    Runs,
}

pub(super) fn select(comparison: &Comparison) -> BySpec<Fate> {
    let mut fates = BySpec::from(vec![Fate::Stays; comparison.nodes.len()]);
    for &node in &comparison.fork.chosen {
        fates[node] = Fate::Runs;
    }
    match comparison.fork.kind {
        ForkKind::Replay { .. } => select_for_replay(comparison, &mut fates),
        ForkKind::Changed | ForkKind::Resume | ForkKind::Retry => select_unfinished_or_edited(comparison, &mut fates),
    }
    fates
}

/// Whether one of the node's direct dependencies runs again.
pub(super) fn follows_a_running_node(comparison: &Comparison, fates: &BySpec<Fate>, node: SpecIndex) -> bool {
    comparison.workflow.nodes[node].after().any(|dependency| fates[dependency] == Fate::Runs)
}

fn select_unfinished_or_edited(comparison: &Comparison, fates: &mut BySpec<Fate>) {
    for &node in &comparison.order {
        let compared = &comparison.nodes[node];
        let splitter = comparison.workflow.nodes[node].splitter();
        let gathers_edited_workers =
            splitter.is_some_and(|splitter| comparison.nodes[splitter].edit == Edit::InsideWorkers);
        if !compared.has_result
            || compared.edit == Edit::Edited
            || gathers_edited_workers
            || follows_a_running_node(comparison, fates, node)
        {
            fates[node] = Fate::Runs;
        }
    }
}

/// A node that runs needs results from all its ancestors. An ancestor that has none must run too, which voids what
/// follows it, and that may in turn be needed. So the two rules are applied until nothing more has to run.
fn select_for_replay(comparison: &Comparison, fates: &mut BySpec<Fate>) {
    loop {
        let before = fates.clone();
        let is_needed = running_nodes_and_their_ancestors(comparison, fates);
        for &node in &comparison.order {
            if fates[node] != Fate::Runs {
                fates[node] = fate_in_replay(comparison, fates, node, is_needed[node]);
            }
        }
        if *fates == before {
            return;
        }
    }
}

fn running_nodes_and_their_ancestors(comparison: &Comparison, fates: &BySpec<Fate>) -> BySpec<bool> {
    let mut is_needed: BySpec<_> = fates.iter().map(|&fate| fate == Fate::Runs).collect();
    for &node in comparison.order.iter().rev() {
        if is_needed[node] {
            for dependency in comparison.workflow.nodes[node].after() {
                is_needed[dependency] = true;
            }
        }
    }
    is_needed
}

fn fate_in_replay(comparison: &Comparison, fates: &BySpec<Fate>, node: SpecIndex, is_needed: bool) -> Fate {
    let spec = &comparison.workflow.nodes[node];
    let compared = &comparison.nodes[node];
    let is_result_void = spec.after().any(|dependency| fates[dependency] != Fate::Stays);
    if is_result_void {
        let goes_this_far = is_needed || !comparison.fork.kind.runs_chosen_alone();
        return if goes_this_far { Fate::Runs } else { Fate::LeftOut };
    }
    // An old approval never covers new content.
    let is_edited_approval = compared.is_edited() && spec.agent.asks() == Some(QuestionKind::Approval);
    if is_needed && (!compared.has_result || is_edited_approval) { Fate::Runs } else { Fate::Stays }
}
