//! One evaluation of a suite: all its cases, each as often as is asked, and their totals.

use std::sync::Arc;

use binex_proto::{self as api, Result};
use futures_util::StreamExt;

use super::case::CaseRunner;
use super::sessions::Session;
use super::suite::Suite;
use super::{baselines, results};
use crate::model::{Timestamp, rounded, sha256_hex};
use crate::runtime::{Upkeep, WorkflowLoader};

/// Also gives the key that is the same for the same files and settings. This blocks.
pub(super) fn read_suite(loader: &WorkflowLoader, request: api::EvalRequest) -> Result<(String, Suite)> {
    let wanted = request.suite.unwrap_or_default();
    let settings = format!("{:?}", (request.repeat, request.offline));
    let suite =
        Suite::read(&baselines::suite_path(&wanted), loader.config().current()?.limits).map_err(|error| match error
            .kind()
        {
            api::ErrorKind::FileNotFound => {
                api::Error { message: format!("Suite file '{}' not found", wanted.path), ..error }
            }
            _ => error,
        })?;
    let files = [&suite.path, &suite.workflow].map(|path| sha256_hex(&std::fs::read(path).unwrap_or_default()));
    Ok((format!("{:?}{files:?}{settings}", suite.path), suite))
}

pub(super) async fn evaluate(
    runner: &CaseRunner,
    upkeep: &Upkeep,
    suite: &Arc<Suite>,
    request: &api::EvalRequest,
    session: &Session,
) -> Result<api::EvalResult> {
    let total = suite.cases.len() as u32;
    let each = |case| async move {
        let mut results = Vec::new();
        while results.len() < request.repeat.max(1) as usize && !session.is_abandoned() {
            results.push(runner.run_case(suite, case, request).await);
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
    let passed_its_asserts = |case: &&api::CaseResult| case.verdict == "no_baseline" && !case.assert_results.is_empty();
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
        results::keep(upkeep, &result).await?;
    }
    Ok(result)
}

/// The first run that failed, else the last, with the totals of all.
fn merged(results: Vec<api::CaseResult>) -> api::CaseResult {
    let (runs, failures) = (results.len() as u32, results.iter().map(|result| result.failures).sum());
    let cost = rounded(results.iter().map(|result| result.cost).sum());
    let unpriced_calls = results.iter().map(|result| result.unpriced_calls).sum();
    let shown = results.iter().find(|result| result.failures > 0).or(results.last()).cloned().unwrap_or_default();
    api::CaseResult { runs, failures, flaky: failures > 0 && failures < runs, cost, unpriced_calls, ..shown }
}
