//! Turns one trace into the events of a run.
//!
//! Each span becomes a node with one attempt, which depends on the node of its parent span. The nodes are in the order
//! in which their spans started, so a span's position in the tree is also its node's index. A model's span gets the
//! notes and the artifact that an `llm://` node has, so that whatever shows the one shows the other.

use serde_json::json;

use super::billing::calls_in;
use super::conventions::{Kind, TOKEN_LIMIT_REASONS};
use super::conversation::{Conversation, Stage, ToolUse};
use super::node_ids::NodeIds;
use super::spans::{Span, Trace};
use super::tool_results::fill_in_results;
use super::tree::Tree;
use crate::config::Config;
use crate::model::{
    Artifact, Change, Cost, Ending, Event, Failure, FailureKind, Json, NodeIndex, Note, Output, Payload, PlannedNode,
    RunId, RunStatus, StoredOutput,
};
use crate::secrets::{Hidden, SealKey, Sealed, Secrets};
use crate::store::Result;

const DROPPED_BY_SENDER: &str = "were dropped by the sender; raise OTEL_ATTRIBUTE_COUNT_LIMIT there";

pub(crate) struct Importer<'a> {
    pub(crate) run: RunId,
    pub(crate) config: &'a Config,
    pub(crate) secrets: &'a Secrets,
    pub(crate) key: &'a SealKey,
    /// Stores content.
    pub(crate) keep: &'a dyn Fn(Sealed) -> Result<Payload>,
}

pub(crate) struct Imported {
    pub(crate) name: Hidden,
    pub(crate) events: Vec<Event>,
    pub(crate) warnings: Vec<String>,
}

impl Importer<'_> {
    /// `is_partial` says that spans are known to be missing.
    pub(crate) fn import(&self, trace: Trace, is_partial: bool) -> Result<Imported> {
        let tree = Tree::of(trace);
        let mut conversations: Vec<_> = tree.spans.iter().map(Conversation::of).collect();
        fill_in_results(&mut conversations);
        let mut costs = vec![None; tree.spans.len()];
        for call in calls_in(&tree) {
            costs[call.position] = Some(call.usage.cost(self.config));
        }

        let started_at = tree.spans.first().map(|span| span.start).unwrap_or_default();
        let mut events = vec![Event(started_at, Change::Planned(self.plans_of(&tree)))];
        let mut artifact_count = 0;
        for (position, (span, conversation)) in tree.spans.iter().zip(conversations).enumerate() {
            let node = NodeIndex::from(position);
            events.push(Event(span.start, Change::AttemptStarted { node, inputs: Vec::new(), feedback_count: 0 }));
            for note in self.notes_of(span, &conversation, costs[position].take())? {
                events.push(Event(span.end, Change::Noted { node, note }));
            }
            let mut artifacts = Vec::new();
            if let Some(output) = self.output_of(span, conversation)? {
                artifacts.push(Artifact { id: self.run.artifact(artifact_count), output });
                artifact_count += 1;
            }
            let ending = self.ending_of(span, artifacts);
            events.push(Event(span.end, Change::NodeEnded { node, ending }));
        }
        let ended_at = tree.spans.iter().map(|span| span.end).max().unwrap_or(started_at);
        let status = if is_partial { RunStatus::Partial } else { status_of(&tree) };
        events.push(Event(ended_at, Change::StatusChanged { status, reason: None }));
        Ok(Imported { name: self.secrets.hide(name_of_trace(&tree)), events, warnings: warnings_about(&tree) })
    }

    fn plans_of(&self, tree: &Tree) -> Vec<PlannedNode> {
        let mut ids = NodeIds::default();
        let mut plans = Vec::new();
        for (span, parent) in tree.spans.iter().zip(&tree.parents) {
            plans.push(PlannedNode {
                id: ids.new_id(&self.secrets.hide(&span.name)),
                agent: self.secrets.hide(&format!("otel://{}", span.scope)),
                after: Vec::from_iter(parent.map(NodeIndex::from)),
                ..PlannedNode::default()
            });
        }
        plans
    }

    fn notes_of(&self, span: &Span, conversation: &Conversation, cost: Option<Cost>) -> Result<Vec<Note>> {
        let mut notes = Vec::new();
        if let Some(prompt) = &conversation.prompt {
            notes.push(Note::Prompt(self.store(prompt)?));
        }
        if let Some(Models { requested, actual }) = Models::of(span) {
            notes.push(Note::Model { requested: self.secrets.hide(&requested), actual: self.secrets.hide(&actual) });
        }
        for ToolUse { call, stage } in &conversation.tool_uses {
            if *stage != Stage::ResultOnly {
                notes.push(Note::Tool(self.store(&Json::of(call))?));
            }
        }
        if let Some(mut cost) = cost {
            cost.model = cost.model.map(|model| self.secrets.hide(&model).into());
            notes.push(Note::Cost(cost));
        }
        if span.dropped_attribute_count > 0 {
            let text = format!("{} attributes of this span {DROPPED_BY_SENDER}", span.dropped_attribute_count);
            notes.push(Note::Log(self.secrets.hide(&text)));
        }
        for exception in span.exceptions() {
            let text = exception.text("exception.stacktrace").map_or(exception.exception_summary(), String::from);
            notes.push(Note::Log(self.secrets.hide(text.trim_end())));
        }
        Ok(notes)
    }

    fn output_of(&self, span: &Span, conversation: Conversation) -> Result<Option<StoredOutput>> {
        let Some(answer) = conversation.answer else { return Ok(None) };
        if span.kind() != Kind::Model {
            return Ok(Some(Output::new("result", self.store(&answer)?)));
        }
        let finish_reason = conversation.finish_reason;
        let models = Models::of(span);
        let metadata = json!({
            "requested_model": models.as_ref().map(|models| &models.requested),
            "actual_model": models.as_ref().map(|models| &models.actual),
            "finish_reason": finish_reason,
        });
        Ok(Some(Output {
            partial: finish_reason.is_some_and(|reason| TOKEN_LIMIT_REASONS.contains(&reason.to_lowercase().as_str())),
            metadata: Some(self.secrets.seal(&Json::of(&metadata), self.key)),
            ..Output::new("llm_response", self.store(&answer)?)
        }))
    }

    fn ending_of(&self, span: &Span, artifacts: Vec<Artifact>) -> Ending {
        let Some(message) = span.failure() else { return Ending::Completed(artifacts) };
        let failure = Failure::new(FailureKind::Exception, message).hidden(self.secrets);
        Ending::Failed { failure, discarded: artifacts }
    }

    fn store(&self, content: &Json) -> Result<Payload> {
        (self.keep)(self.secrets.seal(content, self.key))
    }
}

