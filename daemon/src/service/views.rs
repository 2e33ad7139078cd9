//! Stored runs as the API shows them.

use binex_proto::{self as api, NodeStatus, Result, name_of};

use crate::model::{
    Artifact, AskedQuestion, Attempt, AttemptEnd, BilledCall, CostSource, EndStatus, Ending, GivenAnswer, Json,
    Message, NodeIndex, NodeState, Note, Payload, Progress, QuestionKind, RunInfo, RunState, RunStatus, Skip, Try,
    rounded,
};
use crate::runtime::Runtime;
use crate::store::Store;

/// The views that need content.
pub(super) struct Views<'a> {
    store: &'a Store,
    info: &'a RunInfo,
    state: &'a RunState,
}

pub(super) fn run(info: &RunInfo, progress: &Progress) -> api::Run {
    api::Run {
        run_id: info.name(),
        forked_from: info.forked_from.as_ref().map(|(run, _)| run.to_string()),
        forked_at_step: info.forked_from.as_ref().map(|(_, node)| node.clone()),
        resumed_from: info.resumed_from.map(|run| run.to_string()),
        eval_suite_id: info.eval.as_ref().map(|(suite, _)| suite.clone()),
        eval_case_id: info.eval.as_ref().map(|(_, case)| case.clone()),
        source: info.source.map(name_of),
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

pub(super) fn node_summary(state: &RunState, index: NodeIndex) -> api::NodeSummary {
    let node = &state.nodes[index];
    let reason = match node.ending() {
        Some(Ending::Blocked(by)) => Some(format!("`{}` failed", state.nodes[*by].plan.id)),
        Some(Ending::Skipped(Skip::ConditionFalse)) => Some("its `when` is false".into()),
        Some(Ending::Skipped(Skip::DependenciesSkipped)) => Some("all that it depends on was skipped".into()),
        Some(Ending::Skipped(Skip::AfterRejection)) => Some("it follows an approval that was rejected".into()),
        Some(Ending::Skipped(Skip::Inside)) => Some("the last nodes of its workflow were skipped".into()),
        Some(Ending::Skipped(Skip::OverBudget)) => Some("the run's budget is spent".into()),
        Some(Ending::Skipped(Skip::NotSelected)) => Some("the replay left it out; `binex resume` runs it".into()),
        _ => None,
    };
    api::NodeSummary {
        node_id: node.plan.id.clone(),
        agent_id: node.plan.agent.to_string(),
        status: crate::analysis::node_status(state, node).into(),
        reused: node.reused_from.is_some(),
        iteration: node.pass + 1,
        cached: node
            .attempts
            .last()
            .is_some_and(|last| last.notes.iter().any(|note| matches!(note, Note::CachedFrom(_)))),
        attempts: node.attempts.len() as u32,
        latency_ms: node.latency().as_millis() as u64,
        cost: Some(node.spend.known).filter(|&known| known > 0.0),
        unpriced_calls: node.spend.unpriced_calls,
        error: node.failure().map(|failure| failure.message.to_string()),
        reason,
    }
}

pub(super) fn answered(state: &RunState, question: usize) -> Option<api::Answered> {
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

pub(super) fn span(attempt: &Attempt) -> api::Span {
    let status = match attempt.end.as_ref().map(|(_, end)| end) {
        None => NodeStatus::Running,
        Some(AttemptEnd::Completed) => NodeStatus::Completed,
        Some(AttemptEnd::Failed(failure)) => EndStatus::of_failure(failure).into(),
        Some(AttemptEnd::Interrupted { .. }) => NodeStatus::Interrupted,
        Some(AttemptEnd::Cancelled) => NodeStatus::Cancelled,
    };
    api::Span {
        status: status.into(),
        started_at: Some(attempt.started_at.into()),
        ended_at: attempt.end.as_ref().map(|&(at, _)| at.into()),
    }
}

fn attempt(index: usize, attempt: &Attempt) -> api::Attempt {
    let api::Span { status, started_at, ended_at } = span(attempt);
    let log = attempt.notes.iter().filter_map(|note| match note {
        Note::Log(line) | Note::Notice(line) => Some(line.to_string()),
        _ => None,
    });
    api::Attempt {
        number: index as u32 + 1,
        iteration: attempt.pass + 1,
        status,
        started_at,
        ended_at,
        latency_ms: attempt.latency().as_millis() as u64,
        error: attempt.failure().map(|failure| failure.message.to_string()),
        log: log.collect(),
        tries: attempt
            .notes
            .iter()
            .filter_map(|note| match note {
                Note::Tried(Try { agent, endpoint, error, .. }) => Some(api::Try {
                    agent: agent.to_string(),
                    endpoint: endpoint.to_string(),
                    error: error.as_deref().map(String::from),
                }),
                _ => None,
            })
            .collect(),
    }
}

pub(super) fn cost(info: &RunInfo, state: &RunState, serial: usize) -> api::Cost {
    let BilledCall { node, at, cost } = &state.costs[serial];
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
    }
}

impl<'a> Views<'a> {
    pub(super) fn of(runtime: &'a Runtime, info: &'a RunInfo, state: &'a RunState) -> Self {
        Self { store: &runtime.store, info, state }
    }

    fn content(&self, payload: &Payload) -> Result<api::Json> {
        Ok((&self.store.blobs().shown(payload)?).into())
    }

    pub(super) fn run(&self) -> Result<api::Run> {
        let questions = self.state.open_questions().map(|question| self.question(question)).collect::<Result<_>>()?;
        let resumed_by = self.store.successor(self.info.id)?.map(|run| run.to_string());
        Ok(api::Run { questions, resumed_by, ..run(self.info, &self.state.progress) })
    }

    pub(super) fn display(&self, title: &str, content: &Payload) -> Result<api::Display> {
        Ok(api::Display { title: title.to_owned(), text: self.content(content)?.readable().into_owned() })
    }

    pub(super) fn question(&self, number: usize) -> Result<api::Question> {
        let asked = &self.state.questions[number];
        let kind = match asked.question.kind {
            QuestionKind::Input => api::QuestionKind::Input,
            QuestionKind::Approval => api::QuestionKind::Approval,
        };
        let context = asked.question.context.iter().map(|(label, content)| self.display(label, content));
        Ok(api::Question {
            id: self.state.question_id(number),
            node: self.state.nodes[asked.node].plan.id.clone(),
            kind: kind.into(),
            text: asked.question.text.to_string(),
            context: context.collect::<Result<_>>()?,
        })
    }

    pub(super) fn report(&self, request: &api::ReportRequest) -> Result<api::RunReport> {
        let api::ReportRequest { with_output, with_artifacts, with_final_artifacts, .. } = *request;
        let mut report = api::RunReport {
            run: Some(self.run()?),
            nodes: self.state.nodes.keys().map(|node| node_summary(self.state, node)).collect(),
            warnings: self.state.warnings.iter().map(ToString::to_string).collect(),
            ..api::RunReport::default()
        };
        if self.info.forked_from.is_some() || self.info.resumed_from.is_some() {
            let reused = report.nodes.iter().filter(|node| node.reused).count() as u32;
            let ran = report.nodes.iter().filter(|node| !node.reused && node.attempts > 0).count() as u32;
            (report.cached_nodes, report.resumed_nodes) = (Some(reused), Some(ran));
        }
        // A replay of one node leaves out the last ones, and it is that node's output that is wanted.
        let is_replayed = |node: &&NodeState| {
            self.info
                .forked_from
                .as_ref()
                .is_some_and(|(_, from)| *from == node.plan.id || Some(from) == node.plan.group.as_ref())
        };
        let is_cut_short =
            self.state.nodes.iter().any(|node| node.ending() == Some(&Ending::Skipped(Skip::NotSelected)));
        let replayed = self.state.nodes.iter().filter(|node| is_cut_short && is_replayed(node));
        let replayed = replayed.map(|node| match node.plan.gatherer_of_splitter() {
            Some(gatherer) if !node.workers.is_empty() => &self.state.nodes[gatherer],
            Some(_) | None => node,
        });
        for node in self.state.terminal_nodes().chain(replayed).filter(|_| with_output) {
            if let Some(artifact) = node.outputs().first() {
                report.output.insert(node.plan.id.clone(), self.content(&artifact.output.content)?);
            }
        }
        for node in self.state.terminal_nodes().filter(|_| with_final_artifacts) {
            for artifact in node.outputs() {
                report.final_artifacts.push(self.artifact(node, artifact)?);
            }
        }
        for node in self.state.nodes.iter().filter(|_| with_artifacts) {
            for output in node.outputs().iter().map(|artifact| &artifact.output) {
                let content = Some(self.content(&output.content)?);
                report.artifacts.push(api::NodeArtifact {
                    node: node.plan.id.clone(),
                    r#type: output.kind.clone(),
                    content,
                });
            }
        }
        Ok(report)
    }

    pub(super) fn record(&self, index: NodeIndex) -> Result<api::Record> {
        let (state, node) = (self.state, &self.state.nodes[index]);
        let summary = node_summary(state, index);
        let costs: Vec<_> = node.costs.iter().map(|&serial| cost(self.info, state, serial)).collect();
        let questions = (0..node.last_question.map_or(0, |last| last + 1))
            .filter(|&question| state.questions[question].node == index);
        let mut record = api::Record {
            id: state.id.part("rec", index.into()),
            run_id: self.info.name(),
            parent_task_id: node
                .plan
                .after
                .first()
                .filter(|_| self.info.is_trace())
                .map(|&parent| state.nodes[parent].plan.id.clone()),
            reused_from: node.reused_from.map(|run| run.to_string()),
            iteration: summary.iteration,
            task_id: summary.node_id,
            agent_id: summary.agent_id,
            status: summary.status,
            input_artifact_refs: input_ids(node),
            output_artifact_refs: node.outputs().iter().map(|artifact| artifact.id.to_string()).collect(),
            latency_ms: summary.latency_ms,
            timestamp: node.ended_at().map(Into::into),
            trace_id: state.id.trace_id(),
            error: summary.error,
            error_kind: node.failure().map(|failure| name_of(failure.kind)),
            reason: summary.reason,
            attempts: node.attempts.iter().enumerate().map(|(index, made)| attempt(index, made)).collect(),
            outputs: node.artifacts().iter().map(|artifact| self.artifact(node, artifact)).collect::<Result<_>>()?,
            cost: costs.iter().any(|cost| cost.cost.is_some()).then_some(node.spend.known),
            costs,
            answers: questions.filter_map(|question| answered(state, question)).collect(),
            ..api::Record::default()
        };
        for note in node.attempts.iter().flat_map(|attempt| &attempt.notes) {
            match note {
                Note::Tool(call) => record.tool_calls.push(self.content(call)?),
                Note::Child(run) => record.child_run_id = Some(run.to_string()),
                Note::Committed(commit) => record.workspace_commit = Some(commit.clone()),
                _ => {}
            }
        }
        for note in node.attempts.last().into_iter().flat_map(|attempt| &attempt.notes) {
            match note {
                Note::CachedFrom(run) => record.cached_from = Some(run.to_string()),
                Note::Prompt(messages) => record.messages = Some(self.content(messages)?),
                Note::Model { requested, actual } => {
                    record.requested_model = Some(requested.to_string());
                    record.actual_model = Some(actual.to_string());
                }
                Note::Tried(Try { agent, error: None, .. }) => record.routed_to = Some(agent.to_string()),
                Note::Trace(event) => record.trace_events.push((&event.shown()).into()),
                _ => {}
            }
        }
        record.model = record.actual_model.clone();
        record.prompt = record
            .messages
            .as_ref()
            .map(|messages| prompt_text(messages).unwrap_or_else(|| messages.readable().into_owned()));
        Ok(record)
    }

    pub(super) fn artifacts(&self) -> Result<Vec<api::Artifact>> {
        let nodes = self.state.nodes.iter();
        nodes.flat_map(|node| node.all_artifacts().map(move |artifact| self.artifact(node, artifact))).collect()
    }

    pub(super) fn inputs(&self, node: NodeIndex) -> Result<Vec<api::Artifact>> {
        let all = self.state.artifacts();
        let received = self.state.nodes[node].attempts.last().into_iter().flat_map(|attempt| &attempt.inputs);
        received.filter_map(|id| all.get(id)).map(|&(producer, artifact)| self.artifact(producer, artifact)).collect()
    }

    pub(super) fn artifact(&self, node: &NodeState, artifact: &Artifact) -> Result<api::Artifact> {
        let output = &artifact.output;
        Ok(api::Artifact {
            id: artifact.id.to_string(),
            run_id: node.reused_from.map_or_else(|| self.info.name(), |run| run.to_string()),
            r#type: output.kind.clone(),
            content: Some(self.content(&output.content)?),
            status: if output.partial { "partial" } else { "complete" }.into(),
            lineage: Some(api::Lineage {
                produced_by: node.plan.id.clone(),
                derived_from: node.inputs_of(artifact.id).iter().map(ToString::to_string).collect(),
            }),
            metadata: output.metadata.as_ref().map(|sealed| (&sealed.shown()).into()),
            created_at: node.ended_at().map(Into::into),
        })
    }
}

pub(super) fn input_ids(node: &NodeState) -> Vec<String> {
    node.attempts.last().into_iter().flat_map(|attempt| &attempt.inputs).map(ToString::to_string).collect()
}

fn prompt_text(messages: &api::Json) -> Option<String> {
    let messages: Vec<Message> = serde_json::from_str(&messages.text).ok()?;
    Some(
        messages
            .iter()
            .map(|Message { role, content }| format!("[{role}]\n{content}"))
            .collect::<Vec<_>>()
            .join("\n\n"),
    )
}

impl From<&Json> for api::Json {
    fn from(json: &Json) -> Self {
        Self { text: json.raw().to_owned() }
    }
}

impl From<RunStatus> for api::RunStatus {
    fn from(status: RunStatus) -> Self {
        match status {
            RunStatus::Running => Self::Running,
            RunStatus::Waiting => Self::Waiting,
            RunStatus::Interrupted => Self::Interrupted,
            RunStatus::Completed => Self::Completed,
            RunStatus::Failed => Self::Failed,
            RunStatus::OverBudget => Self::OverBudget,
            RunStatus::Cancelled => Self::Cancelled,
            RunStatus::Partial => Self::Partial,
        }
    }
}
