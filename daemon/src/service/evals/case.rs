//! Runs a case once, checks its asserts, compares the run with its baseline, and gives the verdict.

use std::sync::Arc;

use binex_proto::{self as api, Error, Result};

use super::asserts::{Check, Checked};
use super::baselines;
use super::drift::{Drift, first_unjudged};
use super::outcome::Outcome;
use super::report::{AssertReport, AssertStatus, CaseReport, CaseVerdict};
use super::suite::{Case, Suite, Thresholds};
use super::unattended::{EndedRun, run_to_end};
use crate::analysis::Digest;
use crate::blocking::blocking;
use crate::model::{Mode, RunId};
use crate::project::{Environment, Variables};
use crate::runtime::{Inputs, Launcher, Origin, RunReader, RunSpec, Source, WorkflowLoader, project_around};
use crate::secrets::Secrets;
use crate::service::judge::{Judge, Judges};

/// How alike to its baseline a case must be, if nothing else is asked of it.
const DEFAULT_SIMILARITY: f64 = 0.8;

#[derive(Clone)]
pub(super) struct CaseRunner {
    reader: RunReader,
    loader: WorkflowLoader,
    launcher: Arc<Launcher>,
    judges: Judges,
}

impl CaseRunner {
    pub(super) fn new(reader: RunReader, loader: WorkflowLoader, launcher: Arc<Launcher>, judges: Judges) -> Self {
        Self { reader, loader, launcher, judges }
    }

    pub(super) async fn run_case(&self, suite: &Arc<Suite>, case: &Case, request: &api::EvalRequest) -> CaseReport {
        let mut report = CaseReport { case_id: case.id.clone(), runs: 1, ..CaseReport::default() };
        if let Err(error) = self.run_and_check(suite, case, request, &mut report).await {
            report.error = Some(error.text_with_problems());
        }
        report.verdict = verdict_of(&report);
        if report.verdict == CaseVerdict::Fail {
            report.failures = 1;
        }
        report
    }

    /// Fills in the report step by step, so that it keeps what was found before an error.
    async fn run_and_check(
        &self,
        suite: &Arc<Suite>,
        case: &Case,
        request: &api::EvalRequest,
        report: &mut CaseReport,
    ) -> Result<()> {
        let baseline = self.read_baseline(suite, case).await?;
        if let Some(baseline) = &baseline {
            report_baseline(case, baseline, report);
        }
        let caller = request.suite.as_ref().and_then(|suite| suite.caller.clone()).unwrap_or_default();
        let client_env = caller.env.clone();
        let source = Source::File(suite.workflow.to_string_lossy().into_owned());
        let origin = Origin::Evaluation { suite: suite.name.clone(), case: case.id.clone() };
        let spec = RunSpec {
            mode: mode_of(request, baseline.clone()).await?,
            inputs: Inputs { caller, by_name: case.inputs.clone(), ..Inputs::default() },
            ..RunSpec::new(source, origin)
        };

        let run = run_to_end(&self.reader, &self.launcher, spec).await?;
        report_run(case, &run, report);
        let outcome = Arc::new(run.outcome);
        // A played-back run has nothing new to bless.
        if !request.offline {
            self.reader.store().remember_run(&baselines::newest_run_key(suite, &case.id), outcome.id).await?;
        }
        if let Some(problem) = &outcome.problem {
            return Err(Error::conflict(problem));
        }

        let env = self.environment_of(suite, client_env).await?;
        // An assert's reason may quote a secret that the assert looks for.
        outcome.secrets.add_all(&Secrets::of(&env.0, |_| false));
        self.check_asserts(case, &outcome, &env, request, report).await?;
        if let Some(baseline) = baseline {
            let thresholds = thresholds_of(case, request, &report.assert_results);
            compare_with_baseline(baseline, outcome, thresholds, report).await?;
        }
        Ok(())
    }

    async fn check_asserts(
        &self,
        case: &Case,
        outcome: &Arc<Outcome>,
        env: &Environment,
        request: &api::EvalRequest,
        report: &mut CaseReport,
    ) -> Result<()> {
        for (index, assert) in case.asserts.iter().enumerate() {
            let mut judge = None;
            if let Check::Judge { model, .. } = &assert.check
                && !request.offline
            {
                judge = Some(self.judge_of(outcome.id, model, env).await?);
            }
            let Checked { status, reason } = assert.check(outcome, judge.as_ref()).await;
            if let Some(judge) = judge {
                report.add_spend(judge.spent());
            }
            report.assert_results.push(AssertReport {
                assert_index: index as u32,
                kind: assert.kind,
                status,
                reason: outcome.secrets.hide(&reason).into(),
            });
        }
        Ok(())
    }

