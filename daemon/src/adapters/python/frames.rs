//! What the daemon and a worker say to each other: one line of JSON for each message.
//!
//! The daemon sends a [`Request`], and the worker answers with any number of [`Frame`]s, of which the last is
//! `Returned` or `Raised`. The other end is in `python/binex/_worker/`.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::model::{Cost, CostSource, FailureKind, Json, QuestionKind};

#[derive(Serialize)]
pub(super) struct Envelope<'a> {
    pub(super) request: &'a Request<'a>,
    /// Whether the code's calls to models go to the recorder.
    pub(super) is_recorded: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request<'a> {
    /// Lists the entry points in the group `binex.plugins`.
    Plugins {},
    /// Forgets what earlier calls have left in the process, and returns whether it could.
    Reset {},
    DescribeTool {
        path: &'a str,
    },
    CallTool {
        path: &'a str,
        arguments: &'a Json,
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

/// What a worker imports and calls.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Target {
    /// The dotted path of a handler, a tool or a plugin's class.
    pub(super) path: String,
    /// For a plugin, the text after `://` in the node's agent.
    pub(super) uri: Option<String>,
}

impl Target {
    /// The text after `://` that names this target in a workflow.
    pub(super) fn as_written(&self) -> &str {
        self.uri.as_ref().unwrap_or(&self.path)
    }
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
    /// One call to a model, for the daemon to price.
    Usage {
        model: Option<String>,
        /// Whatever cannot be read as `Tokens` is an unknown usage.
        tokens: Json,
    },
    /// Files and folders that the worker's state now depends on.
    Sources(Vec<PathBuf>),
    /// The hash of bytes that the code writes into the store's folder of blobs.
    Blob(String),
    Returned(Json),
    Raised(Raised),
}

/// How a request ended, if the worker lived through it.
pub(super) enum Outcome {
    Returned(Json),
    Raised(Raised),
}

/// An exception that the code did not catch.
#[derive(Deserialize)]
pub(super) struct Raised {
    pub(super) summary: String,
    pub(super) traceback: String,
    pub(super) missing_module: Option<String>,
    /// The status of the HTTP reply that the exception stands for.
    pub(super) http_status: Option<u16>,
    /// Set when the fault is known not to be in the code.
    pub(super) kind: Option<FailureKind>,
    /// Set when it stands for a graph that waits for a person.
    pub(super) interrupt: Option<Box<Interrupt>>,
}

#[derive(Deserialize)]
pub(super) struct Interrupt {
    /// Tells it from the graph's other interrupts.
    pub(super) name: String,
    pub(super) kind: QuestionKind,
    pub(super) text: String,
    pub(super) context: IndexMap<String, Json>,
}

/// A cost that users' code reports. Nothing has checked its fields, so each may be of any type. A field that cannot be
/// read is unknown.
#[derive(Deserialize)]
pub(super) struct DeclaredCost(IndexMap<String, Json>);

impl DeclaredCost {
    fn text(&self, field: &str) -> Option<String> {
        serde_json::from_str(self.0.get(field)?.raw()).ok()
    }

    /// A number that is finite and not negative. It may be written as text, as Python's `Decimal` is.
    fn amount(&self, field: &str) -> Option<f64> {
        let amount: f64 = self.0.get(field)?.text().parse().ok()?;
        if amount.is_finite() && amount >= 0.0 { Some(amount) } else { None }
    }
}

