//! All that the run's log says about one attempt. The runtime reads the content that it names, and has it done.

use std::time::Duration;

use crate::model::{
    Answer, Artifact, Continuation, EndStatus, NodeIndex, Note, Payload, SpecIndex, Spend, StoredOutput, Subject, Tape,
};
use crate::secrets::{Hidden, SealedText};
use crate::workflow::{Budget, Node};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct AttemptId {
    pub(crate) node: NodeIndex,
    /// From 1, over all passes.
    pub(crate) number: usize,
}

#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub(crate) attempt: AttemptId,
    pub(crate) spec: SpecIndex,
    pub(crate) task: Task,
    /// The pass of the node's loop, from 0.
    pub(crate) pass: u32,
    /// How many attempts have failed in this pass.
    pub(crate) earlier_failures: u32,
    /// What the node receives from others. For a worker, the first is its item.
    pub(crate) inputs: Vec<JobInput>,
    /// What a loop or a refused attempt has sent back to the node.
    pub(crate) feedback: Vec<JobInput>,
    /// The nodes that it reads which completed without any output.
    pub(crate) empty_sources: Vec<SpecIndex>,
    /// The finished work to carry on from.
    pub(crate) checkpoints: Vec<Note>,
    pub(crate) tape: Tape,
    pub(crate) question: Option<PastQuestion>,
    /// Whether the node was held, and a person has said that it may run again.
    pub(crate) was_released: bool,
    /// Whether a person is to see the request, and say whether it is made.
    pub(crate) stops_at_breakpoint: bool,
    /// For a `wait://` node: whether its wait is over.
    pub(crate) has_waited: bool,
    pub(crate) signal: Option<Payload>,
    pub(crate) watched: Vec<Watched>,
    /// What its pauses have left of the node's deadline.
    pub(crate) deadline: Option<Duration>,
    /// What the attempts that this one carries on have cost.
    pub(crate) spent: Spend,
    pub(crate) budget: Option<NodeBudget>,
    /// For each back edge that is to be looked at, what the references of its condition find before this attempt.
    pub(super) subjects_before: Vec<Vec<Subject<Payload>>>,
}

#[derive(Debug, Clone)]
pub(crate) enum Task {
    /// Call the node's agent.
    Call,
    /// Turn the list of a `foreach` into its items.
    Split,
    /// Call the node's agent for one item, as the worker with this id.
    CallForItem { worker_id: String },
    /// Join the results of these workers.
    Gather(Vec<WorkerEnd>),
}

#[derive(Debug, Clone)]
pub(crate) struct JobInput {
    pub(crate) producer: SpecIndex,
    pub(crate) artifact: Artifact,
}

/// What references may read of a node besides its output.
#[derive(Debug, Clone)]
pub(crate) struct Watched {
    pub(crate) node: SpecIndex,
    pub(crate) error: Option<Hidden>,
    pub(crate) pass: u32,
    pub(crate) previous: Option<Vec<StoredOutput>>,
}

/// The question that the attempt has asked, or that an attempt before it asked which a restart then cut off.
#[derive(Debug, Clone)]
pub(crate) struct PastQuestion {
    pub(crate) continuation: Option<Continuation>,
    /// `None` if the question has lapsed, or is still open.
    pub(crate) answer: Option<Answer<SealedText>>,
    /// Whether an earlier attempt asked it. That attempt may have acted on the answer before it was cut off.
    pub(crate) is_from_earlier_attempt: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct NodeBudget {
    /// The node itself, or the first step of the pattern whose steps share the budget.
    pub(crate) owner: NodeIndex,
    pub(crate) budget: Budget,
    pub(crate) spent: Spend,
}

#[derive(Debug, Clone)]
pub(crate) struct WorkerEnd {
    pub(crate) id: String,
    pub(crate) key: String,
    pub(crate) item: Payload,
    pub(crate) status: EndStatus,
    /// Whether one of the gatherer's inputs is this worker's result.
    pub(crate) has_result: bool,
    pub(crate) error: Option<Hidden>,
    /// Whether the run's budget kept the worker from running or finishing.
    pub(crate) was_stopped_by_run_budget: bool,
}

impl PastQuestion {
    pub(super) fn is_about_loop_limit(&self) -> bool {
        matches!(self.continuation, Some(Continuation::LoopLimit { .. }))
    }
}

impl Job {
    /// For each back edge of the node, the content that its condition reads once the node has given these outputs.
    pub(crate) fn back_edge_subjects(&self, spec: &Node, outputs: &[StoredOutput]) -> Vec<Vec<Subject<Payload>>> {
        let mut all = self.subjects_before.clone();
        for (edge, subjects) in spec.back_edges.iter().zip(&mut all) {
            for (reference, subject) in edge.when.subjects().into_iter().zip(subjects) {
                if reference.reads_output_of(self.spec) {
                    *subject = reference.pick(outputs, |output| &output.kind).map(|output| output.content.clone());
                }
            }
        }
        all
    }
}
