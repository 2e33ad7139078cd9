//! `workflow://`: another workflow, as a run of its own. Its costs and its questions become the node's.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use binex_proto::{self as api, Error, name_of};
use indexmap::IndexMap;

use super::Service;
use super::runs::load;
use super::start::Extras;
use crate::adapters::{Adapter, Call, Reply};
use crate::model::{
    Answer, Answerer, Cost, Failure, FailureKind, Json, KeyedRequest, Note, Output, Question, QuestionKind, RunId,
    RunState, RunStatus,
};
use crate::project::Secrets;
use crate::runtime::{Brought, LiveRun};
use crate::workflow::Agent;

/// The continuation of the question about a run that is interrupted.
const HELD: &str = "held";

pub(super) struct ChildAdapter(pub(super) Arc<Service>);

/// What a run has from the one above it.
pub(super) struct Inheritance {
    pub(super) parent: RunId,
    pub(super) callers: Vec<PathBuf>,
    pub(super) max_cost: Option<f64>,
    pub(super) secrets: Secrets,
}

#[async_trait]
impl Adapter for ChildAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        match self.see_through(call).await {
            // Both runs carry on at the next start.
            Err(_) if self.0.runtime.stopping.is_cancelled() => Ok(Reply::Suspended),
            outcome => outcome,
        }
    }

    async fn cancel(&self, call: &Call) {
        // A launch that was given up may still be on its way to the disk.
        let _turn = self.0.turns.take(&self.key_of(call)).await;
        if let Some(run) = self.child_of(call).ok().flatten().and_then(|id| self.0.runtime.live_run(id)) {
            let _ = run.cancel().await;
        }
    }

    async fn recall(&self, call: &Call) {
        self.cancel(call).await;
    }
}

impl ChildAdapter {
    fn key_of(&self, call: &Call) -> String {
        self.0.runtime.store.fingerprint(&format!("child\0{}", call.work_key()))
    }

    fn child_of(&self, call: &Call) -> Result<Option<RunId>, Failure> {
        Ok(self.0.runtime.store.lookup(&self.key_of(call))?)
    }

    async fn see_through(&self, call: &Call) -> Result<Reply, Failure> {
        let id = match self.child_of(call)? {
            Some(id) => id,
            None => self.launch(call).await?,
        };
        let known =
            call.context.saved.iter().find_map(|note| {
                if let Note::Child(run, before) = note { (*run == id).then_some(*before) } else { None }
            });
        if known.is_none() {
            call.host.commit(Note::Child(id, call.context.cost_count)).await;
        }
        let mut relayed = known.map_or(0, |before| call.context.cost_count - before);
        if let Some(run) = self.0.runtime.live_run(id)
            && let Some(question) = follow(call, &run, &mut relayed).await?
        {
            return Ok(Reply::Ask(question));
        }
        let state = self.0.runtime.blocking(move |runtime| load(runtime, id)).await.map_err(failure_of)?;
        costs_from(&state, relayed).into_iter().for_each(|cost| call.host.note(Note::Cost(cost)));
        result_of(call, &state).await.map(Reply::Outputs)
    }

    /// The run that the node's last attempt left unfinished, here or in the run that this one resumes.
    async fn unfinished_before(&self, call: &Call) -> Result<Option<RunId>, Error> {
        fn last_child<'a>(notes: impl DoubleEndedIterator<Item = &'a Note>) -> Option<RunId> {
            notes.rev().find_map(|note| if let Note::Child(run, _) = note { Some(*run) } else { None })
        }
        let mut earlier = last_child(call.context.saved.iter());
        if let Some(old) = self.0.runtime.store.info(call.run)?.resumed_from.filter(|_| earlier.is_none()) {
            let (id, pass) = (call.id().to_owned(), call.context.pass);
            let find = move |state: &RunState| {
                let node = Some(&state.nodes[state.node_named(&id)?]).filter(|node| node.pass == pass)?;
                last_child(node.current_attempts().iter().flat_map(|attempt| &attempt.notes))
            };
            earlier = self.0.read_state(old, find).await?;
        }
        Ok(earlier
            .filter(|&id| self.0.runtime.committed(id).is_ok_and(|it| it.progress.status != RunStatus::Completed)))
    }

    async fn launch(&self, call: &Call) -> Result<RunId, Failure> {
        let (scope, Agent::Child(path)) = (&call.scope, &call.node().agent) else {
            unreachable!("only workflow:// nodes are given to this adapter")
        };
        let mut callers = scope.options.callers.clone();
        callers.extend(self.0.runtime.store.info(call.run)?.workflow_path);
        if callers.contains(path) {
            return Err(Failure::new(FailureKind::Config, format!("{} is run by itself, in a cycle", path.display())));
        }
        call.host.may_spend()?;
        let request = api::StartRunRequest {
            path: path.to_string_lossy().into_owned(),
            vars: call.inputs.iter().map(|(name, value)| (name.clone(), value.text().into_owned())).collect(),
            cwd: scope.project.folder.to_string_lossy().into_owned(),
            env: scope.env.0.clone(),
            no_fallback: scope.options.no_fallback,
            gateway: scope.options.gateway.clone(),
            cache: scope.options.cache || call.node().cache,
            offline: scope.options.offline,
            ..Default::default()
        };
        let max_cost = call.host.budget_left().map(|(left, _)| left);
        let extras = Extras {
            inheritance: Some(Inheritance { parent: call.run, callers, max_cost, secrets: scope.secrets.clone() }),
            request: Some(KeyedRequest { key: self.key_of(call), content: String::new() }),
            started_by: Some(scope.options.started_by.clone()),
            skips_cache: scope.options.skips_cache,
            ..Extras::default()
        };
        let (request, extras) = match self.unfinished_before(call).await.map_err(failure_of)? {
            Some(earlier) => self.0.continuing(earlier, request, extras).await.map_err(failure_of)?,
            None => (request, extras),
        };
        let (service, turn) = (self.0.clone(), self.0.turns.take(&self.key_of(call)).await);
        let launched = tokio::spawn(async move { (service.launch(request, extras).await, turn).0 }).await;
        Ok(launched.map_err(|cause| Error::internal(cause.to_string())).flatten().map_err(failure_of)?.info().id)
    }
}

