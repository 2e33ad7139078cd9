//! One run of a case, and its verdict.

use std::sync::Arc;

use binex_proto::{self as api, Error, Result};

use super::asserts::Check;
use super::baselines;
use super::drift::{Drift, first_unjudged};
use super::outcome::Outcome;
use super::suite::{Case, Suite, Thresholds};
use crate::analysis::Digest;
use crate::model::{Spend, rounded};
use crate::project::{Environment, Project, Variables};
use crate::secrets::Secrets;
use crate::service::Service;
use crate::service::judge::Judge;
use crate::service::start::Extras;
use crate::service::workflows::project_around;

/// How alike to its baseline a case must be, if nothing else is asked of it.
const DEFAULT_SIMILARITY: f64 = 0.8;

impl Service {
    pub(super) async fn run_case(&self, suite: &Suite, case: &Case, request: &api::EvalRequest) -> api::CaseResult {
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
        let baseline = baselines::read(suite, case, &self.runtime)?.map(Arc::new);
        result.baseline_run_id = baseline.as_ref().map(|baseline| baseline.run_id.clone());
        if let (Some(named), Some(used)) = (&case.baseline_run_id, &result.baseline_run_id)
            && !used.contains(named)
        {
            result.warnings.push(format!("the blessed run has taken the place of `baseline_run_id: {named}`"));
        }
        let mut extras = Extras {
            eval: Some((suite.name.clone(), case.id.clone())),
            is_unattended: true,
            skips_cache: request.repeat > 1,
            ..Extras::default()
        };
        if request.offline {
            let missing =
                || Error::conflict("an offline run needs a baseline").with_hint("run the suite online, and bless it");
            let nodes = &baseline.as_ref().ok_or_else(missing)?.nodes;
            extras.recordings = Some(nodes.iter().map(|(id, node)| (id.clone(), node.recordings())).collect());
        }
        let api::Caller { cwd, env } =
            request.suite.as_ref().and_then(|suite| suite.caller.clone()).unwrap_or_default();
        let path = suite.workflow.to_string_lossy().into_owned();
        let start =
            api::StartRunRequest { path, inputs: case.inputs.clone(), cwd, env: env.clone(), ..Default::default() };

        let (outcome, unused_inputs) = self.run_to_end(start, extras).await?;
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
            self.runtime.store.remember(&baselines::newest_key(suite, &case.id), &outcome.id).await?;
        }
        if let Some(problem) = &outcome.problem {
            return Err(Error::conflict(problem));
        }

        // An assert may quote a secret that it looks for.
        outcome.secrets.add_all(&Secrets::of(&self.case_environment(suite, &env)?.1.0, |_| false));
        for (index, assert) in case.asserts.iter().enumerate() {
            let judge = match &assert.check {
                Check::Judge { model, .. } if !request.offline => Some(self.case_judge(suite, model, &env, &outcome)?),
                _ => None,
            };
            let (status, reason) = match assert.holds(&outcome, judge.as_ref()).await {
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
        match baseline {
            Some(baseline) => {
                let limits = thresholds_of(case, request, &result.assert_results);
                self.hold_against(baseline, outcome.digest, limits, result).await
            }
            None => Ok(()),
        }
    }

    fn case_judge(&self, suite: &Suite, model: &str, env: &Variables, outcome: &Outcome) -> Result<Judge<'_>> {
        let (project, env) = self.case_environment(suite, env)?;
        Judge::new(self, model, &project, &env, outcome.id)
    }

    fn case_environment(&self, suite: &Suite, env: &Variables) -> Result<(Project, Environment)> {
        let project = project_around(&suite.workflow.with_file_name("").to_string_lossy());
        let env = self.runtime.environments.assemble(&project, env)?;
        Ok((project, env))
    }

    async fn hold_against(
        &self,
        baseline: Arc<Digest>,
        run: Digest,
        limits: Thresholds,
        result: &mut api::CaseResult,
    ) -> Result<()> {
        let unjudged = first_unjudged(&baseline, &run).map(String::from);
        let drift = self.runtime.blocking(move |_| Drift::between(&baseline, &run)).await;
        result.similarity = Some(drift.similarity());
        result.cost_delta = drift.cost();
        result.latency_delta_ms = Some(drift.latency_ms);
        result.violated_thresholds = drift.violations(limits);
        match unjudged {
            Some(node) => {
                Err(Error::conflict(format!("the judge of `{node}` has not passed this output by this rubric"))
                    .with_hint("run the suite online, and bless it"))
            }
            None => Ok(()),
        }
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
