//! An attempt's way into the run's workspace, and out of it.

use std::path::Path;

use super::parts::{Attempt, Outcome};
use crate::adapters::{Call, Reporter};
use crate::model::{EarlierWorkspace, Failure, Note};
use crate::project::{Changes, Role, Seed, Visit, unusable_workspace};
use crate::workflow::{Access, BuiltIn, Node, ToolKind, WorkspaceSource};

/// How many of the files that were left out a notice names.
const MAX_NAMED: usize = 100;

impl Attempt {
    /// Makes the workspace if this is the first node to use it. `None` for a node that does not use it.
    pub(super) async fn enter_workspace(&self, call: &mut Call) -> Result<Option<Visit>, Failure> {
        let Some(access) = self.spec().workspace else { return Ok(None) };
        // Boxed, since making a workspace would make every attempt's task large.
        let visit = Box::pin(self.open_and_enter(access, call)).await?;
        call.workspace = Some(visit.folder.clone());
        Ok(Some(visit))
    }

    async fn open_and_enter(&self, access: Access, call: &Call) -> Result<Visit, Failure> {
        let resources = &call.host.resources;
        let root = self.context.shared.workspace_of(call.request.run);
        let left_out = resources.workspace.open(&root, self.seed(&root)?, &resources.env, &resources.secrets).await?;
        if !left_out.is_empty() {
            let (named, rest) = left_out.split_at(left_out.len().min(MAX_NAMED));
            let more = if rest.is_empty() { String::new() } else { format!(", and {} more", rest.len()) };
            call.host.notice(&format!("left out of the workspace: {}{more}", named.join(", ")));
        }
        let role = match access {
            Access::Write => Role::Writer { commit_message: commit_message(call) },
            Access::Read if runs_code(self.spec()) => Role::ReaderWithCode,
            Access::Read => Role::Reader,
        };
        resources.workspace.enter(role).await
    }

    /// What the workspace at `root` is made from, if it is not there yet.
    fn seed(&self, root: &Path) -> Result<Seed<'_>, Failure> {
        let scope = &self.context.scope;
        if let Some(EarlierWorkspace { run, commits }) = &scope.options.workspace.earlier {
            let earlier_root = self.context.shared.workspace_of(*run);
            if earlier_root.exists() {
                return Ok(Seed::Replay(earlier_root, commits));
            }
            if !commits.is_empty() && !root.exists() {
                return Err(unusable_workspace(format!("that of {run} has been cleaned away; start a new run")));
            }
        }
        let folder = scope.options.workspace.folder.as_deref();
        Ok(match &scope.workflow.workspace {
            Some(WorkspaceSource::Copy(path)) => Seed::Copy(folder.unwrap_or(Path::new(path))),
            Some(WorkspaceSource::Git { path, reference }) => {
                Seed::Clone(folder.and_then(Path::to_str).unwrap_or(path), reference.as_deref())
            }
            Some(WorkspaceSource::Empty) | None => Seed::Empty,
        })
    }

    /// Commits the changes of an attempt that has finished, and rolls back those of any other.
    pub(super) async fn leave_workspace(
        &self,
        visit: &Visit,
        outcome: Result<Outcome, Failure>,
    ) -> Result<Outcome, Failure> {
        let Ok(Outcome::Outputs(outputs)) = outcome else {
            Box::pin(visit.leave(Changes::RollBack)).await?;
            return outcome;
        };
        match Box::pin(visit.leave(Changes::Commit)).await {
            Ok(commit) => {
                if let Some(commit) = commit {
                    self.reporter.note(Note::Committed(commit));
                }
                Ok(Outcome::Outputs(outputs))
            }
            // As refused output, work that conflicts with another writer's is done anew on a resume.
            Err(failure) => Ok(Outcome::Refused(outputs, failure)),
        }
    }
}

/// The message tells one piece of work from every other. A worker's id has an item's key in it, which may be any text.
fn commit_message(call: &Call) -> String {
    let mut id = String::new();
    for character in call.host.hide(&call.request.id).chars() {
        if character.is_control() {
            id.extend(character.escape_default());
        } else {
            id.push(character);
        }
    }
    format!("node: {id}\n\npass {}", call.request.pass + 1)
}

/// Whether the node gives the workspace's folder to a program.
fn runs_code(node: &Node) -> bool {
    node.agent.is_program()
        || node.tools().iter().any(|tool| matches!(tool.kind, ToolKind::BuiltIn(BuiltIn::ShellCommand)))
}
