//! Why a run went wrong, what that held up, and what to do next.

use std::borrow::Cow;
use std::collections::HashSet;

use binex_proto::{self as api, name_of};

use super::graph;
use crate::model::{Ending, FailureKind, NodeIndex, NodeState, RunInfo, RunState, RunStatus, Skip};
use crate::wires::Stop;

/// A node is slow if it took more than this many times the median.
const SLOW_RATIO: f64 = 3.0;
/// How many causes, and how many slow nodes, are explained. Each cause costs a walk of the graph, and more would not be
/// read.
const MAX_EXPLAINED: usize = 50;
/// The kinds of failure that the API also names as a `pattern`.
const KINDS_WITH_PATTERN: [FailureKind; 5] =
    [FailureKind::Timeout, FailureKind::RateLimit, FailureKind::Auth, FailureKind::Budget, FailureKind::Connection];

/// A failure that no other failure explains.
struct Cause {
    node: NodeIndex,
    kind: FailureKind,
    report: api::RootCause,
}

pub(crate) fn diagnose(info: &RunInfo, state: &RunState) -> api::Diagnosis {
    let order = state.dependency_order();
    let mut causes = causes_of(state, &order);
    for cause in causes.iter_mut().take(MAX_EXPLAINED) {
        cause.report.blocked = held_up_among(state, &graph::descendants(state, &order, cause.node));
    }
    let latency_anomalies = slow_nodes(state);

    let adviser = Adviser::new(info, state);
    let mut recommendations = adviser.on_causes(&causes);
    recommendations.extend(adviser.on_status(&causes));
    let on_calls = adviser.on_odd_calls();
    let has_odd_calls = !on_calls.is_empty();
    recommendations.extend(on_calls);
    recommendations.extend(state.warnings.iter().map(ToString::to_string));
    recommendations.extend(latency_anomalies.iter().take(MAX_EXPLAINED).map(|slow| adviser.on_slow_node(slow)));

    let is_clean =
        causes.is_empty() && !has_odd_calls && state.warnings.is_empty() && !has_stopped_early(state.progress.status);
    let root_causes: Vec<_> = causes.into_iter().map(|cause| cause.report).collect();
    api::Diagnosis {
        run_id: info.name(),
        status: if is_clean { "clean" } else { "issues_found" }.into(),
        root_cause: root_causes.first().cloned(),
        affected_nodes: held_up_among(state, &order),
        latency_anomalies,
        recommendations,
        root_causes,
    }
}

/// Describes the failure of a node, without the nodes that it blocked. Returns `None` if the node did not fail.
pub(crate) fn root_cause(state: &RunState, node: NodeIndex) -> Option<api::RootCause> {
    cause_at(state, node).map(|cause| cause.report)
}

fn cause_at(state: &RunState, node: NodeIndex) -> Option<Cause> {
    let Some(Ending::Failed { failure, .. }) = state.nodes[node].ending() else { return None };
    let kind = failure.kind;
    let report = api::RootCause {
        node_id: state.nodes[node].plan.id.clone(),
        error_message: failure.message.clone().into(),
        pattern: if KINDS_WITH_PATTERN.contains(&kind) { name_of(kind) } else { "unknown".to_owned() },
        kind: name_of(kind),
        blocked: Vec::new(),
        call: last_call_of_program(&state.nodes[node]),
    };
    Some(Cause { node, kind, report })
}

/// The number of the last call in a node's last attempt, unless the node's own error says all about that.
fn last_call_of_program(node: &NodeState) -> Option<u32> {
    let (attempt, call) = node.calls().last()?;
    let is_worth_a_look = call.of_program().is_some() || (node.call_count > 1 && call.exchange.is_some());
    if is_worth_a_look && attempt + 1 == node.attempts.len() { Some(node.call_count) } else { None }
}

