//! Expands a node with a `pattern` into the ordinary nodes that the pattern's recipe describes.
//!
//! The pattern's settings are first taken out of the node's `config` (`settings.rs`). They decide which steps there are
//! (`steps.rs`). Each step then gets a copy of the node's keys, with the changes that the file asks for under `steps`,
//! and the dependencies, conditions and back edges that tie it to the other steps (`connections.rs`).

mod connections;
mod settings;
mod steps;

use std::borrow::Cow;

use self::connections::Connections;
use self::settings::PatternSettings;
use self::steps::{InvalidStates, MAX_STATES, Step, Steps};
use super::loader::Loader;
use super::node_edits::{entry_at, set_agent, set_mapping};
use super::node_ids::Group;
use super::raw_node::{RawNode, RawRole};
use super::wiring::Wiring;
use crate::document::{Entry, Item, Map, Read, Value};
use crate::model::SpecIndex;
use crate::workflow::Pattern;
use crate::workflow::format::{self, keys_of};
use crate::workflow::patterns::{RECIPES, Recipe};

/// The keys of the pattern's node that no step gets.
const KEYS_OF_THE_PATTERN: [&str; 5] = ["id", "pattern", "model", "steps", "foreach"];
/// The keys that are about the pattern's result, and that only its last step gets.
const KEYS_OF_THE_RESULT: [&str; 5] = ["outputs", "output_schema", "repair", "assertions", "back_edge"];
const MAX_STEPS_IN_HINT: usize = 12;

/// The nodes that a pattern stands for.
pub(super) struct Expansion {
    pub(super) nodes: Vec<RawNode<'static>>,
    pub(super) group: Group,
}

/// A node with a `pattern`, once all that it says about the pattern has been read.
struct PatternNode<'a> {
    id: &'a str,
    entry: &'a Entry,
    recipe: &'static Recipe,
    settings: PatternSettings,
    steps: Steps,
    /// What is left of the node's `config` for the steps' agents.
    agent_config: Map,
    /// The node's `steps`: changes to single steps, by name.
    changes: Map,
}

impl Loader<'_> {
    /// `first` is the index that the first step will have. `None` if the node has no `pattern`, or has a problem that
    /// keeps it from being expanded.
    pub(super) fn expand_pattern(&mut self, id: &str, entry: &Entry, first: SpecIndex) -> Option<Expansion> {
        let pattern = self.pattern_node(id, entry, first)?;
        let steps = &pattern.steps;
        Some(Expansion {
            nodes: steps.iter().map(|step| pattern.node_of(step)).collect(),
            group: Group { first_nodes: steps.first_nodes(), result: steps.last().node },
        })
    }

    fn pattern_node<'e>(&mut self, id: &'e str, entry: &'e Entry, first: SpecIndex) -> Option<PatternNode<'e>> {
        let node = &entry.item;
        let recipe = self.recipe(node.get("pattern")?)?;
        if let Some(item) = node.get("foreach") {
            self.findings
                .error(&item.span, "a pattern cannot have a `foreach`")
                .hint("put the pattern in a file of its own, and use `workflow://` here");
        }
        let mut config = node.get("config").and_then(|item| self.map(item)).cloned().unwrap_or_default();
        // `steps` may stand in `config` or beside it.
        let steps_in_config = config.shift_remove("steps").map(|entry| entry.item);
        let settings = self.take_pattern_settings(recipe, &mut config)?;
        let steps = match Steps::of(recipe, &settings, first) {
            Ok(steps) => steps,
            Err(InvalidStates) => {
                let message =
                    format!("`states` must list 1 to {MAX_STATES} states, and `terminal` must be one of them");
                self.findings.error(&entry.key_span, message);
                return None;
            }
        };
        let changes = self.step_changes(steps_in_config.as_ref().or(node.get("steps")), &steps);
        Some(PatternNode { id, entry, recipe, settings, steps, agent_config: config, changes })
    }

    fn recipe(&mut self, name: &Item) -> Option<&'static Recipe> {
        let choices: Vec<_> = RECIPES.iter().map(|(name, recipe)| (name.as_str(), recipe)).collect();
        self.choice(name, &choices)
    }

    fn step_changes(&mut self, item: Option<&Item>, steps: &Steps) -> Map {
        let changes = item.and_then(|item| self.map(item)).cloned().unwrap_or_default();
        for (name, change) in &changes {
            self.fields(&change.item, &keys_of::<format::Step>());
            if !steps.iter().any(|step| step.names().contains(&name.as_str())) {
                let names: Vec<_> = steps.iter().take(MAX_STEPS_IN_HINT).map(|step| step.name.as_str()).collect();
                self.findings
                    .error(&change.key_span, format!("this pattern has no step `{name}`"))
                    .hint(format!("its steps are: {}", names.join(", ")));
            }
        }
        changes
    }
}

