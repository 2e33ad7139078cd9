//! Reads an `llm://` node's model, its `fallbacks` and its `config`.

use std::collections::BTreeMap;

use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::loader::Loader;
use crate::document::{Entry, Fields, Item, Read};
use crate::model::{Model, Platform, Provider};
use crate::wires::OLLAMA_OPTIONS;
use crate::workflow::LlmSettings;
use crate::workflow::agent::DEFAULT_MAX_TOOL_ROUNDS;

const CONFIG_KEYS: &[&str] = &[
    "api_base",
    "api_key",
    "temperature",
    "max_tokens",
    "max_completion_tokens",
    "top_p",
    "top_k",
    "stop",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "reasoning_effort",
    "max_tool_rounds",
    "extra_body",
    "extra_headers",
];
/// What Ollama takes besides its options, and a mapping for any option at all.
const OLLAMA_KEYS: [&str; 3] = ["keep_alive", "think", "options"];
/// The members of a request that Binex must write itself.
const OWN_MEMBERS: [&str; 4] = ["messages", "input", "contents", "stream"];
const REASONING_EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/// What an `llm://` node's `config` sets.
#[derive(Default)]
struct LlmConfig {
    api_base: Option<String>,
    api_key: Option<String>,
    sampling: Map<String, Value>,
    extra_body: Map<String, Value>,
    extra_headers: BTreeMap<String, String>,
    max_tool_rounds: Option<u32>,
}

impl Loader<'_> {
    pub(super) fn llm(&mut self, item: &Item, target: &str, node: Fields) -> Option<LlmSettings> {
        let model = self.model(item, target);
        let fallbacks: Vec<_> =
            self.list(node.get("fallbacks")).iter().filter_map(|item| self.model_named(item)).collect();
        let has_ollama = model.iter().chain(&fallbacks).any(|model| model.provider.platform == Platform::Ollama);
        let own_keys = if has_ollama { [OLLAMA_OPTIONS, &OLLAMA_KEYS].concat() } else { Vec::new() };
        let config = self.llm_config(node.get("config"), &own_keys);
        let tools = self.tools(node);
        Some(LlmSettings {
            model: model?,
            fallbacks,
            api_base: config.api_base,
            api_key: config.api_key,
            sampling: config.sampling,
            extra_body: config.extra_body,
            extra_headers: config.extra_headers,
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
            finding.hint("write it as `provider/model`, such as `openai/gpt-5.4-mini` or `ollama/llama3`");
        }
        None
    }

    /// `own_keys` are the further keys that the node's providers take.
    fn llm_config(&mut self, item: Option<&Item>, own_keys: &[&str]) -> LlmConfig {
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
                "extra_body" => config.extra_body = self.extra_body(item),
                "extra_headers" => config.extra_headers = self.extra_headers(item),
                name if own_keys.contains(&name) => {
                    config.sampling.insert(key.clone(), self.ollama_setting(name, item));
                }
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

    fn extra_body(&mut self, item: &Item) -> Map<String, Value> {
        let mut members = Map::new();
        for (key, entry) in self.entries(Some(item)) {
            if OWN_MEMBERS.contains(&key.as_str()) {
                self.findings
                    .error(&entry.key_span, format!("`extra_body` cannot set `{key}`"))
                    .hint("Binex writes that itself; remove it");
            }
            members.insert(key.clone(), self.plain_value(&entry.item));
        }
        members
    }

    fn extra_headers(&mut self, item: &Item) -> BTreeMap<String, String> {
        let mut headers = BTreeMap::new();
        for (name, entry) in self.entries(Some(item)) {
            let Some(value) = self.text(&entry.item) else { continue };
            if HeaderName::try_from(name).is_err() {
                self.findings
                    .error(&entry.key_span, "this is not the name of a header")
                    .hint("use letters, digits and `-`");
            } else if HeaderValue::try_from(value.trim()).is_err() {
                self.findings.error(&entry.item.span, "a header's value must be one line");
            }
            headers.insert(name.clone(), value);
        }
        headers
    }

    /// Ollama refuses a number or a flag in quotes, which is how one comes out of a variable.
    fn ollama_setting(&mut self, name: &str, item: &Item) -> Value {
        if name == "options" {
            let entries = self.entries(Some(item));
            return entries.iter().map(|(key, entry)| (key.clone(), self.ollama_setting("", &entry.item))).collect();
        }
        let value = self.plain_value(item);
        let unquoted = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        unquoted.filter(|parsed| parsed.is_number() || parsed.is_boolean()).unwrap_or(value)
    }

    fn plain_value(&mut self, item: &Item) -> Value {
        serde_json::from_str(self.plain_json(item).raw()).unwrap_or_default()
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
            "max_tokens" | "max_completion_tokens" | "top_k" => self.whole_number(item, 1).map(Value::from),
            "seed" => self.scalar(item, "a whole number", |text| text.parse::<u64>().ok()).map(Value::from),
            "stop" => Some(Value::from(self.texts(Some(item)))),
            "reasoning_effort" => self.choice(item, &REASONING_EFFORTS.map(|name| (name, name))).map(Value::from),
            _ => {
                self.findings
                    .warning(&entry.key_span, format!("`llm://` ignores `config.{key}`"))
                    .hint("to send it to the provider as it is, put it under `config.extra_body`")
                    .suggest(key, CONFIG_KEYS.iter().copied());
                None
            }
        }
    }
}
