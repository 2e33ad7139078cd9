//! Stands in for models and remote agents in an offline evaluation, with the replies of a baseline.

use async_trait::async_trait;

use super::{Adapter, Call, Reply, a2a};
use crate::model::{Failure, FailureKind, Mode, Question, QuestionKind, Request};

use crate::workflow::{Access, Node};

pub(super) struct RecordedAdapter;

#[async_trait]
impl Adapter for RecordedAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let (scope, node) = (&call.scope, call.node());
        let stale =
            |why: String| Failure::new(FailureKind::Config, format!("{why}; run the suite online, and bless it"));
        let reads_files = |other: &&Node| other.workspace.is_some() && !other.agent.reaches_a_model();
        if let Some(reader) =
            scope.workflow.nodes.iter().find(reads_files).filter(|_| node.workspace == Some(Access::Write))
        {
            let message = format!(
                "a baseline does not hold the files that it wrote, which `{}` may read; run the suite online",
                reader.id
            );
            return Err(Failure::new(FailureKind::Config, message));
        }
        let passes =
            if let Mode::PlayBack(recordings) = &scope.options.mode { recordings.get(call.id()) } else { None };
        let recording = passes.and_then(|passes| passes.iter().find(|recording| recording.pass == call.context.pass));
        let recording = recording.ok_or_else(|| stale(format!("the baseline has no reply for `{}`", call.id())))?;
        let received = call.regular_and_fed().0.iter().map(|artifact| (artifact.kind.as_str(), &artifact.content));
        let changed = Request::new(&scope.definition_of(node), received).changes_from(&recording.request);
        if !changed.is_empty() {
            return Err(stale(format!(
                "the request of `{}` has changed, in its {}",
                call.id(),
                changed.join(" and its ")
            )));
        }
        if let Some(text) = recording.question.as_deref().map(|text| call.host.hide(text)) {
            let mut context = Vec::new();
            for output in a2a::store_attachments(call, recording.outputs.clone()).await? {
                context.push((call.host.hide(&output.kind), call.host.keep(output.content).await?));
            }
            return Ok(Reply::Ask(Question { kind: QuestionKind::Approval, text, context, continuation: None }));
        }
        Ok(Reply::Outputs(a2a::store_attachments(call, recording.outputs.clone()).await?))
    }
}
