//! Which node runs next, and when a run is over.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use super::queue::Queue;
use super::rejections::Rejections;
use super::{Effect, Input, Ledger, SharedSlots};
use crate::model::{
    Answer, Answerer, Change, Definition, Ending, Failure, NodeIndex, NodeState, Phase, PlannedNode, RunId, RunState,
    RunStatus, Skip, Timestamp,
};
use crate::secrets::{Hidden, SealedText, Secrets};
use crate::workflow::{Node, OnItemFailure, Workflow};

pub(crate) struct Machine {
    pub(super) workflow: Arc<Workflow>,
    /// For its own messages, which may quote output.
    pub(super) secrets: Arc<Secrets>,
    pub(super) ledger: Ledger,
    pub(super) effects: Vec<Effect>,
    pub(super) queue: Queue,
    pub(super) now: Timestamp,
    pub(super) scripted: (BTreeMap<String, Answer<SealedText>>, Answerer),
    /// For each ended node that is a rejection or descends from one.
    pub(super) rejections: HashMap<NodeIndex, Rejections>,
    /// Nodes that will move on without a person.
    pub(super) busy: HashSet<NodeIndex>,
    pub(super) draining: bool,
    pub(super) dependents: Vec<Vec<NodeIndex>>,
    pub(super) unended_dependencies: Vec<usize>,
    /// Nodes whose dependencies have all ended, and whose own fate is still to be decided.
    pub(super) unblocked: VecDeque<NodeIndex>,
    pub(super) held: Vec<NodeIndex>,
}

impl Machine {
    /// The starting state of a new run. `describe` gives a node's agent, without secrets, and its fingerprints.
    pub(crate) fn plan(
        id: RunId,
        workflow: &Workflow,
        mut describe: impl FnMut(&Node) -> (Hidden, Definition),
        now: Timestamp,
    ) -> Ledger {
        let plans = workflow.nodes.iter().map(|node| {
            let (mut agent, definition) = describe(node);
            let worker_agent =
                node.fan_out.as_ref().map(|_| std::mem::replace(&mut agent, "internal://foreach".into()));
            let (id, after, group) =
                (node.id.clone(), node.after.clone(), node.pattern.as_ref().map(|(id, _)| id.clone()));
            PlannedNode {
                id,
                agent,
                after,
                budget: node.budget.map(|budget| budget.max_cost),
                definition: Some(definition),
                worker_agent,
                item: None,
                group,
            }
        });
        let mut ledger = Ledger::new(RunState::new(id));
        ledger.record(now, Change::Planned(plans.collect()));
        ledger
    }

    /// Takes up a run wherever its ledger stands. Work that the ledger shows in flight was lost with its daemon.
    pub(crate) fn new(
        workflow: Arc<Workflow>,
        secrets: Arc<Secrets>,
        ledger: Ledger,
        scripted: (BTreeMap<String, Answer<SealedText>>, Answerer),
        now: Timestamp,
    ) -> Self {
        let count = ledger.state.nodes.len();
        let mut machine = Self {
            queue: Queue::new(&workflow),
            workflow,
            secrets,
            ledger,
            effects: Vec::new(),
            now,
            scripted,
            rejections: HashMap::new(),
            busy: HashSet::new(),
            draining: false,
            dependents: vec![Vec::new(); count],
            unended_dependencies: vec![0; count],
            unblocked: VecDeque::new(),
            held: Vec::new(),
        };
        for node in 0..count {
            let nodes = &machine.ledger.state.nodes;
            // A worker is added once its `foreach` node has ended, and owes nothing to that node's later passes.
            if let Some((parent, _)) = nodes[node].plan.item {
                machine.queue.add_like(parent);
                continue;
            }
            for &dependency in &nodes[node].plan.after {
                machine.dependents[dependency].push(node);
                machine.unended_dependencies[node] += usize::from(nodes[dependency].ending().is_none());
            }
        }
        machine.track_past_rejections();
        for node in 0..count {
            machine.take_up(node);
        }
        machine
    }

