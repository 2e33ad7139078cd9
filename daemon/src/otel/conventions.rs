//! What a span's attributes say about a call to a model. Libraries differ in the names that they use, so each list
//! here has all the known names for one thing, and the first that a span has is taken.

use std::collections::BTreeMap;

use serde_json::Value;

use super::spans::Span;
use crate::model::Json;

const INPUT: &[&str] = &["llm.input_messages", "gen_ai.prompt", "gen_ai.input.messages", "input.value"];
const OUTPUT: &[&str] = &["llm.output_messages", "gen_ai.completion", "gen_ai.output.messages", "output.value"];
const MODEL: &[&str] = &["llm.model_name", "gen_ai.request.model"];
const PROMPT_TOKENS: &[&str] = &["llm.token_count.prompt", "gen_ai.usage.prompt_tokens", "gen_ai.usage.input_tokens"];
const COMPLETION_TOKENS: &[&str] =
    &["llm.token_count.completion", "gen_ai.usage.completion_tokens", "gen_ai.usage.output_tokens"];
const COST: &[&str] = &["llm.token_count.total_cost", "gen_ai.usage.total_cost"];

pub(super) struct Usage {
    pub(super) prompt_tokens: u64,
    pub(super) completion_tokens: u64,
    pub(super) stated_cost: Option<f64>,
}

impl Span {
    pub(super) fn input(&self) -> Option<Json> {
        INPUT.iter().find_map(|name| self.content_named(name))
    }

    pub(super) fn output(&self) -> Option<Json> {
        OUTPUT.iter().find_map(|name| self.content_named(name))
    }

    pub(super) fn model(&self) -> Option<&str> {
        self.first_attribute(MODEL)?.as_str()
    }

    /// Returns `None` if the span states neither tokens nor a cost.
    pub(super) fn usage(&self) -> Option<Usage> {
        let prompt_tokens = self.amount(PROMPT_TOKENS);
        let completion_tokens = self.amount(COMPLETION_TOKENS);
        let stated_cost = self.amount(COST);
        if prompt_tokens.is_none() && completion_tokens.is_none() && stated_cost.is_none() {
            return None;
        }
        Some(Usage {
            prompt_tokens: prompt_tokens.unwrap_or(0.0) as u64,
            completion_tokens: completion_tokens.unwrap_or(0.0) as u64,
            stated_cost,
        })
    }

    fn first_attribute(&self, names: &[&str]) -> Option<&Value> {
        names.iter().find_map(|name| self.attributes.get(*name))
    }

    /// A number that is not negative, written as a number or as text.
    fn amount(&self, names: &[&str]) -> Option<f64> {
        let value = self.first_attribute(names)?;
        let number = match value.as_str() {
            Some(digits) => digits.parse().ok()?,
            None => value.as_f64()?,
        };
        if number >= 0.0 { Some(number) } else { None }
    }

    /// An attribute's value. Text that holds a JSON object or array is taken as that JSON.
    fn content_named(&self, name: &str) -> Option<Json> {
        let Some(value) = self.attributes.get(name) else { return self.indexed_list(name) };
        if let Value::String(text) = value
            && text.trim_start().starts_with(['{', '['])
            && let Ok(json) = Json::parse(text.clone())
        {
            return Some(json);
        }
        Some(Json::of(value))
    }

    /// The list of objects that indexed attributes, such as `gen_ai.prompt.0.content`, spell out.
    fn indexed_list(&self, name: &str) -> Option<Json> {
        let mut items: BTreeMap<usize, BTreeMap<&str, &Value>> = BTreeMap::new();
        for (key, value) in &self.attributes {
            if let Some((index, field)) = index_and_field(key, name) {
                items.entry(index).or_default().insert(field.trim_start_matches("message."), value);
            }
        }
        if items.is_empty() {
            return None;
        }
        Some(Json::of(&items.values().collect::<Vec<_>>()))
    }
}

/// Splits a key of the form `<name>.<index>.<field>`.
fn index_and_field<'a>(key: &'a str, name: &str) -> Option<(usize, &'a str)> {
    let (index, field) = key.strip_prefix(name)?.strip_prefix('.')?.split_once('.')?;
    Some((index.parse().ok()?, field))
}