/// What went wrong in the calls of a node's program, which the program may have passed over.
fn odd_calls_of(node: &NodeState) -> Vec<(u32, &'static str)> {
    let mut odd = Vec::new();
    for (number, (_, call)) in (1..).zip(node.calls()).filter(|(_, (_, call))| call.of_program().is_some()) {
        if call.error.is_some() {
            // One that is followed by others has most likely been tried again.
            if number == node.call_count && node.has_completed() {
                odd.push((number, "failed, and the program went on without it"));
            }
            continue;
        }
        match Stop::of(&call.stop_reason) {
            Stop::TokenLimit | Stop::ContextFull => odd.push((number, "was cut off at a token limit")),
            Stop::Withheld => odd.push((number, "was refused by the model or its filter")),
            Stop::Finished | Stop::BrokenOff => {}
        }
    }
    odd
}

/// The causes of a run's failure, earliest first. A failure blocks the nodes after it, so in a run of our own no failed
/// node is the result of another, except within a `foreach`.
fn causes_of(state: &RunState, order: &[NodeIndex]) -> Vec<Cause> {
    let mut failures: Vec<_> = order.iter().filter_map(|&node| cause_at(state, node)).collect();
    failures.sort_by_key(|failure| state.nodes[failure.node].ended_at());

    let mut causes = Vec::new();
    let mut worker_errors = HashSet::new();
    for failure in failures {
        let plan = &state.nodes[failure.node].plan;
        // A `foreach` fails because its workers did, so they are the causes. A `workflow://` node stays a cause, since
        // its workers are in another run.
        if failure.kind == FailureKind::Items && !plan.agent.starts_with("workflow") {
            continue;
        }
        // The workers of one `foreach` that fail with the same message are one cause.
        if let Some(splitter) = plan.splitter_of_worker() {
            let is_new = worker_errors.insert((splitter, failure.report.error_message.clone()));
            if !is_new {
                continue;
            }
        }
        causes.push(failure);
    }
    causes
}

/// The ids of those nodes that never ran, because of a failure or a spent budget.
fn held_up_among(state: &RunState, nodes: &[NodeIndex]) -> Vec<String> {
    let mut ids = Vec::new();
    for &index in nodes {
        let node = &state.nodes[index];
        if matches!(node.ending(), Some(Ending::Blocked(_) | Ending::Skipped(Skip::OverBudget))) {
            ids.push(node.plan.id.clone());
        }
    }
    ids
}

fn has_stopped_early(status: RunStatus) -> bool {
    matches!(status, RunStatus::Failed | RunStatus::OverBudget | RunStatus::Cancelled | RunStatus::Interrupted)
}

/// Writes the recommendations for one run. Each ends with a command to run.
struct Adviser<'a> {
    info: &'a RunInfo,
    state: &'a RunState,
    run_name: String,
    resume_command: String,
}

impl<'a> Adviser<'a> {
    fn new(info: &'a RunInfo, state: &'a RunState) -> Self {
        let run_name = info.name();
        let resume_command = match info.parent {
            // A nested run is resumed with its parent.
            Some(parent) => format!("binex resume {parent}"),
            None => format!("binex resume {run_name}"),
        };
        Self { info, state, run_name, resume_command }
    }

    fn on_causes(&self, causes: &[Cause]) -> Vec<String> {
        let mut recommendations = Vec::new();
        let mut advised_splitters = HashSet::new();
        for cause in causes.iter().take(MAX_EXPLAINED) {
            // One command runs all the failed workers of a `foreach` again.
            if let Some(splitter) = self.state.nodes[cause.node].plan.splitter_of_worker() {
                let is_new = advised_splitters.insert(splitter);
                if !is_new {
                    continue;
                }
            }
            recommendations.push(self.on_cause(cause));
            if let Some(call) = cause.report.call {
                let id = &cause.report.node_id;
                recommendations.push(format!("See the last call of `{id}`: {}", self.call_command(id, call)));
            }
        }
        recommendations
    }

    fn on_cause(&self, cause: &Cause) -> String {
        let id = &cause.report.node_id;
        if self.info.is_trace() {
            return format!("`{id}` failed. See its span: {}", self.trace_command(id));
        }
        let advice = advice_for(cause.kind);
        if self.state.is_tolerated(&self.state.nodes[cause.node]) {
            format!("`{id}` {advice}: binex replay {} --from {}", self.run_name, shell_quoted(id))
        } else {
            format!("`{id}` {advice}: {}", self.resume_command)
        }
    }

