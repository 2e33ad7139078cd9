//! A replay's changes to single nodes. They are made to the parsed file, which stays as it is on disk.

use super::FRAMEWORK_SCHEMES;
use super::load::Loader;
use super::outline::{Part, Role};
use crate::document::{Entry, Item, Map, Read, Span, Value};
use crate::model::{Model, Override};

impl Loader<'_> {
    /// An override for a pattern's id reaches all its steps.
    pub(super) fn apply_overrides(&mut self, part: &mut Part) {
        let group = if let Role::Step(wiring) = &part.role { self.overrides.get(&wiring.pattern.id) } else { None };
        let own = self.overrides.get(&part.id);
        if let (Role::Step(wiring), Some(Override { system_prompt: Some(_), .. })) = (&mut part.role, own) {
            wiring.prompt = None;
        }
        for Override { agent, model, system_prompt } in group.into_iter().chain(own) {
            let Entry { key_span, item: Item { value: Value::Map(node), .. } } = part.entry.to_mut() else { return };
            if let Some(agent) = agent {
                set_agent(node, agent, key_span);
            }
            let uri = self.quietly(|loader| loader.text(&node.get("agent")?.item)).unwrap_or_default();
            let scheme = uri.trim().split_once("://").map_or("", |(scheme, _)| scheme);
            if let Some(model) = model {
                if scheme != "llm" {
                    self.findings
                        .error(key_span, format!("`{}` is no `llm://` node, so it has no model to change", part.id))
                        .hint("change the model where its agent is made, or name another agent for the node");
                }
                set_agent(node, &format!("llm://{}", model.trim_start_matches("llm://")), key_span);
            }
            if let Some(prompt) = system_prompt {
                if scheme == "workflow" || FRAMEWORK_SCHEMES.contains(&scheme) {
                    let message = format!("`{}` is a `{scheme}://` node, which has its own prompts", part.id);
                    self.findings
                        .add(self.purpose.severity_of_new_rules(), key_span, message)
                        .hint("edit the prompt there, and replay the node without a new one");
                }
                set(node, "system_prompt", prompt, key_span);
            }
        }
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
