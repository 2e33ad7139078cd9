//! The views that are made from a run's state alone.

use binex_proto::{self as api, NodeStatus, name_of};

use crate::analysis::node_status;
use crate::model::{
    ArtifactId, AskedQuestion, Attempt, AttemptEnd, BilledCall, CostSource, EndStatus, Ending, GivenAnswer, IndexRange,
    NodeIndex, NodeState, Note, Phase, Progress, RunInfo, RunState, Skip, Try, rounded,
};

pub(in crate::service) fn run(info: &RunInfo, progress: &Progress) -> api::Run {
    api::Run {
        run_id: info.name(),
        forked_from: info.forked_from.as_ref().map(|(run, _)| run.to_string()),
        forked_at_step: info.forked_from.as_ref().map(|(_, node)| node.clone()),
        resumed_from: info.resumed_from.map(|run| run.to_string()),
        eval_suite_id: info.eval.as_ref().map(|(suite, _)| suite.clone()),
        eval_case_id: info.eval.as_ref().map(|(_, case)| case.clone()),
        source: info.source.map(name_of),
        observed: info.is_of_a_command(),
        parent_run_id: info.parent.map(|run| run.to_string()),
        workflow_name: info.workflow_name.to_string(),
        workflow_path: info.workflow_path.as_ref().map(|path| path.to_string_lossy().into_owned()),
        status: api::RunStatus::from(progress.status).into(),
        started_at: Some(info.started_at.into()),
        completed_at: progress.ended_at.map(Into::into),
        total_nodes: progress.total,
        completed_nodes: progress.completed,
        failed_nodes: progress.failed,
        skipped_nodes: progress.skipped,
        blocked_nodes: progress.blocked,
        cancelled_nodes: progress.cancelled,
        workflow_hash: info.workflow_hash.clone(),
        total_cost: progress.spend.known,
        unpriced_calls: progress.spend.unpriced_calls,
        git_sha: info.git.as_ref().map(|git| git.sha.clone()),
        git_dirty: info.git.as_ref().is_some_and(|git| git.dirty),
        budget: info.budget,
        remaining_budget: info.budget.map(|budget| rounded(budget - progress.spend.known)),
        reason: progress.reason.as_deref().map(String::from),
        project: info.project.to_string_lossy().into_owned(),
        ..api::Run::default()
    }
}

pub(in crate::service) fn node_summary(state: &RunState, index: NodeIndex) -> api::NodeSummary {
    let node = &state.nodes[index];
    let is_cached = last_notes(node).iter().any(|note| matches!(note, Note::CachedFrom(_)));
    api::NodeSummary {
        node_id: node.plan.id.clone(),
        agent_id: node.plan.agent.to_string(),
        status: node_status(state, node).into(),
        reused: node.reused_from.is_some(),
        iteration: node.pass + 1,
        cached: is_cached,
        attempts: node.attempts.len() as u32,
        latency_ms: node.latency().as_millis() as u64,
        cost: if node.spend.known > 0.0 { Some(node.spend.known) } else { None },
        unpriced_calls: node.spend.unpriced_calls,
        error: node.failure().map(|failure| failure.message.to_string()),
        reason: why_not_run(state, node),
    }
}

/// The reason that people are given for a node that waits, or whose agent has not run.
fn why_not_run(state: &RunState, node: &NodeState) -> Option<String> {
    if let Phase::Waiting { until } = node.phase {
        return Some(until.map_or("for a signal".to_owned(), |until| format!("until {until}")));
    }
    match node.ending()? {
        Ending::Completed(_) if last_notes(node).contains(&Note::OutputSet) => {
            Some("a replay set its output".to_owned())
        }
        Ending::Blocked(failed) => Some(format!("`{}` failed", state.nodes[*failed].plan.id)),
        Ending::Skipped(skip) => Some(why_skipped(*skip).to_owned()),
        Ending::Completed(_) | Ending::Failed { .. } | Ending::Cancelled => None,
    }
}

fn why_skipped(skip: Skip) -> &'static str {
    match skip {
        Skip::ConditionFalse => "its `when` is false",
        Skip::DependenciesSkipped => "all that it depends on was skipped",
        Skip::AfterRejection => "it follows an approval that was rejected",
        Skip::Inside => "the last nodes of its workflow were skipped",
        Skip::NoFailure => "nothing before it failed",
        Skip::OverBudget => "the run's budget is spent",
        Skip::NotSelected => "the replay left it out; `binex resume` runs it",
    }
}

