//! The sum of a run's events.
//!
//! `RunState::apply` is the only code that changes a run's state. The engine calls it as it decides, and recovery and
//! every reader call it on the stored log. So a run looks the same after a restart as it did before.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use super::{
    Answer, Answerer, Artifact, ArtifactId, AttemptEnd, ByNode, Change, Continuation, Cost, Ending, Event, NodeIndex,
    NodeRole, NodeState, Note, Payload, Phase, PlannedNode, Progress, Question, Repeats, RunId, RunStatus, Skip,
    SpecIndex, StoredFailure, StoredOutput, Timestamp,
};
use crate::secrets::{Hidden, SealedText};

/// A run's artifacts, each with the node that produced it.
pub(crate) type Artifacts<'a> = HashMap<ArtifactId, (&'a NodeState, &'a Artifact)>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct RunState {
    pub(crate) id: RunId,
    pub(crate) progress: Progress,
    pub(crate) nodes: ByNode<NodeState>,
    /// Every question so far. A question's position is its number.
    pub(crate) questions: Vec<AskedQuestion>,
    pub(crate) costs: Vec<BilledCall>,
    pub(crate) warnings: Vec<Hidden>,
    pub(crate) artifact_count: u32,
    pub(crate) event_count: u64,
    /// Whether the run comes from a backup, and waits to be resumed.
    pub(crate) is_restored: bool,
    /// For a run that has ended: the rejected nodes that no other has dealt with.
    pub(crate) open_rejections: Vec<NodeIndex>,
    /// Whether the run has been cancelled, and only its nodes with `run: always` go on.
    pub(crate) is_cancelling: bool,
    /// The signal that each `wait://event` node has got in its present pass.
    pub(crate) signals: HashMap<NodeIndex, Payload>,
    /// What `${previous.…}` reads.
    pub(crate) previous: HashMap<NodeIndex, Vec<StoredOutput>>,
    /// The nodes that are `Phase::Held`, in the order in which they were held, so that no step has to search for them.
    held: VecDeque<NodeIndex>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct AskedQuestion {
    pub(crate) node: NodeIndex,
    /// The number of the attempt that asked.
    pub(crate) attempt: usize,
    pub(crate) question: Question,
    pub(crate) answer: Option<GivenAnswer>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct GivenAnswer {
    pub(crate) at: Timestamp,
    pub(crate) answer: Answer<SealedText>,
    pub(crate) by: Answerer,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct BilledCall {
    pub(crate) node: NodeIndex,
    pub(crate) at: Timestamp,
    pub(crate) cost: Cost,
    /// The number of the node's call that it is for.
    pub(crate) call: Option<u32>,
    /// Whether only a framework's report tells of that call.
    pub(crate) is_unseen: bool,
}

impl RunState {
    pub(crate) fn new(id: RunId) -> Self {
        Self {
            id,
            progress: Progress::default(),
            nodes: ByNode::new(),
            questions: Vec::new(),
            costs: Vec::new(),
            warnings: Vec::new(),
            artifact_count: 0,
            event_count: 0,
            is_restored: false,
            open_rejections: Vec::new(),
            is_cancelling: false,
            signals: HashMap::new(),
            previous: HashMap::new(),
            held: VecDeque::new(),
        }
    }

    pub(crate) fn apply(&mut self, Event(at, change): Event) {
        self.event_count += 1;
        match change {
            Change::Planned(plans) => self.add_nodes(plans),
            Change::AttemptStarted { node, inputs, feedback_count } => {
                self.nodes[node].start_attempt(at, inputs).feedback_count = feedback_count;
                self.nodes[node].adopt_conversation();
            }
            Change::Noted { node, note } => self.add_note(node, at, note),
            Change::AttemptFailed { node, failure, discarded } => self.back_off(node, at, failure, discarded),
            Change::AttemptPaused { node, until, failure } => {
                self.nodes[node].end_attempt(at, AttemptEnd::Paused { until });
                self.nodes[node].phase = Phase::Paused { until, failure };
            }
            Change::AttemptInterrupted { node, held, reason } => self.interrupt(node, at, held, reason),
            Change::Released { node } => self.release(node),
            Change::Asked { node, question } => self.ask(node, question),
            Change::Answered { node, answer, by } => self.answer(node, GivenAnswer { at, answer, by }),
            Change::QuestionWithdrawn { node } => {
                self.nodes[node].carry_on();
                self.progress.open_questions -= 1;
            }
            Change::WaitBegan { node, until } => self.nodes[node].phase = Phase::Waiting { until },
            Change::WaitEnded { node } => {
                self.nodes[node].carry_on();
                self.nodes[node].has_waited = true;
            }
            Change::Signalled { node, data } => drop(self.signals.insert(node, data)),
            Change::Previous { node, outputs } => drop(self.previous.insert(node, outputs)),
            Change::CancelRequested => self.is_cancelling = true,
            Change::NodeEnded { node, ending } => self.end_node(node, at, ending),
            Change::Reused { node, from, inputs, notes, ending } => {
                self.nodes[node].reused_from = Some(from);
                self.nodes[node].start_attempt(at, inputs).notes = notes;
                self.nodes[node].call_count = self.nodes[node].calls().count() as u32;
                self.end_node(node, at, ending);
            }
            Change::Repeated { by, nodes, targets } => self.repeat(by, &nodes, &targets),
            Change::LoopResumed { node, pass, repeats, feedback } => {
                let node = &mut self.nodes[node];
                node.pass = pass;
                node.repeats = repeats;
                node.feedback = feedback;
            }
            Change::Continued { node, checkpoints } => self.nodes[node].inherited_checkpoints = checkpoints,
            Change::Restored => self.is_restored = true,
            Change::ResumedAfterRestore => self.is_restored = false,
            Change::EndedOnRejection(nodes) => self.open_rejections = nodes,
            Change::CarriedOver(spend) => self.progress.spend = spend,
            Change::SpentBefore { node, spend } => self.nodes[node].spent_before = spend,
            Change::Warned(warning) => self.warnings.push(warning),
            Change::StatusChanged { status, reason } => self.set_status(at, status, reason),
        }
    }

    fn add_nodes(&mut self, plans: Vec<PlannedNode>) {
        self.nodes.reserve_exact(plans.len());
        for plan in plans {
            let role = plan.role.clone();
            let index = self.nodes.push_and_get_key(NodeState::new(plan));
            if let NodeRole::Worker { splitter, item } = role {
                self.add_worker(splitter, item, index);
            }
        }
        self.progress.total = self.nodes.len() as u32;
    }

    /// The workers of one pass are planned together and in order, so they are a range of the run's nodes.
    fn add_worker(&mut self, splitter: NodeIndex, item: usize, worker: NodeIndex) {
        if item == 0 {
            self.nodes[splitter].workers.start = worker;
        }
        self.nodes[splitter].workers.end = self.nodes.next_key();
        if let Some(gatherer) = self.nodes[splitter].plan.gatherer_of_splitter() {
            self.nodes[gatherer].plan.after.push(worker);
        }
    }

    fn add_note(&mut self, index: NodeIndex, at: Timestamp, note: Note) {
        let node = &mut self.nodes[index];
        if let Note::Cost(cost) = note {
            node.spend.add(&cost);
            node.costs.push(self.costs.len());
            self.progress.spend.add(&cost);
            self.costs.push(BilledCall { node: index, at, cost, call: None, is_unseen: false });
            return;
        }
        let Some(attempt) = node.attempts.last_mut() else { return };
        if let Note::Call(call) = &note {
            node.call_count += 1;
            let is_its_cost = |billed: &BilledCall| billed.call.is_none() && Some(&billed.cost) == call.cost.as_ref();
            if call.cost.is_some()
                && let Some(&position) = node.costs.iter().rfind(|&&position| is_its_cost(&self.costs[position]))
            {
                self.costs[position].call = Some(node.call_count);
                self.costs[position].is_unseen = call.exchange.is_none();
            }
        }
        attempt.notes.push(note);
    }

    fn back_off(&mut self, index: NodeIndex, at: Timestamp, failure: StoredFailure, discarded: Vec<Artifact>) {
        let node = &mut self.nodes[index];
        node.end_attempt(at, AttemptEnd::Failed(failure.clone()));
        node.phase = Phase::Backoff { failure };
        self.artifact_count += discarded.len() as u32;
        if !discarded.is_empty()
            && let Some(attempt) = node.attempts.last_mut()
        {
            // The next attempt is shown this refused output, in place of any earlier one, and starts from the beginning.
            node.feedback.retain(|&(producer, _)| producer != index);
            node.feedback.splice(..0, discarded.iter().map(|artifact| (index, artifact.clone())));
            node.inherited_checkpoints.retain(Note::is_on_tape);
            attempt.superseded = discarded;
        }
    }

    fn interrupt(&mut self, node: NodeIndex, at: Timestamp, is_held: bool, reason: Option<Hidden>) {
        self.nodes[node].end_attempt(at, AttemptEnd::Interrupted { was_released: false });
        if is_held {
            self.nodes[node].phase = Phase::Held { reason };
            self.held.push_back(node);
        } else {
            self.nodes[node].phase = Phase::Pending;
        }
    }

    fn release(&mut self, index: NodeIndex) {
        self.remove_from_held(index);
        let node = &mut self.nodes[index];
        node.phase = Phase::Pending;
        if let Some(attempt) = node.attempts.last_mut()
            && let Some((_, end)) = &mut attempt.end
        {
            *end = AttemptEnd::Interrupted { was_released: true };
        }
    }

    fn remove_from_held(&mut self, node: NodeIndex) {
        if matches!(self.nodes[node].phase, Phase::Held { .. })
            && let Some(position) = self.held.iter().position(|&held| held == node)
        {
            self.held.remove(position);
        }
    }

    fn ask(&mut self, index: NodeIndex, question: Question) {
        let number = self.questions.len();
        let node = &mut self.nodes[index];
        node.phase = Phase::Asking { question: number };
        node.last_question = Some(number);
        self.questions.push(AskedQuestion { node: index, attempt: node.attempts.len(), question, answer: None });
        self.progress.open_questions += 1;
    }

    fn answer(&mut self, node: NodeIndex, answer: GivenAnswer) {
        if let Phase::Asking { question } = self.nodes[node].phase {
            let asked = &mut self.questions[question];
            asked.answer = Some(answer);
            self.nodes[node].has_passed_breakpoint |= asked.question.continuation == Some(Continuation::Breakpoint);
            self.nodes[node].carry_on();
            self.progress.open_questions -= 1;
        }
    }

    fn end_node(&mut self, index: NodeIndex, at: Timestamp, ending: Ending) {
        self.remove_from_held(index);
        let node = &mut self.nodes[index];
        if node.is_asking() {
            self.progress.open_questions -= 1;
        }
        *count_of(&mut self.progress, &ending) += 1;
        let end = match &ending {
            Ending::Completed(_) | Ending::Skipped(Skip::Inside) => AttemptEnd::Completed,
            Ending::Failed { failure, .. } => AttemptEnd::Failed(failure.clone()),
            Ending::Skipped(_) | Ending::Blocked(_) | Ending::Cancelled => AttemptEnd::Cancelled,
        };
        node.end_attempt(at, end);
        node.phase = Phase::Ended { at, ending };
        self.artifact_count += node.artifacts().len() as u32;
    }

    fn repeat(&mut self, closer: NodeIndex, body: &[NodeIndex], targets: &[NodeIndex]) {
        let feedback = self.feedback_of_loop(closer, targets);
        for &index in body {
            self.signals.remove(&index);
            let node = &mut self.nodes[index];
            node.has_waited = false;
            node.has_passed_breakpoint = false;
            let artifacts = node.artifacts().to_vec();
            if let Some(attempt) = node.attempts.last_mut()
                && attempt.pass == node.pass
            {
                attempt.superseded.extend(artifacts);
            }
            if let Some(ending) = node.ending() {
                *count_of(&mut self.progress, ending) -= 1;
            }
            node.phase = Phase::Pending;
            node.reused_from = None;
            node.workers = Range::default();
            node.inherited_checkpoints.clear();
            node.pass += 1;
            node.repeats = match node.repeats {
                Repeats::Count(count) if index == closer => Repeats::Count(count + 1),
                Repeats::Count(_) | Repeats::Off => Repeats::Count(0),
            };
            node.feedback = if targets.contains(&index) { feedback.clone() } else { Vec::new() };
        }
    }

    /// What a loop's targets get for their next pass: their own last output, and then the verdict of the node that sent
    /// them back. The verdict is that node's `feedback` artifacts, or all its output if it has none.
    fn feedback_of_loop(&self, closer: NodeIndex, targets: &[NodeIndex]) -> Vec<(NodeIndex, Artifact)> {
        let is_feedback = |artifact: &Artifact| artifact.output.kind == "feedback";
        let has_feedback = self.nodes[closer].outputs().iter().any(is_feedback);
        let is_verdict = |artifact: &Artifact| !has_feedback || is_feedback(artifact);
        let mut feedback = Vec::new();
        for &target in targets {
            for artifact in self.nodes[target].outputs() {
                if target != closer || !is_verdict(artifact) {
                    feedback.push((target, artifact.clone()));
                }
            }
        }
        for artifact in self.nodes[closer].outputs() {
            if is_verdict(artifact) {
                feedback.push((closer, artifact.clone()));
            }
        }
        feedback
    }

    fn set_status(&mut self, at: Timestamp, status: RunStatus, reason: Option<Hidden>) {
        self.progress.status = status;
        self.progress.reason = reason;
        self.progress.ended_at = if status.is_final() { Some(at) } else { None };
    }
}

fn count_of<'a>(progress: &'a mut Progress, ending: &Ending) -> &'a mut u32 {
    match ending {
        Ending::Completed(_) => &mut progress.completed,
        Ending::Failed { .. } => &mut progress.failed,
        Ending::Skipped(_) => &mut progress.skipped,
        Ending::Blocked(_) => &mut progress.blocked,
        Ending::Cancelled => &mut progress.cancelled,
    }
}

