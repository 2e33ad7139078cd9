//! Retries, budgets and concurrency, as a workflow states them.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

const FIRST_RETRY_WAIT: Duration = Duration::from_millis(100);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(10);
/// This many doublings take the first wait past the longest.
const MAX_DOUBLINGS: u32 = 7;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RetryPolicy {
    /// The most attempts, the first included.
    pub(crate) attempts: u32,
    /// Whether the wait doubles with each failure.
    pub(crate) exponential: bool,
}

impl RetryPolicy {
    pub(crate) fn wait_after(self, failures: u32) -> Duration {
        if !self.exponential {
            return FIRST_RETRY_WAIT;
        }
        let doublings = failures.saturating_sub(1).min(MAX_DOUBLINGS);
        (FIRST_RETRY_WAIT * 2_u32.pow(doublings)).min(LONGEST_RETRY_WAIT)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Budget {
    /// In US dollars.
    pub(crate) max_cost: f64,
    /// Whether passing `max_cost` stops the work. Otherwise it only gives a warning.
    pub(crate) stops: bool,
}

impl Budget {
    /// The most that may be spent before work stops, if it ever does.
    pub(crate) fn limit(budget: Option<Self>) -> Option<f64> {
        let budget = budget?;
        if budget.stops { Some(budget.max_cost) } else { None }
    }
}

/// The most nodes that may run at once.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Concurrency {
    pub(crate) overall: usize,
    /// Whether `overall` is the workflow's own, and not a default.
    pub(crate) is_stated: bool,
    /// The keys are names from `Agent::cap_names`.
    pub(crate) by_provider: HashMap<String, usize>,
}