pub(in crate::service) fn answered(state: &RunState, question: usize) -> Option<api::Answered> {
    let AskedQuestion { node, answer, .. } = &state.questions[question];
    let GivenAnswer { at, answer, by } = answer.as_ref()?;
    let answer = answer.shown();
    Some(api::Answered {
        run_id: state.id.to_string(),
        node: state.nodes[*node].plan.id.clone(),
        question_id: state.question_id(question),
        answer: answer.text().to_owned(),
        feedback: answer.feedback().map(String::from),
        by: by.user.clone(),
        client: by.client.clone(),
        at: Some((*at).into()),
    })
}

pub(in crate::service) fn span(attempt: &Attempt) -> api::Span {
    let status = match attempt.end.as_ref().map(|(_, end)| end) {
        None => NodeStatus::Running,
        Some(AttemptEnd::Completed) => NodeStatus::Completed,
        Some(AttemptEnd::Failed(failure)) => EndStatus::of_failure(failure).into(),
        Some(AttemptEnd::Paused { .. }) => NodeStatus::Waiting,
        Some(AttemptEnd::Interrupted { .. }) => NodeStatus::Interrupted,
        Some(AttemptEnd::Cancelled) => NodeStatus::Cancelled,
    };
    api::Span {
        status: status.into(),
        started_at: Some(attempt.started_at.into()),
        ended_at: attempt.end.as_ref().map(|&(at, _)| at.into()),
    }
}

pub(super) fn attempt(index: usize, attempt: &Attempt) -> api::Attempt {
    let api::Span { status, started_at, ended_at } = span(attempt);
    let mut log = Vec::new();
    let mut tries = Vec::new();
    for note in &attempt.notes {
        if let Note::Log(line) | Note::Notice(line) = note {
            log.push(line.to_string());
        } else if let Note::Tried(Try { agent, endpoint, error, .. }) = note {
            tries.push(api::Try {
                agent: agent.to_string(),
                endpoint: endpoint.to_string(),
                error: error.as_deref().map(String::from),
            });
        }
    }
    api::Attempt {
        number: index as u32 + 1,
        iteration: attempt.pass + 1,
        status,
        started_at,
        ended_at,
        latency_ms: attempt.latency().as_millis() as u64,
        error: attempt.failure().map(|failure| failure.message.to_string()),
        log,
        tries,
    }
}

/// `serial` is the position of the call among the run's costs.
pub(in crate::service) fn cost(info: &RunInfo, state: &RunState, serial: usize) -> api::Cost {
    let BilledCall { node, at, cost, call, is_unseen } = &state.costs[serial];
    let is_priced_by_us = matches!(cost.source, CostSource::LlmTokens | CostSource::LlmTokensUnavailable);
    api::Cost {
        id: state.id.part("cost", serial),
        run_id: info.name(),
        task_id: state.nodes[*node].plan.id.clone(),
        cost: cost.amount,
        currency: cost.currency.clone().unwrap_or("USD".into()),
        source: name_of(cost.source),
        prompt_tokens: cost.prompt_tokens,
        completion_tokens: cost.completion_tokens,
        cached_tokens: cost.cached_tokens,
        model: cost.model.clone(),
        node_budget: state.nodes[*node].plan.budget,
        unit: cost.unit.clone().unwrap_or("tokens".into()),
        quantity: cost.quantity,
        unit_price: cost.unit_price,
        provenance: if is_priced_by_us { "price_table" } else { "declared" }.into(),
        timestamp: Some((*at).into()),
        call: *call,
        not_recorded: *is_unseen,
    }
}

pub(in crate::service) fn input_ids(node: &NodeState) -> Vec<String> {
    last_inputs(node).iter().map(ToString::to_string).collect()
}

pub(in crate::service) fn output_ids(node: &NodeState) -> Vec<String> {
    node.outputs().iter().map(|artifact| artifact.id.to_string()).collect()
}

/// The artifacts that a node's last attempt received.
pub(super) fn last_inputs(node: &NodeState) -> &[ArtifactId] {
    node.attempts.last().map_or(&[], |attempt| &attempt.inputs)
}

/// The notes of a node's last attempt.
pub(super) fn last_notes(node: &NodeState) -> &[Note] {
    node.attempts.last().map_or(&[], |attempt| &attempt.notes)
}

/// The `foreach` of which a node is a worker.
pub(in crate::service) fn fan_out_of(state: &RunState, index: NodeIndex) -> Option<api::FanOut> {
    let splitter = &state.nodes[state.nodes[index].plan.splitter_of_worker()?];
    Some(api::FanOut { node: splitter.plan.id.clone(), items: splitter.workers.indexes().len() as u32 })
}
