//! What a node's output must satisfy: `output_schema` with `repair`, and `assertions`.

use std::sync::Arc;

use fancy_regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::LlmSettings;
use super::format::keys_of;
use super::load::Loader;
use crate::document::{Fields, Item, Read};
use crate::model::{Json, Picked, excerpt};

pub(super) const JUDGE_MODEL: &str = "BINEX_JUDGE_MODEL";
const MAX_ERRORS: usize = 10;

#[derive(Serialize, Deserialize)]
#[serde(try_from = "SchemaSettings")]
pub(crate) struct OutputSchema {
    pub(crate) schema: Value,
    #[serde(skip)]
    validator: jsonschema::Validator,
    /// Further turns in which a model is told what is wrong.
    pub(crate) repairs: u32,
    /// Whether the fallback models then get the same turns.
    pub(crate) escalates: bool,
}

/// An `OutputSchema` whose validator is yet to be built.
#[derive(Deserialize)]
struct SchemaSettings {
    schema: Value,
    repairs: u32,
    escalates: bool,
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
    /// The JSON that fits, and whether finding it took a repair; or what is wrong.
    pub(crate) fn check(&self, content: &Json) -> Result<(Json, bool), Vec<String>> {
        if content.is_null() {
            return Err(vec!["it is empty".to_owned()]);
        }
        let value_of = |json: &Json| serde_json::from_str::<Value>(json.raw()).ok();
        match content.pick(|json| value_of(json).is_some_and(|value| self.validator.is_valid(&value))) {
            Picked::One { json, was_repaired } => Ok((json, was_repaired)),
            Picked::Several(count) => Err(vec![format!("it holds {count} different JSON values that fit")]),
            // The longest is the likeliest to be the answer.
            Picked::NoneFits(values) => match values.iter().max_by_key(|json| json.raw().len()).and_then(value_of) {
                Some(value) => Err(self.errors_in(&value)),
                None => Err(vec!["it is not JSON".to_owned()]),
            },
        }
    }

    /// What its author is told of an answer that does not fit.
    pub(crate) fn correction(errors: &[String]) -> String {
        format!(
            "The answer does not fit the JSON Schema:\n- {}\nAnswer again, with the JSON alone.",
            errors.join("\n- ")
        )
    }

    fn errors_in(&self, value: &Value) -> Vec<String> {
        let describe = |error: jsonschema::ValidationError| {
            format!("at ${}: {}", error.instance_path().as_str().replace('/', "."), excerpt(&error.to_string(), 300))
        };
        self.validator.iter_errors(value).take(MAX_ERRORS).map(describe).collect()
    }
}

pub(crate) struct Assertion {
    pub(crate) name: Option<String>,
    /// Tried in order, until one fails.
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

impl Loader<'_> {
    pub(super) fn output_schema(&mut self, node: Fields, is_llm: bool) -> Option<Arc<OutputSchema>> {
        let repair = node.get("repair").and_then(|item| self.fields(item, &keys_of("Repair")));
        let repairs = repair.and_then(|repair| self.whole_number(repair.get("max_attempts")?, 0)).unwrap_or(0);
        let escalates = repair.and_then(|repair| self.flag(repair.get("escalate")?)).unwrap_or(false);
        if let Some(span) = node.key_span("repair").filter(|_| !is_llm || node.get("output_schema").is_none()) {
            self.findings.warning(span, "`repair` is for an `llm://` node with an `output_schema`");
        }
        let item = node.get("output_schema")?;
        let schema = serde_json::from_str(self.plain_json(item).raw()).unwrap_or_default();
        match OutputSchema::try_from(SchemaSettings { schema, repairs, escalates }) {
            Ok(schema) => Some(Arc::new(schema)),
            Err(problem) => {
                self.findings.error(&item.span, problem);
                None
            }
        }
    }

    pub(super) fn assertion(&mut self, item: &Item) -> Option<Assertion> {
        let keys = keys_of("Assertion");
        let fields = self.fields(item, &keys)?;
        let given: Vec<_> = keys
            .into_iter()
            .filter(|key| !["name", "judge_model"].contains(key))
            .filter_map(|key| Some((key, fields.get(key)?)))
            .collect();
        if given.is_empty() || fields.get("judge_model").is_some() && fields.get("judge").is_none() {
            self.findings
                .error(&item.span, "this assertion checks nothing, or has a `judge_model` and no `judge`")
                .hint("add a check, such as `contains: TEXT`");
        }
        let checks = given.into_iter().filter_map(|(key, item)| self.check(key, item, fields)).collect();
        Some(Assertion { name: fields.get("name").and_then(|item| self.text(item)), checks })
    }

    fn check(&mut self, key: &str, item: &Item, assertion: Fields) -> Option<Check> {
        Some(match key {
            "contains" => Check::Contains(self.text(item)?),
            "lacks" => Check::Lacks(self.text(item)?),
            "equals" => Check::Equals(self.text(item)?),
            "min_length" => Check::MinLength(self.whole_number(item, 0)?),
            "max_length" => Check::MaxLength(self.whole_number(item, 0)?),
            "cost_max" => Check::CostMax(self.non_negative_number(item)?),
            "latency_max_ms" => Check::LatencyMaxMs(self.whole_number(item, 0)?),
            "matches" => {
                let regex = Regex::new(&self.text(item)?);
                Check::Matches(
                    regex
                        .map_err(|cause| {
                            _ = self.findings.error(&item.span, format!("this is not a regular expression: {cause}"))
                        })
                        .ok()?,
                )
            }
            _ => {
                let chosen = assertion.get("judge_model");
                let usual = self.bindings.env.setting(JUDGE_MODEL).unwrap_or("gpt-4o-mini").to_owned();
                let name = chosen.map_or(Some(usual), |item| self.text(item))?;
                let mut model = LlmSettings::of(self.model(chosen.unwrap_or(item), name.trim_start_matches("llm://"))?);
                model.sampling.insert("temperature".into(), json!(0));
                Check::Judge { rubric: self.text(item)?, model: Box::new(model) }
            }
        })
    }
}
