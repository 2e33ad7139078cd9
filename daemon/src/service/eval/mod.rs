//! Evaluation: each case of a suite is an ordinary run, checked by asserts and against a baseline.

mod add;
mod asserts;
mod baselines;
mod sessions;
mod suite;

use binex_proto::{self as api, Error, Result, name_of};
use futures_util::StreamExt;

use self::asserts::Check;
pub(super) use self::baselines::imported_key as imported_baseline_key;
pub(super) use self::sessions::Evaluations;
use self::sessions::Session;
use self::suite::{Case, Suite, Thresholds};
use super::judge::Judge;
use super::start::Extras;
use super::workflows::project_around;
use super::{Service, lookup};
use crate::analysis::{Digest, diff};
use crate::model::{Json, RunId, RunStatus, Timestamp, rounded};
use crate::store::Shelf;

/// An evaluation's id is this and its start time. Under its id, the store keeps the hash of its result's blob.
pub(super) const EVAL_PREFIX: &str = "eval_";

/// A finished run, and the nodes that no other depends on.
struct Outcome {
    id: RunId,
    digest: Digest,
    terminal: Vec<String>,
}

impl Service {
    async fn evaluate(&self, suite: &Suite, request: &api::EvalRequest, session: &Session) -> Result<api::EvalResult> {
        let total = suite.cases.len() as u32;
        let each = |case| async move {
            let mut results = Vec::new();
            while results.len() < request.repeat.max(1) as usize && !session.is_abandoned() {
                results.push(self.run_case(suite, case, request).await);
            }
            let result = merged(results);
            session.report(result.clone());
            result
        };
        let pending: Vec<_> = suite.cases.iter().map(each).collect();
        let mut cases: Vec<_> =
            futures_util::stream::iter(pending).buffer_unordered(request.parallel.max(1) as usize).collect().await;
        let places: std::collections::HashMap<_, _> =
            suite.cases.iter().zip(0..).map(|(case, place)| (&case.id, place)).collect();
        cases.sort_by_key(|case| places.get(&case.case_id).copied());
        let count = |verdict: &str| cases.iter().filter(|case| case.verdict == verdict).count() as u32;
        let result = api::EvalResult {
            suite_name: suite.name.clone(),
            suite_path: suite.path.to_string_lossy().into_owned(),
            eval_id: session.id.clone(),
            executed_at: Some(Timestamp::now().into()),
            total,
            passed: count("pass"),
            failed: count("fail"),
            no_baseline: count("no_baseline"),
            flaky: cases.iter().filter(|case| case.flaky).count() as u32,
            total_cost: rounded(cases.iter().map(|case| case.cost).sum()),
            offline: request.offline,
            unpriced_calls: 0,
            cases,
        };
        if !session.is_abandoned() {
            let (json, _no_clean_up) = (Json::of(&result), self.runtime.upkeep.read().await);
            let stored = self.runtime.blocking(move |runtime| runtime.store.blobs().put(json.raw().as_bytes())).await?;
            self.runtime.store.remember(&session.id, &stored).await?;
            let listed = api::EvalResult {
                cases: Vec::new(),
                suite_name: crate::model::excerpt(&result.suite_name, 200),
                ..result.clone()
            };
            self.runtime.store.shelve(vec![Shelf::Evals.put(&session.id, &listed)?]).await?;
            self.runtime.changes.send_replace(());
        }
        Ok(result)
    }

    pub(crate) async fn list_evals(&self, caller: api::Caller) -> Result<api::EvalList> {
        let (mut evals, project) = (
            self.runtime.blocking(|runtime| runtime.store.all::<api::EvalResult>(Shelf::Evals)).await?,
            lookup::list_scope(&caller.cwd),
        );
        evals.retain(|eval| {
            project.as_ref().is_none_or(|root| std::path::Path::new(&eval.suite_path).starts_with(root))
        });
        evals.sort_by(|a, b| b.eval_id.cmp(&a.eval_id));
        Ok(api::EvalList { evals })
    }

    pub(crate) async fn get_eval(&self, api::EvalRef { id }: api::EvalRef) -> Result<api::EvalResult> {
        let read = move |runtime: &crate::runtime::Runtime| {
            let stored = if id.starts_with(EVAL_PREFIX) { runtime.store.lookup::<String>(&id)? } else { None };
            let stored = stored.ok_or_else(|| Error::not_found(format!("Evaluation '{id}' not found")))?;
            serde_json::from_slice(&runtime.store.blobs().get(&stored)?)
                .map_err(|cause| Error::internal(cause.to_string()))
        };
        self.runtime.blocking(read).await
    }

