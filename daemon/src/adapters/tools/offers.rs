//! Which tools a node offers its model.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::built_in;
use super::names::{ToolId, names_for_model};
use super::parameters::{spelled_out, without_secrets};
use crate::adapters::mcp_client::{Connection, Surroundings};
use crate::adapters::python::with_heartbeats;
use crate::adapters::{Call, PythonAdapter};
use crate::http::Clients;
use crate::model::{Failure, FailureKind};
use crate::workflow::{Access, BuiltIn, LlmSettings, ToolKind, ToolUse};

/// What the tools of all runs share.
pub(in crate::adapters) struct Tools {
    pub(in crate::adapters) http: Clients,
    pub(in crate::adapters) python: Arc<PythonAdapter>,
    pub(in crate::adapters) home: PathBuf,
}

/// By the names that the model knows.
pub(super) type Offers<'a> = IndexMap<String, Offer<'a>>;

pub(super) struct Offer<'a> {
    /// Its name where it comes from, which `approve` goes by.
    own_name: String,
    pub(super) description: String,
    pub(super) parameters: Value,
    pub(super) handler: Handler<'a>,
    pub(super) needs_approval: bool,
}

pub(super) enum Handler<'a> {
    BuiltIn(BuiltIn),
    Python(&'a str),
    Mcp {
        server: &'a str,
        tool: String,
    },
    /// The tool is described to the model, and has nothing to run.
    None,
}

impl<'a> Offer<'a> {
    fn new(name: &str, description: &str, parameters: Value, handler: Handler<'a>) -> Self {
        Self {
            own_name: name.to_owned(),
            description: description.to_owned(),
            parameters: spelled_out(parameters),
            handler,
            needs_approval: false,
        }
    }

    fn built_in(tool: BuiltIn) -> Self {
        let (description, parameters) = built_in::describe(tool);
        Self::new(&binex_proto::name_of(tool), description, parameters, Handler::BuiltIn(tool))
    }

    pub(super) fn is(&self, tool: BuiltIn) -> bool {
        matches!(self.handler, Handler::BuiltIn(own) if own == tool)
    }

    fn id(&self) -> ToolId<'_> {
        let server = match self.handler {
            Handler::Mcp { server, .. } => Some(server),
            Handler::BuiltIn(_) | Handler::Python(_) | Handler::None => None,
        };
        ToolId { server, name: &self.own_name }
    }
}

impl Tools {
    pub(super) async fn offers<'a>(&self, call: &Call, settings: &'a LlmSettings) -> Result<Offers<'a>, Failure> {
        let mut listed = Vec::new();
        for entry in &settings.tools {
            for mut offer in self.look_up(entry, call).await? {
                offer.needs_approval = entry.needs_approval(&offer.own_name);
                listed.push(offer);
            }
        }
        let ids = Vec::from_iter(listed.iter().map(Offer::id));
        require_distinct(&ids)?;
        let mut offers = Offers::from_iter(names_for_model(&ids).into_iter().zip(listed));
        if let Some(access) = call.request.node.workspace {
            for tool in [BuiltIn::ReadFile, BuiltIn::ListFiles, BuiltIn::WriteFile] {
                offers.entry(binex_proto::name_of(tool)).or_insert_with(|| Offer::built_in(tool));
            }
            if access == Access::Read {
                offers.retain(|_, offer| !offer.is(BuiltIn::WriteFile));
            }
        }
        Ok(offers)
    }

    /// The tools that one entry of a node's `tools` stands for.
    async fn look_up<'a>(&self, entry: &'a ToolUse, call: &Call) -> Result<Vec<Offer<'a>>, Failure> {
        let offer = match &entry.kind {
            ToolKind::BuiltIn(tool) => Offer::built_in(*tool),
            ToolKind::Inline { name, description, parameters } => {
                Offer::new(name, description, parameters.clone(), Handler::None)
            }
            ToolKind::Python(path) => {
                let found = with_heartbeats(call, self.python.describe_tool(&call.host.resources, path)).await?;
                let text = |key: &str| found[key].as_str().unwrap_or_default();
                Offer::new(text("name"), text("description"), found["parameters"].clone(), Handler::Python(path))
            }
            ToolKind::Mcp(server) => return self.offers_of_server(server, entry, call).await,
        };
        require_names_to_approve(entry, &[&offer.own_name])?;
        Ok(vec![offer])
    }

    async fn offers_of_server<'a>(
        &self,
        server: &'a str,
        entry: &ToolUse,
        call: &Call,
    ) -> Result<Vec<Offer<'a>>, Failure> {
        let tools = &self.connect(server, call).await?.tools;
        require_names_to_approve(entry, &Vec::from_iter(tools.iter().map(|tool| tool.name.as_str())))?;
        let mut offers = Vec::new();
        let mut left_out = Vec::new();
        for tool in tools {
            if tool.requires_task {
                left_out.push(tool.name.as_str());
            } else {
                let handler = Handler::Mcp { server, tool: tool.name.clone() };
                let secrets = &call.host.resources.secrets;
                let parameters = without_secrets(&tool.input_schema, secrets);
                offers.push(Offer::new(&tool.name, &secrets.hide(&tool.description), parameters, handler));
            }
        }
        if !left_out.is_empty() {
            let names = left_out.join(", ");
            call.host
                .notice(&format!("these tools of `{server}` are not offered, since they require MCP tasks: {names}"));
        }
        Ok(offers)
    }

    pub(super) async fn connect(&self, server: &str, call: &Call) -> Result<Arc<Connection>, Failure> {
        let resources = &call.host.resources;
        let settings = &call.request.node.mcp_servers[server];
        let max_bytes = resources.config.limits.artifact_bytes;
        let run = Surroundings { project: &resources.project, env: &resources.env, http: &self.http, max_bytes };
        with_heartbeats(call, resources.mcp.connect(server, settings, run)).await
    }
}

fn require_distinct(tools: &[ToolId]) -> Result<(), Failure> {
    let mut seen = HashSet::new();
    for tool in tools {
        if !seen.insert(tool) {
            let message = format!("there are two tools `{}`; remove or rename one", tool.name);
            return Err(Failure::new(FailureKind::Config, message));
        }
    }
    Ok(())
}

/// A misspelt name would leave the tool that was meant unguarded.
fn require_names_to_approve(entry: &ToolUse, names: &[&str]) -> Result<(), Failure> {
    match entry.named_for_approval().iter().find(|name| !names.contains(&name.as_str())) {
        Some(name) => {
            let message = format!("`approve` names `{name}`, which is none of: {}", names.join(", "));
            Err(Failure::new(FailureKind::Config, message))
        }
        None => Ok(()),
    }
}
