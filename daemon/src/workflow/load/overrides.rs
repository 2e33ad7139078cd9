//! A replay's changes to single nodes. They are made to the parsed file, and the file on disk stays as it is.

use super::loader::Loader;
use super::node_edits::{set_agent, set_text};
use super::raw_node::{RawNode, RawRole};
use crate::document::{Map, Read, Value};
use crate::model::Override;
use crate::workflow::FRAMEWORK_SCHEMES;

impl Loader<'_> {
    /// An override for a pattern's id reaches all its steps. One for a single step is applied after that, and so wins.
    pub(super) fn apply_overrides(&mut self, node: &mut RawNode) {
        let overrides = self.overrides;
        if let Some(wiring) = node.wiring()
            && let Some(of_pattern) = overrides.get(&wiring.pattern.id)
        {
            self.apply_override(node, of_pattern);
        }
        let Some(own) = overrides.get(&node.id) else { return };
        self.apply_override(node, own);
        // A new prompt for one step also takes the place of the prompt that its pattern gives it.
        if own.system_prompt.is_some()
            && let RawRole::PatternStep(wiring) = &mut node.role
        {
            wiring.prompt = None;
        }
    }

    fn apply_override(&mut self, node: &mut RawNode, Override { agent, model, system_prompt }: &Override) {
        let id = &node.id;
        let entry = node.entry.to_mut();
        let span = &entry.key_span;
        let Value::Map(keys) = &mut entry.item.value else { return };
        if let Some(agent) = agent {
            set_agent(keys, agent, span);
        }
        let scheme = self.scheme_of_agent(keys).unwrap_or_default();
        if let Some(model) = model {
            if scheme != "llm" {
                self.findings
                    .error(span, format!("`{id}` is no `llm://` node, so it has no model to change"))
                    .hint("change the model where its agent is made, or name another agent for the node");
            }
            set_agent(keys, &format!("llm://{}", model.trim_start_matches("llm://")), span);
        }
        if let Some(prompt) = system_prompt {
            if scheme == "workflow" || FRAMEWORK_SCHEMES.contains(&scheme.as_str()) {
                let message = format!("`{id}` is a `{scheme}://` node, which has its own prompts");
                self.findings
                    .add(self.purpose.severity_of_new_rules(), span, message)
                    .hint("edit the prompt there, and replay the node without a new one");
            }
            set_text(keys, "system_prompt", prompt, span);
        }
    }

    /// Any problem with the `agent` is reported later, when the node is read.
    fn scheme_of_agent(&mut self, node: &Map) -> Option<String> {
        let agent = &node.get("agent")?.item;
        let uri = self.quietly(|loader| loader.text(agent))?;
        let (scheme, _) = uri.trim().split_once("://")?;
        Some(scheme.to_owned())
    }
}
