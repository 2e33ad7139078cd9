//! The machine's data, and the steps that all its rules share: queueing a node, warning, and ending a node.
//!
//! Beside the ledger, the machine holds only what can be worked out from it. So nothing is lost with the process.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::dependencies::Dependencies;
use super::ledger::Ledger;
use super::messages::Effect;
use super::queue::Queue;
use super::rejections::{Rejections, RunView};
use crate::model::{Change, Ending, Failure, NodeIndex, NodeState, RunState, Starter, Timestamp};
use crate::secrets::Secrets;
use crate::workflow::{Node, OnItemFailure, Workflow};

/// A run with thousands of workers may have as many reasons to warn, of which the first are enough.
const MAX_WARNINGS: usize = 100;

pub(crate) struct Machine {
    pub(super) workflow: Arc<Workflow>,
    /// For hiding secrets in the machine's own messages, which may quote output.
    pub(super) secrets: Arc<Secrets>,
    pub(super) starter: Starter,
    pub(super) ledger: Ledger,
    pub(super) effects: Vec<Effect>,
    pub(super) now: Timestamp,
    pub(super) dependencies: Dependencies,
    pub(super) queue: Queue,
    pub(super) rejections: Rejections,
    /// The nodes that will move on without a person: they are queued, running, waiting for a time or having their `when` read.
    pub(super) busy: HashSet<NodeIndex>,
    /// What each node that is paused, here or in its nested run, waits for.
    pub(super) waits: BTreeMap<NodeIndex, String>,
    pub(super) is_draining: bool,
}

impl Machine {
    pub(crate) fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    pub(crate) fn state(&self) -> &RunState {
        self.ledger.state()
    }

    /// Whether nothing will happen before an answer or the end of a pause. A machine that is made anew from the log is then
    /// the same as this one.
    pub(crate) fn only_waits(&self) -> bool {
        self.busy.len() == self.waits.len()
    }

    pub(crate) fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// What the workflow says of a node. A worker is described by its `foreach` node.
    pub(super) fn spec(&self, node: NodeIndex) -> &Node {
        &self.workflow.nodes[self.state().spec_of(node)]
    }

    pub(super) fn node(&self, node: NodeIndex) -> &NodeState {
        &self.state().nodes[node]
    }

    pub(super) fn record(&mut self, change: Change) {
        self.ledger.record(self.now, change);
    }

    pub(super) fn enqueue(&mut self, node: NodeIndex) {
        self.busy.insert(node);
        self.queue.push(node);
    }

    /// For a node that has stopped working, to end or to wait for a person.
    pub(super) fn free_slot(&mut self, node: NodeIndex) {
        self.busy.remove(&node);
        self.waits.remove(&node);
        if self.queue.release(node) {
            self.effects.push(Effect::Dismiss(node));
        }
    }

    pub(super) fn warn(&mut self, warning: &str) {
        let warning = self.secrets.hide(warning);
        let earlier = &self.state().warnings;
        if earlier.len() < MAX_WARNINGS && !earlier.contains(&warning) {
            self.record(Change::Warned(warning));
        }
    }

    pub(super) fn warn_about(&mut self, node: NodeIndex, warning: &str) {
        self.warn(&format!("`{}`: {warning}", self.node(node).plan.id));
    }

    pub(super) fn fail(&mut self, node: NodeIndex, failure: &Failure) {
        self.end(node, Ending::Failed { failure: failure.hidden(&self.secrets), discarded: Vec::new() });
    }

    /// A node hands rejections on only once all that is above it has ended, since it may be blocked before that.
    pub(super) fn count_as_ended(&mut self, node: NodeIndex) {
        let run = RunView { workflow: &self.workflow, state: self.ledger.state() };
        self.rejections.note_end(run, node);
        for ended_early in self.dependencies.count_as_ended(node) {
            self.rejections.note_end(run, ended_early);
        }
    }

    /// Ends a node, and unblocks or blocks what follows it.
    pub(super) fn end(&mut self, node: NodeIndex, ending: Ending) {
        let has_failed = matches!(ending, Ending::Failed { .. });
        self.free_slot(node);
        self.record(Change::NodeEnded { node, ending });
        if has_failed {
            match self.node(node).plan.splitter_of_worker() {
                None => self.block_descendants(node),
                Some(splitter) if self.fails_fast(splitter) => {
                    self.block_descendants(node);
                    self.cancel_workers(splitter);
                }
                // The gatherer decides what the worker's failure comes to.
                Some(_) => {}
            }
        }
        if !self.node(node).outputs().is_empty()
            && let Some(gatherer) = self.node(node).plan.gatherer_of_splitter()
        {
            self.add_workers(node, gatherer);
        }
        self.count_as_ended(node);
    }

    fn fails_fast(&self, splitter: NodeIndex) -> bool {
        self.spec(splitter).fan_out().is_some_and(|fan_out| fan_out.on_failure == OnItemFailure::FailFast)
    }
}
