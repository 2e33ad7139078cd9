//! `eval bless`: makes runs the baselines of their cases. Everything in this file blocks.

use binex_proto::{self as api, Error, Result};

use super::baselines::{self, cannot_bless};
use super::suite::{Case, Suite, suite_path};
use crate::analysis::Digest;
use crate::model::RunId;
use crate::runtime::{RunReader, WorkflowLoader};
use crate::service::lookup;
use crate::store::Shelf;

struct NewBaseline<'a> {
    case: &'a Case,
    digest: Digest,
}

/// Every baseline is made before the first is written, so that a refusal changes nothing.
pub(super) fn bless(
    reader: &RunReader,
    loader: &WorkflowLoader,
    request: &api::BlessRequest,
) -> Result<api::Baselines> {
    let suite_ref = request.suite.clone().unwrap_or_default();
    let suite = Suite::read(&suite_path(&suite_ref), loader.config().current()?.limits)?;
    let cases = chosen_cases(&suite, request)?;
    let requested_run = match request.run.clone() {
        Some(run) => Some(lookup::find_run(reader, &api::RunRef { run, caller: suite_ref.caller })?),
        None => None,
    };
    let mut new_baselines = Vec::new();
    for case in cases {
        if let Some(id) = run_to_bless(reader, &suite, case, request, requested_run)? {
            new_baselines.push(NewBaseline { case, digest: baselines::from_run(reader, case, id)? });
        }
    }

    protect_from_clean_up(reader, &suite, &new_baselines)?;
    let mut written = Vec::new();
    for NewBaseline { case, digest } in new_baselines {
        let text = serde_json::to_string_pretty(&digest).map_err(|cause| Error::internal(cause.to_string()))?;
        baselines::write_file(&suite.baseline_path(case), &(text + "\n"))?;
        written.push(baselines::describe(&suite, case, Some(digest.run_id)));
    }
    Ok(api::Baselines { baselines: written, suite: suite.name })
}

/// The case that the request names, or else all cases.
fn chosen_cases<'a>(suite: &'a Suite, request: &api::BlessRequest) -> Result<Vec<&'a Case>> {
    let cases: Vec<_> = match &request.case {
        Some(id) => suite.cases.iter().filter(|case| case.id == *id).collect(),
        None => suite.cases.iter().collect(),
    };
    let is_one_run_for_several_cases = request.run.is_some() && cases.len() > 1;
    if cases.is_empty() || is_one_run_for_several_cases {
        let ids: Vec<_> = suite.cases.iter().map(|case| case.id.as_str()).collect();
        return Err(Error::invalid("name one case of the suite with --case")
            .with_hint(format!("the cases: {}", ids.join(", "))));
    }
    Ok(cases)
}

/// The run that the request names, or else the case's newest run. `None` if the case keeps the baseline that it has.
fn run_to_bless(
    reader: &RunReader,
    suite: &Suite,
    case: &Case,
    request: &api::BlessRequest,
    requested_run: Option<RunId>,
) -> Result<Option<RunId>> {
    let newest_run: Option<RunId> = reader.store().lookup(&baselines::newest_run_key(suite, &case.id))?;
    if let Some(id) = requested_run {
        let is_run_of_case =
            Some(id) == newest_run || reader.store().info(id)?.eval == Some((suite.name.clone(), case.id.clone()));
        if !is_run_of_case && !request.force {
            return Err(cannot_bless(case, &format!("{id} is not a run of it"))
                .with_hint("pass --force to use it all the same"));
        }
        return Ok(Some(id));
    }
    if newest_run.is_some() {
        return Ok(newest_run);
    }

    let has_baseline_file = suite.baseline_path(case).exists();
    if has_baseline_file && request.case.is_none() {
        return Ok(None);
    }
    if !has_baseline_file && let Some(id) = baselines::run_named_in_suite(case, reader)? {
        return Ok(Some(id));
    }
    Err(cannot_bless(case, "it has no run").with_hint("`binex eval run` the suite first"))
}

/// Lists the runs on `Shelf::Baselines`, since a clean-up spares the runs that are listed there.
fn protect_from_clean_up(reader: &RunReader, suite: &Suite, new_baselines: &[NewBaseline]) -> Result<()> {
    let mut changes = Vec::new();
    for NewBaseline { case, digest } in new_baselines {
        if let Some((run, _)) = RunId::range_of(&digest.run_id) {
            changes.push(Shelf::Baselines.put(&suite.baseline_path(case).to_string_lossy(), &run)?);
        }
    }
    Ok(tokio::runtime::Handle::current().block_on(reader.store().write_shelves(changes))?)
}
