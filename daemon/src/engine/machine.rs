//! Which node runs next, and when a run is over.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use super::queue::Queue;
use super::{Effect, Input, Ledger, SharedSlots};
use crate::model::{
    Answer, Answerer, AttemptEnd, Change, Definition, Ending, Json, NodeIndex, NodeState, Payload, Phase, PlannedNode,
    RunId, RunState, RunStatus, Skip, Timestamp,
};
use crate::workflow::{Node, Workflow};

pub(crate) struct Machine {
    pub(super) workflow: Arc<Workflow>,
    pub(super) ledger: Ledger,
    pub(super) effects: Vec<Effect>,
    pub(super) queue: Queue,
    pub(super) now: Timestamp,
    pub(super) scripted: (BTreeMap<String, Answer>, Answerer),
    /// What each started node with a budget may spend.
    pub(super) allowances: HashMap<NodeIndex, f64>,
    /// Nodes that will move on without a person.
    pub(super) busy: HashSet<NodeIndex>,
    pub(super) draining: bool,
    pub(super) dependents: Vec<Vec<NodeIndex>>,
    pub(super) unended_dependencies: Vec<usize>,
    /// Nodes whose dependencies have all ended, and whose own fate is still to be decided.
    pub(super) unblocked: VecDeque<NodeIndex>,
    held: Vec<NodeIndex>,
}

impl Machine {
    /// The starting state of a new run. `describe` gives a node's agent, without secrets, and its fingerprints.
    pub(crate) fn plan(
        id: RunId,
        workflow: &Workflow,
        mut describe: impl FnMut(&Node) -> (String, Definition),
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
                budget: node.budget,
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
        ledger: Ledger,
        scripted: (BTreeMap<String, Answer>, Answerer),
        now: Timestamp,
    ) -> Self {
        let count = ledger.state.nodes.len();
        let mut machine = Self {
            queue: Queue::new(&workflow),
            workflow,
            ledger,
            effects: Vec::new(),
            now,
            scripted,
            allowances: HashMap::new(),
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
        (0..count).for_each(|node| machine.take_up(node));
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
                self.record(Change::AttemptInterrupted { node, held: spec.hold_on_interrupt && !self.splits(node) });
                self.take_up(node);
            }
            Phase::Backoff => match self.refuse_retry(node) {
                Some(failure) => self.end(node, Ending::Failed { failure, discarded: Vec::new() }),
                None => self.enqueue(node),
            },
            Phase::Asking => self.watch_answer_deadline(node),
            Phase::Held => self.held.push(node),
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
                Ok(contents) => self.judge(node, &contents),
                Err(failure) => self.end(node, Ending::Failed { failure, discarded: Vec::new() }),
            },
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
        let last_end = self.node(node).attempts.last().and_then(|attempt| attempt.end.as_ref());
        let was_lost = matches!(last_end, Some((_, AttemptEnd::Interrupted))) && self.node(node).ending().is_none();
        if self.node(node).phase == Phase::Held {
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
            } else if let Some(node) = self.queue.admit(shared) {
                self.execute(node);
            } else {
                break;
            }
        }
        let (status, reason) = self.status();
        self.ledger.set_status(now, status, reason);
    }

    fn status(&self) -> (RunStatus, Option<String>) {
        let state = &self.ledger.state;
        if state.progress.unfinished() == 0 {
            let status = if state.nodes.iter().any(Self::was_turned_away) {
                RunStatus::OverBudget
            } else if state.progress.failed > 0
                && state.nodes.iter().any(|node| node.failure().is_some() && !state.is_tolerated(node))
            {
                RunStatus::Failed
            } else {
                RunStatus::Completed
            };
            (status, self.overspend())
        } else if !self.busy.is_empty() {
            (RunStatus::Running, None)
        } else if let Some(&node) = self.held.first() {
            let id = &self.node(node).plan.id;
            let reason = format!("`{id}` was in flight when binexd stopped, and has `on_interrupt: hold`");
            (RunStatus::Interrupted, Some(reason))
        } else {
            (RunStatus::Waiting, None)
        }
    }

    fn consider(&mut self, node: NodeIndex) {
        if self.node(node).phase != Phase::Pending || self.unended_dependencies[node] > 0 {
            return;
        }
        let (spec, state) = (self.spec(node), self.node(node));
        if state.plan.item.is_some() || spec.runs_when_called && !state.feedback.is_empty() {
            return self.enqueue(node);
        }
        let is_skipped = |&dependency: &NodeIndex| matches!(self.node(dependency).ending(), Some(Ending::Skipped(_)));
        // A later step's `when` is the pattern's own, and must not let it past the `when` of the whole.
        let is_later_step = spec.pattern.as_ref().is_some_and(|(_, steps)| spec.after.first() == Some(&steps.start));
        if (spec.when.is_none() || is_later_step) && !spec.gates().is_empty() && spec.gates().iter().all(is_skipped) {
            return self.end(node, Ending::Skipped(Skip::DependenciesSkipped));
        }
        let subjects = spec.when.as_ref().map(|condition| self.subjects_of(condition)).unwrap_or_default();
        let at_hand = subjects.iter().map(|subject| match subject {
            Some(Payload::Blob { .. }) => None,
            Some(Payload::Inline(content)) => Some(Some(content.clone())),
            None => Some(None),
        });
        match at_hand.collect::<Option<Vec<_>>>() {
            Some(contents) => self.judge(node, &contents),
            None => {
                self.busy.insert(node);
                self.effects.push(Effect::Fetch(node, subjects));
            }
        }
    }

    fn judge(&mut self, node: NodeIndex, subjects: &[Option<Json>]) {
        if self.spec(node).when.as_ref().is_none_or(|condition| condition.holds(subjects)) {
            self.enqueue(node);
        } else {
            self.end(node, Ending::Skipped(Skip::ConditionFalse));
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

    pub(super) fn end(&mut self, node: NodeIndex, ending: Ending) {
        let (failed, parent) =
            (matches!(ending, Ending::Failed { .. }), self.node(node).plan.item.map(|(parent, _)| parent));
        self.set_aside(node);
        self.record(Change::NodeEnded { node, ending });
        if failed && (parent.is_none() || self.spec(node).fan_out.as_ref().is_some_and(|fan_out| fan_out.fails_fast)) {
            parent.into_iter().for_each(|parent| self.cancel_workers(parent));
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