impl PatternNode<'_> {
    fn node_of(&self, step: &Step) -> RawNode<'static> {
        let keys = self.keys_of_step(step);
        let wiring = self.wiring_of(step);
        RawNode {
            id: format!("{}.{}", self.id, step.name),
            entry: Cow::Owned(entry_at(&self.entry.key_span, Value::Map(Box::new(keys)))),
            role: RawRole::PatternStep(Box::new(wiring)),
        }
    }

    /// The step's keys, as if the file had it as a node of its own.
    fn keys_of_step(&self, step: &Step) -> Map {
        let node = &self.entry.item;
        let span = &self.entry.key_span;
        let mut keys = node.as_map().cloned().unwrap_or_default();
        keys.retain(|key, _| !KEYS_OF_THE_PATTERN.contains(&key.as_str()));
        if !self.steps.is_last(step) {
            keys.retain(|key, _| !KEYS_OF_THE_RESULT.contains(&key.as_str()));
        }
        set_mapping(&mut keys, "config", self.agent_config.clone(), span);
        if let Some(model) = self.change(step, "model").or(node.get("model"))
            && let Some(name) = model.as_written()
        {
            let uri = if name.contains("://") { name.to_owned() } else { format!("llm://{name}") };
            set_agent(&mut keys, &uri, &model.span);
        }
        if let Some(retries) = self.change(step, "max_retries") {
            let policy = Map::from([("max_retries".to_owned(), entry_at(&retries.span, retries.value.clone()))]);
            set_mapping(&mut keys, "retry_policy", policy, span);
        }
        keys
    }

    fn wiring_of(&self, step: &Step) -> Wiring {
        let Connections { share, when, back_edges } = Connections::of(step, &self.steps, self.recipe, &self.settings);
        Wiring {
            pattern: Pattern { id: self.id.to_owned(), steps: self.steps.nodes() },
            earlier_steps: self.steps.nodes_before(step),
            prompt: Some(self.prompt_of(step)),
            share,
            when,
            back_edges,
            is_state: step.is_state(),
        }
    }

    fn prompt_of(&self, step: &Step) -> Item {
        match self.change(step, "prompt").or(self.change(step, "system_prompt")) {
            Some(prompt) => prompt.clone(),
            None => Item { span: self.entry.key_span.clone(), value: Value::Text(self.default_prompt_of(step)) },
        }
    }

    /// The recipe's prompt, with the settings and the step's own details in the place of each `{name}`.
    fn default_prompt_of(&self, step: &Step) -> String {
        let mut prompt = step.recipe.prompt.clone();
        for (name, values) in self.settings.iter() {
            fill_in(&mut prompt, name, &values.join("; "));
        }
        fill_in(&mut prompt, "n", &step.copy_number().to_string());
        fill_in(&mut prompt, "count", &step.copy_count().to_string());
        fill_in(&mut prompt, "state", &step.name);
        prompt
    }

    /// What the node's `steps` gives for one key of a step.
    fn change(&self, step: &Step, key: &str) -> Option<&Item> {
        step.names().into_iter().find_map(|name| self.changes.get(name)?.item.get(key))
    }
}

/// The prompt is read as a template afterwards, so any `${` in the value is escaped.
fn fill_in(prompt: &mut String, name: &str, value: &str) {
    *prompt = prompt.replace(&format!("{{{name}}}"), &value.replace("${", "$${"));
}
