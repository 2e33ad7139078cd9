//! Which tools a node offers its model, and under which names.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::built_in;
use crate::adapters::mcp_client::Connection;
use crate::adapters::python::with_heartbeats;
use crate::adapters::{Call, PythonAdapter};
use crate::http::Clients;
use crate::model::{Failure, FailureKind};
use crate::workflow::{Access, BuiltIn, LlmSettings, ToolKind, ToolUse};

/// The longest name that OpenAI takes.
const MAX_NAME: usize = 64;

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
            parameters,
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

    /// Providers allow few characters in a name, and two servers may each have a tool of one name.
    fn name_for_model(&self) -> String {
        let whole = match &self.handler {
            Handler::Mcp { server, .. } => format!("{server}__{}", self.own_name),
            Handler::BuiltIn(_) | Handler::Python(_) | Handler::None => self.own_name.clone(),
        };
        let allowed =
            |character: char| if character.is_ascii_alphanumeric() || character == '-' { character } else { '_' };
        let name: String = whole.chars().map(allowed).take(MAX_NAME).collect();
        // genai would put the provider's own search, which no guard sees, in place of a tool of this name.
        if name == "web_search" { "search_web".into() } else { name }
    }
}

impl Tools {
    pub(super) async fn offers<'a>(&self, call: &Call, settings: &'a LlmSettings) -> Result<Offers<'a>, Failure> {
        let mut offers = Offers::new();
        for entry in &settings.tools {
            let found = self.look_up(entry, call).await?;
            require_names_to_approve(entry, &found)?;
            for mut offer in found {
                offer.needs_approval = entry.needs_approval(&offer.own_name);
                let name = offer.name_for_model();
                if offers.insert(name.clone(), offer).is_some() {
                    let message = format!("there are two tools `{name}`; remove or rename one");
                    return Err(Failure::new(FailureKind::Config, message));
                }
            }
        }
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
        match &entry.kind {
            ToolKind::BuiltIn(tool) => Ok(vec![Offer::built_in(*tool)]),
            ToolKind::Inline { name, description, parameters } => {
                Ok(vec![Offer::new(name, description, parameters.clone(), Handler::None)])
            }
            ToolKind::Python(path) => {
                let found = with_heartbeats(call, self.python.describe_tool(&call.host.resources, path)).await?;
                let text = |key: &str| found[key].as_str().unwrap_or_default();
                Ok(vec![Offer::new(
                    text("name"),
                    text("description"),
                    found["parameters"].clone(),
                    Handler::Python(path),
                )])
            }
            ToolKind::Mcp(server) => {
                let mut offers = Vec::new();
                for tool in &with_heartbeats(call, self.connect(server, call)).await?.tools {
                    let description = tool.description.as_deref().unwrap_or(&tool.name);
                    let handler = Handler::Mcp { server, tool: tool.name.to_string() };
                    offers.push(Offer::new(&tool.name, description, json!(tool.input_schema), handler));
                }
                Ok(offers)
            }
        }
    }

    pub(super) async fn connect(&self, server: &str, call: &Call) -> Result<Arc<Connection>, Failure> {
        let resources = &call.host.resources;
        let settings = &call.request.node.mcp_servers[server];
        resources.mcp.connect(server, settings, &resources.project, &resources.env, &self.http).await
    }
}

/// A misspelt name would leave the tool that was meant unguarded.
fn require_names_to_approve(entry: &ToolUse, found: &[Offer]) -> Result<(), Failure> {
    let names: Vec<_> = found.iter().map(|offer| offer.own_name.as_str()).collect();
    match entry.named_for_approval().iter().find(|name| !names.contains(&name.as_str())) {
        Some(name) => {
            let message = format!("`approve` names `{name}`, which is none of: {}", names.join(", "));
            Err(Failure::new(FailureKind::Config, message))
        }
        None => Ok(()),
    }
}
