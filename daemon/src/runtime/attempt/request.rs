//! From the engine's job, which names stored content, to an adapter's call, which holds the content itself.

use std::collections::HashMap;
use std::fs::Permissions;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use tempfile::TempDir;
use tokio::time::Instant;

use super::context::RunContext;
use super::parts::{Attempt, Performer, id_of};
use super::recorded::baseline_tape;
use crate::adapters::{Answered, AttemptRequest, Call, InputArtifact, NodeSettings};
use crate::blocking::blocking;
use crate::engine::{JobInput, Task};
use crate::json::Replacement;
use crate::model::{BinaryEnvelope, Failure, FailureKind, Json, Output, SpecIndex, Subject};
use crate::secrets::Sealed;
use crate::store::StoreError;
use crate::workflow::{Agent, Reference};

/// Where each producer's artifacts stand among those that a node receives.
type ByProducer = HashMap<SpecIndex, Range<usize>>;

impl Attempt {
    /// The call with all that the node receives, and with its prompt and inputs filled in.
    pub(super) async fn call_with_inputs(&mut self) -> Result<Call, Failure> {
        let mut call = self.call_without_inputs()?;
        let spec = self.spec();
        let has_references =
            !matches!(self.job.task, Task::Split) && (spec.system_prompt.is_some() || !spec.inputs.is_empty());
        let mut by_producer = ByProducer::new();
        for (position, input) in std::mem::take(&mut self.job.inputs).into_iter().enumerate() {
            if has_references {
                by_producer.entry(input.producer).or_insert(position..position).end = position + 1;
            }
            call.request.artifacts.push(self.read_input(input).await?);
        }
        for input in std::mem::take(&mut self.job.feedback) {
            call.request.artifacts.push(InputArtifact { is_feedback: true, ..self.read_input(input).await? });
        }
        if has_references {
            self.fill_in_references(&mut call.request, &by_producer, &self.facts().await?)?;
        }
        if let Some(signal) = self.job.signal.take() {
            call.request.signal = Some(self.context.fetch(signal).await?);
        }
        Ok(call)
    }

    /// Enough for an agent to know which of its work is meant.
    pub(super) fn call_without_inputs(&mut self) -> Result<Call, Failure> {
        let mut continuation = None;
        let mut answered = None;
        if let Some(question) = self.job.question.take() {
            continuation = question.continuation;
            if let Some(answer) = &question.answer {
                let answer = self.context.open_answer(answer)?;
                answered = Some(Answered { answer, may_have_been_used: question.is_from_earlier_attempt });
            }
        }
        let request = AttemptRequest {
            run: self.context.run.info().id,
            first_run: self.context.scope.options.first_run.unwrap_or(self.context.run.info().id),
            id: id_of(&self.context, &self.job).to_owned(),
            number: self.job.attempt.number,
            pass: self.job.pass,
            earlier_failures: self.job.earlier_failures,
            node: self.node_settings(),
            system_prompt: None,
            inputs: IndexMap::new(),
            artifacts: Vec::with_capacity(self.job.inputs.len() + self.job.feedback.len()),
            checkpoints: std::mem::take(&mut self.job.checkpoints),
            tape: std::mem::take(&mut self.job.tape),
            baseline: baseline_tape(self),
            continuation,
            answered,
            has_waited: self.job.has_waited,
            signal: None,
        };
        Ok(Call { request, host: self.host(), workspace: None, started: Instant::now() })
    }

    fn node_settings(&self) -> NodeSettings {
        let spec = self.spec();
        let scope = &self.context.scope;
        NodeSettings {
            id: spec.id.clone(),
            uri: spec.uri.clone(),
            agent: spec.agent.clone(),
            schema: spec.schema.clone(),
            retry: spec.retry,
            deadline: self.job.deadline,
            heartbeat: spec.heartbeat,
            on_timeout: spec.on_timeout,
            workspace: spec.workspace,
            mcp_servers: scope.workflow.mcp_servers.clone(),
            is_output_passed_on: spec.has_readers || !scope.options.nesting.callers.is_empty(),
            is_prompt_repeated: spec.repeats_its_prompt(self.job.spec),
            stream: scope.options.stream,
            no_fallback: scope.options.no_fallback,
            records_calls: spec.records_calls,
            call_changes: spec.call_changes.clone(),
        }
    }

