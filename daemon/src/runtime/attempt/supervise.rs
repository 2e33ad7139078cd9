//! An attempt's task: it ends with the work, at a time limit, at a panic, or when the engine dismisses it.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::parts::{Attempt, Performer};
use super::pipeline::Worked;
use crate::adapters::Call;
use crate::engine::{AttemptResult, Input};
use crate::model::{Failure, FailureKind};
use crate::runtime::mailbox::Message;
use crate::workflow::Agent;

/// How long a retry is held back so that it does not overtake the cancel of the attempt before it.
const CANCEL_HEAD_START: Duration = Duration::from_millis(250);

enum End {
    Worked(Worked),
    Failed(Failure),
    TimedOut(String),
    Panicked,
    Dismissed,
}

impl Attempt {
    /// The attempt stops when the sender of `dismissed` is dropped. The token that is returned says that it has stopped,
    /// and `after` has those of the attempts that it must wait for.
    pub(in crate::runtime) fn start(
        self,
        dismissed: oneshot::Receiver<()>,
        after: Vec<CancellationToken>,
    ) -> CancellationToken {
        let shared = self.context.shared.clone();
        let is_human = self.spec().agent.is_human();
        let has_stopped = CancellationToken::new();
        let at_work = has_stopped.clone().drop_guard();
        let mut task = Box::pin(async move {
            let _at_work = at_work;
            if !after.is_empty() {
                for earlier in after {
                    earlier.cancelled().await;
                }
                self.context.scope.resources.workspace.processes_stopped().await;
                if self.context.shared.shutdown.begun().now_or_never().is_some() {
                    return self.context.run.send(Message::Suspended(self.job.attempt));
                }
            }
            self.supervise(dismissed).await;
        });
        // Human steps begin in place, so that questions come in file order and piped answers land where expected.
        let is_done = is_human && task.as_mut().now_or_never().is_some();
        if !is_done {
            shared.shutdown.spawn(task);
        }
        has_stopped
    }

    async fn supervise(mut self, dismissed: oneshot::Receiver<()>) {
        let mut call = match AssertUnwindSafe(self.call_with_inputs()).catch_unwind().await {
            Ok(Ok(call)) => call,
            Ok(Err(failure)) => return self.fail(&failure).await,
            Err(_) => return self.fail(&fault_in_binex()).await,
        };
        let end = tokio::select! {
            biased;
            _ = dismissed => End::Dismissed,
            worked = AssertUnwindSafe(self.work(&mut call)).catch_unwind() => match worked {
                Ok(Ok(worked)) => End::Worked(worked),
                Ok(Err(failure)) => End::Failed(failure),
                Err(_) => End::Panicked,
            },
            message = self.deadline_passed() => End::TimedOut(message),
            message = self.heartbeat_missed() => End::TimedOut(message),
        };
        self.reporter.end_stream();
        match end {
            End::Worked(Worked::Result(result)) => self.report(result).await,
            End::Worked(Worked::Suspended) => self.context.run.send(Message::Suspended(self.job.attempt)),
            End::Failed(failure) => self.fail(&failure).await,
            End::TimedOut(message) => {
                let mut cancel = std::pin::pin!(self.cancel(&call));
                let is_cancelled = tokio::time::timeout(CANCEL_HEAD_START, &mut cancel).await.is_ok();
                self.fail(&Failure::new(FailureKind::Timeout, message)).await;
                if !is_cancelled {
                    cancel.await;
                }
            }
            End::Panicked => {
                self.fail(&fault_in_binex()).await;
                self.cancel(&call).await;
            }
            End::Dismissed => self.cancel(&call).await,
        }
    }

    /// Completes with a message for the failure, or never.
    async fn deadline_passed(&self) -> String {
        let spec = self.spec();
        // The engine keeps the deadline of a question, since that must outlast restarts.
        if let Some(deadline) = spec.deadline
            && !spec.agent.is_human()
        {
            self.reporter.clock.sleep(self.job.deadline.unwrap_or(deadline)).await;
            let is_checking = self.is_checking.load(Ordering::Relaxed);
            let what = if is_checking { "its `output_schema` and `assertions` were not checked" } else { "no result" };
            return format!("timed out: {what} within the deadline of {} ms", deadline.as_millis());
        }
        // Other agents hold each call to a model or a tool to this limit by themselves.
        if let Agent::A2a(_) | Agent::Http(_) = spec.agent {
            let limit = self.context.scope.resources.config.limits.call;
            self.reporter.clock.sleep(limit).await;
            return format!("timed out after {} s, the limit for a call without `deadline_ms`", limit.as_secs());
        }
        std::future::pending().await
    }

    /// Completes with a message for the failure, or never.
    async fn heartbeat_missed(&self) -> String {
        let Some(period) = self.spec().heartbeat else { return std::future::pending().await };
        loop {
            tokio::select! {
                biased;
                () = self.reporter.next_heartbeat() => {}
                () = self.reporter.clock.sleep(period) => break,
            }
        }
        format!("timed out: no progress for {} ms, the heartbeat limit", period.as_millis())
    }

    /// Stops whatever dropping the work did not.
    async fn cancel(&self, call: &Call) {
        match self.performer() {
            Performer::Adapter(adapter) => adapter.cancel(call).await,
            Performer::NestedRun => self.cancel_nested_run(call).await,
            Performer::Splitter | Performer::Gatherer(_) | Performer::Recording => {}
        }
    }

    /// Stops the work that the job's attempt left with its agent, at a crash or a question.
    pub(in crate::runtime) async fn recall(mut self) {
        let Ok(call) = self.call_without_inputs() else { return };
        match self.performer() {
            Performer::Adapter(adapter) => adapter.recall(&call).await,
            Performer::NestedRun => self.cancel_nested_run(&call).await,
            Performer::Splitter | Performer::Gatherer(_) | Performer::Recording => {}
        }
    }

    /// Tells the engine when the nested run's question, which the node has asked as `question`, needs no answer any more.
    pub(in crate::runtime) async fn watch_question(mut self, question: usize) {
        let Ok(call) = self.call_without_inputs() else { return };
        self.nested_question_lapsed(&call).await;
        self.context.run.tell(Input::QuestionLapsed { question });
    }

    async fn fail(&self, failure: &Failure) {
        self.report(AttemptResult::Failed(self.context.hide(failure))).await;
    }

    async fn report(&self, result: AttemptResult) {
        self.account.flush_parents().await;
        self.context.run.tell(Input::AttemptEnded(self.job.attempt, result));
    }
}

fn fault_in_binex() -> Failure {
    Failure::new(FailureKind::Internal, "a fault in Binex; see binexd.log")
}
