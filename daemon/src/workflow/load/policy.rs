//! Reads retries, deadlines, budgets and concurrency. Where the file leaves one out, the environment may give it.

use std::collections::HashMap;
use std::time::Duration;

use super::loader::Loader;
use crate::document::{Fields, Item, Read};
use crate::workflow::format::{self, keys_of};
use crate::workflow::settings::{DEFAULT_BACKOFF, DEFAULT_DEADLINE_MS, DEFAULT_MAX_RETRIES};
use crate::workflow::{Budget, Concurrency, MAX_CONCURRENCY, RetryPolicy};

const DEFAULT_CONCURRENCY: usize = 8;
/// The deadline that a `defaults` block implies if it states none. Without such a block there is no deadline.
const IMPLIED_DEADLINE_MS: u32 = 120_000;
/// The values are those of `RetryPolicy::exponential`.
const BACKOFFS: &[(&str, bool)] = &[("exponential", true), ("fixed", false)];
/// The values are those of `Budget::stops`.
const BUDGET_POLICIES: &[(&str, bool)] = &[("warn", false), ("stop", true)];

/// What a node gets if it states no policy of its own.
#[derive(Clone, Copy)]
pub(super) struct Defaults {
    pub(super) retry: RetryPolicy,
    pub(super) deadline: Option<Duration>,
}

impl Loader<'_> {
    pub(super) fn defaults(&mut self, item: Option<&Item>) -> Defaults {
        let max_retries = self.setting(DEFAULT_MAX_RETRIES, |reader, item| reader.whole_number(item, 0));
        let exponential = self.setting(DEFAULT_BACKOFF, |reader, item| reader.choice(item, BACKOFFS));
        let env_retry = retry_policy_of(max_retries, exponential);
        let env_deadline_ms = self.setting(DEFAULT_DEADLINE_MS, |reader, item| reader.whole_number(item, 0));

        let Some(fields) = item.and_then(|item| self.fields(item, &keys_of::<format::Defaults>())) else {
            return Defaults { retry: env_retry, deadline: env_deadline_ms.and_then(time_limit_of) };
        };
        let deadline_ms = fields.get("deadline_ms").and_then(|item| self.whole_number(item, 0));
        let retry = fields.get("retry_policy").and_then(|item| self.retry_policy(item));
        Defaults {
            retry: retry.unwrap_or(env_retry),
            deadline: time_limit_of(deadline_ms.or(env_deadline_ms).unwrap_or(IMPLIED_DEADLINE_MS)),
        }
    }

    pub(super) fn retry_policy(&mut self, item: &Item) -> Option<RetryPolicy> {
        let fields = self.fields(item, &keys_of::<format::RetryPolicy>())?;
        let max_retries = fields.get("max_retries").and_then(|item| self.whole_number(item, 0));
        let exponential = fields.get("backoff").and_then(|item| self.choice(item, BACKOFFS));
        Some(retry_policy_of(max_retries, exponential))
    }

    /// Reads a number of milliseconds.
    pub(super) fn time_limit(&mut self, item: Option<&Item>) -> Option<Duration> {
        time_limit_of(self.whole_number(item?, 0)?)
    }

    pub(super) fn run_budget(&mut self, item: &Item) -> Option<Budget> {
        let fields = self.fields(item, &keys_of::<format::Budget>())?;
        if let Some(item) = fields.get("currency")
            && let Some(currency) = self.text(item)
            && !currency.trim().eq_ignore_ascii_case("USD")
        {
            self.findings
                .add(self.purpose.severity_of_new_rules(), &item.span, "costs are counted in US dollars")
                .hint("give `max_cost` in dollars, and remove `currency`");
        }
        self.budget(fields)
    }

    /// A node's budget is a mapping, or only an amount.
    pub(super) fn node_budget(&mut self, item: &Item) -> Option<Budget> {
        if item.as_map().is_none() {
            return Some(Budget { max_cost: self.positive_number(item)?, stops: true });
        }
        let fields = self.fields(item, &keys_of::<format::NodeBudget>())?;
        self.budget(fields)
    }

    fn budget(&mut self, fields: Fields) -> Option<Budget> {
        let stops = fields.get("policy").and_then(|item| self.choice(item, BUDGET_POLICIES));
        let max_cost = self.required(fields, "max_cost")?;
        Some(Budget { max_cost: self.positive_number(max_cost)?, stops: stops.unwrap_or(true) })
    }

    /// `concurrency` is one cap for all nodes, or a mapping of caps in which `default` is that one.
    pub(super) fn concurrency(&mut self, item: Option<&Item>) -> Concurrency {
        let mut by_provider = HashMap::new();
        let stated = if let Some(caps) = item.and_then(Item::as_map) {
            for (name, entry) in caps {
                if let Some(cap) = read_cap(self, &entry.item) {
                    by_provider.insert(name.clone(), cap);
                }
            }
            by_provider.remove("default")
        } else {
            item.and_then(|item| read_cap(self, item))
        };
        let from_env = self.setting(MAX_CONCURRENCY, read_cap);
        let overall = stated.or(from_env).unwrap_or(DEFAULT_CONCURRENCY);
        Concurrency { overall, is_stated: stated.is_some(), by_provider }
    }
}

fn read_cap(reader: &mut impl Read, item: &Item) -> Option<usize> {
    reader.whole_number(item, 1).map(|cap| cap as usize)
}

/// Despite its name, `max_retries` counts the first attempt too, and 0 means the same as 1.
fn retry_policy_of(max_retries: Option<u32>, exponential: Option<bool>) -> RetryPolicy {
    RetryPolicy { attempts: max_retries.unwrap_or(1).max(1), exponential: exponential.unwrap_or(true) }
}

/// Zero means no limit.
fn time_limit_of(milliseconds: u32) -> Option<Duration> {
    if milliseconds == 0 { None } else { Some(Duration::from_millis(milliseconds.into())) }
}
