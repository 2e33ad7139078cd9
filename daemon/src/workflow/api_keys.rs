//! The `api_key` values in a workflow's file, each named after the node that has it.

use std::collections::BTreeSet;
use std::path::Path;

use crate::config::Limits;
use crate::document::{self, Findings, Format, Item};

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

/// The word that follows `api_key:` at the start of a text.
fn spelling_after(text: &str) -> Option<&str> {
    let is_padding = |c: char| c.is_whitespace() || "\"'".contains(c);
    let value = text[KEY.len()..].trim_start_matches(is_padding).strip_prefix(':')?.trim_start_matches(is_padding);
    value.split(|c: char| is_padding(c) || ",}".contains(c)).next().filter(|word| !word.contains("${"))
}

/// The keys that a file holds now, which recovery needs because snapshots mask them.
pub(crate) fn literal_api_keys(path: &Path, limits: Limits) -> Option<Vec<(String, String)>> {
    let text = document::read_text(path, limits.file_bytes).ok()?;
    let root = document::parse(&text, Format::of(path)?, limits.file_bytes, &mut Findings::default())?;
    Some(find(&text, Some(&root), |item| item.as_written().filter(|key| !key.contains("${")).map(String::from)))
}
