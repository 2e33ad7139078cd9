//! The three ways into the machine: taking up a run, handling an input, and starting all that can start.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::dependencies::Dependencies;
use super::ledger::Ledger;
use super::machine::Machine;
use super::messages::Input;
use super::queue::{Queue, SharedSlots};
use super::rejections::{Rejections, RunView};
use crate::model::{Change, NodeIndex, Note, Phase, RunStatus, Starter, Timestamp};
use crate::secrets::Secrets;
use crate::workflow::Workflow;

impl Machine {
    /// Takes up a run wherever its ledger stands. Work that the ledger shows in flight was lost with its daemon.
    pub(crate) fn new(
        workflow: Arc<Workflow>,
        secrets: Arc<Secrets>,
        starter: Starter,
        ledger: Ledger,
        now: Timestamp,
    ) -> Self {
        let state = ledger.state();
        let mut queue = Queue::new(&workflow);
        for splitter in state.nodes.iter().filter_map(|node| node.plan.splitter_of_worker()) {
            queue.add_worker(splitter);
        }
        let mut machine = Self {
            dependencies: Dependencies::of(state),
            rejections: Rejections::of(RunView { workflow: &workflow, state }),
            queue,
            workflow,
            secrets,
            starter,
            ledger,
            effects: Vec::new(),
            now,
            busy: HashSet::new(),
            waits: BTreeMap::new(),
            is_draining: false,
        };
        for node in machine.state().nodes.keys() {
            machine.take_up(node);
        }
        machine
    }

    fn take_up(&mut self, node: NodeIndex) {
        let spec = self.spec(node);
        match self.node(node).phase {
            Phase::Pending => self.dependencies.unblock_if_met(node),
            // Such a step has no side effects, and may already hold its answer or have waited.
            Phase::Running { .. } if spec.agent.only_waits() && !self.node(node).plan.is_splitter() => {
                self.enqueue(node);
            }
            Phase::Running { .. } => {
                let held = spec.hold_on_interrupt && !self.node(node).plan.is_splitter();
                self.record(Change::AttemptInterrupted { node, held, reason: None });
                self.take_up(node);
            }
            Phase::Backoff { .. } => match self.refusal_of_retry(node) {
                Some(failure) => self.fail(node, &failure),
                None => self.enqueue(node),
            },
            Phase::Paused { .. } => self.sit_out_pause(node),
            Phase::Waiting { until } => self.keep_waiting(node, until),
            Phase::Asking { question } => self.watch_question(node, question),
            Phase::Held { .. } | Phase::Ended { .. } => {}
        }
    }

    pub(crate) fn handle(&mut self, input: Input, now: Timestamp) {
        self.now = now;
        // The costs of the calls that a run's end cuts off share that end's commit.
        if self.state().progress.status.is_final() && !matches!(input, Input::Noted(_, Note::Cost(_))) {
            return;
        }
        match input {
            Input::Noted(attempt, note) => self.on_note(attempt, note),
            Input::AttemptEnded(attempt, result) => self.on_result(attempt, result),
            Input::Warned(node, warning) => self.warn_about(node, &warning),
            Input::Fetched(node, subjects) => self.on_fetched(node, subjects),
            Input::BackoffOver(node) => self.retry(node),
            Input::PauseOver(node) => self.on_pause_over(node),
            Input::WaitOver(node, until) => self.on_wait_over(node, until),
            Input::Signalled(node, data) => self.on_signal(node, data),
            Input::WaitsInside(attempt, reason) => self.on_wait_inside(attempt, reason),
            Input::Answered { question, answer, by } => self.on_answer(question, answer, by),
            Input::AnswerOverdue { question } => self.on_overdue(question),
            Input::QuestionLapsed { question } => self.on_lapse(question),
            Input::Release => self.release_held(),
            Input::Cancel(by) => self.cancel(by),
            Input::Drain => self.is_draining = true,
        }
    }

    fn release_held(&mut self) {
        for node in Vec::from_iter(self.state().held_nodes()) {
            self.record(Change::Released { node });
            self.dependencies.unblock_if_met(node);
        }
    }

    /// Starts all that can start, and brings the run's status up to date. Inputs that arrive together share one call,
    /// and so one commit.
    pub(crate) fn advance(&mut self, shared: &mut dyn SharedSlots, now: Timestamp) {
        self.now = now;
        if self.state().progress.status.is_final() {
            return;
        }
        self.end_pauses_past_budget();
        loop {
            while let Some(node) = self.dependencies.next_unblocked() {
                self.consider(node);
            }
            if self.queue.is_empty() || self.is_draining {
                break;
            }
            if self.is_stopped_by_budget() && self.end_unstarted_nodes() {
                continue;
            }
            match self.queue.admit(&self.workflow, shared) {
                Some(node) => self.execute(node),
                None => break,
            }
        }
        if self.state().progress.unfinished() == 0 {
            self.end_run();
        } else if !self.busy.is_empty() && !self.asks_beside_waits() {
            let cleaning_up = || "it is cancelled, and ends after its nodes with `run: always`".to_owned();
            let reason =
                if self.state().is_cancelling { Some(cleaning_up()) } else { self.waits.values().next().cloned() };
            self.set_status(RunStatus::Running, reason);
        } else if let Some(reason) = self.why_held() {
            self.set_status(RunStatus::Interrupted, Some(reason));
        } else {
            self.set_status(RunStatus::Waiting, None);
        }
    }

    fn end_run(&mut self) {
        let state = self.state();
        let status = if state.is_cancelling {
            RunStatus::Cancelled
        } else if state.nodes.iter().any(|node| self.was_stopped_by_run_budget(node)) {
            RunStatus::OverBudget
        } else if state.nodes.iter().any(|node| node.failure().is_some() && !state.is_tolerated(node)) {
            RunStatus::Failed
        } else {
            RunStatus::Completed
        };
        let mut reason = self.overspend();
        let rejected = self.rejections.open();
        if let Some(&first) = rejected.first() {
            if reason.is_none() && status == RunStatus::Completed {
                reason = Some(format!("`{}` was rejected, so what follows it did not run", self.node(first).plan.id));
            }
            self.record(Change::EndedOnRejection(rejected));
        }
        self.set_status(status, reason);
    }

    fn why_held(&self) -> Option<String> {
        let node = self.node(self.state().held_nodes().next()?);
        let id = &node.plan.id;
        if let Phase::Held { reason: Some(reason) } = &node.phase {
            return Some(format!("in `{id}`, {reason}"));
        }
        Some(format!("`{id}` was in flight when binexd stopped, and has `on_interrupt: hold`"))
    }

    fn set_status(&mut self, status: RunStatus, reason: Option<String>) {
        let reason = reason.map(|reason| self.secrets.hide(&reason));
        self.ledger.set_status(self.now, status, reason);
    }
}
