//! Retries, deadlines, budgets and concurrency, as a workflow states them.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::load::Loader;
use crate::document::{Fields, Item, Read, Value};

pub(crate) const MAX_CONCURRENCY: &str = "BINEX_MAX_CONCURRENCY";
const DEFAULT_CONCURRENCY: usize = 8;
/// The deadline that a `defaults` block implies.
const DEFAULT_DEADLINE_MS: u32 = 120_000;
const BACKOFFS: &[(&str, bool)] = &[("exponential", true), ("fixed", false)];

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RetryPolicy {
    /// The first try included.
    pub(crate) attempts: u32,
    pub(crate) exponential: bool,
}

impl RetryPolicy {
    pub(crate) fn wait_after(self, failures: u32) -> Duration {
        let doublings = if self.exponential { failures.saturating_sub(1).min(7) } else { 0 };
        Duration::from_millis(100 << doublings).min(Duration::from_secs(10))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Budget {
    pub(crate) max_cost: f64,
    /// Whether passing it stops the work, or only warns.
    pub(crate) stops: bool,
}

impl Budget {
    /// The most that may be spent before work stops, if it ever does.
    pub(crate) fn limit(budget: Option<Self>) -> Option<f64> {
        budget.filter(|budget| budget.stops).map(|budget| budget.max_cost)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Concurrency {
    pub(crate) overall: usize,
    /// Whether `overall` is the workflow's own, and not a default.
    pub(crate) is_stated: bool,
    pub(crate) by_provider: HashMap<String, usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Defaults {
    pub(super) retry: RetryPolicy,
    pub(super) deadline: Option<Duration>,
}

impl Loader<'_> {
    pub(super) fn defaults(&mut self, item: Option<&Item>) -> Defaults {
        let attempts = self.setting("BINEX_DEFAULT_MAX_RETRIES", |reader, item| reader.whole_number(item, 0));
        let exponential = self.setting("BINEX_DEFAULT_BACKOFF", |reader, item| reader.choice(item, BACKOFFS));
        let deadline_ms = self.setting("BINEX_DEFAULT_DEADLINE_MS", |reader, item| reader.whole_number(item, 0));
        let retry = RetryPolicy { attempts: attempts.unwrap_or(1).max(1), exponential: exponential.unwrap_or(true) };
        let Some(fields) = item.and_then(|item| self.fields(item, &["deadline_ms", "retry_policy"])) else {
            return Defaults { retry, deadline: deadline_ms.and_then(limit_of) };
        };
        let deadline_ms = fields.get("deadline_ms").and_then(|item| self.whole_number(item, 0)).or(deadline_ms);
        Defaults {
            retry: fields.get("retry_policy").and_then(|item| self.retry_policy(item)).unwrap_or(retry),
            deadline: limit_of(deadline_ms.unwrap_or(DEFAULT_DEADLINE_MS)),
        }
    }

    pub(super) fn retry_policy(&mut self, item: &Item) -> Option<RetryPolicy> {
        let fields = self.fields(item, &["max_retries", "backoff"])?;
        let attempts = fields.get("max_retries").and_then(|item| self.whole_number(item, 0));
        let exponential = fields.get("backoff").and_then(|item| self.choice(item, BACKOFFS));
        Some(RetryPolicy { attempts: attempts.unwrap_or(1).max(1), exponential: exponential.unwrap_or(true) })
    }

    pub(super) fn time_limit(&mut self, item: Option<&Item>) -> Option<Duration> {
        self.whole_number(item?, 0).and_then(limit_of)
    }

    pub(super) fn run_budget(&mut self, item: &Item) -> Option<Budget> {
        let fields = self.fields(item, &["max_cost", "currency", "policy"])?;
        if let Some(item) = fields.get("currency")
            && self.text(item).is_some_and(|currency| !currency.trim().eq_ignore_ascii_case("USD"))
        {
            self.findings
                .add(self.purpose.severity_of_new_rules(), &item.span, "costs are counted in US dollars")
                .hint("give `max_cost` in dollars, and remove `currency`");
        }
        self.budget(fields)
    }

    pub(super) fn node_budget(&mut self, item: &Item) -> Option<Budget> {
        let Value::Map(_) = item.value else {
            return Some(Budget { max_cost: self.positive_number(item)?, stops: true });
        };
        let fields = self.fields(item, &["max_cost", "policy"])?;
        self.budget(fields)
    }

    fn budget(&mut self, fields: Fields) -> Option<Budget> {
        let stops = fields.get("policy").and_then(|item| self.choice(item, &[("warn", false), ("stop", true)]));
        let max_cost = self.required(fields, "max_cost")?;
        Some(Budget { max_cost: self.positive_number(max_cost)?, stops: stops.unwrap_or(true) })
    }

    pub(super) fn concurrency(&mut self, item: Option<&Item>) -> Concurrency {
        let mut by_provider = HashMap::new();
        let overall = match item {
            Some(Item { value: Value::Map(map), .. }) => {
                for (key, entry) in map.iter() {
                    by_provider.extend(self.whole_number(&entry.item, 1).map(|cap| (key.clone(), cap as usize)));
                }
                by_provider.remove("default")
            }
            Some(item) => self.whole_number(item, 1).map(|cap| cap as usize),
            None => None,
        };
        let from_env = self.setting(MAX_CONCURRENCY, |reader, item| reader.whole_number(item, 1));
        let is_stated = overall.is_some();
        let overall = overall.or(from_env.map(|cap| cap as usize)).unwrap_or(DEFAULT_CONCURRENCY);
        Concurrency { overall, is_stated, by_provider }
    }
}

/// Zero means no limit.
fn limit_of(milliseconds: u32) -> Option<Duration> {
    (milliseconds > 0).then(|| Duration::from_millis(milliseconds.into()))
}