    fn take_up(&mut self, node: NodeIndex) {
        let spec = self.spec(node);
        match self.node(node).phase {
            Phase::Pending if self.unended_dependencies[node] == 0 => self.unblocked.push_back(node),
            Phase::Pending | Phase::Ended(_) => {}
            // A human step has no side effects, and may already hold its answer.
            Phase::Running if spec.agent.is_human() => self.enqueue(node),
            Phase::Running => {
                let held = spec.hold_on_interrupt && !self.splits(node);
                self.record(Change::AttemptInterrupted { node, held, reason: None });
                self.take_up(node);
            }
            Phase::Backoff => match self.refuse_retry(node) {
                Some(failure) => self.fail(node, failure),
                None => self.enqueue(node),
            },
            Phase::Asking => self.watch_question(node),
            Phase::Held { .. } => self.held.push(node),
        }
    }

    pub(crate) fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    pub(crate) fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    pub(crate) fn handle(&mut self, input: Input, now: Timestamp) {
        self.now = now;
        if self.ledger.state.progress.status.is_final() {
            return;
        }
        match input {
            Input::Noted(attempt, note) => self.on_note(attempt, note),
            Input::Produced(attempt, outputs, verdict) if self.is_running(attempt) => {
                self.on_outputs(attempt.node, outputs, verdict)
            }
            Input::Asked(attempt, question) if self.is_running(attempt) => self.on_question(attempt.node, question),
            Input::Failed(attempt, failure) if self.is_running(attempt) => {
                self.on_failure(attempt.node, failure, Vec::new())
            }
            Input::Fetched(node, content) if self.node(node).phase == Phase::Pending => match content {
                Ok(contents) => self.evaluate_when(node, &contents),
                Err(failure) => self.end(node, Ending::Failed { failure, discarded: Vec::new() }),
            },
            Input::Skipped(attempt) if self.is_running(attempt) => {
                self.end(attempt.node, Ending::Skipped(Skip::Inside));
            }
            Input::Held(attempt, reason) if self.is_running(attempt) => self.on_held(attempt.node, reason),
            Input::Warned(node, warning) => self.warn_about(node, &warning),
            Input::QuestionLapsed { question } if self.ledger.state.is_open(question) => {
                self.on_lapse(self.ledger.state.questions[question].node);
            }
            Input::BackoffOver(node) if self.node(node).phase == Phase::Backoff => self.retry(node),
            Input::Answered { question, answer, by } if self.ledger.state.is_open(question) => {
                self.on_answer(self.ledger.state.questions[question].node, answer, by);
            }
            Input::AnswerOverdue { question } if self.ledger.state.is_open(question) => {
                self.on_overdue(self.ledger.state.questions[question].node);
            }
            Input::Release => {
                for node in std::mem::take(&mut self.held) {
                    self.record(Change::Released { node });
                    self.unblocked.push_back(node);
                }
            }
            Input::Cancel => self.cancel(),
            Input::Drain => self.draining = true,
            _ => {}
        }
    }

    fn cancel(&mut self) {
        self.effects.retain(|effect| matches!(effect, Effect::Dismiss(_) | Effect::Recall(_)));
        (0..self.dependents.len()).for_each(|node| self.stop_work(node));
        self.ledger.cancel(self.now);
    }

    pub(super) fn stop_work(&mut self, node: NodeIndex) {
        let state = self.node(node);
        let was_lost = state.ending().is_none() && state.attempts.last().is_some_and(|last| last.was_interrupted());
        if matches!(state.phase, Phase::Held { .. }) {
            self.held.retain(|&held| held != node);
        }
        if self.queue.release(node) {
            self.effects.push(Effect::Dismiss(node));
        } else if was_lost || self.node(node).phase == Phase::Asking {
            self.effects.push(Effect::Recall(self.job(node)));
        }
    }

    /// Starts all that can start. Inputs that arrive together share one call, and so one commit.
    pub(crate) fn advance(&mut self, shared: &mut dyn SharedSlots, now: Timestamp) {
        self.now = now;
        if self.ledger.state.progress.status.is_final() {
            return;
        }
        loop {
            if let Some(node) = self.unblocked.pop_front() {
                self.consider(node);
            } else if self.queue.is_empty() || self.draining {
                break;
            } else if self.is_stopped_by_budget() && self.turn_away_queue() {
                continue;
            } else if let Some(node) = self.queue.admit(&self.workflow, shared) {
                self.execute(node);
            } else {
                break;
            }
        }
        let (status, reason) = self.status();
        if status.is_final() && !self.open_rejections().is_empty() {
            self.record(Change::EndedOnRejection(self.open_rejections()));
        }
        self.ledger.set_status(now, status, reason.map(|reason| self.secrets.hide(&reason)));
    }

