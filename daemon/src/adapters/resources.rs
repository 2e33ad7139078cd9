//! What all the attempts of one run share on this machine. It holds the run's secrets, and lives in memory only.

use std::sync::{Arc, OnceLock};

use super::mcp_client::McpConnections;
use crate::config::Config;
use crate::gateway::Gateway;
use crate::model::{Failure, quote};
use crate::project::{Environment, Project, Workspace};
use crate::python_site::Site;
use crate::secrets::Secrets;

pub(crate) struct Resources {
    pub(crate) project: Project,
    pub(crate) env: Environment,
    pub(crate) secrets: Arc<Secrets>,
    pub(crate) config: Arc<Config>,
    pub(crate) gateway: GatewayUse,
    pub(crate) workspace: Workspace,
    pub(super) mcp: McpConnections,
    python_site: OnceLock<Result<Site, Failure>>,
}

/// How remote agents are reached.
pub(crate) enum GatewayUse {
    Direct,
    /// Through the project's `gateway.yaml`.
    Own(Arc<Gateway>),
    /// Through the gateway at this address.
    External(String),
}

impl Resources {
    pub(crate) fn new(project: Project, env: Environment, secrets: Secrets, config: Arc<Config>) -> Self {
        Self {
            project,
            env,
            secrets: Arc::new(secrets),
            config,
            gateway: GatewayUse::Direct,
            workspace: Workspace::default(),
            mcp: McpConnections::default(),
            python_site: OnceLock::new(),
        }
    }

    /// The first call looks for the interpreter, and so reads the disk.
    pub(crate) fn python_site(&self) -> Result<&Site, Failure> {
        self.python_site.get_or_init(|| Site::of(&self.project, &self.env)).as_ref().map_err(Failure::clone)
    }

    /// Whether an MCP server has been asked for. It may keep a state for the run.
    pub(crate) fn has_servers(&self) -> bool {
        !self.mcp.is_empty()
    }

    /// The start of another program's text, fit for an error message.
    pub(crate) fn quote(&self, text: &str) -> String {
        quote(&self.secrets, text)
    }
}