impl From<DeclaredCost> for Cost {
    fn from(declared: DeclaredCost) -> Self {
        let mut amount = declared.amount("cost");
        // With these sources, Python Binex's adapters write 0 for a cost that they do not know.
        let says_unknown = matches!(declared.text("source").as_deref(), Some("unknown" | "llm_tokens_unavailable"));
        if says_unknown && amount == Some(0.0) {
            amount = None;
        }
        Self {
            amount,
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

    /// A generated field of a cost frame, with what it was made to mean. The expected values come from here, so that
    /// they owe nothing to the code that reads the field.
    #[derive(Debug, Clone, Default)]
    struct Field {
        /// `None` leaves the field out.
        json: Option<String>,
        as_number: Option<f64>,
        as_text: Option<String>,
    }

    impl Field {
        fn unusable(json: impl ToString) -> Self {
            Self { json: Some(json.to_string()), ..Self::default() }
        }

        fn number(number: f64) -> Self {
            Self { json: Some(format!("{number:?}")), as_number: Some(number), as_text: None }
        }

        fn text(text: impl ToString) -> Self {
            let text = text.to_string();
            Self { json: Some(format!("\"{text}\"")), as_number: None, as_text: Some(text) }
        }

        fn number_as_text(number: f64) -> Self {
            Self { as_number: Some(number), ..Self::text(number) }
        }

        fn as_count(&self) -> Option<u64> {
            self.as_number.map(|number| number.floor() as u64)
        }
    }

    fn any_field() -> impl Strategy<Value = Field> {
        let amount = || prop_oneof![Just(0.0), 1e-9..1e-6, 0.0..1e6, any::<u32>().prop_map(f64::from)];
        let words = &["USD", "EUR", "unknown", "llm_tokens_unavailable"][..];
        let no_amounts = &["", "free", "NaN", "inf", "-1", "1e999"][..];
        let unusable = &["null", "true", "[1]", r#"{"cost": 1}"#, "1e999", r#""\ud800""#][..];
        prop_oneof![
            Just(Field::default()),
            amount().prop_map(Field::number),
            amount().prop_map(Field::number_as_text),
            (-1e6..-1e-6).prop_map(Field::unusable),
            prop::sample::select(words).prop_map(Field::text),
            prop::sample::select(no_amounts).prop_map(Field::text),
            prop::sample::select(unusable).prop_map(Field::unusable),
        ]
    }

    /// `members` is the text between the braces of the frame's object.
    fn cost_with(members: &str) -> Cost {
        let frame = serde_json::from_str(&format!(r#"{{"cost": {{{members}}}}}"#)).unwrap();
        let Frame::Cost(declared) = frame else { panic!("this is no cost frame") };
        declared.into()
    }

    fn members_of(fields: &[(&str, &Field)]) -> String {
        let mut members = Vec::new();
        for (name, field) in fields {
            if let Some(json) = &field.json {
                members.push(format!("\"{name}\": {json}"));
            }
        }
        members.join(", ")
    }

    #[test]
    fn a_cost_that_cannot_be_read_is_unknown() {
        let amount_of = |members: &str| cost_with(members).amount;
        for cost in ["null", "-1", "1e999", "true", "[1]", r#""NaN""#, r#""free""#, r#"0, "source": "unknown""#] {
            assert_eq!(amount_of(&format!(r#""cost": {cost}"#)), None, "{cost}");
        }
        assert_eq!(amount_of(r#""cost": "0.5", "prompt_tokens": -1, "unit": 7"#), Some(0.5));
        assert_eq!(amount_of(r#""cost": 0"#), Some(0.0));
    }

    proptest! {
        #![proptest_config(seeded(1024))]

        /// Each field is read on its own, whatever the others hold.
        #[test]
        fn fuzz_costs(fields in prop::array::uniform9(any_field())) {
            let [cost, source, currency, unit, model, prompt, completion, quantity, unit_price] = fields;
            let members = members_of(&[
                ("cost", &cost),
                ("source", &source),
                ("currency", &currency),
                ("unit", &unit),
                ("model", &model),
                ("prompt_tokens", &prompt),
                ("completion_tokens", &completion),
                ("quantity", &quantity),
                ("unit_price", &unit_price),
            ]);
            let amount = match (cost.as_number, source.as_text.as_deref()) {
                (Some(0.0), Some("unknown" | "llm_tokens_unavailable")) => None,
                (amount, _) => amount,
            };
            let expected = Cost {
                amount,
                source: CostSource::AgentReport,
                currency: if currency.as_text.as_deref() == Some("USD") { None } else { currency.as_text },
                unit: unit.as_text,
                model: model.as_text,
                prompt_tokens: prompt.as_count(),
                completion_tokens: completion.as_count(),
                quantity: quantity.as_number,
                unit_price: unit_price.as_number,
                ..Cost::default()
            };
            prop_assert_eq!(cost_with(&members), expected);
        }

        #[test]
        fn a_result_comes_through_whole_and_half_of_one_never(
            value in any_json(),
            cut in any::<prop::sample::Index>(),
        ) {
            let line = serde_json::json!({"returned": value}).to_string();
            let whole = serde_json::from_str(&line);
            prop_assert!(matches!(whole, Ok(Frame::Returned(json)) if json == Json::of(&value)));
            prop_assert!(serde_json::from_slice::<Frame>(&line.as_bytes()[..cut.index(line.len())]).is_err());
        }
    }
}
