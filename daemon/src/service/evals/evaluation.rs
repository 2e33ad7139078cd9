//! One evaluation of a suite: runs each case as often as the request asks, and adds up the results.

use std::collections::HashMap;
use std::sync::Arc;

use binex_proto::{self as api, Error, ErrorKind, Result};
use futures_util::{StreamExt, stream};

use super::case::CaseRunner;
use super::report::{CaseReport, CaseVerdict, EvalReport};
use super::sessions::Session;
use super::stored_reports;
use super::suite::{Case, Suite, suite_path};
use crate::model::{Timestamp, rounded, sha256_hex};
use crate::runtime::{Upkeep, WorkflowLoader};

pub(super) struct Evaluation {
    /// Two evaluations have the same key if their files and settings are the same.
    pub(super) key: String,
    suite: Arc<Suite>,
    request: api::EvalRequest,
}

impl Evaluation {
    /// Reads the suite that a request names. This blocks.
    pub(super) fn read(loader: &WorkflowLoader, request: api::EvalRequest) -> Result<Self> {
        let suite = read_suite(loader, &request.suite.clone().unwrap_or_default())?;
        let file_hashes =
            [&suite.path, &suite.workflow].map(|path| sha256_hex(&std::fs::read(path).unwrap_or_default()));
        let key = format!("{:?}{file_hashes:?}({}, {})", suite.path, request.repeat, request.offline);
        Ok(Self { key, suite: Arc::new(suite), request })
    }

    pub(super) fn case_count(&self) -> u32 {
        self.suite.cases.len() as u32
    }

    /// Runs all cases, and stores the report unless the session has been abandoned.
    pub(super) async fn run(&self, runner: &CaseRunner, upkeep: &Upkeep, session: &Session) -> Result<EvalReport> {
        let cases = self.run_cases(runner, session).await;
        let report = self.report_of(cases, session);
        if !session.is_abandoned() {
            stored_reports::save(upkeep, &report).await?;
        }
        Ok(report)
    }

    /// Runs several cases at a time, and returns their reports in the order of the suite.
    async fn run_cases(&self, runner: &CaseRunner, session: &Session) -> Vec<CaseReport> {
        let cases = &self.suite.cases;
        let pending: Vec<_> = cases.iter().map(|case| self.repeat_case(case, runner, session)).collect();
        let at_once = self.request.parallel.max(1) as usize;
        let ended: Vec<_> = stream::iter(pending).buffer_unordered(at_once).collect().await;

        let mut reports: Vec<_> = ended.into_iter().flatten().collect();
        let positions: HashMap<_, _> = cases.iter().enumerate().map(|(position, case)| (&case.id, position)).collect();
        reports.sort_by_key(|report| positions.get(&report.case_id).copied());
        reports
    }

    /// Runs one case as often as the request asks. Returns `None` if the session is abandoned before the first run.
    async fn repeat_case(&self, case: &Case, runner: &CaseRunner, session: &Session) -> Option<CaseReport> {
        let mut repeats = Vec::new();
        while repeats.len() < self.request.repeat.max(1) as usize && !session.is_abandoned() {
            repeats.push(runner.run_case(&self.suite, case, &self.request).await);
        }
        let report = merge_repeats(&repeats)?;
        session.report(report.clone());
        Some(report)
    }

    fn report_of(&self, cases: Vec<CaseReport>, session: &Session) -> EvalReport {
        EvalReport {
            suite_name: self.suite.name.clone(),
            suite_path: self.suite.path.to_string_lossy().into_owned(),
            eval_id: session.id.clone(),
            executed_at: Timestamp::now(),
            total: self.case_count(),
            passed: count(&cases, |case| case.verdict == CaseVerdict::Pass),
            failed: count(&cases, |case| case.verdict == CaseVerdict::Fail),
            no_baseline: count(&cases, |case| case.verdict == CaseVerdict::NoBaseline),
            flaky: count(&cases, |case| case.flaky),
            total_cost: rounded(cases.iter().map(|case| case.cost).sum()),
            offline: self.request.offline,
            unpriced_calls: cases.iter().map(|case| case.unpriced_calls).sum(),
            passed_without_baseline: count(&cases, passed_by_asserts_alone),
            cases,
        }
    }
}

fn read_suite(loader: &WorkflowLoader, wanted: &api::SuiteRef) -> Result<Suite> {
    match Suite::read(&suite_path(wanted), loader.config().current()?.limits) {
        Err(error) if error.kind() == ErrorKind::FileNotFound => {
            Err(Error { message: format!("Suite file '{}' not found", wanted.path), ..error })
        }
        other => other,
    }
}

/// The report of the first run that failed, or else of the last run, with the totals of all runs.
fn merge_repeats(repeats: &[CaseReport]) -> Option<CaseReport> {
    let first_failed = repeats.iter().find(|report| report.failures > 0);
    let shown = first_failed.or(repeats.last())?;
    let runs = repeats.len() as u32;
    let failures = repeats.iter().map(|report| report.failures).sum();
    Some(CaseReport {
        runs,
        failures,
        flaky: failures > 0 && failures < runs,
        cost: rounded(repeats.iter().map(|report| report.cost).sum()),
        unpriced_calls: repeats.iter().map(|report| report.unpriced_calls).sum(),
        ..shown.clone()
    })
}

fn passed_by_asserts_alone(case: &CaseReport) -> bool {
    case.verdict == CaseVerdict::NoBaseline && !case.assert_results.is_empty()
}

fn count(cases: &[CaseReport], is_counted: impl Fn(&CaseReport) -> bool) -> u32 {
    cases.iter().filter(|case| is_counted(case)).count() as u32
}
