//! A replay's changes to single nodes. They are made to the parsed file, which stays as it is on disk.

use std::collections::BTreeMap;

use super::outline::{Part, Role};
use crate::document::{Entry, Item, Map, Span, Value};
use crate::model::{Model, Override};

/// An override for a pattern's id reaches all its steps.
pub(super) fn apply(part: &mut Part, overrides: &BTreeMap<String, Override>) {
    let group = if let Role::Step(wiring) = &part.role { overrides.get(&wiring.group.0) } else { None };
    let own = overrides.get(&part.id);
    if let (Role::Step(wiring), Some(Override { system_prompt: Some(_), .. })) = (&mut part.role, own) {
        wiring.prompt = None;
    }
    for Override { agent, system_prompt } in group.into_iter().chain(own) {
        let Entry { key_span, item: Item { value: Value::Map(node), .. } } = part.entry.to_mut() else { return };
        agent.iter().for_each(|agent| set_agent(node, agent, key_span));
        system_prompt.iter().for_each(|prompt| set(node, "system_prompt", prompt, key_span));
    }
}

pub(super) fn set_agent(node: &mut Map, agent: &str, span: &Span) {
    let provider = |uri: &str| Some(Model::parse(uri.strip_prefix("llm://")?)?.provider);
    // A node's key and address are for the provider that it named.
    if let Some(before) = node.get("agent").and_then(|entry| entry.item.as_written()).map(provider)
        && (before.is_none() || before != provider(agent))
        && let Some(Value::Map(config)) = node.get_mut("config").map(|entry| &mut entry.item.value)
    {
        config.retain(|key, _| key != "api_key" && key != "api_base");
    }
    set(node, "agent", agent, span);
}

fn set(node: &mut Map, key: &str, text: &str, span: &Span) {
    let item = Item { span: span.clone(), value: Value::Text(text.to_owned()) };
    node.insert(key.to_owned(), Entry { key_span: span.clone(), item });
}
