//! The result of an evaluation, as the service builds it and as the store keeps it.
//!
//! These types are a stored format. The names of their fields and variants must stay as they are, and a field that a
//! released version did not write needs `#[serde(default)]`. The API's messages are made from them at the end of this
//! file, so the API can change without a migration.

use binex_proto as api;
use serde::{Deserialize, Serialize};

use crate::model::{Spend, Timestamp, rounded};

/// One evaluation of a suite: the counts of its cases by verdict, and the cases themselves.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct EvalReport {
    pub(super) suite_name: String,
    pub(super) suite_path: String,
    #[serde(with = "rfc3339")]
    pub(super) executed_at: Timestamp,
    pub(super) total: u32,
    pub(super) passed: u32,
    pub(super) failed: u32,
    pub(super) no_baseline: u32,
    pub(super) flaky: u32,
    pub(super) total_cost: f64,
    pub(super) cases: Vec<CaseReport>,
    pub(super) eval_id: String,
    /// Whether models and agents were played back from the baselines.
    #[serde(default)]
    pub(super) offline: bool,
    /// The calls whose price is unknown, and so not in `total_cost`.
    #[serde(default)]
    pub(super) unpriced_calls: u32,
    /// How many of the cases in `no_baseline` have asserts.
    #[serde(default)]
    pub(super) passed_without_baseline: u32,
}

/// One case of an evaluation. For a repeated case, costs and counts cover all runs, and the rest describes one run.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct CaseReport {
    pub(super) case_id: String,
    pub(super) verdict: CaseVerdict,
    pub(super) run_id: Option<String>,
    pub(super) baseline_run_id: Option<String>,
    /// The similarity of the node that is least like its baseline.
    pub(super) similarity: Option<f64>,
    pub(super) cost_delta: Option<f64>,
    pub(super) latency_delta_ms: Option<i64>,
    pub(super) violated_thresholds: Vec<String>,
    pub(super) assert_results: Vec<AssertReport>,
    pub(super) error: Option<String>,
    /// The cost of the runs and of their judges.
    pub(super) cost: f64,
    pub(super) runs: u32,
    pub(super) failures: u32,
    /// Whether some of the runs failed, and some did not.
    pub(super) flaky: bool,
    /// The calls whose price is unknown, and so not in `cost`.
    #[serde(default)]
    pub(super) unpriced_calls: u32,
    /// The nodes at whose approval the run ended.
    #[serde(default)]
    pub(super) ended_at_approvals: Vec<String>,
    #[serde(default)]
    pub(super) warnings: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CaseVerdict {
    Pass,
    /// A case counts as failed until it has been checked.
    #[default]
    Fail,
    /// Nothing failed, but there is no baseline to compare the run with.
    NoBaseline,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct AssertReport {
    pub(super) assert_index: u32,
    #[serde(rename = "type")]
    pub(super) kind: AssertKind,
    pub(super) status: AssertStatus,
    pub(super) reason: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum AssertKind {
    Contains,
    NotContains,
    Regex,
    JsonPath,
    LlmJudge,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum AssertStatus {
    Passed,
    Failed,
    /// The assert needs a judge, and the evaluation is offline.
    Skipped,
    /// The assert could not be checked.
    Error,
}

impl CaseReport {
    pub(super) fn add_spend(&mut self, spend: Spend) {
        self.cost = rounded(self.cost + spend.known);
        self.unpriced_calls += spend.unpriced_calls;
    }
}

impl CaseVerdict {
    fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::NoBaseline => "no_baseline",
        }
    }
}

impl AssertKind {
    pub(super) const ALL: [Self; 5] = [Self::Contains, Self::NotContains, Self::Regex, Self::JsonPath, Self::LlmJudge];

    /// The assert's `type`, in a suite's file and in the API.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Contains => "contains",
            Self::NotContains => "not_contains",
            Self::Regex => "regex",
            Self::JsonPath => "json_path",
            Self::LlmJudge => "llm_judge",
        }
    }
}

impl AssertStatus {
    pub(super) fn fails_its_case(self) -> bool {
        match self {
            Self::Failed | Self::Error => true,
            Self::Passed | Self::Skipped => false,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Error => "error",
        }
    }
}

/// A time that is stored as text, such as `2025-01-02T03:04:05.000006Z`.
mod rfc3339 {
    use serde::{Deserialize, Deserializer, Serializer, de};

    use crate::model::Timestamp;

    pub(super) fn serialize<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
        let instant = jiff::Timestamp::from_microsecond(time.0).unwrap_or_default();
        serializer.collect_str(&format_args!("{instant:.6}"))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
        let instant: jiff::Timestamp = String::deserialize(deserializer)?.parse().map_err(de::Error::custom)?;
        Ok(Timestamp(instant.as_microsecond()))
    }
}

