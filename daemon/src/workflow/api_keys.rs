//! The secrets that are written in a workflow's file: `api_key` values, each named after its node, and a few others.

use std::collections::BTreeSet;
use std::path::Path;

use crate::config::Limits;
use crate::document::{self, Findings, Format, Item, Value};
use crate::secrets::{is_credential, is_secret_var};

const KEY: &str = "api_key";

/// `root` is `None` for a file that is not well formed, whose error still shows a line of it.
pub(super) fn find(
    source: &str,
    root: Option<&Item>,
    mut value_of: impl FnMut(&Item) -> Option<String>,
) -> Vec<(String, String)> {
    let Some(root) = root else {
        let spellings = source.match_indices(KEY).filter_map(|(at, _)| spelling_after(&source[at..]));
        return spellings.take(100).map(|spelling| (KEY.to_owned(), spelling.to_owned())).collect();
    };
    if !source.contains(KEY) {
        return Vec::new();
    }
    let nodes = root.get("nodes").and_then(Item::as_map).into_iter().flatten();
    // The whole file comes last, for keys that stand outside any node.
    let owners = nodes.map(|(id, entry)| (id.as_str(), &entry.item)).chain([("", root)]);
    let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
    for (id, owner) in owners {
        let mut items = Vec::new();
        owner.find_all(KEY, &mut items);
        for (number, item) in items.into_iter().enumerate() {
            let id = id.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
            let name = if number == 0 { format!("{KEY}.{id}") } else { format!("{KEY}.{id}.{number}") };
            // A value with escapes is spelt differently in the file, and its span is that of its key.
            let spelling =
                Some(&source[item.span.start..]).filter(|rest| rest.starts_with(KEY)).and_then(spelling_after);
            let forms = [(name.clone(), value_of(item)), (format!("{name}.spelt"), spelling.map(String::from))];
            let forms = forms.into_iter().filter_map(|(name, value)| Some((name, value?.trim().to_owned())));
            found.extend(forms.filter(|(_, value)| seen.insert(value.clone())));
        }
    }
    found
}

/// The webhook's address, and values whose keys say that they are secrets, as in `headers` or an MCP server's `env`.
pub(super) fn other_secrets(root: &Item) -> Vec<(String, String)> {
    let mut found = Vec::new();
    // Whoever knows the path of a chat service's webhook can post to it.
    if let Some(url) = root.get("webhook").and_then(|webhook| webhook.get("url")?.as_written())
        && reqwest::Url::parse(url).is_ok_and(|url| url.path().len() > 1 || url.query().is_some())
    {
        found.push(("webhook.url".to_owned(), url.to_owned()));
    }
    let mut to_visit = vec![("", root)];
    while let Some((parent, item)) = to_visit.pop() {
        match &item.value {
            Value::List(items) => to_visit.extend(items.iter().map(|item| (parent, item))),
            Value::Map(map) => {
                for (key, entry) in map.iter().filter(|(key, _)| *key != KEY && *key != "output_schema") {
                    match entry.item.as_written() {
                        Some(value) if is_written_secret(parent, key, value) => found.push((key.clone(), value.into())),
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

fn is_written_secret(parent: &str, key: &str, value: &str) -> bool {
    !value.contains("${")
        && match parent {
            "env" | "headers" => is_credential(key, value),
            "nodes" => false,
            _ => is_secret_var(key) && !value.contains(' '),
        }
}

/// The word that follows `api_key:` at the start of a text.
fn spelling_after(text: &str) -> Option<&str> {
    let is_padding = |c: char| c.is_whitespace() || "\"'".contains(c);
    let value = text[KEY.len()..].trim_start_matches(is_padding).strip_prefix(':')?.trim_start_matches(is_padding);
    value.split(|c: char| is_padding(c) || ",}".contains(c)).next().filter(|word| !word.contains("${"))
}

/// The keys that a file holds now, for a stored run whose own copy of them cannot be opened.
pub(crate) fn literal_api_keys(path: &Path, limits: Limits) -> Option<Vec<(String, String)>> {
    let text = document::read_text(path, limits.file_bytes).ok()?;
    let root = document::parse(&text, Format::of(path)?, limits.file_bytes, &mut Findings::default())?;
    Some(find(&text, Some(&root), |item| item.as_written().filter(|key| !key.contains("${")).map(String::from)))
}
