//! Reads a node's `agent`: a URI whose scheme decides what kind of agent it is.

use std::sync::Arc;

use super::loader::Loader;
use super::options::Origin;
use super::python::adapter_class;
use super::shell::SHELL_KEYS;
use crate::document::{Fields, Item, Read, Span};
use crate::model::Model;
use crate::workflow::Agent;
use crate::workflow::agent::HumanStep;

const HUMAN_STEPS: &[(&str, HumanStep)] = &[
    ("input", HumanStep::Input),
    ("approve", HumanStep::Approve),
    ("output", HumanStep::Output),
    ("review", HumanStep::Approve),
    ("approval", HumanStep::Approve),
];
/// The keys of a node that only one scheme uses, each with that scheme.
const KEYS_OF_ONE_SCHEME: [(&str, &str); 5] =
    [("fallbacks", "llm"), ("tools", "llm"), ("routing", "a2a"), ("for", "wait"), ("until", "wait")];

impl Loader<'_> {
    /// `uri` is the text of `item`, with its variables filled in.
    pub(super) fn agent(&mut self, item: &Item, uri: &str, node: Fields) -> Option<Agent> {
        let Some((scheme, target)) = uri.split_once("://") else {
            let example = if Model::parse(uri).is_some() { uri } else { "openai/gpt-5.4-mini" };
            self.findings
                .error(&item.span, format!("`{uri}` has no scheme"))
                .hint(format!("write it as a URI, such as `llm://{example}`"));
            return None;
        };
        self.warn_of_other_schemes_keys(scheme, node);
        let agent = self.agent_of_scheme(item, scheme, target, node)?;
        if !agent.takes_config()
            && !self.entries(node.get("config")).is_empty()
            && let Some(span) = node.key_span("config")
        {
            self.findings.warning(span, format!("`{uri}` ignores `config`"));
        }
        Some(agent)
    }

    fn agent_of_scheme(&mut self, item: &Item, scheme: &str, target: &str, node: Fields) -> Option<Agent> {
        let is_built_in_workflow = matches!(self.origin, Origin::BuiltIn);
        // A node that names its own plugin class may use the schemes `workflow`, `loop` and `cao` for that plugin.
        let names_plugin = adapter_class(node).is_some();
        match scheme {
            "llm" => Some(Agent::Llm(Arc::new(self.llm(item, target, node)?))),
            "a2a" => Some(Agent::A2a(Arc::new(self.remote(item, target, node)?))),
            "human" => Some(Agent::Human(self.human_step(item, target)?)),
            "local" if target == "echo" => Some(Agent::Echo),
            "local" if !target.contains(['.', ':', '/']) => {
                self.findings
                    .error(&item.span, format!("`local://{target}` names no handler"))
                    .hint("use `local://echo`, or `local://package.module.function` for a Python function");
                None
            }
            "internal" if is_built_in_workflow && target == "greeter" => Some(Agent::Greeter),
            "internal" if is_built_in_workflow => Some(Agent::Responder),
            "workflow" if !names_plugin => Some(Agent::Child(self.child(item, target, node)?)),
            // A plugin that serves this scheme has nodes without a `command`.
            "shell" if !names_plugin && node.get("command").is_some() => {
                Some(Agent::Shell(Arc::new(self.shell(item, target, node))))
            }
            "shell" if !names_plugin && target.is_empty() && !self.has_plugin(scheme) => {
                self.required(node, "command");
                None
            }
            "http" | "https" if !names_plugin && self.serves(scheme) => Some(Agent::Http(Arc::new(self.http(node)))),
            "wait" if !names_plugin && self.serves(scheme) => Some(Agent::Wait(self.wait(item, target)?)),
            "loop" if !names_plugin => {
                self.report_loop_container(&item.span);
                None
            }
            "cao" if !names_plugin => {
                self.findings
                    .error(&item.span, "`cao://` is a feature of Python Binex that this Binex does not have")
                    .hint("run the program in a `shell://` node; see docs/python-binex.md");
                None
            }
            _ => Some(Agent::Python(Arc::new(self.python(item, scheme, target, node)?))),
        }
    }

    /// Whether Binex serves one of `SCHEMES_LEFT_TO_PLUGINS` here.
    fn serves(&mut self, scheme: &str) -> bool {
        let is_left_to_plugin = self.bindings.find_plugin.is_some() && self.has_plugin(scheme);
        !is_left_to_plugin && self.is_built_in(scheme)
    }

    fn warn_of_other_schemes_keys(&mut self, scheme: &str, node: Fields) {
        for (key, owner) in KEYS_OF_ONE_SCHEME.into_iter().chain(SHELL_KEYS.map(|key| (key, "shell"))) {
            let is_shared_with_http = key == "ok_codes" && scheme.starts_with("http");
            if owner != scheme
                && !is_shared_with_http
                && !self.list(node.get(key)).is_empty()
                && let Some(span) = node.key_span(key)
            {
                self.findings.warning(span, format!("only `{owner}://` uses `{key}`"));
            }
        }
    }

    fn human_step(&mut self, item: &Item, target: &str) -> Option<HumanStep> {
        if let Some(&(_, step)) = HUMAN_STEPS.iter().find(|(name, _)| *name == target) {
            return Some(step);
        }
        self.findings
            .error(&item.span, format!("unknown human step `{target}`"))
            .hint("use `human://input`, `human://approve` or `human://output`")
            .suggest(target, HUMAN_STEPS.iter().map(|&(name, _)| name));
        None
    }

    /// For `loop://` and `type: loop`, by which a node would contain the nodes of a loop.
    pub(super) fn report_loop_container(&mut self, span: &Span) {
        self.findings.error(span, "there are no loop containers").hint("a loop is written with `back_edge`");
    }
}