    fn status(&self) -> (RunStatus, Option<String>) {
        let state = &self.ledger.state;
        if state.progress.unfinished() == 0 {
            let status = if state.nodes.iter().any(|node| self.was_turned_away(node)) {
                RunStatus::OverBudget
            } else if state.progress.failed > 0
                && state.nodes.iter().any(|node| node.failure().is_some() && !state.is_tolerated(node))
            {
                RunStatus::Failed
            } else {
                RunStatus::Completed
            };
            let rejection = self
                .open_rejections()
                .first()
                .filter(|_| status == RunStatus::Completed)
                .map(|&node| format!("`{}` was rejected, so what follows it did not run", self.node(node).plan.id));
            (status, self.overspend().or(rejection))
        } else if !self.busy.is_empty() {
            (RunStatus::Running, None)
        } else if let Some(&node) = self.held.first() {
            let id = &self.node(node).plan.id;
            let reason = match &self.node(node).phase {
                Phase::Held { reason: Some(reason) } => format!("in `{id}`, {reason}"),
                _ => format!("`{id}` was in flight when binexd stopped, and has `on_interrupt: hold`"),
            };
            (RunStatus::Interrupted, Some(reason))
        } else {
            (RunStatus::Waiting, None)
        }
    }

    pub(super) fn enqueue(&mut self, node: NodeIndex) {
        self.busy.insert(node);
        self.queue.push(node);
    }

    pub(super) fn set_aside(&mut self, node: NodeIndex) {
        self.busy.remove(&node);
        if self.queue.release(node) {
            self.effects.push(Effect::Dismiss(node));
        }
    }

    pub(super) fn fail(&mut self, node: NodeIndex, failure: Failure) {
        self.end(node, Ending::Failed { failure: failure.hidden(&self.secrets), discarded: Vec::new() });
    }

    /// A run with thousands of workers may have as many reasons to warn, of which the first are enough.
    pub(super) fn warn(&mut self, warning: String) {
        const MAX_WARNINGS: usize = 100;
        let (warnings, warning) = (&self.ledger.state.warnings, self.secrets.hide(&warning));
        if warnings.len() < MAX_WARNINGS && !warnings.contains(&warning) {
            self.record(Change::Warned(warning));
        }
    }

    pub(super) fn warn_about(&mut self, node: NodeIndex, warning: &str) {
        self.warn(format!("`{}`: {warning}", self.node(node).plan.id));
    }

    pub(super) fn end(&mut self, node: NodeIndex, ending: Ending) {
        let (failed, parent) =
            (matches!(ending, Ending::Failed { .. }), self.node(node).plan.item.map(|(parent, _)| parent));
        self.set_aside(node);
        self.record(Change::NodeEnded { node, ending });
        self.track_rejections(node);
        let on_item_failure = self.spec(node).fan_out.as_ref().map(|fan_out| fan_out.on_failure);
        if failed && (parent.is_none() || on_item_failure == Some(OnItemFailure::FailFast)) {
            if let Some(parent) = parent {
                self.cancel_workers(parent);
            }
            return self.block_descendants(node);
        }
        if self.splits(node) && !self.node(node).outputs().is_empty() {
            self.add_workers(node);
        }
        for &dependent in &self.dependents[node] {
            self.unended_dependencies[dependent] -= 1;
            if self.unended_dependencies[dependent] == 0 {
                self.unblocked.push_back(dependent);
            }
        }
    }

    fn block_descendants(&mut self, failed: NodeIndex) {
        let mut to_block = VecDeque::from(self.dependents[failed].clone());
        while let Some(node) = to_block.pop_front() {
            if self.node(node).phase == Phase::Pending {
                self.record(Change::NodeEnded { node, ending: Ending::Blocked(failed) });
                to_block.extend(&self.dependents[node]);
            }
        }
    }

    /// What the workflow says of a node. A worker is described by its `foreach` node.
    pub(super) fn spec(&self, node: NodeIndex) -> &Node {
        &self.workflow.nodes[self.node(node).plan.item.map_or(node, |(parent, _)| parent)]
    }

    pub(super) fn node(&self, node: NodeIndex) -> &NodeState {
        &self.ledger.state.nodes[node]
    }

    pub(super) fn record(&mut self, change: Change) {
        self.ledger.record(self.now, change);
    }
}
