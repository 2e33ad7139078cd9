//! Reads an `llm://` node's model, its `fallbacks` and its `config`.

use serde_json::{Map, Value};

use super::loader::Loader;
use crate::document::{Entry, Fields, Item, Read};
use crate::model::{Model, Provider};
use crate::workflow::LlmSettings;
use crate::workflow::agent::DEFAULT_MAX_TOOL_ROUNDS;

const CONFIG_KEYS: &[&str] = &[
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
const REASONING_EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/// What an `llm://` node's `config` sets.
#[derive(Default)]
struct LlmConfig {
    api_base: Option<String>,
    api_key: Option<String>,
    sampling: Map<String, Value>,
    max_tool_rounds: Option<u32>,
}

impl Loader<'_> {
    pub(super) fn llm(&mut self, item: &Item, target: &str, node: Fields) -> Option<LlmSettings> {
        let model = self.model(item, target);
        let fallbacks = self.list(node.get("fallbacks")).iter().filter_map(|item| self.model_named(item)).collect();
        let config = self.llm_config(node.get("config"));
        let tools = self.tools(node);
        Some(LlmSettings {
            model: model?,
            fallbacks,
            api_base: config.api_base,
            api_key: config.api_key,
            sampling: config.sampling,
            tools,
            max_tool_rounds: config.max_tool_rounds.unwrap_or(DEFAULT_MAX_TOOL_ROUNDS),
        })
    }

    /// Reads a model's name, which may have `llm://` before it.
    pub(super) fn model_named(&mut self, item: &Item) -> Option<Model> {
        let name = self.text(item)?;
        self.model(item, name.trim_start_matches("llm://"))
    }

    /// Parses `written`, and notes that the workflow uses its provider's variables. A problem is reported at `item`.
    pub(super) fn model(&mut self, item: &Item, written: &str) -> Option<Model> {
        if let Some(model) = Model::parse(written.trim()) {
            self.used_env.extend(model.provider.variables().map(String::from));
            return Some(model);
        }
        let finding = self.findings.error(&item.span, Model::why_unknown(written));
        if let Some(provider) = Model::unknown_provider_in(written) {
            finding
                .hint("for a server that speaks OpenAI's API, use `openai/MODEL` with `config.api_base`")
                .suggest(provider, Provider::names());
        } else {
            finding.hint("write it as `provider/model`, such as `openai/gpt-4o-mini` or `ollama/llama3`");
        }
        None
    }

    fn llm_config(&mut self, item: Option<&Item>) -> LlmConfig {
        let mut config = LlmConfig::default();
        for (key, entry) in self.entries(item) {
            let item = &entry.item;
            if item.is_null() {
                continue;
            }
            match key.as_str() {
                "api_base" => config.api_base = self.text(item).and_then(|url| self.url(item, &url)),
                "api_key" => config.api_key = self.llm_api_key(item),
                "max_tool_rounds" => config.max_tool_rounds = self.whole_number(item, 0),
                // Python Binex writes these into the nodes that it expands a pattern into.
                "_pattern_group" | "_pattern_type" => {}
                _ => {
                    if let Some(value) = self.sampling_setting(key, entry) {
                        config.sampling.insert(key.clone(), value);
                    }
                }
            }
        }
        config
    }

    /// An empty key counts as none.
    fn llm_api_key(&mut self, item: &Item) -> Option<String> {
        let text = self.text(item)?;
        let key = text.trim();
        if key.is_empty() { None } else { Some(key.to_owned()) }
    }

    /// A key that is no sampling setting gets a warning.
    fn sampling_setting(&mut self, key: &str, entry: &Entry) -> Option<Value> {
        let item = &entry.item;
        match key {
            "temperature" | "top_p" => self.non_negative_number(item).map(Value::from),
            "frequency_penalty" | "presence_penalty" => self.number(item).map(Value::from),
            "max_tokens" | "max_completion_tokens" => self.whole_number(item, 1).map(Value::from),
            "seed" => self.scalar(item, "a whole number", |text| text.parse::<u64>().ok()).map(Value::from),
            "stop" => Some(Value::from(self.texts(Some(item)))),
            "reasoning_effort" => self.choice(item, &REASONING_EFFORTS.map(|name| (name, name))).map(Value::from),
            _ => {
                self.findings
                    .warning(&entry.key_span, format!("`llm://` ignores `config.{key}`"))
                    .suggest(key, CONFIG_KEYS.iter().copied());
                None
            }
        }
    }
}
