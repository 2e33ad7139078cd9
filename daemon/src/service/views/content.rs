//! The views that hold content, and so read the store. They block.

use binex_proto::{self as api, Result, name_of};

use super::summaries::{answered, attempt, cost, input_ids, node_summary, run};
use crate::model::{
    Artifact, Ending, Message, NodeIndex, NodeState, Note, Payload, QuestionKind, RunInfo, RunState, Skip, Try,
};
use crate::runtime::RunReader;
use crate::store::Store;

pub(in crate::service) struct Views<'a> {
    store: &'a Store,
    info: &'a RunInfo,
    state: &'a RunState,
}

impl<'a> Views<'a> {
    pub(in crate::service) fn of(reader: &'a RunReader, info: &'a RunInfo, state: &'a RunState) -> Self {
        Self { store: reader.store(), info, state }
    }

    fn content(&self, payload: &Payload) -> Result<api::Json> {
        Ok((&self.store.blobs().shown(payload)?).into())
    }

    pub(in crate::service) fn run(&self) -> Result<api::Run> {
        let questions = self.state.open_questions().map(|question| self.question(question)).collect::<Result<_>>()?;
        let resumed_by = self.store.successor(self.info.id)?.map(|run| run.to_string());
        Ok(api::Run { questions, resumed_by, ..run(self.info, &self.state.progress) })
    }

    pub(in crate::service) fn display(&self, title: &str, content: &Payload) -> Result<api::Display> {
        Ok(api::Display { title: title.to_owned(), text: self.content(content)?.readable().into_owned() })
    }

    pub(in crate::service) fn question(&self, number: usize) -> Result<api::Question> {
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

    pub(in crate::service) fn report(&self, request: &api::ReportRequest) -> Result<api::RunReport> {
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

    pub(in crate::service) fn record(&self, index: NodeIndex) -> Result<api::Record> {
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

    pub(in crate::service) fn artifacts(&self) -> Result<Vec<api::Artifact>> {
        let nodes = self.state.nodes.iter();
        nodes.flat_map(|node| node.all_artifacts().map(move |artifact| self.artifact(node, artifact))).collect()
    }

    pub(in crate::service) fn inputs(&self, node: NodeIndex) -> Result<Vec<api::Artifact>> {
        let all = self.state.artifacts();
        let received = self.state.nodes[node].attempts.last().into_iter().flat_map(|attempt| &attempt.inputs);
        received.filter_map(|id| all.get(id)).map(|&(producer, artifact)| self.artifact(producer, artifact)).collect()
    }

    pub(in crate::service) fn artifact(&self, node: &NodeState, artifact: &Artifact) -> Result<api::Artifact> {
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
