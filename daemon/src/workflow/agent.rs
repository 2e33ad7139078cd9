//! A node's `agent`, with the settings that its kind takes from the node.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::http::HttpSettings;
use super::python::{FRAMEWORK_SCHEMES, PythonSettings};
use super::remote::RemoteSettings;
use super::shell::ShellSettings;
use super::tools::ToolUse;
use super::wait::Wait;
use crate::model::{Model, QuestionKind};

pub(crate) const BUILT_IN_SCHEMES: &[&str] = &["local", "llm", "human", "a2a", "workflow"];
/// Binex serves these unless a plugin does.
pub(crate) const SCHEMES_LEFT_TO_PLUGINS: &[&str] = &["http", "https", "wait"];
pub(super) const DEFAULT_MAX_TOOL_ROUNDS: u32 = 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) enum Agent {
    Llm(Arc<LlmSettings>),
    A2a(Arc<RemoteSettings>),
    Human(HumanStep),
    Python(Arc<PythonSettings>),
    Shell(Arc<ShellSettings>),
    Http(Arc<HttpSettings>),
    Wait(Wait),
    /// Makes the workflow's `output`, which is its one input.
    Output,
    /// Another workflow, by its file.
    Child(PathBuf),
    /// Joins the results of the workers of a `foreach`.
    Gather,
    #[default]
    Echo,
    /// The first node of `binex hello`.
    Greeter,
    /// The second node of `binex hello`.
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
    /// The sampling settings that the node sets, under OpenAI's names, and Ollama's options.
    pub(crate) sampling: Map<String, Value>,
    pub(crate) extra_body: Map<String, Value>,
    pub(crate) extra_headers: BTreeMap<String, String>,
    pub(crate) tools: Vec<ToolUse>,
    /// 0 turns tools off.
    pub(crate) max_tool_rounds: u32,
}

impl Agent {
    /// The name under which concurrency caps count this agent.
    pub(crate) fn provider(&self) -> &str {
        match self {
            Self::Llm(llm) => llm.model.provider.name,
            Self::A2a(_) => "a2a",
            Self::Human(_) => "human",
            Self::Python(_) => "python",
            Self::Shell(_) => "shell",
            Self::Http(_) => "http",
            Self::Wait(_) => "wait",
            Self::Child(_) => "workflow",
            Self::Echo | Self::Output | Self::Gather | Self::Greeter | Self::Responder => "local",
        }
    }

