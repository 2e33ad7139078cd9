//! The sum of a run's events. The engine, recovery and every reader build it with the same `apply`.

use std::collections::HashMap;
use std::time::Duration;

use super::{
    Answer, Answerer, Artifact, ArtifactId, Change, Cost, Ending, Event, NodeIndex, Note, PlannedNode, Progress,
    Question, RunId, Skip, Spend, StoredFailure, Timestamp,
};
use crate::secrets::{Hidden, SealedText};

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
    pub(crate) warnings: Vec<Hidden>,
    pub(crate) artifact_count: u32,
    pub(crate) event_count: u64,
    /// Whether it comes from a backup, and waits to be resumed.
    pub(crate) is_restored: bool,
    pub(crate) open_rejections: Vec<NodeIndex>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct NodeState {
    pub(crate) plan: PlannedNode,
    pub(crate) phase: Phase,
    pub(crate) attempts: Vec<Attempt>,
    pub(crate) spend: Spend,
    /// What counts against its budget besides.
    spent_before: Spend,
    /// The number of its latest question.
    pub(crate) question: Option<usize>,
    pub(crate) ended_at: Option<Timestamp>,
    /// Its places in the run's `costs`.
    pub(crate) costs: Vec<usize>,
    pub(crate) reused_from: Option<RunId>,
    /// How often a loop has brought it round again.
    pub(crate) pass: u32,
    /// How often it has itself sent a loop round, since an outer loop last did.
    pub(crate) repeats: u32,
    /// What its next attempt gets beyond its dependencies' output, each with its producer.
    pub(crate) feedback: Vec<(NodeIndex, Artifact)>,
    /// For a `foreach` node, the workers of this pass.
    pub(crate) workers: std::ops::Range<NodeIndex>,
    /// What it had finished in the run that this one resumes.
    inherited_checkpoints: Vec<Note>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Phase {
    Pending,
    Running,
    Backoff,
    Asking,
    /// Interrupted, and not to run again until a person resumes the run.
    Held {
        reason: Option<Hidden>,
    },
    Ended(Ending),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Attempt {
    pub(crate) started_at: Timestamp,
    pub(crate) inputs: Vec<ArtifactId>,
    /// All but its costs, which the run keeps.
    pub(crate) notes: Vec<Note>,
    pub(crate) end: Option<(Timestamp, AttemptEnd)>,
    pub(crate) pass: u32,
    /// How many of the last inputs are feedback.
    pub(crate) fed: usize,
    /// What it gave, if a retry or a loop has since taken its place.
    pub(crate) superseded: Vec<Artifact>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum AttemptEnd {
    Completed,
    Failed(StoredFailure),
    /// `was_released` once a person has said that the held node may run again.
    Interrupted {
        was_released: bool,
    },
    Cancelled,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Asked {
    pub(crate) node: NodeIndex,
    /// The number of the attempt that asked.
    pub(crate) attempt: usize,
    pub(crate) question: Question,
    pub(crate) answer: Option<(Timestamp, Answer<SealedText>, Answerer)>,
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
            is_restored: false,
            open_rejections: Vec::new(),
        }
    }

    pub(crate) fn apply(&mut self, Event(at, change): Event) {
        self.event_count += 1;
        match change {
            Change::Planned(plans) => {
                self.nodes.reserve_exact(plans.len());
                for plan in plans {
                    if let Some((parent, item)) = plan.item {
                        let index = self.nodes.len();
                        self.nodes[parent].workers = index - item..index + 1;
                        self.nodes[parent + 1].plan.after.push(index);
                    }
                    self.nodes.push(NodeState::new(plan));
                }
                self.progress.total = self.nodes.len() as u32;
            }
            Change::AttemptStarted { node, inputs, fed } => self.nodes[node].start_attempt(at, inputs, fed, Vec::new()),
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
            Change::AttemptFailed { node: index, failure, discarded } => {
                let node = &mut self.nodes[index];
                node.end_attempt(at, AttemptEnd::Failed(failure));
                node.phase = Phase::Backoff;
                self.artifact_count += discarded.len() as u32;
                if let Some(attempt) = node.attempts.last_mut().filter(|_| !discarded.is_empty()) {
                    node.feedback.retain(|&(producer, _)| producer != index);
                    node.feedback.splice(..0, discarded.iter().map(|artifact| (index, artifact.clone())));
                    attempt.superseded = discarded;
                    node.inherited_checkpoints.clear();
                }
            }
            Change::Repeated { by, nodes, targets } => self.repeat(by, &nodes, &targets),
            Change::AttemptInterrupted { node, held, reason } => {
                self.nodes[node].end_attempt(at, AttemptEnd::Interrupted { was_released: false });
                self.nodes[node].phase = if held { Phase::Held { reason } } else { Phase::Pending };
            }
            Change::Released { node } => {
                let node = &mut self.nodes[node];
                node.phase = Phase::Pending;
                if let Some(Attempt { end: Some((_, end)), .. }) = node.attempts.last_mut() {
                    *end = AttemptEnd::Interrupted { was_released: true };
                }
            }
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
            Change::QuestionWithdrawn { node } => {
                self.nodes[node].phase = Phase::Running;
                self.progress.open_questions -= 1;
            }
            Change::NodeEnded { node, ending } => self.end_node(node, at, ending),
            Change::Reused { node, from, inputs, notes, ending } => {
                self.nodes[node].reused_from = Some(from);
                self.nodes[node].start_attempt(at, inputs, 0, notes);
                self.end_node(node, at, ending);
            }
            Change::LoopResumed { node, pass, repeats, feedback } => {
                let node = &mut self.nodes[node];
                (node.pass, node.repeats, node.feedback) = (pass, repeats, feedback);
            }
            Change::Continued { node, checkpoints } => self.nodes[node].inherited_checkpoints = checkpoints,
            Change::Restored => self.is_restored = true,
            Change::ResumedAfterRestore => self.is_restored = false,
            Change::EndedOnRejection(nodes) => self.open_rejections = nodes,
            Change::SpentBefore { node, spend } => self.nodes[node].spent_before = spend,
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
        *count_of(progress, &ending) += 1;
        let end = match &ending {
            Ending::Completed(_) | Ending::Skipped(Skip::Inside) => AttemptEnd::Completed,
            Ending::Failed { failure, .. } => AttemptEnd::Failed(failure.clone()),
            Ending::Skipped(_) | Ending::Blocked(_) | Ending::Cancelled => AttemptEnd::Cancelled,
        };
        node.end_attempt(at, end);
        node.phase = Phase::Ended(ending);
        node.ended_at = Some(at);
        self.artifact_count += node.artifacts().len() as u32;
    }

    /// Each target gets the targets' last output, then the feedback of the node that sent them back, or else its output.
    fn repeat(&mut self, by: NodeIndex, nodes: &[NodeIndex], targets: &[NodeIndex]) {
        let outputs_of =
            |node: NodeIndex| self.nodes[node].outputs().iter().map(move |artifact| (node, artifact.clone()));
        let is_feedback = |(_, artifact): &(_, Artifact)| artifact.output.kind == "feedback";
        let has_feedback = outputs_of(by).any(|it| is_feedback(&it));
        let earlier = targets
            .iter()
            .flat_map(|&target| outputs_of(target))
            .filter(|it| it.0 != by || has_feedback && !is_feedback(it));
        let feedback: Vec<_> = earlier.chain(outputs_of(by).filter(|it| !has_feedback || is_feedback(it))).collect();
        for &index in nodes {
            let node = &mut self.nodes[index];
            let artifacts = node.artifacts().to_vec();
            if let Some(attempt) = node.attempts.last_mut().filter(|attempt| attempt.pass == node.pass) {
                attempt.superseded.extend(artifacts);
            }
            node.ending().into_iter().for_each(|ending| *count_of(&mut self.progress, ending) -= 1);
            (node.phase, node.ended_at, node.reused_from, node.workers) = (Phase::Pending, None, None, 0..0);
            (node.pass, node.repeats) = (node.pass + 1, if index == by { node.repeats + 1 } else { 0 });
            node.inherited_checkpoints.clear();
            node.feedback = if targets.contains(&index) { feedback.clone() } else { Vec::new() };
        }
    }

    /// The other runs without which this one could not be read whole.
    pub(crate) fn related_runs(&self) -> impl Iterator<Item = RunId> {
        let notes = self.nodes.iter().flat_map(|node| &node.attempts).flat_map(|attempt| &attempt.notes);
        let notes = notes.chain(self.nodes.iter().flat_map(|node| &node.inherited_checkpoints));
        let noted = notes.filter_map(|note| match note {
            Note::Child(run) | Note::RefusedChild(run) | Note::CachedFrom(run) => Some(*run),
            _ => None,
        });
        noted.chain(self.nodes.iter().filter_map(|node| node.reused_from))
    }

    /// Whether a node is a worker whose failure its `foreach` has gone on without.
    pub(crate) fn is_tolerated(&self, node: &NodeState) -> bool {
        let Some((parent, _)) = node.plan.item else { return false };
        !matches!(self.nodes[parent + 1].ending(), Some(Ending::Blocked(_) | Ending::Failed { .. }))
    }

    pub(crate) fn node_named(&self, id: &str) -> Option<NodeIndex> {
        self.nodes.iter().position(|node| node.plan.id == id)
    }

    pub(crate) fn artifacts(&self) -> Artifacts<'_> {
        let nodes = self.nodes.iter();
        nodes.flat_map(|node| node.all_artifacts().map(move |artifact| (artifact.id, (node, artifact)))).collect()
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

fn count_of<'a>(progress: &'a mut Progress, ending: &Ending) -> &'a mut u32 {
    match ending {
        Ending::Completed(_) => &mut progress.completed,
        Ending::Failed { .. } => &mut progress.failed,
        Ending::Skipped(_) => &mut progress.skipped,
        Ending::Blocked(_) => &mut progress.blocked,
        Ending::Cancelled => &mut progress.cancelled,
    }
}

impl NodeState {
    fn new(plan: PlannedNode) -> Self {
        Self {
            plan,
            phase: Phase::Pending,
            attempts: Vec::new(),
            spend: Spend::default(),
            spent_before: Spend::default(),
            question: None,
            ended_at: None,
            costs: Vec::new(),
            reused_from: None,
            pass: 0,
            repeats: 0,
            feedback: Vec::new(),
            workers: 0..0,
            inherited_checkpoints: Vec::new(),
        }
    }

    fn start_attempt(&mut self, started_at: Timestamp, inputs: Vec<ArtifactId>, fed: usize, notes: Vec<Note>) {
        self.phase = Phase::Running;
        self.attempts.reserve_exact(usize::from(self.attempts.is_empty()));
        self.attempts.push(Attempt {
            started_at,
            inputs,
            notes,
            end: None,
            pass: self.pass,
            fed,
            superseded: Vec::new(),
        });
    }

    pub(crate) fn spend_under_budget(&self) -> Spend {
        self.spend.plus(self.spent_before)
    }

    /// For a `workflow://` node: its latest run in this pass.
    pub(crate) fn child(&self) -> Option<RunId> {
        let notes = self.current_attempts().iter().flat_map(|attempt| &attempt.notes);
        notes.rev().find_map(|note| if let Note::Child(run) = note { Some(*run) } else { None })
    }

    /// For a `workflow://` node whose run ended with a rejection: where that can be read, if anywhere.
    pub(crate) fn rejection_inside(&self) -> Option<Option<&[String]>> {
        self.current_attempts().last()?.notes.iter().find_map(|note| match note {
            Note::RejectedInside { readable_at } => Some(readable_at.as_deref()),
            _ => None,
        })
    }

    /// Those of this pass.
    pub(crate) fn current_attempts(&self) -> &[Attempt] {
        &self.attempts[self.attempts.partition_point(|attempt| attempt.pass < self.pass)..]
    }

    /// The attempts whose work the latest one carries on: those since the last whose output was refused.
    pub(crate) fn continued_attempts(&self) -> &[Attempt] {
        self.current_attempts().rsplit(|attempt| !attempt.superseded.is_empty()).next().unwrap_or_default()
    }

    /// The finished work that its next attempt goes on from.
    pub(crate) fn checkpoints(&self) -> impl Iterator<Item = &Note> {
        let own = self.continued_attempts().iter().flat_map(|attempt| &attempt.notes);
        self.inherited_checkpoints.iter().chain(own.filter(|note| note.is_checkpoint()))
    }

    /// With those of earlier passes and attempts, oldest first.
    pub(crate) fn all_artifacts(&self) -> impl Iterator<Item = &Artifact> {
        self.attempts.iter().flat_map(|attempt| &attempt.superseded).chain(self.artifacts())
    }

    /// What one of its artifacts was made from.
    pub(crate) fn inputs_of(&self, id: ArtifactId) -> &[ArtifactId] {
        let earlier = self.attempts.iter().find(|attempt| attempt.superseded.iter().any(|artifact| artifact.id == id));
        earlier.or(self.attempts.last()).map_or(&[], |attempt| &attempt.inputs)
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
    pub(crate) fn failure(&self) -> Option<&StoredFailure> {
        match &self.phase {
            Phase::Ended(Ending::Failed { failure, .. }) => Some(failure),
            Phase::Backoff => self.attempts.last()?.failure(),
            _ => None,
        }
    }

    pub(crate) fn failed_attempts(&self) -> u32 {
        self.current_attempts().iter().filter_map(Attempt::failure).count() as u32
    }

    /// The time spent in attempts. Queueing and backoff are not latency.
    pub(crate) fn latency(&self) -> Duration {
        self.attempts.iter().map(Attempt::latency).sum()
    }
}

impl Attempt {
    pub(crate) fn failure(&self) -> Option<&StoredFailure> {
        match &self.end {
            Some((_, AttemptEnd::Failed(failure))) => Some(failure),
            _ => None,
        }
    }

    pub(crate) fn was_interrupted(&self) -> bool {
        matches!(self.end, Some((_, AttemptEnd::Interrupted { .. })))
    }

    pub(crate) fn latency(&self) -> Duration {
        match &self.end {
            // When an interrupted attempt really stopped is unknown.
            None | Some((_, AttemptEnd::Interrupted { .. })) => Duration::ZERO,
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
