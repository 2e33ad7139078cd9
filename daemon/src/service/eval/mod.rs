//! Evaluation: each case of a suite is an ordinary run, checked by asserts and against a baseline.

mod add;
mod asserts;
mod baselines;
mod case;
mod drift;
mod golden;
mod outcome;
mod sessions;
mod suite;

use binex_proto::{self as api, Error, Result};
use futures_util::StreamExt;

pub(super) use self::baselines::imported_key as imported_baseline_key;
use self::outcome::{Answered, Outcome};
pub(super) use self::sessions::Evaluations;
use self::sessions::Session;
use self::suite::Suite;
use super::start::Extras;
use super::{Service, lookup};
use crate::model::{Json, Timestamp, rounded};
use crate::store::Shelf;

/// An evaluation's id is this and its start time. Under its id, the store keeps the hash of its result's blob.
pub(super) const EVAL_PREFIX: &str = "eval_";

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
        let passed_its_asserts =
            |case: &&api::CaseResult| case.verdict == "no_baseline" && !case.assert_results.is_empty();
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
            unpriced_calls: cases.iter().map(|case| case.unpriced_calls).sum(),
            passed_without_baseline: cases.iter().filter(passed_its_asserts).count() as u32,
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

    /// Nobody is there to answer, so a run that stops to ask is cancelled. Also names the inputs that nothing reads.
    async fn run_to_end(&self, start: api::StartRunRequest, extras: Extras) -> Result<(Outcome, Vec<String>)> {
        let answered = answered_by(&start);
        let (run, warnings) = self.start_with_warnings(api::StartRunRequest { wait: true, ..start }, extras).await?;
        let wanted = api::RunRef { run: run.run_id, caller: None };
        let id = lookup::find_run(&self.runtime, &wanted)?;
        if let Some(run) = self.runtime.live_run(id)
            && !run.committed().progress.status.is_final()
            && let Err(error) = run.cancel().await
            // A question's deadline may have ended it meanwhile.
            && !run.committed().progress.status.is_final()
        {
            return Err(error);
        }
        let outcome = self.runtime.blocking(move |runtime| Outcome::of(runtime, id, &answered)).await?;
        Ok((outcome, warnings.unused_vars))
    }
}

fn answered_by(start: &api::StartRunRequest) -> Answered {
    start.inputs.keys().chain(start.answers.keys()).cloned().collect()
}

/// The first run that failed, else the last, with the totals of all.
fn merged(results: Vec<api::CaseResult>) -> api::CaseResult {
    let (runs, failures) = (results.len() as u32, results.iter().map(|result| result.failures).sum());
    let cost = rounded(results.iter().map(|result| result.cost).sum());
    let unpriced_calls = results.iter().map(|result| result.unpriced_calls).sum();
    let shown = results.iter().find(|result| result.failures > 0).or(results.last()).cloned().unwrap_or_default();
    api::CaseResult { runs, failures, flaky: failures > 0 && failures < runs, cost, unpriced_calls, ..shown }
}
