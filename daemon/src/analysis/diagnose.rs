//! Why a run went wrong, what that held up, and what to do next.

use binex_proto::{self as api, name_of};

use super::graph;
use crate::model::{Ending, FailureKind, NodeIndex, RunInfo, RunState, RunStatus, Skip};

const SLOW: f64 = 3.0;
/// Each cause costs a walk of the graph, and more would not be read.
const MAX_EXPLAINED: usize = 50;

pub(crate) fn root_cause(state: &RunState, node: NodeIndex) -> Option<api::RootCause> {
    let Some(Ending::Failed { failure, .. }) = state.nodes[node].ending() else { return None };
    let pattern = match failure.kind {
        kind @ (FailureKind::Timeout
        | FailureKind::RateLimit
        | FailureKind::Auth
        | FailureKind::Budget
        | FailureKind::Connection) => name_of(kind),
        _ => "unknown".to_owned(),
    };
    let (node_id, error_message) = (state.nodes[node].plan.id.clone(), failure.message.clone());
    Some(api::RootCause {
        node_id,
        error_message: error_message.into(),
        pattern,
        kind: name_of(failure.kind),
        blocked: Vec::new(),
    })
}

pub(crate) fn diagnose(info: &RunInfo, state: &RunState) -> api::Diagnosis {
    let (run, order) = (info.name(), state.dependency_order());
    // A nested run goes on with the run above it.
    let resume = format!("binex resume {}", info.parent.map_or(run.clone(), |parent| parent.to_string()));
    let name = |node: NodeIndex| state.nodes[node].plan.id.clone();
    let is_held_up = |&node: &NodeIndex| {
        matches!(state.nodes[node].ending(), Some(Ending::Blocked(_) | Ending::Skipped(Skip::OverBudget)))
    };
    // A failure blocks what follows it, so in our own runs each one stands alone.
    let mut failed: Vec<_> = order
        .iter()
        .filter_map(|&node| Some((node, root_cause(state, node)?, state.nodes[node].failure()?.kind)))
        .collect();
    failed.sort_by_key(|&(node, ..)| state.nodes[node].ended_at());
    // A `foreach` fails because its workers did, and workers that fail alike are one cause.
    failed
        .retain(|&(node, _, kind)| kind != FailureKind::Items || state.nodes[node].plan.agent.starts_with("workflow"));
    let mut told = std::collections::HashSet::new();
    failed.retain(|(node, cause, _)| {
        state.nodes[*node].plan.splitter_of_worker().is_none_or(|list| told.insert((list, cause.error_message.clone())))
    });
    let (mut recommendations, mut advised) = (Vec::new(), std::collections::HashSet::new());
    for (node, cause, kind) in failed.iter_mut().take(MAX_EXPLAINED) {
        cause.blocked = graph::descendants(state, &order, *node).into_iter().filter(is_held_up).map(name).collect();
        let (id, quoted) = (&cause.node_id, shlex::try_quote(&cause.node_id).unwrap_or_default());
        let list = state.nodes[*node].plan.splitter_of_worker();
        // One command runs all the failed workers of a `foreach` again.
        if list.is_some_and(|list| !advised.insert(list)) {
            continue;
        }
        let command = if info.is_trace() {
            format!("binex trace node {run} {quoted}")
        } else if state.is_tolerated(&state.nodes[*node]) {
            format!("binex replay {run} --from {quoted}")
        } else {
            resume.clone()
        };
        recommendations.push(format!(
            "`{id}` {}: {command}",
            if info.is_trace() { "failed. See its span" } else { advice(*kind) }
        ));
    }
    recommendations.extend(match state.progress.status {
        RunStatus::OverBudget => Some(format!("The run's budget is spent. Raise `budget.max_cost`, then: {resume}")),
        RunStatus::Cancelled => Some(format!("The run was cancelled. To finish it: {resume}")),
        RunStatus::Interrupted => Some(format!("The run is interrupted. To carry on: {resume}")),
        RunStatus::Waiting => Some(format!("The run waits for a person. To answer: binex attach {run}")),
        _ => None,
    });
    if state.progress.status == RunStatus::Failed && failed.is_empty() {
        recommendations.extend(state.progress.reason.iter().map(|reason| format!("{reason}. To go on: {resume}")));
    }
    recommendations.extend(state.warnings.iter().map(ToString::to_string));
    let is_clean = failed.is_empty()
        && state.warnings.is_empty()
        && !matches!(
            state.progress.status,
            RunStatus::Failed | RunStatus::OverBudget | RunStatus::Cancelled | RunStatus::Interrupted
        );

    let latency_anomalies = outliers(state);
    recommendations.extend(latency_anomalies.iter().take(MAX_EXPLAINED).map(|slow| {
        let (id, quoted) = (&slow.node_id, shlex::try_quote(&slow.node_id).unwrap_or_default());
        format!("`{id}` took {} times the median. See its attempts: binex trace node {run} {quoted}", slow.ratio)
    }));
    let root_causes: Vec<_> = failed.into_iter().map(|(_, cause, _)| cause).collect();
    api::Diagnosis {
        run_id: run,
        status: if is_clean { "clean" } else { "issues_found" }.into(),
        root_cause: root_causes.first().cloned(),
        affected_nodes: order.iter().copied().filter(is_held_up).map(name).collect(),
        latency_anomalies,
        recommendations,
        root_causes,
    }
}

