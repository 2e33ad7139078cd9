//! A replay's changes to single nodes. They are made to the parsed file, and the file on disk stays as it is.

use std::sync::Arc;

use super::loader::Loader;
use super::node_edits::{set_agent, set_text};
use super::raw_node::{RawNode, RawRole};
use crate::document::{Map, Read, Span, Value};
use crate::model::{CallChanges, Override, QuestionKind};
use crate::workflow::{Condition, FRAMEWORK_SCHEMES, Node};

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

    fn apply_override(&mut self, node: &mut RawNode, Override { agent, model, system_prompt, .. }: &Override) {
        let id = &node.id;
        let entry = node.entry.to_mut();
        let span = &entry.key_span;
        let Value::Map(keys) = &mut entry.item.value else { return };
        if let Some(agent) = agent {
            set_agent(keys, agent, span);
        }
        let scheme = self.scheme_of_agent(keys).unwrap_or_default();
        let is_program = !matches!(scheme.as_str(), "llm" | "a2a" | "human" | "workflow" | "http" | "https" | "wait");
        if let Some(model) = model
            && !is_program
        {
            if scheme != "llm" {
                self.refuse_model(id, span);
            }
            set_agent(keys, &format!("llm://{}", model.trim_start_matches("llm://")), span);
        }
        if let Some(prompt) = system_prompt {
            if scheme == "workflow" {
                let message = format!("`{id}` is a `workflow://` node, which has its own prompts");
                self.findings
                    .add(self.purpose.severity_of_new_rules(), span, message)
                    .hint("edit the prompt there, and replay the node without a new one");
            }
            // A framework or a command gets its new prompt in its calls alone.
            if !FRAMEWORK_SCHEMES.contains(&scheme.as_str()) && !keys.contains_key("command") {
                set_text(keys, "system_prompt", prompt, span);
            }
        }
    }

    /// For `replay --set`. The node then gives that output whatever its `when` says.
    pub(super) fn read_given_output(&mut self, node: &mut Node, raw: &RawNode) {
        let id = raw.wiring().map_or(&raw.id, |wiring| &wiring.pattern.id);
        let output_of = |id| self.overrides.get(id).and_then(|changes: &Override| changes.output.clone());
        let (what, hint) = if output_of(id).is_some() && (node.fan_out().is_some() || *id != raw.id) {
            ("stands for several nodes", "set the output of a node before it or after it")
        } else if output_of(&raw.id).is_some() && node.agent.asks() == Some(QuestionKind::Approval) {
            ("is an approval", "replay from it, with --answer")
        } else {
            node.given_output = output_of(&raw.id);
            // A node that deals with a rejection runs only because its `when` reads the decision.
            if node.given_output.is_some() && node.when.as_ref().is_none_or(|when| when.decisions_read().is_empty()) {
                node.when = Some(Condition::Always(true));
            }
            return;
        };
        self.findings.error(raw.id_span(), format!("`{id}` {what}, so its output cannot be set")).hint(hint);
    }

    fn refuse_model(&mut self, id: &str, span: &Span) {
        self.findings
            .error(span, format!("`{id}` calls no model that Binex sees, so it has none to change"))
            .hint("change the model where its agent is made, or name another agent for the node");
    }

    /// What the recorder is to change in the calls of a node's program.
    pub(super) fn call_changes_of(&mut self, raw: &RawNode, node: &Node) -> Option<Arc<CallChanges>> {
        let of_pattern = raw.wiring().and_then(|wiring| self.overrides.get(&wiring.pattern.id));
        let both = || [self.overrides.get(&raw.id), of_pattern].into_iter().flatten();
        let changes = CallChanges {
            model: both().find_map(|it| Some(it.model.as_ref()?.trim_start_matches("llm://").to_owned())),
            system_prompt: both().find_map(|it| it.system_prompt.clone()),
            reply: None,
        };
        let is_recorded = node.agent.is_program() && node.records_calls;
        if changes.model.is_some() && !is_recorded && (node.agent.is_program() || node.uri == "local://echo") {
            self.refuse_model(&raw.id, raw.id_span());
        }
        if changes == CallChanges::default() || !node.agent.is_program() {
            return None;
        }
        if is_recorded || !node.agent.takes_prompt() { Some(Arc::new(changes)) } else { None }
    }

    /// Any problem with the `agent` is reported later, when the node is read.
    fn scheme_of_agent(&mut self, node: &Map) -> Option<String> {
        let agent = &node.get("agent")?.item;
        let uri = self.quietly(|loader| loader.text(agent))?;
        let (scheme, _) = uri.trim().split_once("://")?;
        Some(scheme.to_owned())
    }
}
