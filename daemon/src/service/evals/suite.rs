//! A suite of cases for one workflow, and how it is read from its file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use binex_proto::{self as api, Result};

use super::asserts::{Assert, Check, TextCheck};
use super::outcome::AnsweredNodes;
use super::report::AssertKind;
use crate::config::Limits;
use crate::document::{self, Fields, Findings, Format, Item, Read};
use crate::model::{RunId, short_hash};
use crate::project::Variables;

const SUITE_KEYS: [&str; 5] = ["name", "description", "workflow", "thresholds", "cases"];
const CASE_KEYS: [&str; 6] = ["id", "description", "inputs", "thresholds", "asserts", "baseline_run_id"];
const THRESHOLD_KEYS: [&str; 3] = ["min_similarity", "max_cost_delta", "max_latency_delta_ms"];
const ASSERT_KEYS: [&str; 8] = ["type", "node", "value", "pattern", "path", "exists", "prompt", "model"];
/// The keys that every type of assert takes.
const SHARED_ASSERT_KEYS: [&str; 2] = ["type", "node"];

pub(super) struct Suite {
    pub(super) path: PathBuf,
    pub(super) name: String,
    pub(super) workflow: PathBuf,
    pub(super) cases: Vec<Case>,
}

#[derive(Clone)]
pub(super) struct Case {
    pub(super) id: String,
    pub(super) inputs: Variables,
    pub(super) thresholds: Thresholds,
    pub(super) asserts: Vec<Assert>,
    /// The run that is the case's baseline until another is blessed.
    pub(super) baseline_run_id: Option<String>,
}

/// How far a run may drift from its baseline.
#[derive(Clone, Copy, Default)]
pub(super) struct Thresholds {
    pub(super) min_similarity: Option<f64>,
    pub(super) max_cost_delta: Option<f64>,
    pub(super) max_latency_delta_ms: Option<u32>,
}

/// The absolute path of the suite that a request names.
pub(super) fn suite_path(request: &api::SuiteRef) -> PathBuf {
    let folder = request.caller.as_ref().map_or("/", |caller| &caller.cwd);
    Path::new(folder).join(&request.path)
}

impl Suite {
    pub(super) fn read(path: &Path, limits: Limits) -> Result<Self> {
        let text = document::read_text(path, limits.file_bytes)?;
        Self::parse(&path.canonicalize().unwrap_or(path.to_owned()), &text, limits)
    }

    pub(super) fn parse(path: &Path, text: &str, limits: Limits) -> Result<Self> {
        let mut findings = Findings::default();
        let format = Format::of(path).unwrap_or(Format::Yaml);
        if let Some(root) = document::parse(text, format, limits.file_bytes, &mut findings)
            && let Some(suite) = read_suite(path, &root.or_empty_map(), &mut findings)
            && !findings.has_errors()
        {
            return Ok(suite);
        }
        let file = path.to_string_lossy();
        Err(document::refusal(&file, findings.diagnostics(&file, text, |text| text.into())))
    }

    /// The file of a case's baseline. It lies beside the suite, so that both are committed together.
    pub(super) fn baseline_path(&self, case: &Case) -> PathBuf {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
        let plain: String =
            case.id.to_lowercase().chars().map(|c| if is_plain(c) { c } else { '_' }).take(80).collect();
        // Ids that differ only in case or punctuation must not share a file.
        let name = if plain == case.id { plain } else { format!("{plain}-{}", short_hash(&case.id)) };
        self.path.with_extension("baselines").join(name + ".json")
    }
}

impl Case {
    /// An input that has the name of a human node is that node's answer.
    pub(super) fn answered_nodes(&self) -> AnsweredNodes {
        self.inputs.keys().cloned().collect()
    }
}

fn read_suite(path: &Path, root: &Item, findings: &mut Findings) -> Option<Suite> {
    let fields = findings.exact_fields(root, &SUITE_KEYS)?;
    let name = findings.required(fields, "name").and_then(|item| findings.text(item));
    let workflow = findings.required(fields, "workflow").and_then(|item| read_workflow_path(path, item, findings));
    let defaults = read_thresholds(fields.get("thresholds"), Thresholds::default(), findings);
    let cases = read_cases(findings.required(fields, "cases")?, defaults, findings);
    Some(Suite { path: path.to_owned(), name: name?, workflow: workflow?, cases })
}

fn read_workflow_path(suite_path: &Path, item: &Item, findings: &mut Findings) -> Option<PathBuf> {
    let path = suite_path.with_file_name("").join(findings.text(item)?);
    if !path.is_file() {
        findings
            .error(&item.span, format!("{} does not exist", path.display()))
            .hint("the path starts at the suite's folder");
    }
    Some(path.canonicalize().unwrap_or(path))
}