impl From<EvalReport> for api::EvalResult {
    fn from(report: EvalReport) -> Self {
        Self {
            suite_name: report.suite_name,
            suite_path: report.suite_path,
            executed_at: Some(report.executed_at.into()),
            total: report.total,
            passed: report.passed,
            failed: report.failed,
            no_baseline: report.no_baseline,
            flaky: report.flaky,
            total_cost: report.total_cost,
            cases: report.cases.into_iter().map(Into::into).collect(),
            eval_id: report.eval_id,
            offline: report.offline,
            unpriced_calls: report.unpriced_calls,
            passed_without_baseline: report.passed_without_baseline,
        }
    }
}

impl From<CaseReport> for api::CaseResult {
    fn from(report: CaseReport) -> Self {
        Self {
            case_id: report.case_id,
            verdict: report.verdict.name().to_owned(),
            run_id: report.run_id,
            baseline_run_id: report.baseline_run_id,
            similarity: report.similarity,
            cost_delta: report.cost_delta,
            latency_delta_ms: report.latency_delta_ms,
            violated_thresholds: report.violated_thresholds,
            assert_results: report.assert_results.into_iter().map(Into::into).collect(),
            error: report.error,
            cost: report.cost,
            runs: report.runs,
            failures: report.failures,
            flaky: report.flaky,
            unpriced_calls: report.unpriced_calls,
            ended_at_approvals: report.ended_at_approvals,
            warnings: report.warnings,
        }
    }
}

impl From<AssertReport> for api::AssertResult {
    fn from(report: AssertReport) -> Self {
        Self {
            assert_index: report.assert_index,
            r#type: report.kind.name().to_owned(),
            status: report.status.name().to_owned(),
            reason: report.reason,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// A record in the first released format, with every verdict, status and type of assert.
    const FIRST_FORMAT: &str = r#"{
        "suite_name":"haiku","suite_path":"/project/haiku.eval.yaml","executed_at":"2025-01-02T03:04:05.000600Z",
        "total":3,"passed":1,"failed":1,"no_baseline":1,"flaky":1,"total_cost":0.75,
        "cases":[
            {"case_id":"rain","verdict":"pass","run_id":"run_00000000000a","baseline_run_id":"run_000000000001",
             "similarity":0.9,"cost_delta":-0.25,"latency_delta_ms":-12,"violated_thresholds":[],
             "assert_results":[
                {"assert_index":0,"type":"contains","status":"passed","reason":"`rain` is in `rain`"},
                {"assert_index":1,"type":"llm_judge","status":"skipped","reason":"a judge is not asked offline"}],
             "error":null,"cost":0.25,"runs":2,"failures":0,"flaky":false},
            {"case_id":"snow","verdict":"fail","run_id":"run_00000000000b","baseline_run_id":"run_000000000002",
             "similarity":0.5,"cost_delta":0.0,"latency_delta_ms":7,"violated_thresholds":["min_similarity: 0.5 < 0.8"],
             "assert_results":[
                {"assert_index":0,"type":"not_contains","status":"failed","reason":"`ice` is in `ice`"},
                {"assert_index":1,"type":"regex","status":"passed","reason":"a match of `i` is in `ice`"},
                {"assert_index":2,"type":"json_path","status":"error","reason":"the output is not JSON"}],
             "error":null,"cost":0.5,"runs":2,"failures":1,"flaky":true},
            {"case_id":"fog","verdict":"no_baseline","run_id":"run_00000000000c","baseline_run_id":null,
             "similarity":null,"cost_delta":null,"latency_delta_ms":null,"violated_thresholds":[],"assert_results":[],
             "error":null,"cost":0.0,"runs":2,"failures":0,"flaky":false}],
        "eval_id":"eval_019424f87a88"}"#;

    fn with_added_fields(to_record: Value, to_each_case: Value) -> Value {
        let mut record: Value = serde_json::from_str(FIRST_FORMAT).unwrap();
        for case in record["cases"].as_array_mut().unwrap() {
            case.as_object_mut().unwrap().extend(to_each_case.as_object().unwrap().clone());
        }
        record.as_object_mut().unwrap().extend(to_record.as_object().unwrap().clone());
        record
    }

    #[test]
    fn a_record_of_the_first_format_is_read() {
        let report: EvalReport = serde_json::from_str(FIRST_FORMAT).unwrap();
        let expected = with_added_fields(
            json!({"offline": false, "unpriced_calls": 0, "passed_without_baseline": 0}),
            json!({"unpriced_calls": 0, "ended_at_approvals": [], "warnings": []}),
        );
        assert_eq!(json!(api::EvalResult::from(report)), expected);
    }

    #[test]
    fn a_record_of_the_current_format_is_written_as_it_was_read() {
        let record = with_added_fields(
            json!({"offline": true, "unpriced_calls": 6, "passed_without_baseline": 1}),
            json!({"unpriced_calls": 2, "ended_at_approvals": ["review"], "warnings": ["an unused input"]}),
        );
        let report: EvalReport = serde_json::from_value(record.clone()).unwrap();
        assert_eq!(serde_json::to_string(&report).unwrap(), record.to_string());
        assert_eq!(json!(api::EvalResult::from(report)), record);
    }
}
