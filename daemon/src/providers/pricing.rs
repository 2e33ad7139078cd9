//! What a call cost: by `config.yaml`, else as the provider states it, else by the genai-prices table, else unknown.

use genai_prices::{PriceRequest, Usage, UsageKey};
use serde::Deserialize;

use crate::config::{Config, Price};
use crate::model::{Cost, CostSource, Model, rounded};
use crate::wires::{self, Reply};

/// Prose has about four bytes to a token, so an estimate errs on the high side.
const BYTES_PER_TOKEN: usize = 3;

/// Both kinds of cached tokens are part of `input`.
#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Tokens {
    pub(crate) input: u64,
    pub(crate) output: u64,
    pub(crate) cache_read: u64,
    pub(crate) cache_write: u64,
}

/// The bytes that went to a model and came back, from which to estimate a call that reported no usage.
pub(super) struct Traffic {
    pub(super) sent: usize,
    pub(super) received: usize,
}

impl Tokens {
    fn uncached(input: u64, output: u64) -> Self {
        Self { input, output, cache_read: 0, cache_write: 0 }
    }

    fn of_usage(usage: &wires::Usage) -> Self {
        Self { input: usage.input, output: usage.output, cache_read: usage.cache_read, cache_write: usage.cache_write }
    }

    fn estimated_from(traffic: Traffic) -> Self {
        let input = traffic.sent.div_ceil(BYTES_PER_TOKEN) as u64;
        let output = traffic.received.div_ceil(BYTES_PER_TOKEN) as u64;
        Self::uncached(input, output)
    }

    /// Keeps the cached tokens within `input`. `None` if nothing was counted, which means that the usage is unknown.
    fn checked(self) -> Option<Self> {
        if self.input == 0 && self.output == 0 {
            return None;
        }
        let cache_read = self.cache_read.min(self.input);
        let cache_write = self.cache_write.min(self.input - cache_read);
        Some(Self { cache_read, cache_write, ..self })
    }
}

/// The cost of a call that Binex made. `traffic` counts only if the reply has no usage.
pub(super) fn cost_of(model: &Model, reply: &Reply, traffic: Traffic, config: &Config) -> Cost {
    let name = Some(model.written.clone());
    let served_by = Some(reply.model.as_str());
    let stated = if configured_price(model, config).is_none() { reply.usage.cost } else { None };
    match (Tokens::of_usage(&reply.usage).checked(), stated) {
        (Some(tokens), _) => counted_cost(name, tokens, stated.or_else(|| price_of(model, served_by, tokens, config))),
        (None, Some(_)) => counted_cost(name, Tokens::uncached(0, 0), stated),
        (None, None) => {
            let estimate = price_of(model, served_by, Tokens::estimated_from(traffic), config);
            Cost { estimate: estimate.map(rounded), ..uncounted_cost(name) }
        }
    }
}

/// The cost of a call that a framework made.
pub(crate) fn cost_of_reported(name: Option<String>, tokens: Tokens, config: &Config) -> Cost {
    let Some(tokens) = tokens.checked() else { return uncounted_cost(name) };
    let price = name.as_deref().and_then(|name| price_by_name(name, tokens, config));
    counted_cost(name, tokens, price)
}

pub(crate) fn cost_of_tokens(name: Option<String>, input: u64, output: u64, config: &Config) -> Cost {
    cost_of_reported(name, Tokens::uncached(input, output), config)
}

pub(crate) fn estimate_cost(name: &str, input: u64, output: u64, config: &Config) -> Option<f64> {
    if input + output == 0 {
        return Some(0.0);
    }
    cost_of_tokens(Some(name.to_owned()), input, output, config).amount
}

/// OpenRouter states the cost of each call.
pub(crate) fn has_price(model: &Model, config: &Config) -> bool {
    model.provider.name == "openrouter" || price_of(model, None, Tokens::uncached(1, 1), config).is_some()
}

fn counted_cost(model: Option<String>, tokens: Tokens, price: Option<f64>) -> Cost {
    Cost {
        amount: price.map(rounded),
        source: if price.is_some() { CostSource::LlmTokens } else { CostSource::LlmTokensUnavailable },
        model,
        prompt_tokens: Some(tokens.input),
        completion_tokens: Some(tokens.output),
        cached_tokens: if tokens.cache_read > 0 { Some(tokens.cache_read) } else { None },
        ..Cost::default()
    }
}

fn uncounted_cost(model: Option<String>) -> Cost {
    Cost { source: CostSource::LlmTokensUnavailable, model, ..Cost::default() }
}

fn configured_price<'a>(model: &Model, config: &'a Config) -> Option<&'a Price> {
    if config.prices.is_empty() {
        return None;
    }
    let names = [&model.written, &format!("{}/{}", model.provider.name, model.name), &model.name];
    names.into_iter().find_map(|name| config.prices.get(name))
}

fn price_of(model: &Model, served_by: Option<&str>, tokens: Tokens, config: &Config) -> Option<f64> {
    let provider = model.provider;
    if let Some(price) = configured_price(model, config) {
        return Some(at_configured_price(price, tokens));
    }
    if provider.price_list.is_empty() {
        return if provider.is_local() { Some(0.0) } else { None };
    }
    // An Azure deployment may have any name, so there the model that answered decides.
    if provider.name == "azure"
        && let Some(served_by) = served_by
        && let Some(price) = at_listed_price(served_by, Some(provider.price_list), tokens)
    {
        return Some(price);
    }
    at_listed_price(&model.name, Some(provider.price_list), tokens)
}

/// A framework may know its model by a name that says nothing of the provider.
fn price_by_name(name: &str, tokens: Tokens, config: &Config) -> Option<f64> {
    if let Some(model) = Model::parse(name)
        && let Some(price) = price_of(&model, None, tokens, config)
    {
        return Some(price);
    }
    match config.prices.get(name).or_else(|| config.prices.get(&format!("openai/{name}"))) {
        Some(price) => Some(at_configured_price(price, tokens)),
        None => at_listed_price(name, None, tokens),
    }
}

fn at_configured_price(price: &Price, tokens: Tokens) -> f64 {
    let uncached_input = tokens.input - tokens.cache_read - tokens.cache_write;
    let millionths = uncached_input as f64 * price.input
        + tokens.cache_read as f64 * price.cached_input
        + tokens.cache_write as f64 * price.cache_write
        + tokens.output as f64 * price.output;
    millionths / 1e6
}

/// Without a `price_list`, genai-prices tells the provider from the model's name.
fn at_listed_price(name: &str, price_list: Option<&str>, tokens: Tokens) -> Option<f64> {
    let usage = Usage::from([
        (UsageKey::INPUT_TOKENS, tokens.input as f64),
        (UsageKey::OUTPUT_TOKENS, tokens.output as f64),
        (UsageKey::CACHE_READ_TOKENS, tokens.cache_read as f64),
        (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write as f64),
    ]);
    let mut request = PriceRequest::new(name, &usage);
    if let Some(price_list) = price_list {
        request = request.with_provider_id(price_list);
    }
    genai_prices::calculate(&request).ok().map(|price| price.total_price)
}
