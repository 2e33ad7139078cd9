//! What the daemon and a worker say to each other: one line of JSON for each message.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::model::{Cost, CostSource, FailureKind, Json};

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request<'a> {
    /// The entry points in the group `binex.plugins`.
    Plugins {},
    /// Forgets what earlier calls have left in the process, and returns whether it could.
    Reset {},
    DescribeTool {
        path: &'a str,
    },
    CallTool {
        path: &'a str,
        arguments: &'a serde_json::Value,
    },
    Load {
        target: &'a Target,
    },
    Health {
        target: &'a Target,
        config: &'a Json,
    },
    Call {
        target: &'a Target,
        task: Box<Task<'a>>,
        artifacts: Vec<SentArtifact<'a>>,
        trace_id: String,
    },
}

/// A handler; or a plugin class, and the text after `://`.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Target {
    pub(super) path: String,
    pub(super) uri: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Task<'a> {
    pub(super) id: String,
    pub(super) run_id: &'a str,
    pub(super) node_id: &'a str,
    pub(super) agent: &'a str,
    pub(super) system_prompt: Option<&'a str>,
    pub(super) inputs: &'a IndexMap<String, Json>,
    pub(super) input_artifact_refs: Vec<String>,
    pub(super) attempt: usize,
    pub(super) retry_policy: serde_json::Value,
    pub(super) deadline_ms: Option<u128>,
    pub(super) config: &'a Json,
}

#[derive(Serialize)]
pub(super) struct SentArtifact<'a> {
    pub(super) id: String,
    pub(super) run_id: &'a str,
    pub(super) r#type: &'a str,
    pub(super) content: &'a Json,
    pub(super) status: &'static str,
    pub(super) metadata: Option<&'a Json>,
    pub(super) lineage: Lineage<'a>,
}

#[derive(Serialize)]
pub(super) struct Lineage<'a> {
    pub(super) produced_by: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Frame {
    Cost(DeclaredCost),
    Usage {
        model: Option<String>,
        /// Whatever cannot be read as `Tokens` is an unknown usage.
        tokens: Json,
    },
    /// Files and folders that the worker's state now depends on.
    Sources(Vec<PathBuf>),
    /// The hash of bytes that it has put among the blobs.
    Blob(String),
    Returned(Json),
    Raised(Raised),
}

#[derive(Deserialize)]
pub(super) struct Raised {
    pub(super) summary: String,
    pub(super) traceback: String,
    pub(super) missing_module: Option<String>,
    /// The status of the HTTP reply that the exception stands for.
    pub(super) http_status: Option<u16>,
    /// Set when the fault is known not to be in the code.
    pub(super) kind: Option<FailureKind>,
}

/// Its fields come from users' code unchecked, so each may be of any type. One that cannot be read is unknown.
#[derive(Deserialize)]
pub(super) struct DeclaredCost(IndexMap<String, Json>);

impl DeclaredCost {
    fn text(&self, field: &str) -> Option<String> {
        serde_json::from_str(self.0.get(field)?.raw()).ok()
    }

    /// A `Decimal` comes as text.
    fn amount(&self, field: &str) -> Option<f64> {
        let amount: f64 = self.0.get(field)?.text().parse().ok()?;
        (amount.is_finite() && amount >= 0.0).then_some(amount)
    }
}

impl From<DeclaredCost> for Cost {
    fn from(declared: DeclaredCost) -> Self {
        // With these sources, Python Binex's adapters write 0 for a cost that they do not know.
        let says_unknown = matches!(declared.text("source").as_deref(), Some("unknown" | "llm_tokens_unavailable"));
        Self {
            amount: declared.amount("cost").filter(|&amount| amount > 0.0 || !says_unknown),
            source: CostSource::AgentReport,
            currency: declared.text("currency").filter(|currency| currency != "USD"),
            unit: declared.text("unit"),
            cached_tokens: None,
            estimate: None,
            model: declared.text("model"),
            prompt_tokens: declared.amount("prompt_tokens").map(|count| count as u64),
            completion_tokens: declared.amount("completion_tokens").map(|count| count as u64),
            quantity: declared.amount("quantity"),
            unit_price: declared.amount("unit_price"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded};

    #[test]
    fn a_cost_that_cannot_be_read_is_unknown() {
        let amount_of = |fields: &str| match serde_json::from_str(&format!(r#"{{"cost": {{{fields}}}}}"#)).unwrap() {
            Frame::Cost(cost) => Cost::from(cost).amount,
            _ => unreachable!(),
        };
        for cost in ["null", "-1", "1e999", "true", "[1]", r#""NaN""#, r#""free""#, r#"0, "source": "unknown""#] {
            assert_eq!(amount_of(&format!(r#""cost": {cost}"#)), None, "{cost}");
        }
        assert_eq!(amount_of(r#""cost": "0.5", "prompt_tokens": -1, "unit": 7"#), Some(0.5));
        assert_eq!(amount_of(r#""cost": 0"#), Some(0.0));
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn fuzz_frames(
            kind in prop::sample::select(&["cost", "usage", "sources", "returned", "raised"][..]),
            body in crate::testing::soup(&["{", "}", "[", "]", ",", "\"cost\":", "\"currency\":\"\",\"unit\":\"\"", "\"tokens\":", "-1", "1e999", "null", "\"\\ud800\""]),
        ) {
            let line = format!("{{\"{kind}\":{body}}}");
            if let Ok(frame) = serde_json::from_str::<Frame>(&line) {
                prop_assert!(serde_json::from_str::<serde::de::IgnoredAny>(&line).is_ok());
                if let Frame::Cost(cost) = frame {
                    prop_assert!(Cost::from(cost).amount.is_none_or(|amount| amount >= 0.0));
                }
            }
        }

        #[test]
        fn a_result_comes_through_whole_and_half_of_one_never(value in any_json(), cut in any::<prop::sample::Index>()) {
            let line = serde_json::json!({"returned": value}).to_string();
            let whole = serde_json::from_str(&line);
            prop_assert!(matches!(whole, Ok(Frame::Returned(json)) if json == Json::of(&value)));
            prop_assert!(serde_json::from_slice::<Frame>(&line.as_bytes()[..cut.index(line.len())]).is_err());
        }
    }
}
