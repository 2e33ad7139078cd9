//! What a call cost: by `config.yaml`, else by the genai-prices table, else unknown.

use genai_prices::{PriceRequest, Usage, UsageKey};

use super::exchange::Completion;
use crate::config::Config;
use crate::model::{Cost, CostSource, Model};

/// Both kinds of cached tokens are part of `input`.
#[derive(Clone, Copy)]
struct Tokens {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
}

/// `None` stands for a call that was billed but reported no usage.
pub(super) fn cost_of(model: &Model, completion: Option<&Completion>, config: &Config) -> Cost {
    let tokens = completion.and_then(|completion| tokens_of(&completion.usage));
    let served_by = completion.and_then(|completion| completion.served_by.as_deref());
    let amount = tokens.and_then(|tokens| price(model, served_by, tokens, config));
    Cost {
        amount,
        source: if amount.is_some() { CostSource::LlmTokens } else { CostSource::LlmTokensUnavailable },
        model: Some(model.written.clone()),
        prompt_tokens: tokens.map(|tokens| tokens.input),
        completion_tokens: tokens.map(|tokens| tokens.output),
        cached_tokens: tokens.map(|tokens| tokens.cache_read).filter(|&count| count > 0),
        ..Cost::default()
    }
}

fn tokens_of(usage: &genai::chat::Usage) -> Option<Tokens> {
    let count = |tokens: Option<i32>| tokens.and_then(|count| u64::try_from(count).ok()).unwrap_or(0);
    let details = usage.prompt_tokens_details.as_ref();
    let (input, output) = (count(usage.prompt_tokens), count(usage.completion_tokens));
    let cache_read = count(details.and_then(|details| details.cached_tokens)).min(input);
    let cache_write = count(details.and_then(|details| details.cache_creation_tokens)).min(input - cache_read);
    (input + output > 0).then_some(Tokens { input, output, cache_read, cache_write })
}

fn price(model: &Model, served_by: Option<&str>, tokens: Tokens, config: &Config) -> Option<f64> {
    let provider = model.provider;
    let names = [&model.written, &format!("{}/{}", provider.name, model.name), &model.name];
    if let Some(price) = names.into_iter().find_map(|name| config.prices.get(name)) {
        let per_million = (tokens.input - tokens.cache_read - tokens.cache_write) as f64 * price.input
            + tokens.cache_read as f64 * price.cached_input
            + tokens.cache_write as f64 * price.cache_write
            + tokens.output as f64 * price.output;
        return Some(per_million / 1e6);
    }
    if provider.price_list.is_empty() {
        return provider.is_local().then_some(0.0);
    }
    let usage = Usage::from([
        (UsageKey::INPUT_TOKENS, tokens.input as f64),
        (UsageKey::OUTPUT_TOKENS, tokens.output as f64),
        (UsageKey::CACHE_READ_TOKENS, tokens.cache_read as f64),
        (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write as f64),
    ]);
    let listed = |name| genai_prices::calculate(&PriceRequest::new(name, &usage).with_provider_id(provider.price_list));
    // An Azure deployment may have any name, so there the model that answered decides.
    let names = [served_by.filter(|_| provider.name == "azure"), Some(model.name.as_str())];
    names.into_iter().flatten().find_map(|name| listed(name).ok()).map(|price| price.total_price)
}
