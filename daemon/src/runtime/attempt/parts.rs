//! An attempt's parts, and who does its work.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::account::Account;
use super::content::AttemptContent;
use super::context::RunContext;
use super::reporter::AttemptReporter;
use super::threads::NodeThreads;
use crate::adapters::{Adapter, Host};
use crate::engine::{Job, Task, WorkerEnd};
use crate::model::{Failure, Json, Mode, Output, Question, Recording, Timestamp};
use crate::runtime::caps::ProviderSlot;
use crate::secrets::Hidden;
use crate::workflow::Node;

pub(in crate::runtime) struct Attempt {
    pub(super) context: Arc<RunContext>,
    pub(super) job: Job,
    pub(super) account: Arc<Account>,
    pub(super) reporter: Arc<AttemptReporter>,
    pub(super) content: Arc<AttemptContent>,
    /// The folders with open copies of sealed files, which are deleted with the attempt.
    pub(super) open_copies: Vec<tempfile::TempDir>,
    /// Whether the agent has replied, so that a timeout is not laid at its door.
    pub(super) is_checking: AtomicBool,
}

/// Who does an attempt's work.
pub(super) enum Performer<'a> {
    Adapter(&'a dyn Adapter),
    Splitter,
    Gatherer(&'a [WorkerEnd]),
    NestedRun,
    /// A baseline's reply stands in for the agent.
    Recording,
}

/// What the work came to. This is an adapter's `Reply`, with what only a nested run can come to.
pub(super) enum Outcome {
    Outputs(Vec<Output<Json>>),
    Refused(Vec<Output<Json>>, Failure),
    Ask(Question),
    Wait(Option<Timestamp>),
    Limited(Duration, Failure),
    /// The nested run skipped all its last nodes.
    Skipped,
    /// The nested run is interrupted, for this reason.
    Held(Hidden),
    /// The daemon is stopping, and the work goes on at its next start.
    Suspended,
}

impl From<crate::adapters::Reply> for Outcome {
    fn from(reply: crate::adapters::Reply) -> Self {
        use crate::adapters::Reply;
        match reply {
            Reply::Outputs(outputs) => Self::Outputs(outputs),
            Reply::Refused(outputs, failure) => Self::Refused(outputs, failure),
            Reply::Ask(question) => Self::Ask(question),
            Reply::Wait(until) => Self::Wait(until),
            Reply::Limited(wait, failure) => Self::Limited(wait, failure),
        }
    }
}

impl Attempt {
    pub(in crate::runtime) fn new(context: Arc<RunContext>, job: Job, slot: Arc<ProviderSlot>) -> Self {
        let account = Arc::new(Account::new(context.clone(), &job, slot));
        let reporter = AttemptReporter::new(context.clone(), job.attempt, account.clone());
        // A gatherer's output has each result twice, and each item of the list besides.
        let copies = if matches!(job.task, Task::Gather(_)) { 3 } else { 1 };
        let content = Arc::new(AttemptContent {
            context: context.clone(),
            reporter: reporter.clone(),
            max_bytes: context.scope.resources.config.limits.artifact_bytes.saturating_mul(copies),
            is_from_baseline: matches!(performer_of(&context, &job), Performer::Recording),
        });
        Self { context, job, account, reporter, content, open_copies: Vec::new(), is_checking: AtomicBool::new(false) }
    }

    /// What the workflow says of the node.
    pub(super) fn spec(&self) -> &Node {
        &self.context.scope.workflow.nodes[self.job.spec]
    }

    pub(super) fn performer(&self) -> Performer<'_> {
        performer_of(&self.context, &self.job)
    }

    pub(super) fn host(&self) -> Host {
        let place = (id_of(&self.context, &self.job).to_owned(), self.job.pass);
        Host {
            resources: self.context.scope.resources.clone(),
            reporter: self.reporter.clone(),
            content: self.content.clone(),
            budget: self.account.clone(),
            files: self.context.clone(),
            threads: Arc::new(NodeThreads::new(self.context.clone(), self.job.spec, place)),
        }
    }
}

fn performer_of<'a>(context: &'a RunContext, job: &'a Job) -> Performer<'a> {
    let agent = &context.scope.workflow.nodes[job.spec].agent;
    match &job.task {
        Task::Split => Performer::Splitter,
        Task::Gather(workers) => Performer::Gatherer(workers),
        Task::Call | Task::CallForItem { .. } => {
            let has_tape = || recording_of(context, job).is_some_and(|recording| recording.tape.is_some());
            if context.scope.options.mode.is_play_back() && agent.is_played_back() && !has_tape() {
                return Performer::Recording;
            }
            match context.shared.adapters.of(agent) {
                Some(adapter) => Performer::Adapter(adapter),
                None => Performer::NestedRun,
            }
        }
    }
}

/// The id of the job's node, or for an item of a `foreach`, of its worker.
pub(super) fn id_of<'a>(context: &'a RunContext, job: &'a Job) -> &'a str {
    match &job.task {
        Task::CallForItem { worker_id } => worker_id,
        Task::Call | Task::Split | Task::Gather(_) => &context.scope.workflow.nodes[job.spec].id,
    }
}

/// In an offline evaluation: what the baseline has of the job's node, in this pass.
pub(super) fn recording_of<'a>(context: &'a RunContext, job: &Job) -> Option<&'a Recording> {
    let Mode::PlayBack(recordings) = &context.scope.options.mode else { return None };
    recordings.get(id_of(context, job))?.iter().find(|recording| recording.pass == job.pass)
}
