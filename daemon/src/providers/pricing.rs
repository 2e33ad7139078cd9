//! What a call cost: by `config.yaml`, else by the genai-prices table, else unknown.

use genai_prices::{PriceRequest, Usage, UsageKey};
use serde::Deserialize;

use crate::config::{Config, Price};
use crate::model::{Cost, CostSource, Model, rounded};

/// Both kinds of cached tokens are part of `input`.
#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Tokens {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
}

impl Tokens {
    /// `None` when nothing was counted, which means that the usage is unknown.
    fn checked(self) -> Option<Self> {
        let cache_read = self.cache_read.min(self.input);
        let cache_write = self.cache_write.min(self.input - cache_read);
        (self.input > 0 || self.output > 0).then_some(Self { cache_read, cache_write, ..self })
    }
}

/// The bytes that went to a model and came back, from which to estimate a call that reported no usage.
pub(super) struct Traffic {
    pub(super) sent: usize,
    pub(super) received: usize,
}

/// `traffic` is measured only if the usage says nothing.
pub(super) fn cost_of(
    model: &Model,
    usage: &genai::chat::Usage,
    served_by: Option<&str>,
    traffic: impl FnOnce() -> Traffic,
    config: &Config,
) -> Cost {
    // Prose has about four, so the estimate errs on the high side.
    const BYTES_PER_TOKEN: usize = 3;
    let tokens = tokens_of(usage);
    let mut cost = cost(Some(model.written.clone()), tokens, |tokens| price(model, served_by, tokens, config));
    if tokens.is_none() {
        let Traffic { sent, received } = traffic();
        let [input, output] = [sent, received].map(|bytes| bytes.div_ceil(BYTES_PER_TOKEN) as u64);
        let guessed = Tokens { input, output, cache_read: 0, cache_write: 0 };
        cost.estimate = price(model, served_by, guessed, config).map(rounded);
    }
    cost
}

pub(crate) fn has_price(model: &Model, config: &Config) -> bool {
    price(model, None, Tokens { input: 1, output: 1, cache_read: 0, cache_write: 0 }, config).is_some()
}

/// A call that a framework made. It may know its model by a name that says nothing of the provider.
pub(crate) fn cost_of_reported(name: Option<String>, tokens: Tokens, config: &Config) -> Cost {
    cost(name.clone(), tokens.checked(), |tokens| {
        let name = name?;
        Model::parse(&name).and_then(|model| price(&model, None, tokens, config)).or_else(|| {
            let own = config.prices.get(&name).or_else(|| config.prices.get(&format!("openai/{name}")));
            own.map(|price| at_own_price(price, tokens)).or_else(|| at_listed_price(&name, None, tokens))
        })
    })
}

pub(crate) fn cost_of_tokens(name: Option<String>, input: u64, output: u64, config: &Config) -> Cost {
    cost_of_reported(name, Tokens { input, output, cache_read: 0, cache_write: 0 }, config)
}

pub(crate) fn estimate_cost(name: &str, input: u64, output: u64, config: &Config) -> Option<f64> {
    if input + output == 0 { Some(0.0) } else { cost_of_tokens(Some(name.to_owned()), input, output, config).amount }
}

fn cost(model: Option<String>, tokens: Option<Tokens>, price: impl FnOnce(Tokens) -> Option<f64>) -> Cost {
    let amount = tokens.and_then(price).map(rounded);
    Cost {
        amount,
        source: if amount.is_some() { CostSource::LlmTokens } else { CostSource::LlmTokensUnavailable },
        model,
        prompt_tokens: tokens.map(|tokens| tokens.input),
        completion_tokens: tokens.map(|tokens| tokens.output),
        cached_tokens: tokens.map(|tokens| tokens.cache_read).filter(|&count| count > 0),
        ..Cost::default()
    }
}

fn tokens_of(usage: &genai::chat::Usage) -> Option<Tokens> {
    let count = |tokens: Option<i32>| tokens.and_then(|count| u64::try_from(count).ok()).unwrap_or(0);
    let details = usage.prompt_tokens_details.as_ref();
    let tokens = Tokens {
        input: count(usage.prompt_tokens),
        output: count(usage.completion_tokens),
        cache_read: count(details.and_then(|details| details.cached_tokens)),
        cache_write: count(details.and_then(|details| details.cache_creation_tokens)),
    };
    tokens.checked()
}

fn price(model: &Model, served_by: Option<&str>, tokens: Tokens, config: &Config) -> Option<f64> {
    let provider = model.provider;
    let names = [&model.written, &format!("{}/{}", provider.name, model.name), &model.name];
    if let Some(price) = names.into_iter().find_map(|name| config.prices.get(name)) {
        return Some(at_own_price(price, tokens));
    }
    if provider.price_list.is_empty() {
        return provider.is_local().then_some(0.0);
    }
    // An Azure deployment may have any name, so there the model that answered decides.
    let names = [served_by.filter(|_| provider.name == "azure"), Some(model.name.as_str())];
    names.into_iter().flatten().find_map(|name| at_listed_price(name, Some(provider.price_list), tokens))
}

fn at_own_price(price: &Price, tokens: Tokens) -> f64 {
    let per_million = (tokens.input - tokens.cache_read - tokens.cache_write) as f64 * price.input
        + tokens.cache_read as f64 * price.cached_input
        + tokens.cache_write as f64 * price.cache_write
        + tokens.output as f64 * price.output;
    per_million / 1e6
}

fn at_listed_price(name: &str, list: Option<&str>, tokens: Tokens) -> Option<f64> {
    let usage = Usage::from([
        (UsageKey::INPUT_TOKENS, tokens.input as f64),
        (UsageKey::OUTPUT_TOKENS, tokens.output as f64),
        (UsageKey::CACHE_READ_TOKENS, tokens.cache_read as f64),
        (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write as f64),
    ]);
    let request = list.into_iter().fold(PriceRequest::new(name, &usage), PriceRequest::with_provider_id);
    genai_prices::calculate(&request).ok().map(|price| price.total_price)
}
