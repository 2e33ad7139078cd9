//! Changes the keys of a parsed node before it is read, as patterns and a replay's overrides do.

use crate::document::{Entry, Item, Map, Span, Value};
use crate::model::{Model, Provider};

/// An entry that is not in the file. Its problems are reported at `span`.
pub(super) fn entry_at(span: &Span, value: Value) -> Entry {
    Entry { key_span: span.clone(), item: Item { span: span.clone(), value } }
}

pub(super) fn set_text(node: &mut Map, key: &str, text: &str, span: &Span) {
    node.insert(key.to_owned(), entry_at(span, Value::Text(text.to_owned())));
}

pub(super) fn set_mapping(node: &mut Map, key: &str, mapping: Map, span: &Span) {
    node.insert(key.to_owned(), entry_at(span, Value::Map(Box::new(mapping))));
}

/// A node's key, address and additions are for the provider that it named, so they are dropped unless that stays.
pub(super) fn set_agent(node: &mut Map, agent: &str, span: &Span) {
    if let Some(old_agent) = node.get("agent").and_then(|entry| entry.item.as_written())
        && !have_same_provider(old_agent, agent)
        && let Some(config) = node.get_mut("config")
        && let Value::Map(config) = &mut config.item.value
    {
        config.retain(|key, _| !matches!(key.as_str(), "api_key" | "api_base" | "extra_body" | "extra_headers"));
    }
    set_text(node, "agent", agent, span);
}

fn have_same_provider(one_agent: &str, other_agent: &str) -> bool {
    let provider = provider_of(one_agent);
    provider.is_some() && provider == provider_of(other_agent)
}

fn provider_of(agent: &str) -> Option<&'static Provider> {
    let model = Model::parse(agent.strip_prefix("llm://")?)?;
    Some(model.provider)
}
