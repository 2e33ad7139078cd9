//! The sum of a run's events. The engine, recovery and every reader build it with the same `apply`.

use std::collections::HashMap;
use std::time::Duration;

use super::{
    Answer, Answerer, Artifact, ArtifactId, Change, Cost, Ending, Event, Failure, NodeIndex, Note, PlannedNode,
    Progress, Question, RunId, Spend, Timestamp,
};

/// A run's artifacts, each with the node that produced it.
pub(crate) type Artifacts<'a> = HashMap<ArtifactId, (&'a NodeState, &'a Artifact)>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct RunState {
    pub(crate) id: RunId,
    pub(crate) progress: Progress,
    pub(crate) nodes: Vec<NodeState>,
    /// Every question so far. A question's position is its number.
    pub(crate) questions: Vec<Asked>,
    pub(crate) costs: Vec<(NodeIndex, Timestamp, Cost)>,
    pub(crate) warnings: Vec<String>,
    pub(crate) artifact_count: u32,
    pub(crate) event_count: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct NodeState {
    pub(crate) plan: PlannedNode,
    pub(crate) phase: Phase,
    pub(crate) attempts: Vec<Attempt>,
    pub(crate) spend: Spend,
    /// The number of its latest question.
    pub(crate) question: Option<usize>,
    pub(crate) ended_at: Option<Timestamp>,
    /// Its places in the run's `costs`.
    pub(crate) costs: Vec<usize>,
    pub(crate) reused_from: Option<RunId>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Phase {
    Pending,
    Running,
    Backoff,
    Asking,
    /// Interrupted, and not to run again until a person resumes the run.
    Held,
    Ended(Ending),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Attempt {
    pub(crate) started_at: Timestamp,
    pub(crate) inputs: Vec<ArtifactId>,
    /// All but its costs, which the run keeps.
    pub(crate) notes: Vec<Note>,
    pub(crate) end: Option<(Timestamp, AttemptEnd)>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum AttemptEnd {
    Completed,
    Failed(Failure),
    Interrupted,
    Cancelled,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Asked {
    pub(crate) node: NodeIndex,
    /// The number of the attempt that asked.
    pub(crate) attempt: usize,
    pub(crate) question: Question,
    pub(crate) answer: Option<(Timestamp, Answer, Answerer)>,
}

impl RunState {
    pub(crate) fn new(id: RunId) -> Self {
        Self {
            id,
            progress: Progress::default(),
            nodes: Vec::new(),
            questions: Vec::new(),
            costs: Vec::new(),
            warnings: Vec::new(),
            artifact_count: 0,
            event_count: 0,
        }
    }

    pub(crate) fn apply(&mut self, Event(at, change): Event) {
        self.event_count += 1;
        match change {
            Change::Planned(plans) => {
                self.nodes.extend(plans.into_iter().map(NodeState::new));
                self.progress.total = self.nodes.len() as u32;
            }
            Change::AttemptStarted { node, inputs } => {
                let node = &mut self.nodes[node];
                node.phase = Phase::Running;
                node.attempts.reserve_exact(1);
                node.attempts.push(Attempt { started_at: at, inputs, notes: Vec::new(), end: None });
            }
            Change::Noted { node, note: Note::Cost(cost) } => {
                self.nodes[node].spend.add(&cost);
                self.progress.spend.add(&cost);
                self.nodes[node].costs.push(self.costs.len());
                self.costs.push((node, at, cost));
            }
            Change::Noted { node, note } => {
                if let Some(attempt) = self.nodes[node].attempts.last_mut() {
                    attempt.notes.push(note);
                }
            }
            Change::AttemptFailed { node, failure } => {
                self.nodes[node].end_attempt(at, AttemptEnd::Failed(failure));
                self.nodes[node].phase = Phase::Backoff;
            }
            Change::AttemptInterrupted { node, held } => {
                self.nodes[node].end_attempt(at, AttemptEnd::Interrupted);
                self.nodes[node].phase = if held { Phase::Held } else { Phase::Pending };
            }
            Change::Released { node } => self.nodes[node].phase = Phase::Pending,
            Change::Asked { node, question } => {
                self.nodes[node].phase = Phase::Asking;
                self.nodes[node].question = Some(self.questions.len());
                self.questions.push(Asked { node, attempt: self.nodes[node].attempts.len(), question, answer: None });
                self.progress.open_questions += 1;
            }
            Change::Answered { node, answer, by } => {
                if let Some(number) = self.nodes[node].question {
                    self.questions[number].answer = Some((at, answer, by));
                    self.nodes[node].phase = Phase::Running;
                    self.progress.open_questions -= 1;
                }
            }
            Change::NodeEnded { node, ending } => self.end_node(node, at, ending),
            Change::Reused { node, from, inputs, notes, ending } => {
                self.nodes[node].reused_from = Some(from);
                self.nodes[node].attempts.push(Attempt { started_at: at, inputs, notes, end: None });
                self.end_node(node, at, ending);
            }
            Change::CarriedOver(spend) => self.progress.spend = spend,
            Change::Warned(warning) => self.warnings.push(warning),
            Change::StatusChanged { status, reason } => {
                self.progress.status = status;
                self.progress.reason = reason;
                self.progress.ended_at = status.is_final().then_some(at);
            }
        }
    }

    fn end_node(&mut self, node: NodeIndex, at: Timestamp, ending: Ending) {
        let (progress, node) = (&mut self.progress, &mut self.nodes[node]);
        if node.phase == Phase::Asking {
            progress.open_questions -= 1;
        }
        let (count, end) = match &ending {
            Ending::Completed(_) => (&mut progress.completed, AttemptEnd::Completed),
            Ending::Failed { failure, .. } => (&mut progress.failed, AttemptEnd::Failed(failure.clone())),
            Ending::Skipped(_) => (&mut progress.skipped, AttemptEnd::Cancelled),
            Ending::Blocked(_) => (&mut progress.blocked, AttemptEnd::Cancelled),
            Ending::Cancelled => (&mut progress.cancelled, AttemptEnd::Cancelled),
        };
        *count += 1;
        node.end_attempt(at, end);
        node.phase = Phase::Ended(ending);
        node.ended_at = Some(at);
        self.artifact_count += node.artifacts().len() as u32;
    }

    pub(crate) fn node_named(&self, id: &str) -> Option<NodeIndex> {
        self.nodes.iter().position(|node| node.plan.id == id)
    }

    pub(crate) fn artifacts(&self) -> Artifacts<'_> {
        let nodes = self.nodes.iter();
        nodes.flat_map(|node| node.artifacts().iter().map(move |artifact| (artifact.id, (node, artifact)))).collect()
    }

    pub(crate) fn is_open(&self, question: usize) -> bool {
        let node = &self.nodes[self.questions[question].node];
        node.phase == Phase::Asking && node.question == Some(question)
    }

    pub(crate) fn question_id(&self, question: usize) -> String {
        self.id.part("q", question)
    }

    /// The nodes that no other depends on.
    pub(crate) fn terminal_nodes(&self) -> impl Iterator<Item = &NodeState> {
        let mut has_dependents = vec![false; self.nodes.len()];
        for &dependency in self.nodes.iter().flat_map(|node| &node.plan.after) {
            has_dependents[dependency] = true;
        }
        self.nodes.iter().zip(has_dependents).filter_map(|(node, has_dependents)| (!has_dependents).then_some(node))
    }
}

impl NodeState {
    fn new(plan: PlannedNode) -> Self {
        Self {
            plan,
            phase: Phase::Pending,
            attempts: Vec::new(),
            spend: Spend::default(),
            question: None,
            ended_at: None,
            costs: Vec::new(),
            reused_from: None,
        }
    }

    fn end_attempt(&mut self, at: Timestamp, end: AttemptEnd) {
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.end.get_or_insert((at, end));
        }
    }

    pub(crate) fn ending(&self) -> Option<&Ending> {
        match &self.phase {
            Phase::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    /// What its dependents receive.
    pub(crate) fn outputs(&self) -> &[Artifact] {
        match self.ending() {
            Some(Ending::Completed(outputs)) => outputs,
            _ => &[],
        }
    }

    /// All that it produced, refused output included.
    pub(crate) fn artifacts(&self) -> &[Artifact] {
        match self.ending() {
            Some(Ending::Failed { discarded, .. }) => discarded,
            _ => self.outputs(),
        }
    }

    /// Why it failed, or why it is about to be tried again.
    pub(crate) fn failure(&self) -> Option<&Failure> {
        match &self.phase {
            Phase::Ended(Ending::Failed { failure, .. }) => Some(failure),
            Phase::Backoff => self.attempts.last()?.failure(),
            _ => None,
        }
    }

    pub(crate) fn failed_attempts(&self) -> u32 {
        self.attempts.iter().filter_map(Attempt::failure).count() as u32
    }

    /// The time spent in attempts. Queueing and backoff are not latency.
    pub(crate) fn latency(&self) -> Duration {
        self.attempts.iter().map(Attempt::latency).sum()
    }
}

impl Attempt {
    pub(crate) fn failure(&self) -> Option<&Failure> {
        match &self.end {
            Some((_, AttemptEnd::Failed(failure))) => Some(failure),
            _ => None,
        }
    }

    pub(crate) fn latency(&self) -> Duration {
        match &self.end {
            // When an interrupted attempt really stopped is unknown.
            None | Some((_, AttemptEnd::Interrupted)) => Duration::ZERO,
            Some((ended_at, _)) => ended_at.since(self.started_at),
        }
    }
}

/// Every node, each after all that it depends on, and otherwise in file order.
pub(crate) fn dependency_order(state: &RunState) -> Vec<NodeIndex> {
    let (mut order, mut is_reached) = (Vec::new(), vec![false; state.nodes.len()]);
    let mut stack: Vec<_> = (0..state.nodes.len()).rev().map(|node| (node, false)).collect();
    while let Some((node, is_ready)) = stack.pop() {
        if is_ready {
            order.push(node);
        } else if !std::mem::replace(&mut is_reached[node], true) {
            stack.push((node, true));
            stack.extend(state.nodes[node].plan.after.iter().rev().map(|&dependency| (dependency, false)));
        }
    }
    order
}
