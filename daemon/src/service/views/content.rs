//! The views that hold content, and so read the store. The methods of [`Views`] block.

use binex_proto::{self as api, Result, name_of};
use indexmap::IndexMap;

use super::calls::Calls;
use super::summaries::{answered, attempt, cost, input_ids, last_inputs, last_notes, node_summary, output_ids, run};
use crate::model::{
    Artifact, Ending, Json, Message, NodeIndex, NodeState, Note, Payload, Progress, QuestionKind, RunInfo, RunState,
    Skip, Try,
};
use crate::runtime::RunReader;
use crate::store::Store;

/// Makes the views of one run.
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
        Ok((&self.store.contents().shown(payload)?).into())
    }

    pub(in crate::service) fn run(&self) -> Result<api::Run> {
        let questions = self.state.open_questions().map(|question| self.question(question)).collect::<Result<_>>()?;
        Ok(api::Run { questions, ..run_with_successor(self.store, self.info, &self.state.progress)? })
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
        let mut report = api::RunReport {
            run: Some(self.run()?),
            nodes: self.state.nodes.keys().map(|node| node_summary(self.state, node)).collect(),
            warnings: self.state.warnings.iter().map(ToString::to_string).collect(),
            ..api::RunReport::default()
        };
        if self.info.forked_from.is_some() || self.info.resumed_from.is_some() {
            let reused = report.nodes.iter().filter(|node| node.reused).count() as u32;
            let ran = report.nodes.iter().filter(|node| !node.reused && node.attempts > 0).count() as u32;
            report.cached_nodes = Some(reused);
            report.resumed_nodes = Some(ran);
        }
        if request.with_output {
            let handlers = self
                .state
                .nodes
                .iter()
                .filter(|it| it.plan.run.is_handler() && !it.plan.is_worker() && !it.plan.is_splitter());
            for node in self.state.terminal_nodes().chain(self.nodes_replayed_alone()).chain(handlers) {
                if let Some(artifact) = node.outputs().first() {
                    report.output.insert(node.plan.id.clone(), self.content(&artifact.output.content)?);
                }
            }
        }
        if request.with_result {
            report.result = self.result()?;
        } else if request.with_output {
            report.result = self.named_output()?;
        }
        if request.with_final_artifacts {
            report.final_artifacts = self.final_artifacts()?;
        }
        if request.with_artifacts {
            report.artifacts = self.outputs_of_all_nodes()?;
        }
        Ok(report)
    }

    /// The workflow's `output`, once the run has made it.
    pub(in crate::service) fn named_output(&self) -> Result<Option<api::Json>> {
        self.state.output_node().map_or(Ok(None), |node| self.result_of(node))
    }

    fn result_of(&self, node: &NodeState) -> Result<Option<api::Json>> {
        node.outputs().first().map(|artifact| self.content(&artifact.output.content)).transpose()
    }

    /// The result of the one last node, or an object with that of each.
    fn result(&self) -> Result<Option<api::Json>> {
        let mut last_nodes = self.nodes_replayed_alone();
        if last_nodes.is_empty() {
            last_nodes.extend(self.state.terminal_nodes());
        }
        if let [only] = last_nodes[..] {
            return self.result_of(only);
        }
        let mut results = IndexMap::new();
        for node in last_nodes {
            results.insert(&node.plan.id, self.result_of(node)?);
        }
        Ok(Some((&Json::of(&results)).into()))
    }

    /// A replay of one node leaves out the workflow's last nodes, so the output that is wanted is that node's. For a
    /// pattern these are its steps, and for a `foreach` it is the gatherer.
    fn nodes_replayed_alone(&self) -> Vec<&NodeState> {
        let nodes = &self.state.nodes;
        let Some((_, replayed_id)) = &self.info.forked_from else { return Vec::new() };
        let leaves_nodes_out = nodes.iter().any(|node| node.ending() == Some(&Ending::Skipped(Skip::NotSelected)));
        if !leaves_nodes_out {
            return Vec::new();
        }
        let mut replayed = Vec::new();
        for node in nodes {
            let is_replayed = node.plan.id == *replayed_id || node.plan.group.as_ref() == Some(replayed_id);
            if !is_replayed {
                continue;
            }
            if let Some(gatherer) = node.plan.gatherer_of_splitter()
                && !node.workers.is_empty()
            {
                replayed.push(&nodes[gatherer]);
            } else {
                replayed.push(node);
            }
        }
        replayed
    }

    fn final_artifacts(&self) -> Result<Vec<api::Artifact>> {
        let mut artifacts = Vec::new();
        for node in self.state.terminal_nodes() {
            for artifact in node.outputs() {
                artifacts.push(self.artifact(node, artifact)?);
            }
        }
        Ok(artifacts)
    }

    fn outputs_of_all_nodes(&self) -> Result<Vec<api::NodeArtifact>> {
        let mut outputs = Vec::new();
        for node in &self.state.nodes {
            for Artifact { output, .. } in node.outputs() {
                outputs.push(api::NodeArtifact {
                    node: node.plan.id.clone(),
                    r#type: output.kind.clone(),
                    content: Some(self.content(&output.content)?),
                });
            }
        }
        Ok(outputs)
    }

    pub(in crate::service) fn record(&self, index: NodeIndex, calls: Calls) -> Result<api::Record> {
        let state = self.state;
        let node = &state.nodes[index];
        let summary = node_summary(state, index);
        let costs: Vec<_> = node.costs.iter().map(|&serial| cost(self.info, state, serial)).collect();
        let has_priced_call = costs.iter().any(|call| call.cost.is_some());
        let mut record = api::Record {
            id: state.id.part("rec", index.into()),
            run_id: self.info.name(),
            parent_task_id: self.parent_span_of(node),
            reused_from: node.reused_from.map(|run| run.to_string()),
            iteration: summary.iteration,
            task_id: summary.node_id,
            agent_id: summary.agent_id,
            status: summary.status,
            input_artifact_refs: input_ids(node),
            output_artifact_refs: output_ids(node),
            latency_ms: summary.latency_ms,
            timestamp: node.ended_at().map(Into::into),
            trace_id: state.id.trace_id(),
            error: summary.error,
            error_kind: node.failure().map(|failure| name_of(failure.kind)),
            reason: summary.reason,
            attempts: node.attempts.iter().enumerate().map(|(index, made)| attempt(index, made)).collect(),
            outputs: node.artifacts().iter().map(|artifact| self.artifact(node, artifact)).collect::<Result<_>>()?,
            cost: if has_priced_call { Some(node.spend.known) } else { None },
            costs,
            answers: self.answers_to(index),
            calls: calls.of(node, self.store.contents())?,
            ..api::Record::default()
        };
        self.add_notes_of_all_attempts(&mut record, node)?;
        self.add_notes_of_last_attempt(&mut record, node)?;
        record.model = record.actual_model.clone();
        record.thinking = self.thinking_of(node)?;
        record.prompt = record.messages.as_ref().map(prompt_text);
        Ok(record)
    }

    /// In an imported trace, a node's first dependency is its parent span. Other runs have no such parents.
    fn parent_span_of(&self, node: &NodeState) -> Option<String> {
        if !self.info.is_trace() {
            return None;
        }
        let parent = *node.plan.after.first()?;
        Some(self.state.nodes[parent].plan.id.clone())
    }

    /// The answers that a node's questions got, oldest first.
    fn answers_to(&self, node: NodeIndex) -> Vec<api::Answered> {
        let Some(last) = self.state.nodes[node].last_question else { return Vec::new() };
        let questions = (0..=last).filter(|&question| self.state.questions[question].node == node);
        questions.filter_map(|question| answered(self.state, question)).collect()
    }

    /// Adds the work that counts whichever attempt did it: tool calls, the nested run and the workspace's commit.
    fn add_notes_of_all_attempts(&self, record: &mut api::Record, node: &NodeState) -> Result<()> {
        for note in node.attempts.iter().flat_map(|attempt| &attempt.notes) {
            if let Note::Tool(call) = note {
                record.tool_calls.push(self.content(call)?);
            } else if let Note::Child(run) = note {
                record.child_run_id = Some(run.to_string());
            } else if let Note::Committed(commit) = note {
                record.workspace_commit = Some(commit.clone());
            }
        }
        Ok(())
    }

    /// The thinking that led to the node's result, over the attempts that carried one another on.
    fn thinking_of(&self, node: &NodeState) -> Result<Option<String>> {
        let mut thoughts = Vec::new();
        for note in node.continued_attempts().iter().flat_map(|attempt| &attempt.notes) {
            if let Note::Thinking(thought) = note {
                thoughts.push(self.content(thought)?.readable().into_owned());
            }
        }
        Ok(if thoughts.is_empty() { None } else { Some(thoughts.join("\n\n")) })
    }

    /// Adds how the node's result came about, which only its last attempt can say.
    fn add_notes_of_last_attempt(&self, record: &mut api::Record, node: &NodeState) -> Result<()> {
        for note in last_notes(node) {
            match note {
                Note::CachedFrom(run) => record.cached_from = Some(run.to_string()),
                Note::Prompt(messages) => record.messages = Some(self.content(messages)?),
                Note::Model { requested, actual } => {
                    record.requested_model = Some(requested.to_string());
                    record.actual_model = Some(actual.to_string());
                }
                Note::Tried(Try { agent, error: None, .. }) => record.routed_to = Some(agent.to_string()),
                Note::Trace(event) => record.trace_events.push((&event.shown()).into()),
                Note::Tried(Try { error: Some(_), .. })
                | Note::Cost(_)
                | Note::Call(_)
                | Note::Step(_)
                | Note::Graph(_)
                | Note::ChangedCall(_)
                | Note::Stdin(_)
                | Note::OutputSet
                | Note::Notice(_)
                | Note::Log(_)
                | Note::Turn(_)
                | Note::Thinking(_)
                | Note::Unjudged(_)
                | Note::Tool(_)
                | Note::Child(_)
                | Note::RefusedChild(_)
                | Note::RejectedInside { .. }
                | Note::Committed(_)
                | Note::Display { .. } => {}
            }
        }
        Ok(())
    }

    pub(in crate::service) fn artifacts(&self) -> Result<Vec<api::Artifact>> {
        let mut artifacts = Vec::new();
        for node in &self.state.nodes {
            for artifact in node.all_artifacts() {
                artifacts.push(self.artifact(node, artifact)?);
            }
        }
        Ok(artifacts)
    }

    /// The artifacts that a node's last attempt received.
    pub(in crate::service) fn inputs(&self, node: NodeIndex) -> Result<Vec<api::Artifact>> {
        let by_id = self.state.artifacts();
        let mut inputs = Vec::new();
        for id in last_inputs(&self.state.nodes[node]) {
            if let Some(&(producer, artifact)) = by_id.get(id) {
                inputs.push(self.artifact(producer, artifact)?);
            }
        }
        Ok(inputs)
    }

    pub(in crate::service) fn artifact(&self, node: &NodeState, artifact: &Artifact) -> Result<api::Artifact> {
        let output = &artifact.output;
        let run_id = match node.reused_from {
            Some(earlier_run) => earlier_run.to_string(),
            None => self.info.name(),
        };
        Ok(api::Artifact {
            id: artifact.id.to_string(),
            run_id,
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

/// A run's summary, with the run that has resumed it. This is one small read, so async code may call it.
pub(in crate::service) fn run_with_successor(store: &Store, info: &RunInfo, progress: &Progress) -> Result<api::Run> {
    let resumed_by = store.successor(info.id)?.map(|run| run.to_string());
    Ok(api::Run { resumed_by, ..run(info, progress) })
}

/// Each message under its role. A prompt that is not a list of messages is shown as it is.
fn prompt_text(prompt: &api::Json) -> String {
    let Ok(messages) = serde_json::from_str::<Vec<Message>>(&prompt.text) else {
        return prompt.readable().into_owned();
    };
    let sections: Vec<_> = messages.iter().map(|Message { role, content }| format!("[{role}]\n{content}")).collect();
    sections.join("\n\n")
}