    /// Every name under which a workflow's `concurrency` may cap this agent.
    pub(crate) fn cap_names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.provider()).chain(self.second_cap_name())
    }

    /// A Python agent is also capped by its scheme, and a model that is written without a provider by its own name.
    fn second_cap_name(&self) -> Option<&str> {
        if let Self::Python(python) = self {
            return Some(&python.scheme);
        }
        if let Self::Llm(llm) = self
            && !llm.model.written.contains('/')
        {
            return Some(&llm.model.written);
        }
        None
    }

    pub(crate) fn is_human(&self) -> bool {
        matches!(self, Self::Human(_))
    }

    /// Whether it does no work, and so takes no slot and has no default deadline.
    pub(crate) fn only_waits(&self) -> bool {
        matches!(self, Self::Human(_) | Self::Wait(_))
    }

    /// Whether it is users' code, whose calls to models go through the recorder.
    pub(crate) fn is_program(&self) -> bool {
        matches!(self, Self::Python(_) | Self::Shell(_))
    }

    /// Whether it is given its node's `system_prompt`. A framework or a command has prompts of its own.
    pub(crate) fn takes_prompt(&self) -> bool {
        if let Self::Python(python) = self {
            return !FRAMEWORK_SCHEMES.contains(&python.scheme.as_str());
        }
        !matches!(self, Self::Shell(_) | Self::Child(_) | Self::Http(_) | Self::Wait(_))
    }

    /// Whether running this agent can cost anything.
    pub(crate) fn may_cost(&self) -> bool {
        match self {
            Self::Llm(_) | Self::A2a(_) | Self::Python(_) | Self::Shell(_) => true,
            // A nested run's own nodes are asked.
            Self::Child(_)
            | Self::Http(_)
            | Self::Wait(_)
            | Self::Output
            | Self::Human(_)
            | Self::Gather
            | Self::Echo
            | Self::Greeter
            | Self::Responder => false,
        }
    }

    pub(super) fn takes_config(&self) -> bool {
        match self {
            Self::Llm(_) | Self::A2a(_) | Self::Python(_) | Self::Shell(_) | Self::Http(_) | Self::Wait(_) => true,
            Self::Child(_)
            | Self::Output
            | Self::Human(_)
            | Self::Gather
            | Self::Echo
            | Self::Greeter
            | Self::Responder => false,
        }
    }

    /// Whether what this agent is given is likely to go to a model, and so to cost money. A Python plugin counts, since
    /// most call a model. A `local://` handler does not.
    pub(crate) fn reaches_a_model(&self) -> bool {
        match self {
            Self::Python(python) => python.scheme != "local",
            Self::Llm(_) | Self::A2a(_) | Self::Child(_) => true,
            Self::Shell(_)
            | Self::Http(_)
            | Self::Wait(_)
            | Self::Output
            | Self::Human(_)
            | Self::Gather
            | Self::Echo
            | Self::Greeter
            | Self::Responder => false,
        }
    }

    /// Whether an offline evaluation takes its output from the baseline, unless that has its calls.
    pub(crate) fn is_played_back(&self) -> bool {
        self.reaches_a_model() || matches!(self, Self::Http(_) | Self::Wait(_))
    }

    /// The kind of question that this agent always asks a person.
    pub(crate) fn asks(&self) -> Option<QuestionKind> {
        let Self::Human(step) = self else { return None };
        match step {
            HumanStep::Input => Some(QuestionKind::Input),
            HumanStep::Approve => Some(QuestionKind::Approval),
            HumanStep::Output => None,
        }
    }
}

impl LlmSettings {
    /// The settings of a node that names only its model.
    pub(super) fn of(model: Model) -> Self {
        Self {
            model,
            fallbacks: Vec::new(),
            api_base: None,
            api_key: None,
            sampling: Map::new(),
            extra_body: Map::new(),
            extra_headers: BTreeMap::new(),
            tools: Vec::new(),
            max_tool_rounds: DEFAULT_MAX_TOOL_ROUNDS,
        }
    }

    /// The same models at the same address, with none of the settings that shape their replies.
    pub(super) fn for_a_judge(&self) -> Self {
        let mut judge = Self {
            fallbacks: self.fallbacks.clone(),
            api_base: self.api_base.clone(),
            api_key: self.api_key.clone(),
            extra_headers: self.extra_headers.clone(),
            ..Self::of(self.model.clone())
        };
        // At OpenRouter, this says which hosts may see the text.
        if let Some(hosts) = self.extra_body.get("provider") {
            judge.extra_body.insert("provider".to_owned(), hosts.clone());
        }
        // With its usual context, Ollama would load the model again, and refuse a long output.
        let in_options = self.sampling.get("options").and_then(|options| options.get("num_ctx"));
        if let Some(context_size) = in_options.or(self.sampling.get("num_ctx")) {
            judge.sampling.insert("num_ctx".to_owned(), context_size.clone());
        }
        judge
    }

    pub(crate) fn has_extras(&self) -> bool {
        !self.extra_body.is_empty() || !self.extra_headers.is_empty()
    }

    /// The most tokens that a reply may have, under any of the names for that.
    pub(crate) fn token_limit(&self) -> Option<u64> {
        let in_options = self.sampling.get("options").and_then(|options| options.get("num_predict"));
        let names = ["num_predict", "max_tokens", "max_completion_tokens"];
        in_options.or_else(|| names.iter().find_map(|name| self.sampling.get(*name)))?.as_u64()
    }
}