/// Returns when the run has ended, or with the question that it waits for.
async fn follow(call: &Call, run: &LiveRun, relayed: &mut usize) -> Result<Option<Question>, Failure> {
    let vars = call
        .scope
        .secrets
        .iter()
        .filter_map(|(name, value)| Some((name.strip_prefix("user.")?.to_owned(), value.to_owned())));
    let _ = run.supply(Brought { env: call.scope.env.0.clone(), vars: vars.collect(), force: false }).await;
    if let Some((number, answer)) =
        call.continuation.as_ref().and_then(|json| json.raw().parse().ok()).zip(call.answer.clone())
    {
        // If it has ended meanwhile, its end says what became of it.
        let _ = run.answer(number, answer, Answerer { user: call.run.to_string(), client: "workflow".into() }).await;
    }
    if call.continuation == Some(Json::of(HELD)) {
        let _ = if matches!(call.answer, Some(Answer::Decision { approved: true, .. })) {
            run.release().await
        } else {
            run.cancel().await
        };
    }
    let mut seen = 0;
    loop {
        let committed =
            run.wait_until(|it| it.position > seen || it.progress.status.is_final()).await.map_err(failure_of)?;
        let (progress, from) = (committed.progress, *relayed);
        if progress.status.is_final() {
            return Ok(None);
        }
        seen = committed.position;
        let Some((costs, question)) = run.inspect(move |state| (costs_from(state, from), question_of(state))).await
        else {
            seen = u32::MAX;
            continue;
        };
        *relayed += costs.len();
        costs.into_iter().for_each(|cost| call.host.note(Note::Cost(cost)));
        call.host.progress();
        if question.is_some() {
            return Ok(question);
        }
        if progress.status == RunStatus::Interrupted {
            let text = format!(
                "In {}, {}. Run it again? If not, this node fails.",
                run.info().id,
                progress.reason.unwrap_or_default()
            );
            return Ok(Some(Question {
                kind: QuestionKind::Approval,
                text,
                context: Vec::new(),
                continuation: Some(Json::of(HELD)),
            }));
        }
    }
}

fn costs_from(state: &RunState, first: usize) -> Vec<Cost> {
    state.costs.iter().skip(first).map(|(_, _, cost)| cost.clone()).collect()
}

fn question_of(state: &RunState) -> Option<Question> {
    let is_waiting = state.progress.status == RunStatus::Waiting;
    let number = (0..state.questions.len()).find(|&number| is_waiting && state.is_open(number))?;
    Some(Question { continuation: Some(Json::of(&number)), ..state.questions[number].question.clone() })
}

/// The outputs of the run's last node; or if it has several, the first of each by node id.
async fn result_of(call: &Call, state: &RunState) -> Result<Vec<Output<Json>>, Failure> {
    if state.progress.status != RunStatus::Completed {
        let cause = state
            .nodes
            .iter()
            .filter(|node| !state.is_tolerated(node))
            .find_map(|node| Some((&node.plan.id, node.failure()?)));
        let kind = if state.progress.status == RunStatus::OverBudget {
            FailureKind::Budget
        } else {
            cause.map_or(FailureKind::Rejected, |(_, failure)| failure.kind)
        };
        let why = cause.map_or(String::new(), |(node, failure)| format!(": `{node}`: {}", failure.message));
        return Err(Failure::new(kind, format!("{} ended {}{why}", state.id, name_of(state.progress.status))));
    }
    let mut by_node = IndexMap::<_, Vec<_>>::new();
    for node in Vec::from_iter(state.terminal_nodes()) {
        let outputs = by_node.entry(&node.plan.id).or_default();
        for Output { kind, content, partial, metadata } in
            Vec::from_iter(node.outputs().iter().map(|artifact| artifact.output.clone()))
        {
            outputs.push(Output { kind, content: call.host.fetch(content).await?, partial, metadata });
        }
    }
    if by_node.len() == 1 {
        return Ok(by_node.into_values().flatten().collect());
    }
    let firsts: IndexMap<_, _> =
        by_node.iter().map(|(id, outputs)| (id, outputs.first().map(|output| &output.content))).collect();
    Ok(vec![Output::new("result", Json::of(&firsts))])
}

fn failure_of(error: Error) -> Failure {
    let errors = error.diagnostics.iter().filter(|found| found.severity() == api::Severity::Error);
    let message = errors
        .fold(error.message.clone(), |text, found| format!("{text}\n{}:{}: {}", found.file, found.line, found.message));
    Failure::new(FailureKind::Config, message)
}
