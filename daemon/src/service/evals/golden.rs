//! `eval golden`: one run of a workflow, held against an earlier run or against `SUITE:CASE`.

use std::sync::Arc;

use binex_proto::{self as api, Error, Result, name_of};

use super::baselines;
use super::drift::Drift;
use super::outcome::{Answered, Outcome};
use super::suite::{Suite, Thresholds};
use super::unattended::{answered_by, run_to_end};
use crate::analysis::Digest;
use crate::blocking::blocking;
use crate::runtime::{Launcher, RunReader, WorkflowLoader};
use crate::service::lookup;
use crate::service::runs::spec_of;

pub(super) async fn golden(
    reader: &RunReader,
    loader: &WorkflowLoader,
    launcher: &Arc<Launcher>,
    request: api::GoldenRequest,
) -> Result<api::GoldenResult> {
    let api::GoldenRequest { start, baseline: name, min_similarity, max_cost_delta, max_latency_delta_ms } = request;
    let spec = spec_of(start.unwrap_or_default(), None);
    let mut baseline = None;
    if let Some(name) = name {
        let reader = reader.clone();
        let loader = loader.clone();
        let cwd = spec.inputs.caller.cwd.clone();
        let answered = answered_by(&spec);
        baseline = Some(blocking(move || baseline_named(&reader, &loader, &name, cwd, &answered)).await?);
    }
    let outcome = run_to_end(reader, launcher, spec).await?.outcome;
    let limits = Thresholds { min_similarity: min_similarity.or(Some(1.0)), max_cost_delta, max_latency_delta_ms };
    Ok(blocking(move || result_of(outcome, baseline, limits)).await)
}

/// This blocks, since it compares two whole runs.
fn result_of(outcome: Outcome, baseline: Option<Digest>, limits: Thresholds) -> api::GoldenResult {
    let Outcome { digest, problem, .. } = outcome;
    let mut divergences = Vec::new();
    if let Some(baseline) = &baseline {
        let status = |run: &Digest, id: &str| run.nodes.get(id).map_or("missing".into(), |node| name_of(node.status));
        for id in baseline.nodes.keys().chain(digest.nodes.keys().filter(|id| !baseline.nodes.contains_key(*id))) {
            let (old, new) = (status(baseline, id), status(&digest, id));
            if old != new {
                divergences.push(format!("`{id}` was {old}, and is {new}"));
            }
        }
        divergences.extend(Drift::between(baseline, &digest).violations(limits));
    } else {
        divergences.extend(digest.questions().iter().map(|id| format!("`{id}` asks for an approval")));
    }
    let mut node_errors = Vec::new();
    for (id, node) in &digest.nodes {
        node_errors.extend(node.error.clone().map(|error| api::NodeError { node: id.clone(), error }));
    }
    let passed = problem.is_none() && divergences.is_empty();
    if node_errors.is_empty() {
        divergences.extend(problem);
    }
    api::GoldenResult {
        passed,
        run_status: name_of(digest.status),
        baseline_run_id: baseline.map(|baseline| baseline.run_id),
        node_errors,
        run_id: digest.run_id,
        divergences,
    }
}

fn baseline_named(
    reader: &RunReader,
    loader: &WorkflowLoader,
    name: &str,
    cwd: String,
    answered: &Answered,
) -> Result<Digest> {
    let caller = Some(api::Caller { cwd, ..Default::default() });
    let Some((path, id)) = name.split_once(':') else {
        let as_setup_error = |error: Error| Error { kind: api::ErrorKind::InvalidInput.into(), ..error };
        let id = lookup::find_run(reader, &api::RunRef { run: name.into(), caller }).map_err(as_setup_error)?;
        return Ok(Outcome::for_baseline(reader, id, answered)?.digest);
    };
    let path = baselines::suite_path(&api::SuiteRef { caller, path: path.into() });
    let suite = Suite::read(&path, loader.config().current()?.limits)?;
    let missing = || Error::invalid(format!("there is no baseline `{name}`"));
    let case = suite.cases.iter().find(|case| case.id == id).ok_or_else(missing)?;
    baselines::read(&suite, case, reader, loader)?.ok_or_else(missing)
}
