//! A loaded workflow with all that running it takes. It holds secrets, and lives in memory only.

use std::sync::{Arc, OnceLock};

use super::mailbox::RecoveryInputs;
use super::nested_summary::NestedSummaries;
use crate::adapters::Resources;
use crate::model::{Mode, RunOptions, SpecIndex};
use crate::secrets::{Unopened, is_credential, marker};
use crate::workflow::{Node, Workflow};

pub(crate) struct Scope {
    pub(crate) workflow: Arc<Workflow>,
    pub(crate) resources: Arc<Resources>,
    pub(super) options: RunOptions,
    pub(super) nested: NestedSummaries,
    /// False for a run that was started in format 1, or under another key.
    pub(super) is_environment_stored: bool,
    workspace_reader: OnceLock<Option<SpecIndex>>,
}

impl Scope {
    pub(crate) fn new(workflow: Arc<Workflow>, resources: Resources, options: RunOptions) -> Self {
        Self {
            workflow,
            resources: Arc::new(resources),
            options,
            nested: NestedSummaries::default(),
            is_environment_stored: true,
            workspace_reader: OnceLock::new(),
        }
    }

    /// All that it takes, besides what is stored, to load this scope again.
    pub(super) fn recovery_inputs(&self) -> RecoveryInputs {
        let mut inputs = RecoveryInputs::default();
        for (name, value) in &self.resources.env.0 {
            if !self.is_environment_stored || is_credential(name, value) {
                inputs.env.insert(name.clone(), value.clone());
            }
        }
        for (name, value) in self.resources.secrets.list() {
            if let Some(name) = name.strip_prefix("user.") {
                inputs.vars.insert(name.to_owned(), value);
            }
        }
        inputs
    }

    /// The value for a secret that was stored by its name alone.
    pub(super) fn secret_named(&self, unopened: &Unopened) -> Option<String> {
        let name = unopened.bare_name()?;
        let value = match self.resources.secrets.named(name) {
            Some(value) => value,
            None => self.resources.env.setting(name)?.to_owned(),
        };
        // An offline evaluation stands the marker itself in for a secret that is not set.
        if value == marker(name) { None } else { Some(value) }
    }

    /// The first node that uses the workspace, and really runs in an offline evaluation too.
    pub(super) fn offline_workspace_user(&self) -> Option<&Node> {
        let is_meant = |node: &Node| node.workspace.is_some() && (!node.agent.is_played_back() || self.has_tape(node));
        let index = self.workspace_reader.get_or_init(|| self.workflow.nodes.position(is_meant));
        Some(&self.workflow.nodes[(*index)?])
    }

    /// Whether the baseline has the calls of a node, or of one of its workers.
    fn has_tape(&self, node: &Node) -> bool {
        let Mode::PlayBack(recordings) = &self.options.mode else { return false };
        let is_its = |id: &str| id.strip_prefix(&node.id).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"));
        recordings.iter().filter(|(id, _)| is_its(id)).flat_map(|(_, passes)| passes).any(|pass| pass.tape.is_some())
    }
}
