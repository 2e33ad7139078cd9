//! `diff` and `bisect`, with a model as the judge where that is asked for.

use binex_proto::{self as api, Error, Result};
use futures_util::StreamExt;

use super::{semantic, workflow_diff};
use crate::analysis::bisect::{self, Comparison};
use crate::analysis::{Digest, call_diff, diff};
use crate::blocking::blocking;
use crate::model::{DEFAULT_JUDGE, Model, Note, RunState};
use crate::runtime::{RunReader, WorkflowLoader, project_around};
use crate::service::judge::{Judge, Judges};
use crate::service::lookup::{LoadedRun, load_run};

const JUDGES_AT_ONCE: usize = 4;
const DEFAULT_MIN_SIMILARITY: f64 = 0.9;

#[derive(Clone)]
pub(crate) struct Comparisons {
    reader: RunReader,
    loader: WorkflowLoader,
    judges: Judges,
}

/// The two runs of a request, and how they differ.
struct ComparedRuns {
    a: LoadedRun,
    b: LoadedRun,
    diff: api::Diff,
}

/// What `--semantic` adds to a comparison. Without that flag, both fields are `None`.
#[derive(Default)]
struct Judging {
    estimate: Option<api::JudgeEstimate>,
    /// `None` also where only the estimate is asked for.
    judge: Option<Judge>,
}

/// A bisection before the judge is asked.
struct UnjudgedBisection {
    diff: api::Diff,
    nodes: Vec<api::BisectNode>,
    good: RunState,
    bad: RunState,
    judging: Judging,
}

impl Comparisons {
    pub(in crate::service) fn new(reader: RunReader, loader: WorkflowLoader, judges: Judges) -> Self {
        Self { reader, loader, judges }
    }

    pub(crate) async fn diff_runs(&self, request: api::DiffRequest) -> Result<api::Diff> {
        let comparisons = self.clone();
        let (mut diff, Judging { estimate, judge }) = blocking(move || comparisons.begin_diff(&request)).await?;
        if let Some(judge) = &judge {
            let questions: Vec<_> = diff.steps.iter().map(|step| semantic::verdict(judge, step)).collect();
            let verdicts: Vec<_> = futures_util::stream::iter(questions).buffered(JUDGES_AT_ONCE).collect().await;
            diff.semantic = verdicts.into_iter().flatten().collect();
        }
        Ok(api::Diff { estimate, ..diff })
    }

    pub(crate) async fn bisect(&self, request: api::DiffRequest) -> Result<api::Bisection> {
        let comparisons = self.clone();
        let UnjudgedBisection { diff, mut nodes, good, bad, judging } =
            blocking(move || comparisons.begin_bisect(&request)).await?;
        let Judging { estimate, judge } = judging;
        if let Some(judge) = &judge {
            judge_until_divergence(judge, &diff, &mut nodes).await;
        }
        let bisection = blocking(move || bisect::conclude(diff, nodes, [&good, &bad])).await;
        Ok(api::Bisection { estimate, ..bisection })
    }

    pub(crate) async fn compare_workflows(&self, request: api::DiffRequest) -> Result<api::WorkflowDiff> {
        let reader = self.reader.clone();
        blocking(move || workflow_diff::of(&reader, request)).await
    }

    /// This blocks.
    fn begin_diff(&self, request: &api::DiffRequest) -> Result<(api::Diff, Judging)> {
        let ComparedRuns { b, diff, .. } = self.compare(request)?;
        let judging = self.judging_of(request, &diff, &b.state)?;
        Ok((diff, judging))
    }

    /// This blocks.
    fn begin_bisect(&self, request: &api::DiffRequest) -> Result<UnjudgedBisection> {
        let ComparedRuns { a: good, b: bad, diff } = self.compare(request)?;
        if good.info.is_trace() || bad.info.is_trace() {
            return Err(Error::new(api::ErrorKind::Unsupported, "an imported run cannot be bisected")
                .with_hint("`binex diff` compares it"));
        }
        if diff.workflow_a != diff.workflow_b {
            let message =
                format!("these are runs of different workflows, `{}` and `{}`", diff.workflow_a, diff.workflow_b);
            return Err(Error::conflict(message).with_hint("`binex diff` compares any two runs"));
        }
        let min_similarity = request.threshold.unwrap_or(DEFAULT_MIN_SIMILARITY);
        let nodes = bisect::node_map(&diff, [&good.state, &bad.state], min_similarity);
        let judging = self.judging_of(request, &diff, &bad.state)?;
        Ok(UnjudgedBisection { diff, nodes, good: good.state, bad: bad.state, judging })
    }

    /// This blocks.
    fn compare(&self, request: &api::DiffRequest) -> Result<ComparedRuns> {
        let a = load_run(&self.reader, request.a.as_ref())?;
        let b = load_run(&self.reader, request.b.as_ref())?;
        let contents = self.reader.store().contents();
        let mut diff = diff::diff(&Digest::of(&a.info, &a.state, contents)?, &Digest::of(&b.info, &b.state, contents)?);
        call_diff::add_calls(&mut diff, [&a.state, &b.state], contents)?;
        Ok(ComparedRuns { a, b, diff })
    }

    /// Prices the judging of a diff, and gives the judge unless only the price was asked for. The judge's calls are
    /// listed with the costs of `billed_run`. This blocks.
    fn judging_of(&self, request: &api::DiffRequest, diff: &api::Diff, billed_run: &RunState) -> Result<Judging> {
        let Some(options) = &request.semantic else { return Ok(Judging::default()) };
        let caller = request.a.as_ref().and_then(|run| run.caller.clone()).unwrap_or_default();
        let project = project_around(&caller.cwd);
        let env = self.loader.environments().assemble(&project, &caller.env)?;
        let named = options.model.as_deref().or(env.setting("BINEX_JUDGE_MODEL"));
        let model = named.or_else(|| first_model_of(billed_run)).unwrap_or(DEFAULT_JUDGE);
        let config = self.loader.config().current()?;
        let estimate = semantic::estimate(diff, model, &config);
        let judge = self.judges.judge_of(billed_run.id, model, env.clone())?;
        Ok(Judging { estimate: Some(estimate), judge: if options.estimate_only { None } else { Some(judge) } })
    }
}

/// The first model that gave the run a result.
fn first_model_of(run: &RunState) -> Option<&str> {
    let last_attempts = run.nodes.iter().filter(|node| node.has_completed()).filter_map(|node| node.attempts.last());
    for note in last_attempts.flat_map(|attempt| attempt.notes.iter().rev()) {
        if let Note::Model { actual, .. } = note
            && Model::parse(actual).is_some()
        {
            return Some(actual);
        }
    }
    None
}

/// Has the judge overrule the comparison of each node in turn, up to the first node that still differs.
async fn judge_until_divergence(judge: &Judge, diff: &api::Diff, nodes: &mut [api::BisectNode]) {
    for node in nodes {
        if let Ok(position) = diff.steps.binary_search_by(|step| step.task_id.cmp(&node.node_id))
            && let Some(verdict) = semantic::verdict(judge, &diff.steps[position]).await
        {
            // A change is cosmetic only if the judge clearly says so.
            let is_cosmetic = verdict.meaningful == Some(false);
            let comparison = if is_cosmetic { Comparison::Match } else { Comparison::ContentDiff };
            node.status = comparison.name().to_owned();
            node.semantic_verdict = Some(verdict);
        }
        if node.status != Comparison::Match.name() {
            break;
        }
    }
}
