//! What the daemon and a worker say to each other: one line of JSON for each message.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::adapters::llm::Tokens;
use crate::model::{Cost, CostSource, Json};

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request<'a> {
    /// The entry points in the group `binex.plugins`.
    Plugins {},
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
        tokens: Tokens,
    },
    /// Files and folders that the worker's state now depends on.
    Sources(Vec<PathBuf>),
    Returned(Json),
    Raised(Raised),
}

#[derive(Deserialize)]
pub(super) struct Raised {
    pub(super) summary: String,
    pub(super) traceback: String,
    pub(super) missing_module: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct DeclaredCost {
    cost: Option<f64>,
    currency: String,
    unit: String,
    quantity: Option<f64>,
    unit_price: Option<f64>,
    model: Option<String>,
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
}

impl From<DeclaredCost> for Cost {
    fn from(declared: DeclaredCost) -> Self {
        let DeclaredCost { cost, currency, unit, quantity, unit_price, model, prompt_tokens, completion_tokens } =
            declared;
        Self {
            amount: cost.filter(|&amount| amount >= 0.0),
            source: CostSource::AgentReport,
            currency: Some(currency).filter(|currency| currency != "USD"),
            unit: Some(unit),
            cached_tokens: None,
            estimate: None,
            model,
            prompt_tokens,
            completion_tokens,
            quantity,
            unit_price,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_json, seeded};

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
