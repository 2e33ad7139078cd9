//! What the end of a nested run comes to for its `workflow://` node.

use binex_proto::name_of;
use indexmap::IndexMap;

use super::parts::{Attempt, Outcome};
use crate::adapters::{BudgetGuard, Reporter};
use crate::model::{Ending, Failure, FailureKind, Json, Note, Output, RunState, RunStatus};

/// The outputs of the run's last node. If it has several last nodes, one object with the first output of each, by node id.
pub(super) async fn outcome_of(attempt: &Attempt, nested: &RunState) -> Result<Outcome, Failure> {
    for warning in &nested.warnings {
        attempt.reporter.warn(warning);
    }
    if !nested.open_rejections.is_empty() {
        attempt.reporter.note(Note::RejectedInside { readable_at: path_to_rejection(nested) });
    }
    if nested.progress.status != RunStatus::Completed {
        return Err(failure_of(attempt, nested));
    }
    let last_nodes: Vec<_> = nested.terminal_nodes().collect();
    if last_nodes.iter().all(|node| matches!(node.ending(), Some(Ending::Skipped(_)))) {
        return Ok(Outcome::Skipped);
    }
    if let [only] = last_nodes[..] {
        let mut outputs = Vec::new();
        for artifact in only.outputs() {
            outputs.push(attempt.context.fetch_output(artifact.output.clone()).await?);
        }
        return Ok(Outcome::Outputs(outputs));
    }
    let mut by_node = IndexMap::new();
    for node in last_nodes {
        let content = match node.outputs().first() {
            Some(first) => attempt.context.fetch(first.output.content.clone()).await?,
            None => Json::null(),
        };
        by_node.insert(&node.plan.id, content);
    }
    Ok(Outcome::Outputs(vec![Output::new("result", Json::of(&by_node))]))
}

fn failure_of(attempt: &Attempt, nested: &RunState) -> Failure {
    let mut message = format!("{} ended {}", nested.id, name_of(nested.progress.status));
    let mut kind = FailureKind::Rejected;
    let mut nodes = nested.nodes.iter().filter(|node| !nested.is_tolerated(node));
    if let Some((node, failure)) = nodes.find_map(|node| Some((node, node.failure()?))) {
        message += &format!(": `{}`: {}", node.plan.id, failure.message);
        // In a node without a budget of its own, this kind would say that the outer run's budget is spent.
        if failure.kind != FailureKind::Budget {
            kind = failure.kind;
        }
    } else if let Some(reason) = &nested.progress.reason {
        message += &format!(": {reason}");
    }
    if nested.progress.status == RunStatus::OverBudget && attempt.account.may_spend().is_err() {
        kind = FailureKind::Budget;
    }
    Failure::new(kind, message)
}

/// Where `outcome_of` puts the decision of the run's one open rejection. `None` if that decision is not in the output.
fn path_to_rejection(nested: &RunState) -> Option<Vec<String>> {
    let [rejected] = nested.open_rejections[..] else { return None };
    let node = &nested.nodes[rejected];
    let last_nodes: Vec<_> = nested.terminal_nodes().collect();
    if !last_nodes.iter().any(|last| last.plan.id == node.plan.id) {
        return None;
    }
    let mut path = if last_nodes.len() > 1 { vec![node.plan.id.clone()] } else { Vec::new() };
    if let Some(rejection) = node.rejection_inside() {
        path.extend_from_slice(rejection.readable_at?);
    } else if !node.plan.agent.starts_with("human://") {
        return None;
    }
    Some(path)
}
