//! An LLM node's `tools`, and the workflow's `mcp_servers`.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::format::keys_of;
use super::load::Loader;
use super::triggers::checked_url;
use crate::document::{self, Fields, Item, Read};

#[derive(Serialize, Deserialize)]
pub(crate) struct ToolUse {
    pub(crate) kind: ToolKind,
    /// `Some` asks a person before each call to the tools named, or to any if it names none.
    approve: Option<Vec<String>>,
}

impl ToolUse {
    pub(crate) fn needs_approval(&self, name: &str) -> bool {
        self.approve.as_ref().is_some_and(|names| names.is_empty() || names.iter().any(|listed| listed == name))
    }

    pub(crate) fn named_for_approval(&self) -> &[String] {
        self.approve.as_deref().unwrap_or_default()
    }

    pub(crate) fn may_ask(&self) -> bool {
        self.approve.is_some()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToolKind {
    BuiltIn(BuiltIn),
    Python(String),
    Mcp(String),
    /// It is described to the model, and has nothing to run.
    Inline {
        name: String,
        description: String,
        parameters: Value,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BuiltIn {
    Calculator,
    DiceRoll,
    FetchUrl,
    HttpRequest,
    WebSearch,
    ReadFile,
    WriteFile,
    ShellCommand,
    JsonParse,
    RandomChoice,
    /// Only a workspace has it.
    #[serde(skip_deserializing)]
    ListFiles,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum McpServer {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String> },
    Http { url: String, headers: BTreeMap<String, String> },
}

impl Loader<'_> {
    pub(super) fn tools(&mut self, node: Fields) -> Vec<ToolUse> {
        let (items, mut names) = (self.list(node.get("tools")), HashSet::new());
        let read = |item: &Item| {
            let tool = self.tool(item)?;
            let name = match &tool.kind {
                ToolKind::BuiltIn(tool) => binex_proto::name_of(tool),
                ToolKind::Python(path) => path.clone(),
                ToolKind::Mcp(server) => format!("mcp://{server}"),
                ToolKind::Inline { name, .. } => name.clone(),
            };
            if !names.insert(name.clone()) {
                self.findings.error(&item.span, format!("there are two tools `{name}`")).hint("remove one");
            }
            Some(tool)
        };
        items.iter().filter_map(read).collect()
    }

    fn tool(&mut self, item: &Item) -> Option<ToolUse> {
        if item.as_map().is_none() {
            return Some(ToolUse { kind: self.tool_named(item)?, approve: None });
        }
        let fields = self.fields(item, &keys_of("Tool"))?;
        let approve = match fields.get("approve") {
            Some(Item { value: document::Value::List(names), .. }) => {
                Some(names.iter().filter_map(|name| self.text(name)).collect())
            }
            flag => flag.and_then(|flag| self.flag(flag)).filter(|&asks| asks).map(|_| Vec::new()),
        };
        if let Some(uri) = fields.get("tool") {
            return Some(ToolUse { kind: self.tool_named(uri)?, approve });
        }
        self.findings
            .warning(&item.span, "this tool has nothing to run, so every call to it fails")
            .hint("name a function: `python://module.function`");
        let name = fields.get("name").and_then(|item| self.text(item)).unwrap_or("unnamed_tool".into());
        let mut properties = serde_json::Map::new();
        for (key, entry) in fields.get("parameters").and_then(|item| self.map(item)).into_iter().flatten() {
            let given = entry.item.as_map().and_then(|_| serde_json::from_str(self.plain_json(&entry.item).raw()).ok());
            properties.insert(key.clone(), given.unwrap_or(json!({"type": "string"})));
        }
        let parameters =
            json!({"type": "object", "required": Vec::from_iter(properties.keys()), "properties": properties});
        let description = fields.get("description").and_then(|item| self.text(item)).unwrap_or(name.clone());
        Some(ToolUse { kind: ToolKind::Inline { name, description, parameters }, approve })
    }

    fn tool_named(&mut self, item: &Item) -> Option<ToolKind> {
        let uri = self.text(item)?;
        let (problem, hint) = match uri.trim().split_once("://") {
            Some(("python", path)) => return self.dotted_path(item, path).map(|()| ToolKind::Python(path.to_owned())),
            Some(("mcp", server)) if self.mcp_servers.iter().any(|name| name == server) => {
                return Some(ToolKind::Mcp(server.to_owned()));
            }
            Some(("mcp", server)) => {
                (format!("there is no MCP server `{server}`"), "declare it under `mcp_servers`".to_owned())
            }
            Some(("builtin", name)) => match serde_json::from_value(name.into()) {
                Ok(tool) => return Some(ToolKind::BuiltIn(tool)),
                Err(cause) => (
                    format!("there is no built-in tool `{name}`"),
                    cause.to_string().replace(&format!("unknown variant `{name}`, expected"), "use"),
                ),
            },
            _ => (
                format!("`{uri}` is not a tool"),
                "write `builtin://NAME`, `python://module.function` or `mcp://SERVER`".to_owned(),
            ),
        };
        self.findings.error(&item.span, problem).hint(hint);
        None
    }

    pub(super) fn mcp_server(&mut self, item: &Item) -> Option<McpServer> {
        let fields = self.fields(item, &keys_of("McpServer"))?;
        let mut texts = |key| {
            let entries = fields.get(key).and_then(|item| self.map(item)).into_iter().flatten();
            entries.filter_map(|(name, entry)| Some((name.clone(), self.text(&entry.item)?))).collect()
        };
        let (env, headers) = (texts("env"), texts("headers"));
        match (fields.get("command"), fields.get("url")) {
            (Some(command), None) => {
                let args = self.list(fields.get("args")).iter().filter_map(|item| self.text(item)).collect();
                Some(McpServer::Stdio { command: self.text(command)?, args, env })
            }
            (None, Some(url)) => Some(McpServer::Http { url: checked_url(self, url)?, headers }),
            _ => {
                self.findings.error(&item.span, "an MCP server has either a `command` or a `url`");
                None
            }
        }
    }
}