/// Questions about a run.
impl RunState {
    /// The specification that describes a node. A worker is described by that of its splitter.
    pub(crate) fn spec_of(&self, node: NodeIndex) -> SpecIndex {
        let described = self.nodes[node].plan.splitter_of_worker().unwrap_or(node);
        SpecIndex::from(usize::from(described))
    }

    pub(crate) fn node_named(&self, id: &str) -> Option<NodeIndex> {
        self.nodes.position(|node| node.plan.id == id)
    }

    /// For a recorded command: what was piped into it.
    pub(crate) fn piped_input(&self) -> Option<&Payload> {
        let mut notes = self.nodes.iter().flat_map(|node| &node.attempts).flat_map(|attempt| &attempt.notes);
        notes.find_map(|note| if let Note::Stdin(piped) = note { Some(piped) } else { None })
    }

    /// For a worker: the node that gathers its result.
    pub(crate) fn gatherer_of(&self, worker: &NodeState) -> Option<NodeIndex> {
        self.nodes[worker.plan.splitter_of_worker()?].plan.gatherer_of_splitter()
    }

    /// Whether a node is a worker whose `foreach` has gone on without it, should it have failed.
    pub(crate) fn is_tolerated(&self, node: &NodeState) -> bool {
        let Some(gatherer) = self.gatherer_of(node) else { return false };
        !matches!(self.nodes[gatherer].ending(), Some(Ending::Blocked(_) | Ending::Failed { .. }))
    }