    async fn read_baseline(&self, suite: &Arc<Suite>, case: &Case) -> Result<Option<Arc<Digest>>> {
        let Self { reader, loader, .. } = self.clone();
        let suite = suite.clone();
        let case = case.clone();
        let baseline = blocking(move || baselines::read(&suite, &case, &reader, &loader)).await?;
        Ok(baseline.map(Arc::new))
    }

    /// The variables of the workflow's project and of the client.
    async fn environment_of(&self, suite: &Suite, client_env: Variables) -> Result<Environment> {
        let loader = self.loader.clone();
        let folder = suite.workflow.with_file_name("");
        blocking(move || loader.environments().assemble(&project_around(&folder.to_string_lossy()), &client_env)).await
    }

    async fn judge_of(&self, judged: RunId, model: &str, env: &Environment) -> Result<Judge> {
        let judges = self.judges.clone();
        let model = model.to_owned();
        let env = env.clone();
        blocking(move || judges.judge_of(judged, &model, env)).await
    }
}

/// Offline, the baseline's replies are played back. A case that is repeated must make every call anew.
async fn mode_of(request: &api::EvalRequest, baseline: Option<Arc<Digest>>) -> Result<Mode> {
    if !request.offline {
        return Ok(if request.repeat > 1 { Mode::NoCache } else { Mode::Live });
    }
    let Some(baseline) = baseline else {
        return Err(Error::conflict("an offline run needs a baseline").with_hint("run the suite online, and bless it"));
    };
    let recordings =
        blocking(move || baseline.nodes.iter().map(|(id, node)| (id.clone(), node.recordings())).collect());
    Ok(Mode::PlayBack(recordings.await))
}

fn report_baseline(case: &Case, baseline: &Digest, report: &mut CaseReport) {
    report.baseline_run_id = Some(baseline.run_id.clone());
    if let Some(named) = &case.baseline_run_id
        && !baseline.run_id.contains(named)
    {
        report.warnings.push(format!("the blessed run has taken the place of `baseline_run_id: {named}`"));
    }
}

fn report_run(case: &Case, run: &EndedRun, report: &mut CaseReport) {
    let EndedRun { outcome, unused_inputs } = run;
    report.run_id = Some(outcome.id.to_string());
    report.ended_at_approvals = outcome.digest.questions().into_iter().map(String::from).collect();
    report.add_spend(outcome.state.progress.spend);
    for name in case.inputs.keys() {
        if unused_inputs.contains(name) {
            report.warnings.push(format!("nothing in the workflow reads the input `{name}`"));
        }
    }
}

async fn compare_with_baseline(
    baseline: Arc<Digest>,
    run: Arc<Outcome>,
    thresholds: Thresholds,
    report: &mut CaseReport,
) -> Result<()> {
    let (drift, unjudged_node) = blocking(move || {
        let drift = Drift::between(&baseline, &run.digest);
        let unjudged_node = first_unjudged(&baseline, &run.digest).map(String::from);
        (drift, unjudged_node)
    })
    .await;
    report.similarity = Some(drift.similarity());
    report.cost_delta = drift.cost_delta();
    report.latency_delta_ms = Some(drift.latency_delta_ms);
    report.violated_thresholds = drift.violations(thresholds);
    if let Some(node) = unjudged_node {
        return Err(Error::conflict(format!("the judge of `{node}` has not passed this output by this rubric"))
            .with_hint("run the suite online, and bless it"));
    }
    Ok(())
}

/// The case's thresholds, with a default similarity if the case would otherwise check nothing.
fn thresholds_of(case: &Case, request: &api::EvalRequest, asserts: &[AssertReport]) -> Thresholds {
    let mut thresholds = case.thresholds;
    let checks_an_assert = asserts.iter().any(|assert| assert.status != AssertStatus::Skipped);
    let limits_cost_or_time = thresholds.max_cost_delta.is_some() || thresholds.max_latency_delta_ms.is_some();
    // An offline run has no real cost or time, so a limit on them checks nothing.
    let checks_cost_or_time = limits_cost_or_time && !request.offline;
    if !checks_an_assert && !checks_cost_or_time && thresholds.min_similarity.is_none() {
        thresholds.min_similarity = Some(DEFAULT_SIMILARITY);
    }
    thresholds
}

fn verdict_of(report: &CaseReport) -> CaseVerdict {
    let has_failed_assert = report.assert_results.iter().any(|assert| assert.status.fails_its_case());
    if has_failed_assert || report.error.is_some() || !report.violated_thresholds.is_empty() {
        CaseVerdict::Fail
    } else if report.baseline_run_id.is_none() {
        CaseVerdict::NoBaseline
    } else {
        CaseVerdict::Pass
    }
}
