//! Reads an `llm://` node's `tools`, and the workflow's `mcp_servers`.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::loader::Loader;
use crate::document::{self, Fields, Item, Read};
use crate::workflow::format::{self, keys_of};
use crate::workflow::{BuiltIn, McpServer, ToolKind, ToolUse};

impl Loader<'_> {
    pub(super) fn tools(&mut self, node: Fields) -> Vec<ToolUse> {
        let mut tools = Vec::new();
        let mut names = HashSet::new();
        for item in self.list(node.get("tools")) {
            let Some(tool) = self.tool(item) else { continue };
            let name = name_of(&tool.kind);
            if names.contains(&name) {
                self.findings.error(&item.span, format!("there are two tools `{name}`")).hint("remove one");
            }
            names.insert(name);
            tools.push(tool);
        }
        tools
    }

    /// A URI, a mapping with a URI under `tool`, or a mapping that only describes a tool.
    fn tool(&mut self, item: &Item) -> Option<ToolUse> {
        if item.as_map().is_none() {
            return Some(ToolUse { kind: self.tool_named(item)?, approve: None });
        }
        let fields = self.fields(item, &keys_of::<format::Tool>())?;
        let approve = fields.get("approve").and_then(|item| self.tools_to_approve(item));
        if let Some(uri) = fields.get("tool") {
            return Some(ToolUse { kind: self.tool_named(uri)?, approve });
        }
        self.findings
            .warning(&item.span, "this tool has nothing to run, so every call to it fails")
            .hint("name a function: `python://module.function`");
        Some(ToolUse { kind: self.inline_tool(fields), approve })
    }

    /// `approve` is a list of names, or a flag. `true` becomes the empty list, which stands for all.
    fn tools_to_approve(&mut self, item: &Item) -> Option<Vec<String>> {
        if let document::Value::List(_) = item.value {
            return Some(self.texts(Some(item)));
        }
        let needs_approval = self.flag(item)?;
        if needs_approval { Some(Vec::new()) } else { None }
    }

    fn inline_tool(&mut self, fields: Fields) -> ToolKind {
        let name = fields.get("name").and_then(|item| self.text(item)).unwrap_or("unnamed_tool".into());
        let mut properties = serde_json::Map::new();
        for (key, entry) in self.entries(fields.get("parameters")) {
            properties.insert(key.clone(), self.parameter_schema(&entry.item));
        }
        let required: Vec<_> = properties.keys().collect();
        let parameters = json!({"type": "object", "required": required, "properties": properties});
        let description = fields.get("description").and_then(|item| self.text(item)).unwrap_or(name.clone());
        ToolKind::Inline { name, description, parameters }
    }

    /// A mapping is the parameter's JSON Schema. Any other value stands for a string parameter.
    fn parameter_schema(&mut self, item: &Item) -> Value {
        if item.as_map().is_some()
            && let Ok(schema) = serde_json::from_str(self.plain_json(item).raw())
        {
            return schema;
        }
        json!({"type": "string"})
    }

    fn tool_named(&mut self, item: &Item) -> Option<ToolKind> {
        let uri = self.text(item)?;
        match uri.trim().split_once("://") {
            Some(("python", path)) => self.dotted_path(item, path).map(ToolKind::Python),
            Some(("mcp", server)) => self.declared_mcp_server(item, server).map(ToolKind::Mcp),
            Some(("builtin", name)) => self.built_in_tool(item, name).map(ToolKind::BuiltIn),
            _ => {
                self.findings
                    .error(&item.span, format!("`{uri}` is not a tool"))
                    .hint("write `builtin://NAME`, `python://module.function` or `mcp://SERVER`");
                None
            }
        }
    }

    fn declared_mcp_server(&mut self, item: &Item, name: &str) -> Option<String> {
        if self.mcp_server_names.iter().any(|declared| declared == name) {
            return Some(name.to_owned());
        }
        self.findings
            .error(&item.span, format!("there is no MCP server `{name}`"))
            .hint("declare it under `mcp_servers`");
        None
    }

    fn built_in_tool(&mut self, item: &Item, name: &str) -> Option<BuiltIn> {
        match serde_json::from_value(name.into()) {
            Ok(tool) => Some(tool),
            Err(cause) => {
                // serde's message goes on to list the names that there are.
                let hint = cause.to_string().replace(&format!("unknown variant `{name}`, expected"), "use");
                self.findings.error(&item.span, format!("there is no built-in tool `{name}`")).hint(hint);
                None
            }
        }
    }

    /// A server with a problem still counts as declared, so that the tools that name it are not reported too.
    pub(super) fn mcp_servers(&mut self, item: Option<&Item>) -> BTreeMap<String, McpServer> {
        let mut servers = BTreeMap::new();
        for (name, entry) in self.entries(item) {
            self.mcp_server_names.push(name.clone());
            if let Some(server) = self.mcp_server(&entry.item) {
                servers.insert(name.clone(), server);
            }
        }
        servers
    }

    fn mcp_server(&mut self, item: &Item) -> Option<McpServer> {
        let fields = self.fields(item, &keys_of::<format::McpServer>())?;
        let env = self.texts_by_key(fields.get("env"));
        let headers = self.texts_by_key(fields.get("headers"));
        match (fields.get("command"), fields.get("url")) {
            (Some(command), None) => {
                let args = self.texts(fields.get("args"));
                Some(McpServer::Stdio { command: self.text(command)?, args, env })
            }
            (None, Some(url)) => Some(McpServer::Http { url: self.exact_url(url)?, headers }),
            (Some(_), Some(_)) | (None, None) => {
                self.findings.error(&item.span, "an MCP server has either a `command` or a `url`");
                None
            }
        }
    }

    fn texts_by_key(&mut self, mapping: Option<&Item>) -> BTreeMap<String, String> {
        let mut texts = BTreeMap::new();
        for (key, entry) in self.entries(mapping) {
            if let Some(text) = self.text(&entry.item) {
                texts.insert(key.clone(), text);
            }
        }
        texts
    }
}

/// The name by which two entries of `tools` are told to be the same.
fn name_of(tool: &ToolKind) -> String {
    match tool {
        ToolKind::BuiltIn(tool) => binex_proto::name_of(tool),
        ToolKind::Python(path) => path.clone(),
        ToolKind::Mcp(server) => format!("mcp://{server}"),
        ToolKind::Inline { name, .. } => name.clone(),
    }
}
