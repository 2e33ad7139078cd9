//! An LLM node's `tools`, and the workflow's `mcp_servers`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One entry of a node's `tools`. An entry for an MCP server stands for all of that server's tools.
#[derive(Serialize, Deserialize)]
pub(crate) struct ToolUse {
    pub(crate) kind: ToolKind,
    /// The tools that a person must approve each call to. An empty list means all of them, and `None` means none.
    pub(super) approve: Option<Vec<String>>,
}

impl ToolUse {
    pub(crate) fn needs_approval(&self, name: &str) -> bool {
        let Some(names) = &self.approve else { return false };
        names.is_empty() || names.iter().any(|listed| listed == name)
    }

    pub(crate) fn named_for_approval(&self) -> &[String] {
        self.approve.as_deref().unwrap_or_default()
    }

    /// Whether a call to any of these tools needs a person's approval.
    pub(crate) fn may_ask(&self) -> bool {
        self.approve.is_some()
    }

    pub(super) fn python_path(&self) -> Option<&String> {
        if let ToolKind::Python(path) = &self.kind { Some(path) } else { None }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToolKind {
    BuiltIn(BuiltIn),
    /// A function, by its dotted path.
    Python(String),
    /// The tools of a server, by its name in `mcp_servers`.
    Mcp(String),
    /// A tool that is described to the model, and has nothing to run.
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
    /// This comes with a workspace, and cannot be named in `tools`.
    #[serde(skip_deserializing)]
    ListFiles,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum McpServer {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String> },
    Http { url: String, headers: BTreeMap<String, String> },
}
