//! What one attempt at a node is to do, as plain data.
//!
//! References have been filled in and secrets opened, so a request is never stored or shown.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::model::{Answer, ArtifactId, BaselineTape, CallChanges, Continuation, Json, Note, RunId, Tape};
use crate::workflow::{Access, Agent, McpServer, OnTimeout, OutputSchema, RetryPolicy};

#[derive(Serialize, Deserialize)]
pub(crate) struct AttemptRequest {
    pub(crate) run: RunId,
    /// The run that this one resumes, through any number of resumes, or else itself.
    pub(crate) first_run: RunId,
    /// The id of the node, or for an item of a `foreach`, of its worker.
    pub(crate) id: String,
    /// From 1, over all passes.
    pub(crate) number: usize,
    /// The pass of the node's loop, from 0.
    pub(crate) pass: u32,
    /// How many attempts have failed in this pass.
    pub(crate) earlier_failures: u32,
    pub(crate) node: NodeSettings,
    pub(crate) system_prompt: Option<String>,
    pub(crate) inputs: IndexMap<String, Json>,
    /// What the node receives from others, and then its feedback.
    pub(crate) artifacts: Vec<InputArtifact>,
    /// The finished work to carry on from.
    pub(crate) checkpoints: Vec<Note>,
    pub(crate) tape: Tape,
    /// In an offline evaluation: all the replies that the node's code may get.
    pub(crate) baseline: Option<BaselineTape>,
    /// Why the attempt asked its question, if it has asked one.
    pub(crate) continuation: Option<Continuation>,
    pub(crate) answered: Option<Answered>,
    /// For a `wait://` node: whether its wait is over, and the signal that it has got.
    pub(crate) has_waited: bool,
    pub(crate) signal: Option<Json>,
}

/// What the workflow and the run's options say about how the node's agent is called.
#[derive(Serialize, Deserialize)]
pub(crate) struct NodeSettings {
    /// The node's id in its workflow, which all the workers of a `foreach` share.
    pub(crate) id: String,
    pub(crate) uri: String,
    pub(crate) agent: Agent,
    pub(crate) schema: Option<Arc<OutputSchema>>,
    pub(crate) retry: RetryPolicy,
    pub(crate) deadline: Option<Duration>,
    pub(crate) heartbeat: Option<Duration>,
    pub(crate) on_timeout: OnTimeout,
    pub(crate) workspace: Option<Access>,
    pub(crate) mcp_servers: Arc<BTreeMap<String, McpServer>>,
    /// Whether another node receives the output, in this run or in the one above.
    pub(crate) is_output_passed_on: bool,
    /// Whether other attempts will send the same system prompt: the other workers of a `foreach`, or a loop's next pass.
    pub(crate) is_prompt_repeated: bool,
    pub(crate) stream: bool,
    pub(crate) no_fallback: bool,
    pub(crate) records_calls: bool,
    /// What a replay changes in all the calls that the node's code makes.
    pub(crate) call_changes: Option<Arc<CallChanges>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct InputArtifact {
    pub(crate) id: ArtifactId,
    /// The id of the node that gave it.
    pub(crate) producer: String,
    pub(crate) kind: String,
    pub(crate) content: Json,
    pub(crate) partial: bool,
    pub(crate) metadata: Option<Json>,
    /// Whether a loop or a refused attempt has sent it back to the node.
    pub(crate) is_feedback: bool,
    /// Whether a reference has already put it into the prompt or the inputs.
    pub(crate) is_placed: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Answered {
    pub(crate) answer: Answer,
    /// Whether an earlier attempt had this answer, and may have acted on it before a restart cut it off.
    pub(crate) may_have_been_used: bool,
}

impl AttemptRequest {
    /// Names the node's work to a remote agent or a handler. It is the same for every attempt.
    pub(crate) fn task_id(&self) -> String {
        format!("{}_{}", self.run, self.id)
    }

    /// The same after a crash, so that finished work can be recognised. New after a failure, and in each pass of a loop.
    pub(crate) fn work_key(&self) -> String {
        let mut key = if self.pass > 0 { format!("{}@{}", self.task_id(), self.pass + 1) } else { self.task_id() };
        if self.earlier_failures > 0 {
            key += &format!("#{}", self.earlier_failures + 1);
        }
        key
    }

    pub(crate) fn answer(&self) -> Option<&Answer> {
        self.answered.as_ref().map(|answered| &answered.answer)
    }

    /// The artifacts that are not feedback.
    pub(crate) fn received(&self) -> impl Iterator<Item = &InputArtifact> {
        self.artifacts.iter().filter(|artifact| !artifact.is_feedback)
    }

    pub(crate) fn feedback(&self) -> impl Iterator<Item = &InputArtifact> {
        self.artifacts.iter().filter(|artifact| artifact.is_feedback)
    }

    /// Whether the node itself gave this artifact, in an earlier attempt or pass.
    pub(crate) fn is_own(&self, artifact: &InputArtifact) -> bool {
        artifact.producer == self.node.id
    }
}

impl InputArtifact {
    /// A framework's whole state comes beside its answer, and reaches a model only where a reference asks for it.
    pub(super) fn is_framework_state(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.raw() == r#"{"framework_state":true}"#)
    }
}
