//! What calls cost, and sums of that for budgets.

use serde::{Deserialize, Serialize};

use super::defaults::is_default;
use crate::secrets::Secrets;

/// One billed call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cost {
    /// `None` when no price is known, which is not the same as free.
    pub(crate) amount: Option<f64>,
    pub(crate) source: CostSource,
    /// What budgets count in place of an amount, for a priced model that reported no usage.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) estimate: Option<f64>,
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
    /// Only runs from Python Binex have this.
    Local,
    /// Only runs from Python Binex have this.
    SubscriptionBased,
    #[default]
    Unknown,
}

/// A sum of costs in US dollars, which remembers what it could not count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spend {
    pub(crate) known: f64,
    pub(crate) unpriced_calls: u32,
    /// How many of the unpriced calls have an estimate, and the sum of those.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) estimated_calls: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) estimated: f64,
}

/// Whose budget a sum is held against.
#[derive(Debug, Clone, Copy)]
pub(crate) enum BudgetOwner {
    Run,
    Node,
}

impl Cost {
    /// Its texts may come from users' code, and are stored as plain text.
    pub(crate) fn hidden(mut self, secrets: &Secrets) -> Self {
        for text in [&mut self.model, &mut self.unit, &mut self.currency].into_iter().flatten() {
            *text = secrets.hide(text).into();
        }
        self
    }
}

impl Spend {
    pub(crate) fn add(&mut self, cost: &Cost) {
        // There is no rate by which to turn another currency into dollars.
        let is_in_dollars = cost.currency.as_ref().is_none_or(|currency| currency.eq_ignore_ascii_case("USD"));
        if is_in_dollars && let Some(amount) = cost.amount {
            self.known = rounded(self.known + amount);
            return;
        }
        self.unpriced_calls += 1;
        if let Some(estimate) = cost.estimate {
            self.estimated_calls += 1;
            self.estimated = rounded(self.estimated + estimate);
        }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            known: rounded(self.known + other.known),
            unpriced_calls: self.unpriced_calls + other.unpriced_calls,
            estimated_calls: self.estimated_calls + other.estimated_calls,
            estimated: rounded(self.estimated + other.estimated),
        }
    }

    /// What a budget holds against its limit.
    pub(crate) fn counted(&self) -> f64 {
        rounded(self.known + self.estimated)
    }

    /// Why nothing more may be spent under a limit, if that is so.
    pub(crate) fn overrun(&self, limit: f64, owner: BudgetOwner) -> Option<String> {
        let whose = match owner {
            BudgetOwner::Run => "run",
            BudgetOwner::Node => "node",
        };
        if self.counted() > limit {
            let about = if self.estimated_calls > 0 { "about " } else { "" };
            return Some(format!("spent {about}${}, over the {whose}'s budget of ${limit}", self.counted()));
        }
        if self.unpriced_calls > self.estimated_calls {
            return Some(format!(
                "the {whose}'s budget of ${limit} cannot count a call whose cost in US dollars is unknown; \
                 add its model to `prices` in config.yaml, or have its agent report a number"
            ));
        }
        None
    }

    /// The same sum for a run that a person resumes. Earlier calls of unknown cost do not stop such a run again.
    pub(crate) fn resumed(self) -> Self {
        Self { estimated_calls: self.unpriced_calls, ..self }
    }
}

/// To a trillionth of a dollar, which keeps 0.1 + 0.2 from exceeding a budget of 0.3.
pub(crate) fn rounded(amount: f64) -> f64 {
    ((amount * 1e12).round() / 1e12).clamp(f64::MIN, f64::MAX)
}
