//! The stages of an attempt: the cache, the workspace, the agent, the schema, the assertions, and the back edges.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::attempt::{Attempt, fetch_all};
use super::{cache, checks};
use crate::adapters::{Adapter, Call, Reply};
use crate::engine::{Input, Verdict};
use crate::model::{Answer, Context, Failure, FailureKind, Json, Note, Output, Payload, Question, QuestionKind};
use crate::project::{Seed, unusable_workspace};
use crate::workflow::{Access, OutputSchema, WorkspaceSource};

/// The continuation of the question that a loop asks at its limit.
#[derive(Serialize, Deserialize)]
struct AtLimit {
    last_outputs: Vec<Output<Payload>>,
}

impl Attempt {
    /// What the engine is to be told, or `None` if the attempt goes on at the next start.
    pub(super) async fn work(&self, adapter: &dyn Adapter, call: &mut Call) -> Result<Option<Input>, Failure> {
        if let Some(AtLimit { last_outputs }) =
            call.continuation.as_ref().and_then(|json| serde_json::from_str(json.raw()).ok())
        {
            let refusal = Failure::new(
                FailureKind::Rejected,
                "its loop reached `max_iterations`, and the result was not accepted",
            );
            let is_accepted = matches!(call.answer, Some(Answer::Decision { approved: true, .. }));
            return Ok(Some(Input::Produced(
                self.id,
                last_outputs,
                if is_accepted { Verdict::Accepted } else { Verdict::Refused(refusal) },
            )));
        }
        let is_plain = call.splits();
        let key = if is_plain { None } else { cache::key_of(call)? };
        let cached = match &key {
            Some(key) => cache::find(&self.runtime, call, key).await?,
            None => None,
        };
        let key = key.filter(|_| cached.is_none());
        let commit = if is_plain { None } else { self.enter_workspace(call).await? };
        let call = &*call;
        let mut reply = match cached {
            Some(outputs) => Ok(Reply::Outputs(outputs)),
            None => adapter.execute(call).await,
        };
        let misfit = match (&mut reply, &call.node().schema) {
            (Ok(Reply::Outputs(outputs)), Some(schema)) if !is_plain => checks::fit_schema(schema, outputs).err(),
            _ => None,
        };
        if let Some((root, message)) = call.workspace.as_ref().zip(commit) {
            let stands = matches!(reply, Ok(Reply::Outputs(_))) && misfit.is_none();
            let made = call.scope.workspace.leave(root, stands.then_some(&message), &call.scope.env).await;
            made?.into_iter().for_each(|commit| call.host.note(Note::Committed(commit)));
        }
        let mut outputs = match reply? {
            Reply::Outputs(outputs) => outputs,
            Reply::Ask(question) => return Ok(Some(self.ask(question))),
            Reply::Suspended => return Ok(None),
        };
        let refusal = match misfit {
            _ if is_plain => None,
            None => self.check_assertions(call, &outputs).await.err(),
            Some(errors) => {
                outputs.push(Output::new("feedback", Json::of(&OutputSchema::correction(&errors))));
                Some(Failure::new(
                    FailureKind::Schema,
                    format!("the output does not fit `output_schema`: {}", errors.join("; ")),
                ))
            }
        };
        let outputs = self.seal(outputs).await?;
        if let Some(failure) = refusal {
            return Ok(Some(Input::Produced(self.id, outputs, Verdict::Refused(self.presentable(failure)))));
        }
        if let Some(key) = key {
            cache::keep(&self.runtime, call, &key, &outputs).await?;
        }
        self.follow_back_edges(call, outputs).await.map(Some)
    }

    /// For a writer, gives the message of its commit.
    async fn enter_workspace(&self, call: &mut Call) -> Result<Option<String>, Failure> {
        let (Some(access), scope) = (call.node().workspace, &call.scope) else { return Ok(None) };
        let root_of = |run: crate::model::RunId| self.runtime.home.join("workspaces").join(run.to_string());
        let (root, folder) = (root_of(call.run), scope.options.workspace_source.as_deref());
        let seed = match (&scope.options.workspace_from, &scope.workflow.workspace) {
            (Some((run, commits)), _) if root_of(*run).exists() => Seed::Replay(root_of(*run), commits),
            (Some((run, commits)), _) if !commits.is_empty() && !root.exists() => {
                return Err(unusable_workspace(format!("that of {run} has been cleaned away; start a new run")));
            }
            (_, Some(WorkspaceSource::Copy(path))) => Seed::Copy(folder.unwrap_or(Path::new(path))),
            (_, Some(WorkspaceSource::Git { path, reference })) => {
                Seed::Clone(folder.and_then(Path::to_str).unwrap_or(path), reference.as_deref())
            }
            _ => Seed::Empty,
        };
        let message =
            (access == Access::Write).then(|| format!("node: {}\n\npass {}", call.id().trim(), call.context.pass + 1));
        scope.workspace.enter(&root, seed, message.as_deref(), &scope.env).await?;
        call.workspace = Some(root);
        Ok(message)
    }

    async fn follow_back_edges(&self, call: &Call, outputs: Vec<Output<Payload>>) -> Result<Input, Failure> {
        for (number, (edge, stored)) in call.node().back_edges.iter().zip(&call.context.subjects).enumerate() {
            let subjects =
                edge.when.subjects().into_iter().zip(stored).map(|(subject, stored)| match subject.node == call.node {
                    true => subject.pick(&outputs, |output| &output.kind).map(|output| output.content.clone()),
                    false => stored.clone(),
                });
            if call.context.repeats == Context::NO_LOOPS
                || !edge.when.holds(&fetch_all(&self.runtime, subjects.collect()).await?)
            {
                continue;
            }
            if call.context.repeats < edge.max_repeats {
                return Ok(Input::Produced(self.id, outputs, Verdict::Repeat(number)));
            }
            let reached = format!("The loop has run {} times, which is its limit.", edge.max_repeats + 1);
            if !edge.is_counted && call.scope.options.is_attended {
                return Ok(self.ask(Question {
                    kind: QuestionKind::Approval,
                    text: format!("{reached} Accept its last result? If not, the node fails."),
                    context: outputs.iter().map(|output| (output.kind.clone(), output.content.clone())).collect(),
                    continuation: Some(Json::of(&AtLimit { last_outputs: outputs })),
                }));
            } else if !edge.is_counted {
                call.notice(format!("{reached} Its last result stands."));
            }
        }
        Ok(Input::Produced(self.id, outputs, Verdict::Accepted))
    }
}
