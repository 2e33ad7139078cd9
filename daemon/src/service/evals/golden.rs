//! `eval golden`: one run of a workflow, compared with an earlier run or with the baseline of `SUITE:CASE`.

use std::sync::Arc;

use binex_proto::{self as api, Error, Result, name_of};

use super::drift::Drift;
use super::outcome::{AnsweredNodes, Outcome};
use super::suite::{Suite, Thresholds, suite_path};
use super::unattended::{answered_by, run_to_end};
use super::{baseline_run, baselines};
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
    let thresholds =
        Thresholds { min_similarity: Some(min_similarity.unwrap_or(1.0)), max_cost_delta, max_latency_delta_ms };
    Ok(blocking(move || result_of(outcome, baseline, thresholds)).await)
}

/// This blocks, since it compares two whole runs.
fn result_of(outcome: Outcome, baseline: Option<Digest>, thresholds: Thresholds) -> api::GoldenResult {
    let Outcome { digest, problem, .. } = outcome;
    let mut divergences = match &baseline {
        Some(baseline) => divergences_from(baseline, &digest, thresholds),
        None => digest.questions().iter().map(|id| format!("`{id}` asks for an approval")).collect(),
    };
    let mut node_errors = Vec::new();
    for (id, node) in &digest.nodes {
        if let Some(error) = &node.error {
            node_errors.push(api::NodeError { node: id.clone(), error: error.clone() });
        }
    }
    let passed = problem.is_none() && divergences.is_empty();
    // If a node has an error, the problem would only repeat it.
    if node_errors.is_empty()
        && let Some(problem) = problem
    {
        divergences.push(problem);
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

/// A message for each node whose status has changed, and for each broken threshold.
fn divergences_from(baseline: &Digest, run: &Digest, thresholds: Thresholds) -> Vec<String> {
    let mut divergences = Vec::new();
    let added_nodes = run.nodes.keys().filter(|id| !baseline.nodes.contains_key(*id));
    for id in baseline.nodes.keys().chain(added_nodes) {
        let old_status = status_name(baseline, id);
        let new_status = status_name(run, id);
        if old_status != new_status {
            divergences.push(format!("`{id}` was {old_status}, and is {new_status}"));
        }
    }
    divergences.extend(Drift::between(baseline, run).violations(thresholds));
    divergences
}

fn status_name(run: &Digest, node_id: &str) -> String {
    match run.nodes.get(node_id) {
        Some(node) => name_of(node.status),
        None => "missing".to_owned(),
    }
}

/// Reads the baseline that `name` stands for, which is a run or `SUITE:CASE`. This blocks.
fn baseline_named(
    reader: &RunReader,
    loader: &WorkflowLoader,
    name: &str,
    cwd: String,
    answered: &AnsweredNodes,
) -> Result<Digest> {
    let caller = Some(api::Caller { cwd, ..Default::default() });
    let Some((path, case_id)) = name.split_once(':') else {
        let as_invalid_input = |error: Error| Error { kind: api::ErrorKind::InvalidInput.into(), ..error };
        let id = lookup::find_run(reader, &api::RunRef { run: name.into(), caller }).map_err(as_invalid_input)?;
        return Ok(baseline_run::outcome_of(reader, id, answered)?.digest);
    };
    let path = suite_path(&api::SuiteRef { caller, path: path.into() });
    let suite = Suite::read(&path, loader.config().current()?.limits)?;
    let missing = || Error::invalid(format!("there is no baseline `{name}`"));
    let case = suite.cases.iter().find(|case| case.id == case_id).ok_or_else(missing)?;
    baselines::read(&suite, case, reader, loader)?.ok_or_else(missing)
}
