//! An attempt's way into the run's workspace, and out of it.

use std::path::Path;

use super::attempt::Attempt;
use crate::adapters::Call;
use crate::model::{Failure, Note};
use crate::project::{Seed, unusable_workspace};
use crate::workflow::{Access, WorkspaceSource};

/// How a writer's attempt has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Leaving {
    Finished,
    /// It goes on later, as after a question.
    Paused,
    Failed,
}

impl Attempt {
    /// For a writer, gives the message of its commit.
    pub(super) async fn enter_workspace(&self, call: &mut Call) -> Result<Option<String>, Failure> {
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

    pub(super) async fn leave_workspace(&self, call: &Call, message: &str, leaving: Leaving) -> Result<(), Failure> {
        let Some(root) = &call.workspace else { return Ok(()) };
        let message = (leaving == Leaving::Finished).then_some(message);
        if let Some(commit) = call.scope.workspace.leave(root, message, &call.scope.env).await? {
            call.host.note(Note::Committed(commit));
        }
        Ok(())
    }
}
