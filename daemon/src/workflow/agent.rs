//! A node's `agent`, with the settings that its kind takes from the node.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::load::{Loader, Origin};
use super::{PythonSettings, RemoteSettings, ToolUse};
use crate::document::{Fields, Item, Read};
use crate::model::{Model, Provider, QuestionKind};

pub(crate) const BUILT_IN_SCHEMES: &[&str] = &["local", "llm", "human", "a2a", "workflow"];

const HUMAN_STEPS: &[(&str, HumanStep)] = &[
    ("input", HumanStep::Input),
    ("approve", HumanStep::Approve),
    ("output", HumanStep::Output),
    ("review", HumanStep::Approve),
    ("approval", HumanStep::Approve),
];
const LLM_CONFIG: &[&str] = &[
    "api_base",
    "api_key",
    "temperature",
    "max_tokens",
    "max_completion_tokens",
    "top_p",
    "stop",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "reasoning_effort",
    "max_tool_rounds",
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) enum Agent {
    Llm(Arc<LlmSettings>),
    A2a(Arc<RemoteSettings>),
    Human(HumanStep),
    Python(Arc<PythonSettings>),
    /// Another workflow, by its file.
    Child(std::path::PathBuf),
    /// Joins the results of the workers of a `foreach`.
    Gather,
    #[default]
    Echo,
    /// The two nodes of `binex hello`.
    Greeter,
    Responder,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum HumanStep {
    Input,
    Approve,
    Output,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LlmSettings {
    pub(crate) model: Model,
    pub(crate) fallbacks: Vec<Model>,
    pub(crate) api_base: Option<String>,
    pub(crate) api_key: Option<String>,
    /// The sampling settings that the node sets, under OpenAI's names.
    pub(crate) sampling: Map<String, Value>,
    pub(crate) tools: Vec<ToolUse>,
    /// 0 turns tools off.
    pub(crate) max_tool_rounds: u32,
}

impl LlmSettings {
    pub(super) fn of(model: Model) -> Self {
        let (fallbacks, api_base, api_key, sampling, tools) = Default::default();
        Self { model, fallbacks, api_base, api_key, sampling, tools, max_tool_rounds: 10 }
    }

    pub(crate) fn token_limit(&self) -> Option<u64> {
        self.sampling.get("max_tokens").or(self.sampling.get("max_completion_tokens"))?.as_u64()
    }
}

impl Agent {
    /// The name under which concurrency caps count it.
    pub(crate) fn provider(&self) -> &str {
        match self {
            Self::Llm(llm) => llm.model.provider.name,
            Self::A2a(_) => "a2a",
            Self::Human(_) => "human",
            Self::Python(_) => "python",
            Self::Child(_) => "workflow",
            Self::Echo | Self::Gather | Self::Greeter | Self::Responder => "local",
        }
    }

    /// Every name under which a workflow's `concurrency` may cap it.
    pub(crate) fn cap_names(&self) -> impl Iterator<Item = &str> {
        let other = match self {
            Self::Python(python) => Some(python.scheme.as_str()),
            Self::Llm(llm) if !llm.model.written.contains('/') => Some(llm.model.written.as_str()),
            _ => None,
        };
        std::iter::once(self.provider()).chain(other)
    }

    pub(crate) fn is_human(&self) -> bool {
        matches!(self, Self::Human(_))
    }

    /// Whether running it can cost anything.
    pub(crate) fn may_cost(&self) -> bool {
        matches!(self, Self::Llm(_) | Self::A2a(_) | Self::Python(_))
    }

    /// Whether what it is given is likely to cost money. A plugin's is, as a rule.
    pub(crate) fn reaches_a_model(&self) -> bool {
        match self {
            Self::Python(python) => python.scheme != "local",
            _ => matches!(self, Self::Llm(_) | Self::A2a(_) | Self::Child(_)),
        }
    }

    /// The kind of question that it always asks.
    pub(crate) fn asks(&self) -> Option<QuestionKind> {
        match self {
            Self::Human(HumanStep::Input) => Some(QuestionKind::Input),
            Self::Human(HumanStep::Approve) => Some(QuestionKind::Approval),
            _ => None,
        }
    }
}

impl Loader<'_> {
    pub(super) fn agent(&mut self, item: &Item, uri: &str, node: Fields) -> Option<Agent> {
        let Some((scheme, target)) = uri.split_once("://") else {
            let example = if Model::parse(uri).is_some() { uri } else { "openai/gpt-4o-mini" };
            let finding = self.findings.error(&item.span, format!("`{uri}` has no scheme"));
            finding.hint(format!("write it as a URI, such as `llm://{example}`"));
            return None;
        };
        for (key, owner) in [("fallbacks", "llm"), ("tools", "llm"), ("routing", "a2a")]
            .into_iter()
            .filter(|&(_, owner)| owner != scheme)
        {
            let span = node.key_span(key).filter(|_| !self.list(node.get(key)).is_empty());
            span.map(|span| self.findings.warning(span, format!("only `{owner}://` uses `{key}`")));
        }
        let is_inline = node.get("config").is_some_and(|config| config.get("adapter_class").is_some());
        let python = |loader: &mut Self| Some(Agent::Python(Arc::new(loader.python(item, scheme, target, node)?)));
        let agent = match scheme {
            "llm" => return self.llm(item, target, node).map(|llm| Agent::Llm(Arc::new(llm))),
            "a2a" => return self.remote(item, target, node).map(|remote| Agent::A2a(Arc::new(remote))),
            "human" => Agent::Human(self.human_step(item, target)?),
            "local" if target == "echo" => Agent::Echo,
            "local" if target.contains(['.', ':', '/']) => return python(self),
            "local" => {
                let finding = self.findings.error(&item.span, format!("`{uri}` names no handler"));
                finding.hint("use `local://echo`, or `local://package.module.function` for a Python function");
                return None;
            }
            "internal" if matches!(self.origin, Origin::BuiltIn) && target == "greeter" => Agent::Greeter,
            "internal" if matches!(self.origin, Origin::BuiltIn) => Agent::Responder,
            "loop" if !is_inline => return self.no_loop_containers(&item.span),
            "workflow" if !is_inline => Agent::Child(self.child(item, target)?),
            "cao" if !is_inline => {
                let finding = self
                    .findings
                    .error(&item.span, "`cao://` is a feature of Python Binex that this Binex does not have");
                finding.hint("call the program from a `local://` handler; see docs/python-binex.md");
                return None;
            }
            _ => return python(self),
        };
        let has_config = node.get("config").and_then(|config| self.map(config)).is_some_and(|map| !map.is_empty());
        if let Some(span) = node.key_span("config").filter(|_| has_config) {
            self.findings.warning(span, format!("`{uri}` ignores `config`"));
        }
        Some(agent)
    }

    fn human_step(&mut self, item: &Item, target: &str) -> Option<HumanStep> {
        let step = HUMAN_STEPS.iter().find(|(name, _)| *name == target).map(|&(_, step)| step);
        if step.is_none() {
            self.findings
                .error(&item.span, format!("unknown human step `{target}`"))
                .hint("use `human://input`, `human://approve` or `human://output`")
                .suggest(target, HUMAN_STEPS.iter().map(|&(name, _)| name));
        }
        step
    }

    fn llm(&mut self, item: &Item, target: &str, node: Fields) -> Option<LlmSettings> {
        let model = self.model(item, target);
        let mut fallbacks = Vec::new();
        for item in self.list(node.get("fallbacks")) {
            fallbacks.extend(self.text(item).and_then(|name| self.model(item, name.trim_start_matches("llm://"))));
        }
        let (mut api_base, mut api_key, mut sampling, mut rounds) = (None, None, Map::new(), None);
        for (key, entry) in node.get("config").and_then(|config| self.map(config)).into_iter().flatten() {
            let item = &entry.item;
            let value = match key.as_str() {
                _ if matches!(item.value, crate::document::Value::Null) => None,
                "api_base" => {
                    api_base = self.text(item).and_then(|url| self.url(item, &url));
                    None
                }
                "api_key" => {
                    api_key = self.text(item).map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
                    None
                }
                "temperature" | "top_p" => self.non_negative_number(item).map(Value::from),
                "frequency_penalty" | "presence_penalty" => self.number(item).map(Value::from),
                "max_tokens" | "max_completion_tokens" => self.whole_number(item, 1).map(Value::from),
                "seed" => self.scalar(item, "a whole number", |text| text.parse::<u64>().ok()).map(Value::from),
                "stop" => Some(self.list(Some(item)).iter().filter_map(|item| self.text(item)).collect()),
                "reasoning_effort" => {
                    let efforts = ["none", "minimal", "low", "medium", "high", "xhigh", "max"].map(|name| (name, name));
                    self.choice(item, &efforts).map(Value::from)
                }
                "max_tool_rounds" => {
                    rounds = self.whole_number(item, 0);
                    None
                }
                // The expansions of Python Binex have these.
                "_pattern_group" | "_pattern_type" => None,
                _ => {
                    let finding = self.findings.warning(&entry.key_span, format!("`llm://` ignores `config.{key}`"));
                    finding.suggest(key, LLM_CONFIG.to_vec());
                    None
                }
            };
            sampling.extend(value.map(|value| (key.clone(), value)));
        }
        let (tools, usual) = (self.tools(node), LlmSettings::of(model?));
        Some(LlmSettings {
            fallbacks,
            api_base,
            api_key,
            sampling,
            tools,
            max_tool_rounds: rounds.unwrap_or(usual.max_tool_rounds),
            ..usual
        })
    }

    pub(super) fn model(&mut self, item: &Item, written: &str) -> Option<Model> {
        if let Some(model) = Model::parse(written.trim()) {
            self.provider_variables.extend(model.provider.variables());
            return Some(model);
        }
        let finding = self.findings.error(&item.span, Model::why_unknown(written));
        match Model::unknown_provider_in(written) {
            Some(provider) => finding
                .hint("for a server that speaks OpenAI's API, use `openai/MODEL` with `config.api_base`")
                .suggest(provider, Provider::names()),
            None => finding.hint("write it as `provider/model`, such as `openai/gpt-4o-mini` or `ollama/llama3`"),
        };
        None
    }
}
