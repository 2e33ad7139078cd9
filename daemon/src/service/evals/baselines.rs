//! Baselines, which are files beside their suite. All of this blocks.

use std::path::{Path, PathBuf};

use binex_proto::{self as api, Error, ErrorKind, Result};

use super::outcome::Outcome;
use super::suite::{Case, Suite};
use crate::adapters::attach;
use crate::analysis::Digest;
use crate::document;
use crate::model::{BinaryEnvelope, RunId};
use crate::runtime::{RunReader, WorkflowLoader};
use crate::service::lookup;
use crate::store::Shelf;

pub(super) fn read(suite: &Suite, case: &Case, reader: &RunReader, loader: &WorkflowLoader) -> Result<Option<Digest>> {
    let (path, limits) = (suite.baseline_path(case), loader.config().current()?.limits);
    let text = match document::read_text(&path, limits.file_bytes.max(4 * limits.artifact_bytes as u64)) {
        Err(error) if error.kind() == ErrorKind::FileNotFound => return from_history(suite, case, reader),
        other => other?,
    };
    let mut digest: Digest = serde_json::from_str(&text).map_err(|cause| {
        Error::invalid(format!("{} is not a baseline: {cause}", path.display())).with_hint("bless the case again")
    })?;
    // A formatter may have been over the file.
    let outputs = digest.nodes.values_mut().flat_map(|node| node.all_outputs());
    outputs.for_each(|output| output.content = output.content.compact());
    Ok(Some(digest))
}

/// Python Binex kept its baselines by name, in the folder from which it was run.
pub(in crate::service) fn imported_key(folder: &Path, suite: &str, case: &str) -> String {
    format!("{}\0{suite}\0{case}", folder.display())
}

/// For a case without a baseline file: the run that Python Binex blessed, or else its `baseline_run_id`.
fn from_history(suite: &Suite, case: &Case, reader: &RunReader) -> Result<Option<Digest>> {
    let find = |folder| reader.store().find(Shelf::Baselines, &imported_key(folder, &suite.name, &case.id)).transpose();
    if let Some(id) = suite.path.ancestors().find_map(find).transpose()? {
        return Ok(Some(Outcome::of(reader, id, &case.answered())?.digest));
    }
    named_in_suite(case, reader)?.map(|id| baseline_of(reader, case, id)).transpose()
}

fn named_in_suite(case: &Case, reader: &RunReader) -> Result<Option<RunId>> {
    let Some(run) = case.baseline_run_id.clone() else { return Ok(None) };
    let found = lookup::find_run(reader, &api::RunRef { run, caller: None }).map_err(|error| {
        Error::invalid(format!("the `baseline_run_id` of `{}`: {}", case.id, error.message))
            .with_hint("remove that key, or bless the case where the run is and commit its baseline")
    })?;
    Ok(Some(found))
}

/// The store's key for a case's newest run.
pub(super) fn newest_key(suite: &Suite, case: &str) -> String {
    format!("eval-case\0{}\0{case}", suite.path.display())
}

pub(super) fn suite_path(request: &api::SuiteRef) -> PathBuf {
    Path::new(request.caller.as_ref().map_or("/", |caller| &caller.cwd)).join(&request.path)
}

pub(super) fn write(path: &Path, text: &str) -> Result<()> {
    let written = std::fs::create_dir_all(path.with_file_name("")).and_then(|()| std::fs::write(path, text));
    written.map_err(|cause| Error::conflict(format!("cannot write {}: {cause}", path.display())))
}

pub(super) fn list(reader: &RunReader, loader: &WorkflowLoader, request: &api::SuiteRef) -> Result<api::Baselines> {
    let limits = loader.config().current()?.limits;
    let suite = Suite::read(&suite_path(request), limits)?;
    let baselines = suite
        .cases
        .iter()
        .map(|case| Ok(describe(&suite, case, read(&suite, case, reader, loader)?.map(|it| it.run_id))));
    Ok(api::Baselines { baselines: baselines.collect::<Result<_>>()?, suite: suite.name })
}

