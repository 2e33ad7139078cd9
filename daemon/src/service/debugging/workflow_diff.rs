//! How the workflow files of two runs differ. This blocks.

use binex_proto::{self as api, Result};
use indexmap::IndexMap;

use crate::analysis::unified_diff;
use crate::model::{Json, RunId};
use crate::runtime::RunReader;
use crate::service::lookup;

pub(super) fn of(reader: &RunReader, request: api::DiffRequest) -> Result<api::WorkflowDiff> {
    let old = WorkflowFiles::read(reader, &request.a.unwrap_or_default())?;
    let new = WorkflowFiles::read(reader, &request.b.unwrap_or_default())?;
    let added = new.texts.keys().filter(|name| !old.texts.contains_key(*name));
    let mut diff = String::new();
    for name in old.texts.keys().chain(added) {
        diff += &unified_diff(old.text(name), new.text(name), &old.label(name), &new.label(name));
    }
    Ok(api::WorkflowDiff { diff })
}

/// A run's own copy of its workflow, of the changes that replays made to it, and of its prompt files.
struct WorkflowFiles {
    run: RunId,
    /// By the name that the diff shows.
    texts: IndexMap<String, String>,
}

impl WorkflowFiles {
    fn read(reader: &RunReader, wanted: &api::RunRef) -> Result<Self> {
        let run = lookup::find_run(reader, wanted)?;
        let snapshot = reader.shown_snapshot(&reader.store().setup(run)?)?;
        let mut texts = IndexMap::new();
        texts.insert("workflow".to_owned(), snapshot.text);
        if !snapshot.overrides.is_empty() {
            texts.insert("overrides".to_owned(), format!("{}\n", Json::of(&snapshot.overrides).raw()));
        }
        texts.extend(snapshot.prompts);
        Ok(Self { run, texts })
    }

    /// A file that the run does not have counts as empty.
    fn text(&self, name: &str) -> &str {
        self.texts.get(name).map_or("", String::as_str)
    }

    fn label(&self, name: &str) -> String {
        format!("{}/{name}", self.run)
    }
}