    fn on_status(&self, causes: &[Cause]) -> Option<String> {
        let resume = &self.resume_command;
        match self.state.progress.status {
            RunStatus::OverBudget => {
                Some(format!("The run's budget is spent. Raise `budget.max_cost`, then: {resume}"))
            }
            RunStatus::Cancelled => Some(format!("The run was cancelled. To finish it: {resume}")),
            RunStatus::Interrupted => Some(format!("The run is interrupted. To carry on: {resume}")),
            RunStatus::Waiting => {
                Some(format!("The run waits for a person. To answer: binex attach {}", self.run_name))
            }
            RunStatus::Failed if causes.is_empty() => {
                let reason = self.state.progress.reason.as_ref()?;
                Some(format!("{reason}. To go on: {resume}"))
            }
            RunStatus::Failed | RunStatus::Running | RunStatus::Completed | RunStatus::Partial => None,
        }
    }

    fn on_odd_calls(&self) -> Vec<String> {
        let mut recommendations = Vec::new();
        for node in &self.state.nodes {
            let id = &node.plan.id;
            for (call, what) in odd_calls_of(node) {
                recommendations.push(format!("Call {call} of `{id}` {what}. See it: {}", self.call_command(id, call)));
            }
        }
        recommendations.truncate(MAX_EXPLAINED);
        recommendations
    }

    fn call_command(&self, node_id: &str, call: u32) -> String {
        format!("binex debug {} --node {} --call {call}", self.run_name, shell_quoted(node_id))
    }

    fn on_slow_node(&self, slow: &api::LatencyAnomaly) -> String {
        let id = &slow.node_id;
        format!("`{id}` took {} times the median. See its attempts: {}", slow.ratio, self.trace_command(id))
    }

    fn trace_command(&self, node_id: &str) -> String {
        format!("binex trace node {} {}", self.run_name, shell_quoted(node_id))
    }
}

fn shell_quoted(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or_default()
}

/// The words between a failed node's id and the command to run.
fn advice_for(kind: FailureKind) -> &'static str {
    match kind {
        FailureKind::Timeout => "ran out of time. Raise its `deadline_ms` or give it less to do, then",
        FailureKind::RateLimit => "was rate limited. Lower `concurrency` or add `fallbacks`, then",
        FailureKind::Auth => "has no valid key. Set it in the project's .env, then",
        FailureKind::NoCredit => "has an account with no credit. Top it up or add `fallbacks`, then",
        FailureKind::ContextOverflow => "is too long for its model. Give it less, or a larger model, then",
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

fn slow_nodes(state: &RunState) -> Vec<api::LatencyAnomaly> {
    let mut timed = Vec::new();
    for node in &state.nodes {
        let latency_ms = node.latency().as_millis() as u64;
        // A node that asked a question is left out, because the time that a person takes is no latency.
        if node.last_question.is_none() && latency_ms > 0 {
            timed.push((&node.plan.id, latency_ms));
        }
    }
    if timed.len() < 2 {
        return Vec::new();
    }
    let median_ms = median(timed.iter().map(|&(_, latency_ms)| latency_ms).collect());
    let mut slow = Vec::new();
    for (id, latency_ms) in timed {
        let ratio = latency_ms as f64 / median_ms;
        if ratio > SLOW_RATIO {
            let to_one_decimal = (ratio * 10.0).round() / 10.0;
            slow.push(api::LatencyAnomaly { node_id: id.clone(), latency_ms, median_ms, ratio: to_one_decimal });
        }
    }
    slow
}

/// There must be at least one value.
fn median(mut values: Vec<u64>) -> f64 {
    values.sort_unstable();
    let lower = values[(values.len() - 1) / 2];
    let upper = values[values.len() / 2];
    (lower + upper) as f64 / 2.0
}