pub(super) fn bless(
    reader: &RunReader,
    loader: &WorkflowLoader,
    request: &api::BlessRequest,
) -> Result<api::Baselines> {
    let suite_ref = request.suite.clone().unwrap_or_default();
    let suite = Suite::read(&suite_path(&suite_ref), loader.config().current()?.limits)?;
    let cases: Vec<_> =
        suite.cases.iter().filter(|case| request.case.as_ref().is_none_or(|id| *id == case.id)).collect();
    if cases.is_empty() || request.run.is_some() && cases.len() > 1 {
        let ids: Vec<_> = suite.cases.iter().map(|case| case.id.as_str()).collect();
        return Err(Error::invalid("name one case of the suite with --case")
            .with_hint(format!("the cases: {}", ids.join(", "))));
    }
    let named = request
        .run
        .clone()
        .map(|run| lookup::find_run(reader, &api::RunRef { run, caller: suite_ref.caller }))
        .transpose()?;
    let mut chosen = Vec::new();
    for case in cases {
        let mut newest: Option<RunId> = reader.store().lookup(&newest_key(&suite, &case.id))?;
        if named.or(newest).is_none() && !suite.baseline_path(case).exists() {
            newest = named_in_suite(case, reader)?;
        }
        // A case with no new run keeps the baseline that it has.
        if named.or(newest).is_some() || request.case.is_some() || !suite.baseline_path(case).exists() {
            let no_run = || refusal(case, "it has no run").with_hint("`binex eval run` the suite first");
            let id = named.or(newest).ok_or_else(no_run)?;
            let is_its_own =
                Some(id) == newest || reader.store().info(id)?.eval == Some((suite.name.clone(), case.id.clone()));
            if !is_its_own && !request.force {
                return Err(
                    refusal(case, &format!("{id} is not a run of it")).with_hint("pass --force to use it all the same")
                );
            }
            chosen.push((case, baseline_of(reader, case, id)?));
        }
    }
    // This keeps the runs from a clean-up.
    let kept = chosen.iter().filter_map(|(case, digest)| {
        Some(Shelf::Baselines.put(&suite.baseline_path(case).to_string_lossy(), &RunId::range_of(&digest.run_id)?.0))
    });
    tokio::runtime::Handle::current().block_on(reader.store().shelve(kept.collect::<Result<_, _>>()?))?;
    let store = |(case, digest): (&Case, Digest)| {
        let text = serde_json::to_string_pretty(&digest).map_err(|cause| Error::internal(cause.to_string()))?;
        write(&suite.baseline_path(case), &(text + "\n")).map(|()| describe(&suite, case, Some(digest.run_id)))
    };
    Ok(api::Baselines { baselines: chosen.into_iter().map(store).collect::<Result<_>>()?, suite: suite.name.clone() })
}

pub(super) fn describe(suite: &Suite, case: &Case, run_id: Option<String>) -> api::Baseline {
    api::Baseline {
        case_id: case.id.clone(),
        missing: run_id.is_none(),
        run_id,
        path: suite.baseline_path(case).to_string_lossy().into_owned(),
    }
}

fn refusal(case: &Case, why: &str) -> Error {
    Error::invalid(format!("`{}` cannot be blessed: {why}", case.id))
}

fn baseline_of(reader: &RunReader, case: &Case, id: RunId) -> Result<Digest> {
    let Outcome { digest, state, problem, .. } = Outcome::for_baseline(reader, id, &case.answered())
        .map_err(|error| Error { message: refusal(case, &error.message).message, ..error })?;
    if let Some(problem) = problem {
        return Err(refusal(case, &format!("{id} did not complete; {problem}"))
            .with_hint("bless the other cases one by one, with --case"));
    }
    let mut digest = digest.with_requests(&state, reader.store().blobs())?;
    for output in digest.nodes.values_mut().flat_map(|node| node.all_outputs()) {
        if let Some(envelope) = BinaryEnvelope::of(&output.content) {
            output.content = attach(&envelope, &reader.store().blobs().get(&envelope.sha256)?);
        }
    }
    Ok(digest)
}