    async fn read_input(&mut self, JobInput { producer, artifact }: JobInput) -> Result<InputArtifact, Failure> {
        let Output { kind, content, partial, metadata } = artifact.output;
        let mut content = self.open_input(&self.context.load(content).await?)?;
        if let Agent::Python(_) = self.spec().agent {
            content = self.with_open_copies(content).await?;
        }
        Ok(InputArtifact {
            id: artifact.id,
            producer: self.context.scope.workflow.nodes[producer].id.clone(),
            kind,
            content,
            partial,
            metadata: metadata.map(|sealed| self.open_input(&sealed)).transpose()?,
            is_feedback: false,
            is_placed: false,
        })
    }

    fn open_input(&self, sealed: &Sealed) -> Result<Json, Failure> {
        // A baseline knows its requests with their secrets hidden, and its replies need none of them.
        if let Performer::Recording = self.performer() { Ok(sealed.shown()) } else { self.context.open(sealed) }
    }

    /// Python reads a binary artifact from its path, so a sealed one gets an open copy for as long as the attempt lasts.
    async fn with_open_copies(&mut self, mut content: Json) -> Result<Json, Failure> {
        for BinaryEnvelope { sha256, .. } in BinaryEnvelope::all_in(&content) {
            let context = self.context.clone();
            let name = sha256.clone();
            let Some((folder, path)) = blocking(move || open_copy(&context, &name)).await? else { continue };
            self.open_copies.push(folder);
            content = content.rewritten(|scalar| {
                let is_its_path = scalar.key == Some("path") && scalar.text.ends_with(&sha256);
                if is_its_path { Some(Replacement::Text(path.to_string_lossy().into_owned())) } else { None }
            });
        }
        Ok(content)
    }

    fn fill_in_references(
        &self,
        request: &mut AttemptRequest,
        by_producer: &ByProducer,
        facts: &[(&Reference, Json)],
    ) -> Result<(), Failure> {
        let mut first_problem = None;
        let mut references_seen = 0;
        let mut resolve = |reference: &Reference| {
            if let Some((_, fact)) = facts.iter().find(|(read, _)| *read == reference) {
                return fact.clone();
            }
            let subject = match by_producer.get(&reference.node) {
                Some(positions) => place(reference, &mut request.artifacts[positions.clone()]),
                None if self.job.empty_sources.contains(&reference.node) => Subject::NoOutput,
                None => Subject::Absent,
            };
            references_seen += 1;
            let value = match self.job.task {
                Task::CallForItem { .. } => {
                    self.context.parts.value_in((self.job.spec, references_seen), reference, subject)
                }
                Task::Call | Task::Split | Task::Gather(_) => reference.value_in(&subject),
            };
            match value {
                Ok(value) => value.unwrap_or_else(Json::null),
                Err(problem) => {
                    first_problem.get_or_insert(problem);
                    Json::null()
                }
            }
        };
        let spec = self.spec();
        request.system_prompt = spec.system_prompt.as_ref().map(|prompt| prompt.render(&mut resolve));
        if let Some(changes) = &mut request.node.call_changes
            && changes.system_prompt.is_some()
            && spec.agent.takes_prompt()
        {
            Arc::make_mut(changes).system_prompt.clone_from(&request.system_prompt);
        }
        for (key, value) in &spec.inputs {
            request.inputs.insert(key.clone(), value.render(&mut resolve));
        }
        match first_problem {
            Some(problem) => Err(Failure::new(FailureKind::Input, problem)),
            None => Ok(()),
        }
    }
}

/// The content that a reference picks from one producer's artifacts. That artifact then counts as placed.
fn place(reference: &Reference, artifacts: &mut [InputArtifact]) -> Subject<Json> {
    let picked = reference.pick(artifacts, |artifact| artifact.kind.as_str());
    let id = picked.content().map(|artifact| artifact.id);
    let subject = picked.map(|artifact| artifact.content.clone());
    for artifact in artifacts.iter_mut().filter(|artifact| Some(artifact.id) == id) {
        artifact.is_placed = true;
    }
    subject
}

/// A private folder, and the copy in it. `None` for a file that holds no secret, and so can be read where it is.
fn open_copy(context: &RunContext, sha256: &str) -> Result<Option<(TempDir, PathBuf)>, Failure> {
    if !context.shared.store.blobs().is_sealed(sha256) {
        return Ok(None);
    }
    let bytes = context.read_file(sha256)?;
    let folder =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir().map_err(StoreError::from)?;
    let path = folder.path().join(format!("open-{sha256}"));
    std::fs::write(&path, bytes).map_err(StoreError::from)?;
    Ok(Some((folder, path)))
}
