//! Fingerprints of a node as it was written, by which a later run tells whether it has changed.

use super::{Agent, Node, OnItemFailure, OnLimit, Reference, Workflow};
use crate::model::{Definition, Json, short_hash};
use crate::secrets::Secrets;

impl Workflow {
    /// It knows secrets by name alone, so that a baseline needs no key.
    pub(crate) fn definition_of(&self, node: &Node, secrets: &Secrets) -> Definition {
        let hash = |json: Json| short_hash(secrets.by_name(&json).raw());
        let name_of = |reference: &Reference| reference.canonical(&self.nodes[reference.node].id);
        let mut as_written = |reference: &Reference| Json::of(&name_of(reference));
        // What is asked is kept apart from where it is asked, which differs between machines.
        let (agent, address) = match &node.agent {
            Agent::Llm(llm) => {
                let sampling: std::collections::BTreeMap<_, _> = llm.sampling.iter().collect();
                (Json::of(&(&llm.model.written, sampling)), llm.api_base.as_deref())
            }
            Agent::A2a(remote) if remote.target.contains("://") => (Json::of("a2a"), Some(remote.target.as_str())),
            Agent::Python(python) => (Json::of(&(&node.uri, &python.config)), None),
            _ => (Json::of(&node.uri), None),
        };
        let settings = |keys: &[&str]| Vec::from_iter(node.settings.iter().filter(|(key, _)| keys.contains(key)));
        let agent = match &settings(&["tools", "output_schema", "repair", "workspace"])[..] {
            [] => agent,
            more => Json::of(&(agent, more)),
        };
        let loops = node
            .back_edges
            .iter()
            .map(|edge| (&self.nodes[edge.targets[0]].id, edge.when.describe(&name_of), edge.max_repeats));
        let list = node
            .fan_out()
            .map(|fan_out| (&self.nodes[fan_out.source].id, fan_out.on_failure == OnItemFailure::FailFast));
        let files = self.workspace.as_ref().filter(|_| node.workspace.is_some());
        let mut after: Vec<_> = node.after().map(|index| &self.nodes[index].id).collect();
        after.sort();
        let when = node.when.as_ref().map(|when| when.describe(&name_of));
        let inputs: Vec<_> = node.inputs.iter().map(|(key, value)| (key, value.render(&mut as_written))).collect();
        let fan_out = node.splitter().and_then(|splitter| self.nodes[splitter].fan_out());
        Definition {
            is_lenient: node.back_edges.iter().any(|edge| edge.on_limit == OnLimit::Continue)
                || fan_out.is_some_and(|fan_out| fan_out.on_failure == OnItemFailure::Continue),
            agent: hash(agent),
            prompt: node.system_prompt.as_ref().map(|prompt| hash(Json::of(&prompt.render(&mut as_written)))),
            inputs: (!inputs.is_empty()).then(|| hash(Json::of(&inputs))),
            wiring: hash(Json::of(&(
                after,
                when,
                address,
                Vec::from_iter(loops),
                list,
                files,
                settings(&["assertions", "item_key"]),
            ))),
            ..Definition::default()
        }
    }

    /// The node's prompt and inputs as they are, if they hold a secret that `definition_of` knows by name alone.
    pub(crate) fn parts_with_secrets(node: &Node, secrets: &Secrets) -> Option<Json> {
        if node.system_prompt.is_none() && node.inputs.is_empty() {
            return None;
        }
        let prompt = node.system_prompt.as_ref().map(|prompt| prompt.render(&mut |_| Json::null()));
        let inputs: Vec<_> = node.inputs.iter().map(|(_, value)| value.render(&mut |_| Json::null())).collect();
        let parts = Json::of(&(prompt, inputs));
        (secrets.by_name(&parts) != parts).then_some(parts)
    }
}