struct Models {
    requested: String,
    actual: String,
}

impl Models {
    /// As in a native run, a dated version of the requested model does not count as another model.
    fn of(span: &Span) -> Option<Self> {
        let requested = span.model()?;
        let other = span.text(|it| it.served_model).filter(|served| !served.starts_with(&requested));
        Some(Self { actual: other.unwrap_or_else(|| requested.clone()), requested })
    }
}

/// The root decides, since a failure under a root that is fine was dealt with. Without a root, as after a crash,
/// nothing says that the work was finished.
fn status_of(tree: &Tree) -> RunStatus {
    let mut deciding: Vec<_> = tree.roots().filter(|span| span.is_local_root()).collect();
    let mut unless_failed = RunStatus::Completed;
    if deciding.is_empty() {
        deciding = tree.roots().collect();
        unless_failed = RunStatus::Partial;
    }
    if deciding.iter().any(|span| span.failure().is_some()) { RunStatus::Failed } else { unless_failed }
}

fn warnings_about(tree: &Tree) -> Vec<String> {
    let mut warnings = Vec::new();
    let cut_count = tree.spans.iter().filter(|span| span.dropped_attribute_count > 0).count();
    if cut_count > 0 {
        warnings.push(format!("attributes of {cut_count} of the spans {DROPPED_BY_SENDER}"));
    }
    for orphan in tree.roots().filter(|span| !span.is_local_root()) {
        warnings.push(format!("span {} has no parent in the trace, and became a root", orphan.id));
    }
    warnings
}

/// The name of the first root span that has one, or else that of a service.
fn name_of_trace(tree: &Tree) -> &str {
    if let Some(root) = tree.roots().find(|span| !span.name.is_empty()) {
        return &root.name;
    }
    tree.spans.iter().find_map(|span| span.service.as_deref()).unwrap_or("trace")
}
