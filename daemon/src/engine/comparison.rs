//! The first step of a fork: each node of today's workflow, held against the node of the same id in the earlier run.

use std::collections::{BTreeSet, HashMap};

use crate::model::{Artifact, BySpec, ChangedCall, Definition, Ending, NodeState, Repeats, RunState, Skip, SpecIndex};
use crate::workflow::{Agent, Node, Workflow};

/// How a new run is to start from an earlier one.
#[derive(Debug, Clone)]
pub(crate) struct Fork {
    pub(crate) kind: ForkKind,
    /// The nodes that run again from their beginning, whatever became of them before.
    pub(crate) chosen: BTreeSet<SpecIndex>,
    /// The id of one worker that runs again. Its gatherer is then among `chosen`.
    pub(crate) chosen_worker: Option<String>,
    pub(crate) at_call: Option<CallFork>,
}

/// Has the chosen node or worker go on from just before one of its calls, and not from its beginning.
#[derive(Debug, Clone)]
pub(crate) struct CallFork {
    /// The node as it was then.
    pub(crate) before: NodeState,
    /// The feedback that it had then, each with the id of its producer.
    pub(crate) feedback: Vec<(String, Artifact)>,
    pub(crate) changed: Option<ChangedCall>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ForkKind {
    /// `replay --from`: runs the chosen nodes and, unless `only`, what follows them. An edit elsewhere is drift.
    Replay { only: bool, allow_drift: bool },
    /// `replay --changed`: runs what was edited or did not finish, and what follows. A change to code is an edit too.
    Changed,
    /// `resume`: runs what was edited or did not finish, and what follows. The run's spending is carried over, and an
    /// unfinished node goes on from its checkpoints.
    Resume,
    /// As `Resume`, for a nested run whose node is tried again. No person has asked for it, so the nodes' own budgets are
    /// carried over too.
    Retry,
}

impl ForkKind {
    pub(super) fn resumes(self) -> bool {
        matches!(self, Self::Resume | Self::Retry)
    }

    pub(super) fn runs_chosen_alone(self) -> bool {
        matches!(self, Self::Replay { only: true, .. })
    }
}

pub(super) struct Comparison<'a> {
    pub(super) fork: &'a Fork,
    pub(super) workflow: &'a Workflow,
    pub(super) old: &'a RunState,
    pub(super) nodes: BySpec<Compared<'a>>,
    /// The workflow's nodes, each after all that it depends on.
    pub(super) order: Vec<SpecIndex>,
}

pub(super) struct Compared<'a> {
    /// `None` for a node that the earlier run did not have.
    pub(super) earlier: Option<&'a NodeState>,
    /// Whether its earlier result is whole, and of a shape that today's node could have given.
    pub(super) has_result: bool,
    pub(super) edit: Edit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Edit {
    Unchanged,
    Edited,
    /// It is a `foreach` over a `workflow://`, and only that other workflow has been edited. So its list stands, and each
    /// worker goes on from its own nested run.
    InsideWorkers,
}

impl Compared<'_> {
    pub(super) fn is_edited(&self) -> bool {
        self.edit != Edit::Unchanged
    }
}

impl<'a> Comparison<'a> {
    /// `new` is the state of the new run, which has been planned and no more.
    pub(super) fn of(fork: &'a Fork, workflow: &'a Workflow, old: &'a RunState, new: &RunState) -> Self {
        let by_id: HashMap<_, _> = old.nodes.iter().map(|node| (node.plan.id.as_str(), node)).collect();
        let mut nodes = BySpec::with_capacity(workflow.nodes.len());
        for (index, spec) in workflow.nodes.iter_enumerated() {
            let earlier = by_id.get(spec.id.as_str()).copied();
            let mut compared = Compared { earlier, has_result: false, edit: Edit::Unchanged };
            if let Some(earlier) = earlier {
                compared.has_result = has_result(earlier, spec, fork.kind);
                if let Some(before) = &earlier.plan.definition
                    && let Some(now) = &new.nodes[index.in_run()].plan.definition
                {
                    compared.edit = edit_of(spec, before, now, fork.kind);
                }
            }
            nodes.push(compared);
        }
        let order = new.dependency_order().into_iter().map(|node| new.spec_of(node)).collect();
        Self { fork, workflow, old, nodes, order }
    }
}

fn has_result(earlier: &NodeState, spec: &Node, kind: ForkKind) -> bool {
    if !is_settled(earlier) || earlier.plan.is_splitter() != spec.fan_out().is_some() {
        return false;
    }
    // A node that was replayed alone never looked at its back edges, so its loop may have another pass to make.
    let has_skipped_its_loop =
        earlier.repeats == Repeats::Off && earlier.reused_from.is_none() && !spec.back_edges.is_empty();
    !has_skipped_its_loop || kind.runs_chosen_alone()
}

/// Whether running the node again on the same input would be of no use.
pub(super) fn is_settled(node: &NodeState) -> bool {
    match node.ending() {
        Some(Ending::Completed(_)) => true,
        Some(Ending::Skipped(skip)) => match skip {
            Skip::ConditionFalse
            | Skip::DependenciesSkipped
            | Skip::AfterRejection
            | Skip::Inside
            | Skip::NoFailure => true,
            Skip::OverBudget | Skip::NotSelected => false,
        },
        Some(Ending::Failed { .. } | Ending::Blocked(_) | Ending::Cancelled) | None => false,
    }
}

fn edit_of(spec: &Node, before: &Definition, now: &Definition, kind: ForkKind) -> Edit {
    let is_edited = before.differs_from(now)
        || match kind {
            ForkKind::Replay { .. } => before.has_other_secrets_than(now),
            ForkKind::Changed => before.has_other_secrets_than(now) || before.code != now.code,
            // A new key is the usual reason to resume, and must not repeat the work that was done with the old one.
            ForkKind::Resume | ForkKind::Retry => false,
        };
    if !is_edited {
        return Edit::Unchanged;
    }
    let has_same_items = spec.fan_out().is_some() && before.wiring == now.wiring && before.inputs == now.inputs;
    if has_same_items && forks_its_nested_run(spec, kind) { Edit::InsideWorkers } else { Edit::Edited }
}

/// Whether a `workflow://` node that runs again goes on from its earlier nested run. That run is then forked in its turn,
/// and so sees for itself what has been edited in it.
pub(super) fn forks_its_nested_run(spec: &Node, kind: ForkKind) -> bool {
    matches!(spec.agent, Agent::Child(_)) && !matches!(kind, ForkKind::Replay { .. })
}
