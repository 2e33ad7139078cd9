//! Finds the baseline of a case. Everything in this file blocks.
//!
//! A baseline is the digest of an earlier run, in a file beside the suite. A case without such a file falls back on a
//! run in the store: the one that was blessed in Python Binex, or else the one that its `baseline_run_id` names.

use std::path::Path;

use binex_proto::{self as api, Error, ErrorKind, Result};

use super::baseline_run;
use super::outcome::Outcome;
use super::suite::{Case, Suite, suite_path};
use super::tapes::add_tapes;
use crate::adapters::attach;
use crate::analysis::Digest;
use crate::document;
use crate::model::{BinaryEnvelope, RunId};
use crate::runtime::{RunReader, WorkflowLoader};
use crate::service::lookup;
use crate::store::Shelf;

pub(super) fn read(suite: &Suite, case: &Case, reader: &RunReader, loader: &WorkflowLoader) -> Result<Option<Digest>> {
    let path = suite.baseline_path(case);
    let limits = loader.config().current()?.limits;
    let max_bytes = limits.file_bytes.max(4 * limits.artifact_bytes as u64);
    let text = match document::read_text(&path, max_bytes) {
        Err(error) if error.kind() == ErrorKind::FileNotFound => return read_from_store(suite, case, reader),
        other => other?,
    };
    let mut digest: Digest = serde_json::from_str(&text).map_err(|cause| {
        Error::invalid(format!("{} is not a baseline: {cause}", path.display())).with_hint("bless the case again")
    })?;
    // A formatter may have changed the white space in the file, which must not count as a difference.
    for output in digest.nodes.values_mut().flat_map(|node| node.all_outputs()) {
        output.content = output.content.compact();
    }
    Ok(Some(digest))
}

pub(super) fn list(reader: &RunReader, loader: &WorkflowLoader, request: &api::SuiteRef) -> Result<api::Baselines> {
    let limits = loader.config().current()?.limits;
    let suite = Suite::read(&suite_path(request), limits)?;
    let mut baselines = Vec::new();
    for case in &suite.cases {
        let run_id = read(&suite, case, reader, loader)?.map(|baseline| baseline.run_id);
        baselines.push(describe(&suite, case, run_id));
    }
    Ok(api::Baselines { baselines, suite: suite.name })
}

/// The baseline of a case that has no baseline file.
fn read_from_store(suite: &Suite, case: &Case, reader: &RunReader) -> Result<Option<Digest>> {
    for folder in suite.path.ancestors() {
        if let Some(id) = reader.store().find(Shelf::Baselines, &imported_key(folder, &suite.name, &case.id))? {
            return Ok(Some(Outcome::of(reader, id, &case.answered_nodes())?.digest));
        }
    }
    let Some(id) = run_named_in_suite(case, reader)? else { return Ok(None) };
    Ok(Some(from_run(reader, case, id)?))
}

/// The run that a case's `baseline_run_id` names.
pub(super) fn run_named_in_suite(case: &Case, reader: &RunReader) -> Result<Option<RunId>> {
    let Some(run) = case.baseline_run_id.clone() else { return Ok(None) };
    let found = lookup::find_run(reader, &api::RunRef { run, caller: None }).map_err(|error| {
        Error::invalid(format!("the `baseline_run_id` of `{}`: {}", case.id, error.message))
            .with_hint("remove that key, or bless the case where the run is and commit its baseline")
    })?;
    Ok(Some(found))
}

/// Makes a baseline of a run. It includes the run's requests and binary files, so that it works without the store.
pub(super) fn from_run(reader: &RunReader, case: &Case, id: RunId) -> Result<Digest> {
    let Outcome { digest, state, problem, .. } = baseline_run::outcome_of(reader, id, &case.answered_nodes())
        .map_err(|error| Error { message: cannot_bless(case, &error.message).message, ..error })?;
    if let Some(problem) = problem {
        return Err(cannot_bless(case, &format!("{id} did not complete; {problem}"))
            .with_hint("bless the other cases one by one, with --case"));
    }
    let blobs = reader.store().blobs();
    let mut digest = digest.with_requests(&state, reader.store().contents())?;
    add_tapes(&mut digest, &state, reader)?;
    for output in digest.nodes.values_mut().flat_map(|node| node.all_outputs()) {
        if let Some(envelope) = BinaryEnvelope::of(&output.content) {
            output.content = attach(&envelope, &blobs.get(&envelope.sha256)?);
        }
    }
    Ok(digest)
}

pub(super) fn cannot_bless(case: &Case, why: &str) -> Error {
    Error::invalid(format!("`{}` cannot be blessed: {why}", case.id))
}

/// The store's key for a baseline of Python Binex, which kept them by name in the folder from which it was run.
pub(in crate::service) fn imported_key(folder: &Path, suite: &str, case: &str) -> String {
    format!("{}\0{suite}\0{case}", folder.display())
}

/// The store's key for a case's newest run, which is the one that is blessed by default.
pub(super) fn newest_run_key(suite: &Suite, case: &str) -> String {
    format!("eval-case\0{}\0{case}", suite.path.display())
}

pub(super) fn describe(suite: &Suite, case: &Case, run_id: Option<String>) -> api::Baseline {
    api::Baseline {
        case_id: case.id.clone(),
        missing: run_id.is_none(),
        run_id,
        path: suite.baseline_path(case).to_string_lossy().into_owned(),
    }
}

/// Writes a baseline or a suite, and makes its folder if necessary.
pub(super) fn write_file(path: &Path, text: &str) -> Result<()> {
    let cannot_write = |cause| Error::conflict(format!("cannot write {}: {cause}", path.display()));
    std::fs::create_dir_all(path.with_file_name("")).map_err(cannot_write)?;
    std::fs::write(path, text).map_err(cannot_write)
}
