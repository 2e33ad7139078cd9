//! An output that waits while its judge has a usage limit. It is a checkpoint, so the agent is not called for it again.

use super::parts::Attempt;
use crate::adapters::{Call, Reporter};
use crate::model::{Effort, Failure, Json, Note, Output, Unjudged};
use crate::workflow::Access;

impl Attempt {
    pub(super) async fn keep_unjudged(
        &self,
        call: &Call,
        outputs: Vec<Output<Json>>,
        effort: Effort,
    ) -> Result<(), Failure> {
        // A graph has yet to add to its thread. It runs again from its last state, which costs nothing.
        if unjudged_in(call).is_some() || call.host.threads.end().is_some() {
            return Ok(());
        }
        let mut workspace = None;
        if self.spec().workspace == Some(Access::Write) {
            workspace = Some(call.host.resources.workspace.save().await?);
        }
        let outputs = self.content.keep_outputs(outputs).await?;
        self.reporter.commit(Note::Unjudged(Box::new(Unjudged { outputs, effort, workspace }))).await;
        Ok(())
    }

    /// Puts the workspace back as it was, too.
    pub(super) async fn take_up(&self, call: &Call, unjudged: &Unjudged) -> Result<Vec<Output<Json>>, Failure> {
        if let Some(commit) = &unjudged.workspace {
            call.host.resources.workspace.restore(commit).await?;
        }
        self.content.adopt_outputs(unjudged.outputs.clone()).await
    }
}

pub(super) fn unjudged_in(call: &Call) -> Option<&Unjudged> {
    for note in &call.request.checkpoints {
        if let Note::Unjudged(unjudged) = note {
            return Some(unjudged);
        }
    }
    None
}