/// Reads `thresholds`. Each one that is not given has its value from `defaults`.
fn read_thresholds(item: Option<&Item>, defaults: Thresholds, findings: &mut Findings) -> Thresholds {
    let Some(fields) = item.and_then(|item| findings.exact_fields(item, &THRESHOLD_KEYS)) else { return defaults };
    let min_similarity =
        fields.get("min_similarity").and_then(|item| findings.scalar(item, "a number from 0 to 1", parse_ratio));
    let max_cost_delta = fields.get("max_cost_delta").and_then(|item| findings.non_negative_number(item));
    let max_latency_delta_ms = fields.get("max_latency_delta_ms").and_then(|item| findings.whole_number(item, 0));
    Thresholds {
        min_similarity: min_similarity.or(defaults.min_similarity),
        max_cost_delta: max_cost_delta.or(defaults.max_cost_delta),
        max_latency_delta_ms: max_latency_delta_ms.or(defaults.max_latency_delta_ms),
    }
}

fn parse_ratio(text: &str) -> Option<f64> {
    text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio))
}

fn read_cases(list: &Item, defaults: Thresholds, findings: &mut Findings) -> Vec<Case> {
    let items = findings.list(Some(list));
    if items.is_empty() {
        findings.error(&list.span, "there are no cases");
    }
    let mut cases = Vec::new();
    let mut seen_ids = BTreeSet::new();
    for item in items {
        if let Some(case) = read_case(item, defaults, &mut seen_ids, findings) {
            cases.push(case);
        }
    }
    cases
}

fn read_case(
    item: &Item,
    defaults: Thresholds,
    seen_ids: &mut BTreeSet<String>,
    findings: &mut Findings,
) -> Option<Case> {
    let fields = findings.exact_fields(item, &CASE_KEYS)?;
    let mut inputs = Variables::new();
    for (name, entry) in findings.entries(fields.get("inputs")) {
        if let Some(value) = findings.text(&entry.item) {
            inputs.insert(name.clone(), value);
        }
    }
    let asserts = findings.list(fields.get("asserts")).iter().filter_map(|item| read_assert(item, findings)).collect();
    let baseline_run_id =
        fields.get("baseline_run_id").and_then(|item| findings.scalar(item, "a run's id", parse_run_id));
    let id_item = findings.required(fields, "id")?;
    let id = findings.text(id_item)?;
    if !seen_ids.insert(id.clone()) {
        findings.error(&id_item.span, format!("the id `{id}` is given twice"));
    }
    let thresholds = read_thresholds(fields.get("thresholds"), defaults, findings);
    Some(Case { id, inputs, thresholds, asserts, baseline_run_id })
}

/// Accepts a run's id or the start of one.
fn parse_run_id(text: &str) -> Option<String> {
    if RunId::range_of(text).is_some() { Some(text.to_owned()) } else { None }
}

fn read_assert(item: &Item, findings: &mut Findings) -> Option<Assert> {
    let fields = findings.exact_fields(item, &ASSERT_KEYS)?;
    let type_item = findings.required(fields, "type")?;
    let kind = findings.choice(type_item, &AssertKind::ALL.map(|kind| (kind.name(), kind)))?;
    refuse_keys_of_other_kinds(kind, fields, findings);
    let exists = fields.get("exists").and_then(|item| findings.flag(item)).unwrap_or(true);
    let node = fields.get("node").and_then(|item| findings.text(item));
    let mut text = |key| read_non_empty_text(fields, key, findings);
    let check = match kind {
        AssertKind::Contains => Check::Text(TextCheck::Contains { value: text("value")?, wanted: true }),
        AssertKind::NotContains => Check::Text(TextCheck::Contains { value: text("value")?, wanted: false }),
        AssertKind::Regex => Check::Text(TextCheck::Regex(text("pattern")?)),
        AssertKind::JsonPath => Check::Text(TextCheck::JsonPath { path: text("path")?, exists }),
        AssertKind::LlmJudge => Check::Judge { prompt: text("prompt")?, model: text("model")? },
    };
    Some(Assert { kind, node, check })
}

/// The keys that one type of assert takes besides the shared ones.
fn own_keys_of(kind: AssertKind) -> &'static [&'static str] {
    match kind {
        AssertKind::Contains | AssertKind::NotContains => &["value"],
        AssertKind::Regex => &["pattern"],
        AssertKind::JsonPath => &["path", "exists"],
        AssertKind::LlmJudge => &["prompt", "model"],
    }
}

fn refuse_keys_of_other_kinds(kind: AssertKind, fields: Fields, findings: &mut Findings) {
    let own_keys = own_keys_of(kind);
    for key in ASSERT_KEYS {
        if SHARED_ASSERT_KEYS.contains(&key) || own_keys.contains(&key) {
            continue;
        }
        let Some(span) = fields.key_span(key) else { continue };
        let hint = if kind == AssertKind::JsonPath && key == "value" {
            "compare in the path, such as `$[?@ == 'yes']` or `$.items[?@.n == 2]`".to_owned()
        } else {
            format!("it takes `{}`", own_keys.join("` and `"))
        };
        findings.error(span, format!("a `{}` assert does not use `{key}`", kind.name())).hint(hint);
    }
}

fn read_non_empty_text(fields: Fields, key: &str, findings: &mut Findings) -> Option<String> {
    let item = findings.required(fields, key)?;
    let text = findings.text(item)?;
    if text.is_empty() {
        findings.error(&item.span, format!("`{key}` is empty, so this assert checks nothing"));
    }
    Some(text)
}