fn advice(kind: FailureKind) -> &'static str {
    match kind {
        FailureKind::Timeout => "ran out of time. Raise its `deadline_ms` or give it less to do, then",
        FailureKind::RateLimit => "was rate limited. Lower `concurrency` or add `fallbacks`, then",
        FailureKind::Auth => "has no valid key. Set it in the project's .env, then",
        FailureKind::Budget => "ran out of budget. Raise the `budget`, then",
        FailureKind::Connection => "could not reach its agent. Check that it is up at that address, then",
        FailureKind::Server => "met a fault at its agent. Give it a `retry_policy` or wait, then",
        FailureKind::NotFound => "names a model or agent that is not there. Correct its `agent`, then",
        FailureKind::Rejected | FailureKind::BadReply => {
            "got no usable reply. Correct its prompt, inputs or settings, then"
        }
        FailureKind::Schema => "gave output that does not fit its schema. Add `repair`, or change its prompt, then",
        FailureKind::Assertion => "failed an assertion. Change its prompt or the assertion, then",
        FailureKind::Exception | FailureKind::Crashed => "failed in its own code. Mend that, then",
        FailureKind::Input => "needs something that an earlier node did not give. Do as its error says, then",
        FailureKind::LoopLimit => "gave up its loop. Raise `max_iterations` or change the prompts, then",
        FailureKind::Items => "has items that failed. Do as their errors say, then",
        FailureKind::TokenLimit => "was cut off at a token limit. Ask for less or set `config.max_tokens`, then",
        FailureKind::Config | FailureKind::Internal => "could not be run. Do as its error says, then",
    }
}

/// The time that a person takes is no latency.
fn outliers(state: &RunState) -> Vec<api::LatencyAnomaly> {
    let worked = state.nodes.iter().filter(|node| node.last_question.is_none());
    let timed: Vec<_> =
        worked.map(|node| (&node.plan.id, node.latency().as_millis() as u64)).filter(|&(_, ms)| ms > 0).collect();
    let mut sorted: Vec<_> = timed.iter().map(|&(_, ms)| ms).collect();
    sorted.sort_unstable();
    if sorted.len() < 2 {
        return Vec::new();
    }
    let median_ms = (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) as f64 / 2.0;
    let anomaly = |(id, latency_ms): (&String, u64)| {
        let ratio = latency_ms as f64 / median_ms;
        (ratio > SLOW).then(|| api::LatencyAnomaly {
            node_id: id.clone(),
            latency_ms,
            median_ms,
            ratio: (ratio * 10.0).round() / 10.0,
        })
    };
    timed.into_iter().filter_map(anomaly).collect()
}