    async fn run_case(&self, suite: &Suite, case: &Case, request: &api::EvalRequest) -> api::CaseResult {
        let mut result = api::CaseResult { case_id: case.id.clone(), runs: 1, ..Default::default() };
        if let Err(error) = self.check_case(suite, case, request, &mut result).await {
            let found = error.diagnostics.iter().filter(|found| found.severity() == api::Severity::Error).skip(1);
            result.error = Some(found.fold(error.to_string(), |text, found| format!("{text}\n{}", found.message)));
        }
        let has_failed =
            result.assert_results.iter().any(|assert| assert.status == "failed" || assert.status == "error");
        result.verdict = match &result.baseline_run_id {
            _ if has_failed || result.error.is_some() || !result.violated_thresholds.is_empty() => "fail",
            None => "no_baseline",
            Some(_) => "pass",
        }
        .into();
        result.failures = (result.verdict == "fail").into();
        result
    }

    async fn check_case(
        &self,
        suite: &Suite,
        case: &Case,
        request: &api::EvalRequest,
        result: &mut api::CaseResult,
    ) -> Result<()> {
        let baseline = baselines::read(suite, case, &self.runtime)?;
        result.baseline_run_id = baseline.as_ref().map(|baseline| baseline.run_id.clone());
        let mut extras =
            Extras { eval: Some((suite.name.clone(), case.id.clone())), is_unattended: true, ..Extras::default() };
        if request.offline {
            let nodes = &baseline
                .as_ref()
                .ok_or_else(|| {
                    Error::conflict("an offline run needs a baseline").with_hint("run the suite online, and bless it")
                })?
                .nodes;
            extras.recordings = Some(nodes.iter().map(|(id, node)| (id.clone(), node.recordings())).collect());
        }
        let api::Caller { cwd, env } =
            request.suite.as_ref().and_then(|suite| suite.caller.clone()).unwrap_or_default();
        let path = suite.workflow.to_string_lossy().into_owned();
        let start =
            api::StartRunRequest { path, inputs: case.inputs.clone(), cwd, env: env.clone(), ..Default::default() };
        let Outcome { id, digest, terminal } = self.run_to_end(start, extras).await?;
        (result.run_id, result.cost) = (Some(id.to_string()), digest.total_cost);
        // A played-back run has nothing new to bless.
        if !request.offline {
            self.runtime.store.remember(&baselines::newest_key(suite, &case.id), &id).await?;
        }
        if digest.status != RunStatus::Completed {
            let why =
                node_errors(&digest).next().map(|it| format!(": `{}`: {}", it.node, it.error)).unwrap_or_default();
            return Err(Error::conflict(format!("the run ended {}{why}", name_of(digest.status))));
        }

        let project = project_around(&suite.workflow.with_file_name("").to_string_lossy());
        for (index, assert) in case.asserts.iter().enumerate() {
            let judge = match &assert.check {
                Check::Judge { model, .. } => {
                    Some(Judge::new(self, model, &project, &self.runtime.environments.assemble(&project, &env)?)?)
                }
                _ => None,
            };
            let (status, reason) = match judge.is_some() && request.offline {
                true => ("skipped", "a judge is not asked offline".to_owned()),
                false => match assert.holds(&digest, &terminal, judge.as_ref()).await {
                    Ok((holds, reason)) => (if holds { "passed" } else { "failed" }, reason),
                    Err(reason) => ("error", reason),
                },
            };
            result.cost = rounded(result.cost + judge.map_or(0.0, |judge| judge.spent()));
            result.assert_results.push(api::AssertResult {
                assert_index: index as u32,
                r#type: assert.kind.into(),
                status: status.into(),
                reason,
            });
        }
        if let Some(baseline) = baseline {
            let (drift, _) = self.runtime.blocking(move |_| Drift::between(&baseline, &digest)).await;
            (result.similarity, result.cost_delta, result.latency_delta_ms) =
                (Some(drift.similarity), Some(drift.cost), Some(drift.latency_ms));
            result.violated_thresholds = drift.violations(case.thresholds);
        }
        Ok(())
    }

    /// Nobody is there to answer, so a run that stops to ask is cancelled.
    async fn run_to_end(&self, start: api::StartRunRequest, extras: Extras) -> Result<Outcome> {
        let run = self.launch(start, extras).await?;
        if !run
            .wait_until(|committed| committed.progress.status != RunStatus::Running)
            .await?
            .progress
            .status
            .is_final()
        {
            run.cancel().await?;
        }
        self.outcome_of(run.info().id).await
    }

    async fn outcome_of(&self, id: RunId) -> Result<Outcome> {
        self.query(Some(api::RunRef { run: id.to_string(), caller: None }), move |runtime, info, state| {
            let terminal = state.terminal_nodes().map(|node| node.plan.id.clone()).collect();
            Ok(Outcome { id, digest: Digest::of(info, state, runtime.store.blobs())?, terminal })
        })
        .await
    }

