//! `eval golden`: one run of a workflow, held against an earlier run or against `SUITE:CASE`.

use binex_proto::{self as api, Error, Result, name_of};

use super::baselines;
use super::drift::Drift;
use super::outcome::{Answered, Outcome};
use super::suite::{Suite, Thresholds};
use crate::analysis::Digest;
use crate::runtime::Runtime;
use crate::service::start::Extras;
use crate::service::{Service, lookup};

impl Service {
    pub(crate) async fn golden(&self, request: api::GoldenRequest) -> Result<api::GoldenResult> {
        let api::GoldenRequest { start, baseline, min_similarity, max_cost_delta, max_latency_delta_ms } = request;
        let start = start.unwrap_or_default();
        let (cwd, answered) = (start.cwd.clone(), super::answered_by(&start));
        let find = move |runtime: &Runtime| baseline.map(|name| baseline_named(runtime, &name, cwd, &answered));
        let baseline = self.runtime.blocking(find).await.transpose()?;

        let (Outcome { digest, problem, .. }, _) = self.run_to_end(start, Extras::default()).await?;
        let mut divergences = Vec::new();
        if let Some(baseline) = &baseline {
            let status =
                |run: &Digest, id: &str| run.nodes.get(id).map_or("missing".into(), |node| node.status.clone());
            for id in baseline.nodes.keys().chain(digest.nodes.keys().filter(|id| !baseline.nodes.contains_key(*id))) {
                let (old, new) = (status(baseline, id), status(&digest, id));
                if old != new {
                    divergences.push(format!("`{id}` was {old}, and is {new}"));
                }
            }
            let limits =
                Thresholds { min_similarity: min_similarity.or(Some(1.0)), max_cost_delta, max_latency_delta_ms };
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
        Ok(api::GoldenResult {
            passed,
            run_status: name_of(digest.status),
            baseline_run_id: baseline.map(|baseline| baseline.run_id),
            node_errors,
            run_id: digest.run_id,
            divergences,
        })
    }
}

fn baseline_named(runtime: &Runtime, name: &str, cwd: String, answered: &Answered) -> Result<Digest> {
    let caller = Some(api::Caller { cwd, ..Default::default() });
    let Some((path, id)) = name.split_once(':') else {
        let as_setup_error = |error: Error| Error { kind: api::ErrorKind::InvalidInput.into(), ..error };
        let id = lookup::find_run(runtime, &api::RunRef { run: name.into(), caller }).map_err(as_setup_error)?;
        return Ok(Outcome::for_baseline(runtime, id, answered)?.digest);
    };
    let path = baselines::suite_path(&api::SuiteRef { caller, path: path.into() });
    let suite = Suite::read(&path, runtime.config.current()?.limits)?;
    let missing = || Error::invalid(format!("there is no baseline `{name}`"));
    let case = suite.cases.iter().find(|case| case.id == id).ok_or_else(missing)?;
    baselines::read(&suite, case, runtime)?.ok_or_else(missing)
}
