//! A server's tools, page by page.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::session::Session;
use crate::http::too_large;

const MAX_PAGES: usize = 1000;

pub(in crate::adapters) struct McpTool {
    pub(in crate::adapters) name: String,
    pub(in crate::adapters) description: String,
    pub(in crate::adapters) input_schema: Value,
    /// It can only be run as a task, which is the protocol's way to fetch a result later.
    pub(in crate::adapters) requires_task: bool,
}

/// In the server's order. A tool that is listed twice counts once.
pub(super) async fn list_tools(session: &Session, max_bytes: usize) -> Result<Vec<McpTool>, String> {
    let mut tools = IndexMap::new();
    let mut cursors = HashSet::new();
    let mut params = json!({});
    let mut total_bytes = 0;
    for _ in 0..MAX_PAGES {
        let page = match session.request("tools/list", params.clone()).await {
            // An empty cursor is a valid one, but some servers mean by it that the list has ended.
            Err(_) if params["cursor"] == "" && !session.has_ended() => return Ok(tools.into_values().collect()),
            page => page?,
        };
        total_bytes += page.to_string().len();
        if total_bytes > max_bytes {
            return Err(too_large(max_bytes).message);
        }
        for listed in page["tools"].as_array().ok_or("its reply to tools/list has no `tools`")? {
            let tool = McpTool::of(listed).ok_or("it lists a tool without a name")?;
            tools.entry(tool.name.clone()).or_insert(tool);
        }
        // A cursor that comes a second time leads only to pages that have been read.
        match page["nextCursor"].as_str() {
            Some(cursor) if cursors.insert(cursor.to_owned()) => params = json!({"cursor": cursor}),
            Some(_) | None => return Ok(tools.into_values().collect()),
        }
    }
    Err(format!("its list of tools has not ended after {MAX_PAGES} pages"))
}

impl McpTool {
    fn of(listed: &Value) -> Option<Self> {
        let name = listed["name"].as_str()?;
        let text = |key: &str| listed[key].as_str().filter(|text| !text.trim().is_empty());
        Some(Self {
            name: name.to_owned(),
            description: text("description").or(text("title")).unwrap_or(name).to_owned(),
            input_schema: listed["inputSchema"].clone(),
            requires_task: listed["_meta"]["execution"]["taskSupport"] == "required",
        })
    }
}
