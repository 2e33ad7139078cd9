//! What one span says that it used, and what that costs at the prices of a native call.

use std::num::NonZero;
use std::sync::LazyLock;

use fancy_regex::Regex;
use serde_json::Value;

use super::conventions::{THINKING_IN_TOTAL, provider_named};
use super::spans::{Column, Span, amount_in, decoded};
use crate::config::Config;
use crate::model::{Cost, CostSource, Model, Provider, rounded};
use crate::providers::{Tokens, cost_of_reported, cost_of_tokens};

/// How many names of one model are kept, however many spans tell of its call.
const MAX_PRICE_NAMES: usize = 16;

pub(super) struct Usage {
    pub(super) tokens: Tokens,
    stated_cost: Option<f64>,
    /// The model as the span names it.
    model: Option<String>,
    /// If the span knows only the dated name that the provider replied with: the name that was likely asked for.
    alias: Option<String>,
    /// The names under which the model may have a price, the likeliest first.
    pub(super) price_names: Vec<String>,
}

impl Usage {
    pub(super) fn of(span: &Span) -> Self {
        let stated_cost = span.amounts(|it| it.cost).next().or_else(|| sum_of(span, |it| it.cost_parts));
        Self {
            tokens: tokens_of(span),
            stated_cost,
            model: span.model(),
            alias: alias_of(span),
            price_names: price_names_of(span),
        }
    }

    pub(super) fn has_tokens(&self) -> bool {
        self.tokens.input > 0 || self.tokens.output > 0
    }

    pub(super) fn is_known(&self) -> bool {
        self.has_tokens() || self.stated_cost.is_some()
    }

    /// Takes what another span knows better of the same call. Where they merely differ, this one is believed.
    pub(super) fn complete_with(&mut self, other: Self) {
        if !self.has_tokens() || cached(other.tokens) > cached(self.tokens) {
            self.tokens = other.tokens;
        }
        self.stated_cost = self.stated_cost.or(other.stated_cost);
        self.model = other.model.or(self.model.take());
        for name in other.price_names {
            if self.price_names.len() < MAX_PRICE_NAMES && !self.price_names.contains(&name) {
                self.price_names.push(name);
            }
        }
    }

    /// A cost that the span states takes the place of the one that its tokens have at our prices.
    pub(super) fn cost(&self, config: &Config) -> Cost {
        let mut cost = cost_of_tokens(None, self.tokens.input, self.tokens.output, config);
        for name in self.configured_alias(config).into_iter().chain(&self.price_names) {
            cost = cost_of_reported(Some(name.clone()), self.tokens, config);
            if cost.amount.is_some() {
                break;
            }
        }
        cost.model.clone_from(&self.model);
        // Libraries state 0 for a model that is not in their own price list.
        if let Some(amount) = self.stated_cost
            && (amount > 0.0 || cost.amount.is_none())
        {
            cost.amount = Some(rounded(amount));
            cost.source = CostSource::AgentReport;
        }
        cost
    }

    /// The alias, if `config.yaml` prices the model by that and not by its dated name.
    fn configured_alias(&self, config: &Config) -> Option<&String> {
        let is_configured = |name: &str| config.prices.keys().any(|key| key.rsplit('/').next() == Some(name));
        let (alias, model) = (self.alias.as_ref()?, self.model.as_ref()?);
        if is_configured(alias) && !is_configured(model) { Some(alias) } else { None }
    }
}

impl Span {
    pub(crate) fn reports_usage(&self) -> bool {
        Usage::of(self).is_known()
    }
}

pub(super) fn cached(tokens: Tokens) -> u64 {
    tokens.cache_read + tokens.cache_write
}

