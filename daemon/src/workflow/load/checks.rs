//! Reads a node's `output_schema` with its `repair`, and its `assertions`.

use std::sync::Arc;

use fancy_regex::Regex;

use super::loader::Loader;
use crate::document::{Fields, Item, Read};
use crate::model::DEFAULT_JUDGE;
use crate::workflow::checks::SchemaSettings;
use crate::workflow::format::{self, keys_of};
use crate::workflow::settings::JUDGE_MODEL;
use crate::workflow::{Agent, Assertion, Check, LlmSettings, OutputSchema};

/// Every other key of an assertion is a check.
const KEYS_THAT_ARE_NO_CHECK: [&str; 2] = ["name", "judge_model"];

/// A node's `repair`.
#[derive(Default)]
struct Repair {
    max_attempts: u32,
    escalates: bool,
}

impl Loader<'_> {
    pub(super) fn output_schema(&mut self, node: Fields, agent: &Agent) -> Option<Arc<OutputSchema>> {
        let repair = node.get("repair").and_then(|item| self.repair(item)).unwrap_or_default();
        let can_repair = matches!(agent, Agent::Llm(_)) && node.get("output_schema").is_some();
        if !can_repair && let Some(span) = node.key_span("repair") {
            self.findings.warning(span, "`repair` is for an `llm://` node with an `output_schema`");
        }
        let item = node.get("output_schema")?;
        let schema = serde_json::from_str(self.plain_json(item).raw()).unwrap_or_default();
        let settings = SchemaSettings { schema, repairs: repair.max_attempts, escalates: repair.escalates };
        match OutputSchema::try_from(settings) {
            Ok(schema) => Some(Arc::new(schema)),
            Err(problem) => {
                self.findings.error(&item.span, problem);
                None
            }
        }
    }

    fn repair(&mut self, item: &Item) -> Option<Repair> {
        let fields = self.fields(item, &keys_of::<format::Repair>())?;
        Some(Repair {
            max_attempts: fields.get("max_attempts").and_then(|item| self.whole_number(item, 0)).unwrap_or(0),
            escalates: fields.get("escalate").and_then(|item| self.flag(item)).unwrap_or(false),
        })
    }

    /// The checks come in the order of the format's keys, whatever their order in the file. So the judge is last.
    pub(super) fn assertion(&mut self, item: &Item, agent: &Agent) -> Option<Assertion> {
        let mut keys = keys_of::<format::Assertion>();
        let fields = self.fields(item, &keys)?;
        keys.retain(|key| !KEYS_THAT_ARE_NO_CHECK.contains(key) && fields.get(key).is_some());
        let has_model_without_judge = fields.get("judge_model").is_some() && fields.get("judge").is_none();
        if keys.is_empty() || has_model_without_judge {
            self.findings
                .error(&item.span, "this assertion checks nothing, or has a `judge_model` and no `judge`")
                .hint("add a check, such as `contains: TEXT`");
        }
        let checks = keys.into_iter().filter_map(|key| self.check(fields, key, agent)).collect();
        let name = fields.get("name").and_then(|item| self.text(item));
        Some(Assertion { name, checks })
    }

    fn check(&mut self, assertion: Fields, key: &str, agent: &Agent) -> Option<Check> {
        let item = assertion.get(key)?;
        match key {
            "contains" => self.text(item).map(Check::Contains),
            "lacks" => self.text(item).map(Check::Lacks),
            "matches" => self.regex(item).map(Check::Matches),
            "equals" => self.text(item).map(Check::Equals),
            "min_length" => self.whole_number(item, 0).map(Check::MinLength),
            "max_length" => self.whole_number(item, 0).map(Check::MaxLength),
            "cost_max" => self.non_negative_number(item).map(Check::CostMax),
            "latency_max_ms" => self.whole_number(item, 0).map(Check::LatencyMaxMs),
            "judge" => self.judge(item, assertion.get("judge_model"), agent),
            _ => None,
        }
    }

    fn regex(&mut self, item: &Item) -> Option<Regex> {
        match Regex::new(&self.text(item)?) {
            Ok(regex) => Some(regex),
            Err(cause) => {
                self.findings.error(&item.span, format!("this is not a regular expression: {cause}"));
                None
            }
        }
    }

    /// Unless a judge is named, it is a model that the run uses anyway, so that no other provider is sent the output.
    fn judge(&mut self, rubric: &Item, judge_model: Option<&Item>, agent: &Agent) -> Option<Check> {
        let settings = if let Some(item) = judge_model {
            LlmSettings::of(self.model_named(item)?)
        } else if let Some(name) = self.bindings.env.setting(JUDGE_MODEL) {
            LlmSettings::of(self.model(rubric, name.trim_start_matches("llm://"))?)
        } else if let Agent::Llm(own) = agent {
            own.for_a_judge()
        } else if let Some(first) = &self.first_model {
            first.for_a_judge()
        } else {
            LlmSettings::of(self.model(rubric, DEFAULT_JUDGE)?)
        };
        Some(Check::Judge { rubric: self.text(rubric)?, model: Box::new(settings) })
    }
}