    /// One run of a workflow, held against an earlier run or against `SUITE:CASE`.
    pub(crate) async fn golden(&self, request: api::GoldenRequest) -> Result<api::GoldenResult> {
        let start = request.start.unwrap_or_default();
        let caller = Some(api::Caller { cwd: start.cwd.clone(), ..Default::default() });
        let as_setup_error = |error: Error| Error { kind: api::ErrorKind::InvalidInput.into(), ..error };
        let baseline = match request.baseline.as_deref().map(|name| (name, name.split_once(':'))) {
            None => None,
            Some((run, None)) => {
                let id = lookup::find_run(&self.runtime, &api::RunRef { run: run.into(), caller })
                    .map_err(as_setup_error)?;
                Some(self.outcome_of(id).await?.digest)
            }
            Some((name, Some((path, id)))) => {
                let limits = self.runtime.config.current()?.limits;
                let suite = Suite::read(&baselines::suite_path(&api::SuiteRef { caller, path: path.into() }), limits)?;
                let blessed = suite
                    .cases
                    .iter()
                    .find(|case| case.id == id)
                    .map(|case| baselines::read(&suite, case, &self.runtime));
                Some(
                    blessed
                        .transpose()?
                        .flatten()
                        .ok_or_else(|| Error::invalid(format!("there is no baseline `{name}`")))?,
                )
            }
        };
        let digest = self.run_to_end(start, Extras::default()).await?.digest;
        let mut divergences = Vec::new();
        if let Some(baseline) = &baseline {
            let (drift, diff) = Drift::between(baseline, &digest);
            let status = |side: &Option<String>| side.clone().unwrap_or("missing".into());
            let changed = diff.steps.iter().filter(|step| step.status_changed);
            divergences.extend(changed.map(|step| {
                format!("`{}` was {}, and is {}", step.task_id, status(&step.status_a), status(&step.status_b))
            }));
            let api::GoldenRequest { min_similarity, max_cost_delta, max_latency_delta_ms, .. } = request;
            divergences.extend(drift.violations(Thresholds {
                min_similarity: min_similarity.or(Some(1.0)),
                max_cost_delta,
                max_latency_delta_ms,
            }));
        }
        Ok(api::GoldenResult {
            passed: digest.status == RunStatus::Completed && divergences.is_empty(),
            run_status: name_of(digest.status),
            baseline_run_id: baseline.map(|baseline| baseline.run_id),
            node_errors: node_errors(&digest).collect(),
            run_id: digest.run_id,
            divergences,
        })
    }
}

fn node_errors(run: &Digest) -> impl Iterator<Item = api::NodeError> {
    run.nodes.iter().filter_map(|(id, node)| Some(api::NodeError { node: id.clone(), error: node.error.clone()? }))
}

/// The first run that failed, else the last, with the totals of all.
fn merged(results: Vec<api::CaseResult>) -> api::CaseResult {
    let (runs, failures) = (results.len() as u32, results.iter().map(|result| result.failures).sum());
    let cost = rounded(results.iter().map(|result| result.cost).sum());
    let shown = results.iter().find(|result| result.failures > 0).or(results.last()).cloned().unwrap_or_default();
    api::CaseResult { runs, failures, flaky: failures > 0 && failures < runs, cost, ..shown }
}

/// How far a run is from its baseline. Growth is positive, and only growth is held against it.
struct Drift {
    similarity: f64,
    cost: f64,
    latency_ms: i64,
}

impl Drift {
    fn between(baseline: &Digest, run: &Digest) -> (Self, api::Diff) {
        let diff = diff::diff(baseline, run);
        // A node that the baseline's run reused cost it nothing and took it no time.
        let measured =
            || diff.steps.iter().filter(|step| baseline.nodes.get(&step.task_id).is_none_or(|node| !node.reused));
        let drift = Self {
            similarity: diff.summary.map_or(0.0, |summary| summary.content_similarity),
            cost: rounded(measured().map(|step| step.cost_b.unwrap_or(0.0) - step.cost_a.unwrap_or(0.0)).sum()),
            latency_ms: measured().filter_map(|step| Some(step.latency_b? as i64 - step.latency_a? as i64)).sum(),
        };
        (drift, diff)
    }

    fn violations(&self, limits: Thresholds) -> Vec<String> {
        let Self { similarity, cost, latency_ms } = *self;
        let violations = [
            limits
                .min_similarity
                .filter(|&least| similarity < least)
                .map(|least| format!("min_similarity: {similarity} < {least}")),
            limits.max_cost_delta.filter(|&most| cost > most).map(|most| format!("max_cost_delta: {cost} > {most}")),
            limits
                .max_latency_delta_ms
                .filter(|&most| latency_ms > most.into())
                .map(|most| format!("max_latency_delta_ms: {latency_ms} > {most}")),
        ];
        violations.into_iter().flatten().collect()
    }
}