/// The counts as `Tokens` has them: cached tokens within the input, and thinking within the output.
fn tokens_of(span: &Span) -> Tokens {
    // A zero under one name says nothing of the others.
    let count = |column: Column| span.amounts(column).map(|amount| amount as u64).find(|&count| count > 0);
    let sum = |column: Column| sum_of(span, column).unwrap_or(0.0) as u64;
    let read_on_top = count(|it| it.cache_read_on_top);
    let written_in_parts = NonZero::new(sum(|it| it.cache_write_parts_on_top)).map(NonZero::get);
    let written_on_top = count(|it| it.cache_write_on_top).max(written_in_parts);
    let total = count(|it| it.total_tokens);
    let mut tokens = Tokens {
        input: span.amounts(|it| it.input_tokens).next().unwrap_or(0.0) as u64 + sum(|it| it.input_on_top),
        output: count(|it| it.output_tokens).unwrap_or(0) + sum(|it| it.output_on_top),
        cache_read: read_on_top.or(count(|it| it.cache_read)).unwrap_or(0),
        cache_write: written_on_top.or(count(|it| it.cache_write)).unwrap_or(0),
    };
    // Some libraries pass on Anthropic's and Bedrock's counts as they are, whatever their convention says. The numbers
    // often give that away.
    let is_on_top = read_on_top.is_some()
        || written_on_top.is_some()
        || cached(tokens) > tokens.input
        || total == Some(tokens.input + cached(tokens) + tokens.output);
    if is_on_top {
        tokens.input += cached(tokens);
    }
    if let Some(total) = total
        && tokens.input > 0
        && span.model().is_some_and(|model| THINKING_IN_TOTAL.iter().any(|family| model.contains(family)))
    {
        tokens.output = tokens.output.max(total.saturating_sub(tokens.input));
    }
    tokens
}

/// The sum of all the numbers that a column names. An object stands for the numbers in it.
fn sum_of(span: &Span, column: Column) -> Option<f64> {
    let mut amounts = Vec::new();
    for value in span.values(column) {
        if let Value::Object(parts) = &*decoded(&value) {
            amounts.extend(parts.values().filter_map(amount_in));
        } else {
            amounts.extend(amount_in(&value));
        }
    }
    if amounts.is_empty() { None } else { Some(amounts.iter().sum()) }
}

fn alias_of(span: &Span) -> Option<String> {
    static DATE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"-\d{4}-?\d\d-?\d\d$").expect("a tested pattern"));
    if span.text(|it| it.requested_model).is_some() {
        return None;
    }
    Some(DATE.replace(&span.text(|it| it.served_model)?, "").into_owned())
}

/// A native call is priced as `provider/model`, so each of the span's models is tried in that form first.
fn price_names_of(span: &Span) -> Vec<String> {
    let mut models = Vec::from_iter(span.text(|it| it.requested_model));
    models.extend(span.text(|it| it.served_model));
    // Google's SDKs name a model by its path, as in `models/gemini-2.5-flash`.
    let without_paths = models.iter().filter_map(|model| Some(model.rsplit_once("models/")?.1.to_owned()));
    models.extend(Vec::from_iter(without_paths));
    let mut names = Vec::new();
    if !models.is_empty()
        && let Some(provider) = provider_of(span)
    {
        // An Azure deployment may have any name, so there the model that answered decides.
        if provider == "azure" {
            models.reverse();
        }
        names.extend(models.iter().map(|model| format!("{provider}/{model}")));
    }
    names.extend(models);
    names
}

/// The host counts for more than the name, since OpenAI's SDK is used for many providers, and calls them all OpenAI.
fn provider_of(span: &Span) -> Option<&'static str> {
    if let Some(host) = span.text(|it| it.host) {
        let host = host.trim_start_matches("https://").split('/').next().unwrap_or("");
        if host.ends_with(".azure.com") {
            return Some("azure");
        }
        let base = format!("https://{host}");
        let is_at_host = |name: &&str| {
            let default_base = Model::parse(&format!("{name}/any")).map_or("", |model| model.provider.default_base);
            default_base.strip_prefix(&base).is_some_and(|path| path.is_empty() || path.starts_with('/'))
        };
        if let Some(provider) = Provider::names().find(is_at_host) {
            return Some(provider);
        }
    }
    span.values(|it| it.provider).find_map(|name| provider_named(name.as_str()?))
}
