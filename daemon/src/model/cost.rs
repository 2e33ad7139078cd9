use serde::{Deserialize, Serialize};

use super::is_default;

/// One billed call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cost {
    /// `None` when no price is known, which is not the same as free.
    pub(crate) amount: Option<f64>,
    pub(crate) source: CostSource,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) model: Option<String>,
    /// Cached tokens included.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) prompt_tokens: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) completion_tokens: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) cached_tokens: Option<u64>,
    /// US dollars, unless set.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) currency: Option<String>,
    /// Tokens, unless set.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) unit: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) quantity: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) unit_price: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CostSource {
    LlmTokens,
    LlmTokensUnavailable,
    AgentReport,
    Cache,
    /// These two come from Python Binex.
    Local,
    SubscriptionBased,
    #[default]
    Unknown,
}

/// A sum of costs that remembers what it could not count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spend {
    pub(crate) known: f64,
    pub(crate) unpriced_calls: u32,
}

impl Spend {
    pub(crate) fn add(&mut self, cost: &Cost) {
        match cost.amount {
            Some(amount) => self.known = rounded(self.known + amount),
            None => self.unpriced_calls += 1,
        }
    }
}

/// To a trillionth of a dollar, which keeps 0.1 + 0.2 from exceeding a budget of 0.3.
pub(crate) fn rounded(amount: f64) -> f64 {
    ((amount * 1e12).round() / 1e12).clamp(f64::MIN, f64::MAX)
}
