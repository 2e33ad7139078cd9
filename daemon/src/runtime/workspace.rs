//! An attempt's way into the run's workspace, and out of it.

use std::path::Path;

use super::attempt::Attempt;
use crate::adapters::Call;
use crate::model::{EarlierWorkspace, Failure, Note};
use crate::project::{Changes, Role, Seed, Visit, unusable_workspace};
use crate::workflow::{Access, Agent, BuiltIn, Node, ToolKind, WorkspaceSource};

/// How many of the files that were left out a notice names.
const MAX_NAMED: usize = 100;

/// How an attempt has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Leaving {
    Finished,
    /// It goes on later, as after a question.
    Paused,
    Failed,
}

impl Attempt {
    /// `None` for a node that does not use the workspace.
    pub(super) async fn enter_workspace(&self, call: &mut Call) -> Result<Option<Visit>, Failure> {
        let (Some(access), scope) = (call.node().workspace, &call.scope) else { return Ok(None) };
        let root_of = |run: crate::model::RunId| self.runtime.home.join("workspaces").join(run.to_string());
        let (root, folder) = (root_of(call.run), scope.options.workspace.folder.as_deref());
        let seed = match (&scope.options.workspace.earlier, &scope.workflow.workspace) {
            (Some(EarlierWorkspace { run, commits }), _) if root_of(*run).exists() => {
                Seed::Replay(root_of(*run), commits)
            }
            (Some(EarlierWorkspace { run, commits }), _) if !commits.is_empty() && !root.exists() => {
                return Err(unusable_workspace(format!("that of {run} has been cleaned away; start a new run")));
            }
            (_, Some(WorkspaceSource::Copy(path))) => Seed::Copy(folder.unwrap_or(Path::new(path))),
            (_, Some(WorkspaceSource::Git { path, reference })) => {
                Seed::Clone(folder.and_then(Path::to_str).unwrap_or(path), reference.as_deref())
            }
            (_, Some(WorkspaceSource::Empty) | None) => Seed::Empty,
        };
        let left_out = scope.workspace.open(&root, seed, &scope.env, &scope.secrets).await?;
        if !left_out.is_empty() {
            let (named, rest) = left_out.split_at(left_out.len().min(MAX_NAMED));
            let more = if rest.is_empty() { String::new() } else { format!(", and {} more", rest.len()) };
            call.notice(format!("left out of the workspace: {}{more}", named.join(", ")));
        }
        let role = match access {
            Access::Write => Role::Writer { commit_message: commit_message(call) },
            Access::Read if runs_code(call.node()) => Role::ReaderWithCode,
            Access::Read => Role::Reader,
        };
        let visit = scope.workspace.enter(role).await?;
        call.workspace = Some(visit.folder.clone());
        Ok(Some(visit))
    }

    pub(super) async fn leave_workspace(&self, call: &Call, visit: &Visit, leaving: Leaving) -> Result<(), Failure> {
        let changes = match leaving {
            Leaving::Finished => Changes::Commit,
            Leaving::Paused | Leaving::Failed => Changes::RollBack,
        };
        if let Some(commit) = visit.leave(changes).await? {
            call.host.note(Note::Committed(commit));
        }
        Ok(())
    }
}

/// It tells one piece of work from every other. A worker's id has an item's key in it, which may be any text.
fn commit_message(call: &Call) -> String {
    let mut id = String::new();
    for character in call.scope.secrets.hide(call.id()).chars() {
        if character.is_control() {
            id.extend(character.escape_default());
        } else {
            id.push(character);
        }
    }
    format!("node: {id}\n\npass {}", call.context.pass + 1)
}

/// Whether it gives the workspace's folder to a program.
fn runs_code(node: &Node) -> bool {
    matches!(node.agent, Agent::Python(_))
        || node.tools().iter().any(|tool| matches!(tool.kind, ToolKind::BuiltIn(BuiltIn::ShellCommand)))
}
