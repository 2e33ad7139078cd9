//! What all the nodes of a run share.

use std::sync::{Arc, OnceLock};

use super::nested::NestedWorkflows;
use super::{Site, tools::McpConnections};
use crate::config::Config;
use crate::gateway::Gateway;
use crate::model::{Definition, Failure, RunOptions, excerpt};
use crate::project::{Environment, Project};
use crate::secrets::{Secrets, Unopened, marker};
use crate::workflow::{Node, Workflow};

/// It holds the run's secrets, and lives in memory only.
pub(crate) struct Scope {
    pub(crate) workflow: Arc<Workflow>,
    pub(crate) env: Environment,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) config: Arc<Config>,
    pub(crate) options: RunOptions,
    pub(crate) project: Project,
    /// The project's own, if the workflow has remote agents.
    pub(crate) gateway: Option<Arc<Gateway>>,
    /// The address of a gateway to use in its place.
    pub(crate) external_gateway: Option<String>,
    pub(crate) workspace: crate::project::Workspace,
    pub(super) mcp: McpConnections,
    pub(super) nested: NestedWorkflows,
    python_site: OnceLock<Result<Site, Failure>>,
}

impl Scope {
    pub(crate) fn new(
        workflow: Workflow,
        project: Project,
        env: Environment,
        secrets: Secrets,
        config: Arc<Config>,
    ) -> Self {
        Self {
            workflow: Arc::new(workflow),
            env,
            secrets: Arc::new(secrets),
            config,
            options: RunOptions::default(),
            project,
            gateway: None,
            external_gateway: None,
            workspace: Default::default(),
            mcp: McpConnections::default(),
            nested: NestedWorkflows::default(),
            python_site: OnceLock::new(),
        }
    }

    /// For a `workflow://` node, it covers that workflow and those below it.
    pub(crate) fn definition_of(&self, node: &Node) -> Definition {
        let mut definition = self.workflow.definition_of(node, &self.secrets);
        definition.code = self.code_of(node);
        if let Some(nested) = self.nested_of(node) {
            definition.agent = self.with_nested_files(node, definition.agent);
            definition.nested = Some(nested.fingerprint.clone());
            definition.code = nested.code.clone();
        }
        definition
    }

    /// A hash of the project's Python modules that a node runs.
    pub(crate) fn code_of(&self, node: &Node) -> Option<String> {
        node.python_paths()
            .filter_map(|path| self.python_site().ok()?.module_hash(path))
            .reduce(|all, next| all + &next)
    }

    pub(crate) fn python_site(&self) -> Result<&Site, Failure> {
        self.python_site.get_or_init(|| Site::of(&self.project, &self.env)).as_ref().map_err(Failure::clone)
    }

    /// The value for a secret that was stored by its name alone.
    pub(crate) fn secret_named(&self, unopened: &Unopened) -> Option<String> {
        let name = unopened.bare_name()?;
        let value = self.secrets.named(name).or_else(|| self.env.setting(name).map(String::from))?;
        // An offline evaluation stands the marker itself in for a secret that is not set.
        (value != marker(name)).then_some(value)
    }

    /// The start of another program's text, fit for an error message.
    pub(crate) fn quote(&self, text: &str) -> String {
        excerpt(self.secrets.hide(text).trim(), 500)
    }
}
