//! A replay's changes to single nodes. They are made to the parsed file, which stays as it is on disk.

use std::collections::BTreeMap;

use crate::document::{Entry, Item, Map, Value};
use crate::model::{Model, Override};

pub(super) fn apply(root: &mut Item, overrides: &BTreeMap<String, Override>) {
    for (id, Override { agent, system_prompt }) in overrides {
        let Some(node) = map_at(root, &["nodes", id]) else { continue };
        if let Some(agent) = agent {
            let provider = |uri: &str| Some(Model::parse(uri.strip_prefix("llm://")?)?.provider);
            let before = node.get("agent").and_then(|entry| entry.item.as_written()).and_then(provider);
            // A node's key and address are for the provider that it named.
            if (before.is_none() || before != provider(agent))
                && let Some(config) = node.get_mut("config").and_then(|entry| map_at(&mut entry.item, &[]))
            {
                config.retain(|key, _| key != "api_key" && key != "api_base");
            }
        }
        let span = node.first().map_or(0..0, |(_, entry)| entry.key_span.clone());
        for (key, text) in [("agent", agent), ("system_prompt", system_prompt)] {
            let item = text.clone().map(|text| Item { span: span.clone(), value: Value::Text(text) });
            node.extend(item.map(|item| (key.to_owned(), Entry { key_span: span.clone(), item })));
        }
    }
}

fn map_at<'a>(item: &'a mut Item, path: &[&str]) -> Option<&'a mut Map> {
    let Value::Map(map) = &mut item.value else { return None };
    match path {
        [] => Some(map),
        [key, rest @ ..] => map_at(&mut map.get_mut(*key)?.item, rest),
    }
}
