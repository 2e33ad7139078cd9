//! One run of a case, and its verdict.

use std::sync::Arc;

use binex_proto::{self as api, Error, Result};

use super::asserts::Check;
use super::baselines;
use super::drift::{Drift, first_unjudged};
use super::outcome::Outcome;
use super::suite::{Case, Suite, Thresholds};
use super::unattended::{Ended, run_to_end};
use crate::analysis::Digest;
use crate::blocking::blocking;
use crate::model::{Mode, RunId, Spend, rounded};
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

    pub(super) async fn run_case(
        &self,
        suite: &Arc<Suite>,
        case: &Case,
        request: &api::EvalRequest,
    ) -> api::CaseResult {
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
        suite: &Arc<Suite>,
        case: &Case,
        request: &api::EvalRequest,
        result: &mut api::CaseResult,
    ) -> Result<()> {
        let baseline = self.read_baseline(suite, case).await?;
        result.baseline_run_id = baseline.as_ref().map(|baseline| baseline.run_id.clone());
        if let (Some(named), Some(used)) = (&case.baseline_run_id, &result.baseline_run_id)
            && !used.contains(named)
        {
            result.warnings.push(format!("the blessed run has taken the place of `baseline_run_id: {named}`"));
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

        let Ended { outcome, unused_inputs } = run_to_end(&self.reader, &self.launcher, spec).await?;
        result.run_id = Some(outcome.id.to_string());
        result.ended_at_approvals = outcome.digest.questions().into_iter().map(String::from).collect();
        add_spend(result, outcome.state.progress.spend);
        for name in case.inputs.keys() {
            if unused_inputs.contains(name) {
                result.warnings.push(format!("nothing in the workflow reads the input `{name}`"));
            }
        }
        // A played-back run has nothing new to bless.
        if !request.offline {
            self.reader.store().remember(&baselines::newest_key(suite, &case.id), &outcome.id).await?;
        }
        if let Some(problem) = &outcome.problem {
            return Err(Error::conflict(problem));
        }

        let outcome = Arc::new(outcome);
        let env = self.environment_of(suite, client_env).await?;
        // An assert may quote a secret that it looks for.
        outcome.secrets.add_all(&Secrets::of(&env.0, |_| false));
        self.check_asserts(case, &outcome, &env, request, result).await?;
        match baseline {
            Some(baseline) => {
                let limits = thresholds_of(case, request, &result.assert_results);
                hold_against(baseline, outcome, limits, result).await
            }
            None => Ok(()),
        }
    }

    async fn check_asserts(
        &self,
        case: &Case,
        outcome: &Arc<Outcome>,
        env: &Environment,
        request: &api::EvalRequest,
        result: &mut api::CaseResult,
    ) -> Result<()> {
        for (index, assert) in case.asserts.iter().enumerate() {
            let judge = match &assert.check {
                Check::Judge { model, .. } if !request.offline => Some(self.judge_of(outcome.id, model, env).await?),
                _ => None,
            };
            let (status, reason) = match assert.holds(outcome, judge.as_ref()).await {
                Ok(Some((true, reason))) => ("passed", reason),
                Ok(Some((false, reason))) => ("failed", reason),
                Ok(None) => ("skipped", "a judge is not asked offline".to_owned()),
                Err(reason) => ("error", reason),
            };
            if let Some(judge) = judge {
                add_spend(result, judge.spent());
            }
            result.assert_results.push(api::AssertResult {
                assert_index: index as u32,
                r#type: assert.kind.into(),
                status: status.into(),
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

async fn hold_against(
    baseline: Arc<Digest>,
    run: Arc<Outcome>,
    limits: Thresholds,
    result: &mut api::CaseResult,
) -> Result<()> {
    let (drift, unjudged) = blocking(move || {
        (Drift::between(&baseline, &run.digest), first_unjudged(&baseline, &run.digest).map(String::from))
    })
    .await;
    result.similarity = Some(drift.similarity());
    result.cost_delta = drift.cost();
    result.latency_delta_ms = Some(drift.latency_ms);
    result.violated_thresholds = drift.violations(limits);
    match unjudged {
        Some(node) => Err(Error::conflict(format!("the judge of `{node}` has not passed this output by this rubric"))
            .with_hint("run the suite online, and bless it")),
        None => Ok(()),
    }
}

/// Offline, a skipped assert checks nothing, and neither does a limit on the cost or the time.
fn thresholds_of(case: &Case, request: &api::EvalRequest, asserts: &[api::AssertResult]) -> Thresholds {
    let mut limits = case.thresholds;
    let has_assert = asserts.iter().any(|assert| assert.status != "skipped");
    let has_limit = !request.offline && (limits.max_cost_delta.is_some() || limits.max_latency_delta_ms.is_some());
    if !has_assert && !has_limit {
        limits.min_similarity.get_or_insert(DEFAULT_SIMILARITY);
    }
    limits
}

fn add_spend(result: &mut api::CaseResult, spend: Spend) {
    result.cost = rounded(result.cost + spend.known);
    result.unpriced_calls += spend.unpriced_calls;
}
