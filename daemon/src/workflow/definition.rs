//! Fingerprints of a node as it was written, by which a later run tells whether it has changed.
//!
//! Each part of a node is turned into JSON and hashed. The hashes are stored with runs and baselines, so that JSON must
//! never change: not the order of a tuple's members, and not how any of them is spelt.

use std::collections::BTreeMap;

use super::agent::Agent;
use super::flow::{List, OnItemFailure, OnLimit};
use super::reference::Reference;
use super::spec::{Node, Workflow};
use super::template::Template;
use super::wait::OnTimeout;
use crate::model::{Definition, Json, short_hash};
use crate::secrets::Secrets;

/// The node's settings that count as part of its agent.
const AGENT_SETTINGS: &[&str] = &["tools", "output_schema", "repair", "workspace"];
/// The node's settings that count as part of its wiring.
const WIRING_SETTINGS: &[&str] = &["assertions", "item_key"];

impl Workflow {
    /// A secret is hashed by its name and not by its value, so that comparing with a baseline needs no key.
    pub(crate) fn definition_of(&self, node: &Node, secrets: &Secrets) -> Definition {
        let hash = |json: Json| short_hash(secrets.by_name(&json).raw());
        Definition {
            agent: hash(agent_json(node)),
            prompt: self.prompt_json(node).map(hash),
            inputs: self.inputs_json(node).map(hash),
            wiring: hash(self.wiring_json(node)),
            is_lenient: self.is_lenient(node),
            ..Definition::default()
        }
    }

    /// The node's prompt and inputs as they are, if they hold a secret that `definition_of` knows by name alone.
    pub(crate) fn parts_with_secrets(node: &Node, secrets: &Secrets) -> Option<Json> {
        if node.system_prompt.is_none() && node.inputs.is_empty() {
            return None;
        }
        let prompt = node.system_prompt.as_ref().map(Template::render_without_references);
        let inputs: Vec<_> = node.inputs.iter().map(|(_, value)| value.render_without_references()).collect();
        let parts = Json::of(&(prompt, inputs));
        let has_secret = secrets.by_name(&parts) != parts;
        if has_secret { Some(parts) } else { None }
    }

    fn prompt_json(&self, node: &Node) -> Option<Json> {
        let prompt = node.system_prompt.as_ref()?;
        Some(Json::of(&prompt.render(&mut |reference| Json::of(&self.spelling_of(reference)))))
    }

    fn inputs_json(&self, node: &Node) -> Option<Json> {
        if node.inputs.is_empty() {
            return None;
        }
        let mut spell = |reference: &Reference| Json::of(&self.spelling_of(reference));
        let inputs: Vec<_> = node.inputs.iter().map(|(key, value)| (key, value.render(&mut spell))).collect();
        Some(Json::of(&inputs))
    }

    /// When and where the node runs, and how its output is checked.
    fn wiring_json(&self, node: &Node) -> Json {
        let spell = |reference: &Reference| self.spelling_of(reference);
        let mut dependencies: Vec<_> = node.after().map(|dependency| &self.nodes[dependency].id).collect();
        dependencies.sort();
        let when = node.condition().map(|when| when.describe(&spell));
        let address = address_of(&node.agent);

        let mut loops = Vec::new();
        for edge in &node.back_edges {
            let first_target = &self.nodes[edge.targets[0]].id;
            loops.push((first_target, edge.when.describe(&spell), edge.max_repeats));
        }
        let foreach = node.fan_out().map(|fan_out| {
            let fails_fast = fan_out.on_failure == OnItemFailure::FailFast;
            let list = match &fan_out.list {
                List::OutputOf(source) => Json::of(&self.nodes[*source].id),
                List::Referenced(reference) => Json::of(&spell(reference)),
                List::Given(items) => items.clone(),
            };
            (list, fails_fast)
        });
        let workspace = if node.workspace.is_some() { self.workspace.as_ref() } else { None };
        let settings = settings_among(node, WIRING_SETTINGS);
        let wiring = Json::of(&(dependencies, when, address, loops, foreach, workspace, settings));
        let is_usual = !node.run.is_handler() && node.on_timeout == OnTimeout::Fail;
        if is_usual { wiring } else { Json::of(&(wiring, node.run, node.on_timeout)) }
    }

    /// Whether the node may complete with a loop that has not settled, or without some of its items.
    fn is_lenient(&self, node: &Node) -> bool {
        let accepts_unsettled_loop = node.back_edges.iter().any(|edge| edge.on_limit == OnLimit::Continue);
        let gathered = node.splitter().and_then(|splitter| self.nodes[splitter].fan_out());
        let accepts_failed_items = gathered.is_some_and(|fan_out| fan_out.on_failure == OnItemFailure::Continue);
        accepts_unsettled_loop || accepts_failed_items
    }

    fn spelling_of(&self, reference: &Reference) -> String {
        reference.canonical(&self.nodes[reference.node].id)
    }
}

/// Which agent is asked, and with what settings. Its address is left out, since that differs between machines.
fn agent_json(node: &Node) -> Json {
    let agent = match &node.agent {
        Agent::Llm(llm) => {
            let mut sorted_sampling: BTreeMap<_, _> =
                llm.sampling.iter().map(|(name, value)| (name.as_str(), Json::of(value))).collect();
            if !llm.extra_body.is_empty() {
                sorted_sampling.insert("extra_body", Json::of(&llm.extra_body));
            }
            // A header's value may be a key, or may differ between machines as an address does.
            if !llm.extra_headers.is_empty() {
                sorted_sampling.insert("extra_headers", Json::of(&Vec::from_iter(llm.extra_headers.keys())));
            }
            Json::of(&(&llm.model.written, sorted_sampling))
        }
        Agent::A2a(remote) if remote.url().is_some() => Json::of("a2a"),
        Agent::Python(python) => Json::of(&(&node.uri, &python.config)),
        Agent::Shell(shell) => Json::of(&(&node.uri, shell)),
        Agent::Http(http) => Json::of(&(&http.method, &http.path, &http.ok_codes)),
        Agent::A2a(_)
        | Agent::Wait(_)
        | Agent::Output
        | Agent::Human(_)
        | Agent::Child(_)
        | Agent::Gather
        | Agent::Echo
        | Agent::Greeter
        | Agent::Responder => Json::of(&node.uri),
    };
    let agent = match node.changes_beyond_prompt() {
        Some(changes) => Json::of(&(agent, changes)),
        None => agent,
    };
    let agent = match &node.given_output {
        Some(output) => Json::of(&(agent, output)),
        None => agent,
    };
    let settings = settings_among(node, AGENT_SETTINGS);
    if settings.is_empty() { agent } else { Json::of(&(agent, settings)) }
}

/// The URL at which the agent is called, if the node gives one.
fn address_of(agent: &Agent) -> Option<&str> {
    match agent {
        Agent::Llm(llm) => llm.api_base.as_deref(),
        Agent::A2a(remote) => remote.url(),
        Agent::Http(http) => Some(&http.origin),
        Agent::Human(_)
        | Agent::Wait(_)
        | Agent::Output
        | Agent::Python(_)
        | Agent::Shell(_)
        | Agent::Child(_)
        | Agent::Gather
        | Agent::Echo
        | Agent::Greeter
        | Agent::Responder => None,
    }
}

fn settings_among<'a>(node: &'a Node, keys: &[&str]) -> Vec<&'a (&'static str, Json)> {
    node.settings.iter().filter(|(key, _)| keys.contains(key)).collect()
}