    pub(crate) fn held_nodes(&self) -> impl Iterator<Item = NodeIndex> {
        self.held.iter().copied()
    }

    /// The node that makes the workflow's `output`, if it has one.
    pub(crate) fn output_node(&self) -> Option<&NodeState> {
        self.nodes.iter().rfind(|node| !node.plan.is_worker()).filter(|last| last.plan.is_output())
    }

    /// The nodes that give the run its result: that of its `output`, or else those that no other depends on. A handler of
    /// failures gives none, and hides none.
    pub(crate) fn terminal_nodes(&self) -> impl Iterator<Item = &NodeState> {
        let names_output = self.output_node().is_some();
        let has_work = self.nodes.iter().any(|node| !node.plan.run.is_handler());
        let counts = move |node: &NodeState| !has_work || !node.plan.run.is_handler();
        let mut has_dependents = ByNode::from(vec![false; self.nodes.len()]);
        for &dependency in self.nodes.iter().filter(|node| counts(node)).flat_map(|node| &node.plan.after) {
            has_dependents[dependency] = true;
        }
        let is_terminal = move |&(index, node): &(NodeIndex, &NodeState)| {
            if names_output { node.plan.is_output() } else { counts(node) && !has_dependents[index] }
        };
        self.nodes.iter_enumerated().filter(is_terminal).map(|(_, node)| node)
    }

