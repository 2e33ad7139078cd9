//! The secrets that are written in a workflow's file: `api_key` values, each named after its node, and a few others.

use std::collections::BTreeSet;
use std::path::Path;

use crate::config::Limits;
use crate::document::{self, Findings, Format, Item, Value};
use crate::secrets::{is_credential, is_secret_var, looks_random};

const API_KEY: &str = "api_key";
const MAX_KEYS_IN_MALFORMED_FILE: usize = 100;

pub(super) struct WrittenSecret {
    /// What the secret is called where it is hidden.
    pub(super) name: String,
    pub(super) value: String,
}

/// The names and values of the keys in a file as it is on disk. This is for a stored run whose own copy of its keys
/// cannot be opened.
pub(crate) fn literal_api_keys(path: &Path, limits: Limits) -> Option<Vec<(String, String)>> {
    let text = document::read_text(path, limits.file_bytes).ok()?;
    let root = document::parse(&text, Format::of(path)?, limits.file_bytes, &mut Findings::default())?;
    let keys = api_keys(&text, &root, literal_text);
    Some(keys.into_iter().map(|key| (key.name, key.value)).collect())
}

/// An item's text, unless it has a variable in it.
fn literal_text(item: &Item) -> Option<String> {
    let text = item.as_written()?;
    if text.contains("${") { None } else { Some(text.to_owned()) }
}

/// Every `api_key` in a file, at any depth. A value that occurs several times keeps its first name.
pub(super) fn api_keys(
    source: &str,
    root: &Item,
    mut value_of: impl FnMut(&Item) -> Option<String>,
) -> Vec<WrittenSecret> {
    if !source.contains(API_KEY) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for (name, item) in named_api_key_items(root) {
        if let Some(value) = value_of(item) {
            found.push(WrittenSecret { name: name.clone(), value: value.trim().to_owned() });
        }
        // A value with escapes is spelt differently in the file. Its span is then that of its key.
        if let Some(spelling) = spelling_of_key(&source[item.span.start..]) {
            found.push(WrittenSecret { name: format!("{name}.spelt"), value: spelling.to_owned() });
        }
    }
    let mut seen = BTreeSet::new();
    found.retain(|key| seen.insert(key.value.clone()));
    found
}

/// Names each key `api_key.NODE`, with a number after that for each further key in the same node.
fn named_api_key_items(root: &Item) -> Vec<(String, &Item)> {
    let mut owners = Vec::new();
    if let Some(nodes) = root.get("nodes").and_then(Item::as_map) {
        owners.extend(nodes.iter().map(|(id, entry)| (id.as_str(), &entry.item)));
    }
    // The whole file comes last, for keys that stand outside any node.
    owners.push(("", root));

    let mut named = Vec::new();
    for (id, owner) in owners {
        let mut items = Vec::new();
        owner.find_all(API_KEY, &mut items);
        for (number, item) in items.into_iter().enumerate() {
            let id = id.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
            let name = if number == 0 { format!("{API_KEY}.{id}") } else { format!("{API_KEY}.{id}.{number}") };
            named.push((name, item));
        }
    }
    named
}

/// The keys in a file that does not parse. They must be hidden too, since the syntax error shows a line of the file.
pub(super) fn api_keys_in_malformed(source: &str) -> Vec<WrittenSecret> {
    let spellings = source.match_indices(API_KEY).filter_map(|(offset, _)| spelling_of_key(&source[offset..]));
    spellings
        .take(MAX_KEYS_IN_MALFORMED_FILE)
        .map(|spelling| WrittenSecret { name: API_KEY.to_owned(), value: spelling.to_owned() })
        .collect()
}

/// The word that follows `api_key:` at the start of a text, unless it has a variable in it.
fn spelling_of_key(text: &str) -> Option<&str> {
    let is_padding = |c: char| c.is_whitespace() || "\"'".contains(c);
    let after_colon = text.strip_prefix(API_KEY)?.trim_start_matches(is_padding).strip_prefix(':')?;
    let from_value = after_colon.trim_start_matches(is_padding);
    let word = from_value.split(|c: char| is_padding(c) || ",}".contains(c)).next()?;
    if word.contains("${") { None } else { Some(word) }
}

/// The webhook's address, and values whose keys say that they are secrets, as in `headers` or an MCP server's `env`.
pub(super) fn other_secrets(root: &Item) -> Vec<WrittenSecret> {
    let mut found = Vec::new();
    if let Some(url) = secret_webhook_url(root) {
        found.push(WrittenSecret { name: "webhook.url".to_owned(), value: url.to_owned() });
    }
    let mut to_visit = vec![("", root)];
    while let Some((parent_key, item)) = to_visit.pop() {
        match &item.value {
            Value::List(items) => to_visit.extend(items.iter().map(|item| (parent_key, item))),
            Value::Map(map) => {
                for (key, entry) in map.iter().filter(|(key, _)| *key != API_KEY && *key != "output_schema") {
                    match entry.item.as_written() {
                        Some(value) if is_written_secret(parent_key, key, value) => {
                            found.push(WrittenSecret { name: key.clone(), value: value.to_owned() });
                        }
                        Some(_) => {}
                        None => to_visit.push((key, &entry.item)),
                    }
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::Text(_) => {}
        }
    }
    found
}

/// The generated parts of the addresses of requests to webhooks. `filled_in` gives a text with its variables' values.
pub(super) fn in_hook_addresses(root: &Item, mut filled_in: impl FnMut(&Item) -> Option<String>) -> Vec<WrittenSecret> {
    let nodes = root.get("nodes").and_then(Item::as_map).into_iter().flat_map(|nodes| nodes.iter());
    let mut found = Vec::new();
    for agent in nodes.filter_map(|(_, node)| node.item.get("agent")) {
        let written = agent.as_written().filter(|text| text.starts_with("http") || text.starts_with("${"));
        let Some(written) = written else { continue };
        let address = filled_in(agent).unwrap_or_else(|| written.to_owned());
        if address.starts_with("http") && format!("{written}{address}").to_lowercase().contains("hook") {
            let parts = address.split(['/', '?', '&', '=']).skip(3).filter(|part| !part.contains("${"));
            let generated = parts.filter(|part| looks_random(part));
            found.extend(generated.map(|part| WrittenSecret { name: "hook".to_owned(), value: part.to_owned() }));
        }
    }
    found
}

/// The webhook's URL, if it has a path or a query. Whoever knows those of a chat service's webhook can post to it.
fn secret_webhook_url(root: &Item) -> Option<&str> {
    let written = root.get("webhook")?.get("url")?.as_written()?;
    let url = reqwest::Url::parse(written).ok()?;
    if url.path().len() > 1 || url.query().is_some() { Some(written) } else { None }
}

/// `parent_key` is the key of the mapping in which `key` stands.
fn is_written_secret(parent_key: &str, key: &str, value: &str) -> bool {
    if value.contains("${") {
        return false;
    }
    match parent_key {
        "headers" | "extra_headers" if key.eq_ignore_ascii_case("cookie") => true,
        "env" | "headers" | "extra_headers" | "auth" | "authentication" | "credentials" => is_credential(key, value),
        "nodes" => false,
        _ => is_secret_var(key) && !value.contains(' '),
    }
}
