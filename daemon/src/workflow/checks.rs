//! What a node's output must satisfy: `output_schema` with `repair`, and `assertions`.

use fancy_regex::Regex;
use jsonschema::{ValidationError, Validator};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::agent::LlmSettings;
use crate::model::{Json, Picked, excerpt};

const MAX_ERRORS: usize = 10;
const MAX_ERROR_LENGTH: usize = 300;

#[derive(Serialize, Deserialize)]
#[serde(try_from = "SchemaSettings")]
pub(crate) struct OutputSchema {
    pub(crate) schema: Value,
    #[serde(skip)]
    validator: Validator,
    /// The most further turns in which a model is told what is wrong with its answer.
    pub(crate) repairs: u32,
    /// Whether the fallback models then get the same turns.
    pub(crate) escalates: bool,
}

/// An `OutputSchema` whose validator is yet to be built.
#[derive(Deserialize)]
pub(super) struct SchemaSettings {
    pub(super) schema: Value,
    pub(super) repairs: u32,
    pub(super) escalates: bool,
}

impl TryFrom<SchemaSettings> for OutputSchema {
    type Error = String;

    fn try_from(SchemaSettings { schema, repairs, escalates }: SchemaSettings) -> Result<Self, String> {
        match jsonschema::validator_for(&schema) {
            Ok(validator) => Ok(Self { schema, validator, repairs, escalates }),
            Err(cause) => Err(format!("this is not a JSON Schema: {cause}")),
        }
    }
}

impl OutputSchema {
    /// The JSON in the content that fits, and whether finding it took a repair. An error lists what is wrong.
    pub(crate) fn check(&self, content: &Json) -> Result<(Json, bool), Vec<String>> {
        if content.is_null() {
            return Err(vec!["it is empty".to_owned()]);
        }
        match content.pick(|json| self.accepts(json)) {
            Picked::One { json, was_repaired } => Ok((json, was_repaired)),
            Picked::Several(count) => Err(vec![format!("it holds {count} different JSON values that fit")]),
            Picked::NoneFits(candidates) => Err(self.errors_in_longest(&candidates)),
        }
    }

    /// What a model or a person is told about an answer of theirs that does not fit.
    pub(crate) fn correction(errors: &[String]) -> String {
        format!(
            "The answer does not fit the JSON Schema:\n- {}\nAnswer again, with the JSON alone.",
            errors.join("\n- ")
        )
    }

    fn accepts(&self, json: &Json) -> bool {
        to_value(json).is_some_and(|value| self.validator.is_valid(&value))
    }

    /// Of several JSON values in a text, the longest is the likeliest to be the answer.
    fn errors_in_longest(&self, candidates: &[Json]) -> Vec<String> {
        let longest = candidates.iter().max_by_key(|json| json.raw().len());
        let Some(value) = longest.and_then(to_value) else { return vec!["it is not JSON".to_owned()] };
        self.validator.iter_errors(&value).take(MAX_ERRORS).map(|error| describe_error(&error)).collect()
    }
}

fn to_value(json: &Json) -> Option<Value> {
    serde_json::from_str(json.raw()).ok()
}

fn describe_error(error: &ValidationError) -> String {
    let path = error.instance_path().as_str().replace('/', ".");
    format!("at ${path}: {}", excerpt(&error.to_string(), MAX_ERROR_LENGTH))
}

pub(crate) struct Assertion {
    pub(crate) name: Option<String>,
    /// These are tried in order, until one fails.
    pub(crate) checks: Vec<Check>,
}

pub(crate) enum Check {
    Contains(String),
    Lacks(String),
    Matches(Regex),
    Equals(String),
    MinLength(u32),
    MaxLength(u32),
    CostMax(f64),
    LatencyMaxMs(u32),
    Judge { rubric: String, model: Box<LlmSettings> },
}