    /// Whether a signal for this node would come too late, or a second time.
    pub(crate) fn ignores_signal(&self, node: NodeIndex) -> bool {
        self.signals.contains_key(&node) || self.nodes[node].has_waited || self.nodes[node].has_ended()
    }

    /// The first node whose failure fails the run.
    pub(crate) fn first_failure(&self) -> Option<(&NodeState, &StoredFailure)> {
        let failed = self.nodes.iter().filter(|node| node.has_ended() && !self.is_tolerated(node));
        failed.filter_map(|node| Some((node, node.failure()?))).min_by_key(|(node, _)| node.ended_at())
    }

    /// Every node, each after all that it depends on, and otherwise in file order.
    pub(crate) fn dependency_order(&self) -> Vec<NodeIndex> {
        enum Step {
            VisitDependencies(NodeIndex),
            Emit(NodeIndex),
        }
        let mut order = Vec::new();
        let mut is_visited = ByNode::from(vec![false; self.nodes.len()]);
        let mut stack: Vec<_> = self.nodes.keys().rev().map(Step::VisitDependencies).collect();
        while let Some(step) = stack.pop() {
            match step {
                Step::Emit(node) => order.push(node),
                Step::VisitDependencies(node) if is_visited[node] => {}
                Step::VisitDependencies(node) => {
                    is_visited[node] = true;
                    stack.push(Step::Emit(node));
                    stack.extend(self.nodes[node].plan.after.iter().rev().copied().map(Step::VisitDependencies));
                }
            }
        }
        order
    }

    pub(crate) fn artifacts(&self) -> Artifacts<'_> {
        let mut artifacts = HashMap::new();
        for node in &self.nodes {
            for artifact in node.all_artifacts() {
                artifacts.insert(artifact.id, (node, artifact));
            }
        }
        artifacts
    }

    /// The other runs without which this one could not be read whole.
    pub(crate) fn related_runs(&self) -> Vec<RunId> {
        let mut runs = Vec::new();
        for node in &self.nodes {
            let notes = node.attempts.iter().flat_map(|attempt| &attempt.notes).chain(&node.inherited_checkpoints);
            runs.extend(notes.filter_map(Note::other_run));
            runs.extend(node.reused_from);
        }
        runs
    }

    pub(crate) fn is_open(&self, question: usize) -> bool {
        self.nodes[self.questions[question].node].phase == Phase::Asking { question }
    }

    /// The numbers of the questions that wait for an answer, oldest first.
    pub(crate) fn open_questions(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.questions.len()).filter(|&question| self.is_open(question))
    }

    pub(crate) fn question_id(&self, question: usize) -> String {
        self.id.part("q", question)
    }
}
