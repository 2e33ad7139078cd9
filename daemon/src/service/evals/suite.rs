//! A suite's file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use binex_proto::Result;

use super::asserts::{Assert, Check, TextCheck};
use super::outcome::Answered;
use crate::config::Limits;
use crate::document::{self, Findings, Format, Item, Read};
use crate::model::RunId;
use crate::project::Variables;

/// Each type of assert, and its keys beside `type` and `node`.
const ASSERTS: [(&str, &[&str]); 5] = [
    ("contains", &["value"]),
    ("not_contains", &["value"]),
    ("regex", &["pattern"]),
    ("json_path", &["path", "exists"]),
    ("llm_judge", &["prompt", "model"]),
];
const ASSERT_KEYS: [&str; 8] = ["type", "node", "value", "pattern", "path", "exists", "prompt", "model"];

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
    /// The run that is its baseline until another is blessed.
    pub(super) baseline_run_id: Option<String>,
}

impl Case {
    pub(super) fn answered(&self) -> Answered {
        self.inputs.keys().cloned().collect()
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Thresholds {
    pub(super) min_similarity: Option<f64>,
    pub(super) max_cost_delta: Option<f64>,
    pub(super) max_latency_delta_ms: Option<u32>,
}

impl Suite {
    pub(super) fn read(path: &Path, limits: Limits) -> Result<Self> {
        let text = document::read_text(path, limits.file_bytes)?;
        Self::parse(&path.canonicalize().unwrap_or(path.to_owned()), &text, limits)
    }

    pub(super) fn parse(path: &Path, text: &str, limits: Limits) -> Result<Self> {
        let mut findings = Findings::default();
        let root = document::parse(text, Format::of(path).unwrap_or(Format::Yaml), limits.file_bytes, &mut findings);
        let suite =
            root.and_then(|root| suite(path, &root.or_empty_map(), &mut findings)).filter(|_| !findings.has_errors());
        let file = path.to_string_lossy();
        suite.ok_or_else(|| document::refusal(&file, findings.diagnostics(&file, text, |text| text.into())))
    }

    /// Beside the suite, so that it is committed with it.
    pub(super) fn baseline_path(&self, case: &Case) -> PathBuf {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
        let plain: String =
            case.id.to_lowercase().chars().map(|c| if is_plain(c) { c } else { '_' }).take(80).collect();
        // Ids that differ only in case or punctuation must not share a file.
        let name = if plain == case.id { plain } else { format!("{plain}-{}", crate::model::short_hash(&case.id)) };
        self.path.with_extension("baselines").join(name + ".json")
    }
}

fn suite(path: &Path, root: &Item, reader: &mut Findings) -> Option<Suite> {
    let fields = reader.exact_fields(root, &["name", "description", "workflow", "thresholds", "cases"])?;
    let name = reader.required(fields, "name").and_then(|item| reader.text(item));
    let workflow = reader.required(fields, "workflow").and_then(|item| {
        let found = reader.text(item).map(|workflow| path.with_file_name("").join(workflow))?;
        if !found.is_file() {
            reader
                .error(&item.span, format!("{} does not exist", found.display()))
                .hint("the path starts at the suite's folder");
        }
        Some(found.canonicalize().unwrap_or(found))
    });
    let defaults = thresholds(fields.get("thresholds"), Thresholds::default(), reader);
    let (listed, mut ids) = (reader.required(fields, "cases")?, BTreeSet::new());
    let cases: Vec<_> =
        reader.list(Some(listed)).iter().filter_map(|item| case(item, defaults, &mut ids, reader)).collect();
    if reader.list(Some(listed)).is_empty() {
        reader.error(&listed.span, "there are no cases");
    }
    Some(Suite { path: path.to_owned(), name: name?, workflow: workflow?, cases })
}

fn thresholds(item: Option<&Item>, defaults: Thresholds, reader: &mut Findings) -> Thresholds {
    let Some(fields) =
        item.and_then(|item| reader.exact_fields(item, &["min_similarity", "max_cost_delta", "max_latency_delta_ms"]))
    else {
        return defaults;
    };
    let ratio = |text: &str| text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
    Thresholds {
        min_similarity: fields
            .get("min_similarity")
            .and_then(|item| reader.scalar(item, "a number from 0 to 1", ratio))
            .or(defaults.min_similarity),
        max_cost_delta: fields
            .get("max_cost_delta")
            .and_then(|item| reader.non_negative_number(item))
            .or(defaults.max_cost_delta),
        max_latency_delta_ms: fields
            .get("max_latency_delta_ms")
            .and_then(|item| reader.whole_number(item, 0))
            .or(defaults.max_latency_delta_ms),
    }
}

fn case(item: &Item, defaults: Thresholds, ids: &mut BTreeSet<String>, reader: &mut Findings) -> Option<Case> {
    let fields =
        reader.exact_fields(item, &["id", "description", "inputs", "thresholds", "asserts", "baseline_run_id"])?;
    let given = fields.get("inputs").and_then(|item| reader.map(item)).into_iter().flatten();
    let inputs = given.filter_map(|(name, entry)| Some((name.clone(), reader.text(&entry.item)?))).collect();
    let asserts = reader.list(fields.get("asserts")).iter().filter_map(|item| assert(item, reader)).collect();
    let run_id = |text: &str| RunId::range_of(text).map(|_| text.to_owned());
    let baseline_run_id = fields.get("baseline_run_id").and_then(|item| reader.scalar(item, "a run's id", run_id));
    let id_item = reader.required(fields, "id")?;
    let id = reader.text(id_item)?;
    if !ids.insert(id.clone()) {
        reader.error(&id_item.span, format!("the id `{id}` is given twice"));
    }
    Some(Case {
        id,
        inputs,
        thresholds: thresholds(fields.get("thresholds"), defaults, reader),
        asserts,
        baseline_run_id,
    })
}

fn assert(item: &Item, reader: &mut Findings) -> Option<Assert> {
    let fields = reader.exact_fields(item, &ASSERT_KEYS)?;
    let kinds = ASSERTS.map(|(kind, keys)| (kind, (kind, keys)));
    let (kind, own_keys) = reader.required(fields, "type").and_then(|item| reader.choice(item, &kinds))?;
    for key in ASSERT_KEYS.iter().filter(|key| !["type", "node"].contains(key) && !own_keys.contains(key)) {
        if let Some(span) = fields.key_span(key) {
            let hint = match (kind, *key) {
                ("json_path", "value") => {
                    "compare in the path, such as `$[?@ == 'yes']` or `$.items[?@.n == 2]`".into()
                }
                _ => format!("it takes `{}`", own_keys.join("` and `")),
            };
            reader.error(span, format!("a `{kind}` assert does not use `{key}`")).hint(hint);
        }
    }
    let exists = fields.get("exists").and_then(|item| reader.flag(item)).unwrap_or(true);
    let node = fields.get("node").and_then(|item| reader.text(item));
    let mut text = |key| {
        let item = reader.required(fields, key)?;
        let text = reader.text(item)?;
        if text.is_empty() {
            reader.error(&item.span, format!("`{key}` is empty, so this assert checks nothing"));
        }
        Some(text)
    };
    let check = match kind {
        "regex" => Check::Text(TextCheck::Regex(text("pattern")?)),
        "json_path" => Check::Text(TextCheck::JsonPath { path: text("path")?, exists }),
        "llm_judge" => Check::Judge { prompt: text("prompt")?, model: text("model")? },
        _ => Check::Text(TextCheck::Contains { value: text("value")?, wanted: kind == "contains" }),
    };
    Some(Assert { kind, node, check })
}
