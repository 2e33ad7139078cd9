//! `foreach`: the node splits its list, a worker is added to the run for each item, and the next node gathers.

use std::collections::HashMap;

use super::Machine;
use crate::model::{
    Artifact, Change, Ending, Failure, FailureKind, NodeIndex, PlannedNode, RunState, WorkerEnd, rounded,
};
use crate::workflow::Budget;

/// The workers for the items that a `foreach` node has given. Each item's metadata is its key.
pub(super) fn workers_of(state: &RunState, parent: NodeIndex) -> Vec<PlannedNode> {
    let node = &state.nodes[parent];
    let pass = if node.pass == 0 { String::new() } else { format!("#{}", node.pass + 1) };
    let plan = |(place, item): (usize, &Artifact)| PlannedNode {
        id: format!("{}::{}{pass}", node.plan.id, key_of(item)),
        agent: node.plan.worker_agent.clone().unwrap_or_default(),
        after: vec![parent],
        budget: node.plan.budget,
        item: Some((parent, place)),
        ..PlannedNode::default()
    };
    node.outputs().iter().enumerate().map(plan).collect()
}

fn key_of(item: &Artifact) -> String {
    item.output.metadata.as_ref().map(|key| key.shown().text().into_owned()).unwrap_or_default()
}

impl Machine {
    pub(super) fn splits(&self, node: NodeIndex) -> bool {
        self.node(node).plan.worker_agent.is_some()
    }

    /// Refuses a list for which the run has too little money or room.
    pub(super) fn afford(&self, parent: NodeIndex, items: usize) -> Result<(), Failure> {
        let state = &self.ledger.state;
        if state.nodes.len() + items > self.workflow.max_nodes {
            let message = format!(
                "{items} items take the run over its limit of {} nodes; raise `limits.nodes` in config.yaml",
                self.workflow.max_nodes
            );
            return Err(Failure::new(FailureKind::Config, message));
        }
        let (Some(each), Some(limit)) = (Budget::limit(self.spec(parent).budget), Budget::limit(self.workflow.budget))
        else {
            return Ok(());
        };
        let needed = rounded(state.progress.spend.counted() + items as f64 * each);
        let message =
            format!("{items} items at ${each} each could bring the run to ${needed}, over its budget of ${limit}");
        if needed > limit { Err(Failure::new(FailureKind::Budget, message)) } else { Ok(()) }
    }

    pub(super) fn add_workers(&mut self, parent: NodeIndex) {
        self.record(Change::Planned(workers_of(&self.ledger.state, parent)));
        for worker in self.node(parent).workers.clone() {
            self.dependents.push(vec![parent + 1]);
            self.unended_dependencies.push(0);
            self.unended_dependencies[parent + 1] += 1;
            self.queue.add_like(parent);
            self.unblocked.push_back(worker);
        }
        if self.node(parent).pass > 0 && self.spec(parent).budget.is_some() {
            self.carry_over_items_spending(parent);
        }
    }

    /// An item's budget covers all the passes of a loop, in each of which it has another worker.
    fn carry_over_items_spending(&mut self, parent: NodeIndex) {
        let without_pass = |id: &str| id[self.node(parent).plan.id.len()..].split('#').next().map(String::from);
        let (workers, mut spent, mut changes) = (self.node(parent).workers.clone(), HashMap::new(), Vec::new());
        for earlier in &self.ledger.state.nodes[..workers.start] {
            if earlier.plan.item.is_some_and(|(list, _)| list == parent) {
                spent.insert(without_pass(&earlier.plan.id), earlier.spend_under_budget());
            }
        }
        for node in workers {
            if let Some(&spend) = spent.get(&without_pass(&self.node(node).plan.id)) {
                changes.push(Change::SpentBefore { node, spend });
            }
        }
        for change in changes {
            self.record(change);
        }
    }

    /// A worker's item takes the place of the list, unless the list is referred to as well.
    pub(super) fn worker_inputs(&self, parent: NodeIndex, item: usize) -> Vec<(NodeIndex, Artifact)> {
        let spec = self.spec(parent);
        let list = spec.fan_out.as_ref().filter(|fan_out| !fan_out.is_source_read).map(|fan_out| fan_out.source);
        let others = self.outputs_of(spec.sources().filter(|&source| Some(source) != list));
        [(parent, self.node(parent).outputs()[item].clone())].into_iter().chain(others).collect()
    }

    /// The first artifact of each worker that has one, and how every worker ended.
    pub(super) fn results_of(&self, parent: NodeIndex) -> (Vec<(NodeIndex, Artifact)>, Vec<WorkerEnd>) {
        let (mut results, mut ends) = (Vec::new(), Vec::new());
        for (worker, item) in self.node(parent).workers.clone().zip(self.node(parent).outputs()) {
            let worker = self.node(worker);
            results.extend(worker.outputs().first().map(|result| (parent, result.clone())));
            ends.push(WorkerEnd {
                id: worker.plan.id.clone(),
                key: key_of(item),
                item: item.output.content.clone(),
                status: worker.ending().unwrap_or(&Ending::Cancelled).status(),
                has_result: !worker.outputs().is_empty(),
                error: worker.failure().map(|failure| failure.message.clone()),
                was_turned_away: self.was_turned_away(worker),
            });
        }
        (results, ends)
    }

    pub(super) fn cancel_workers(&mut self, parent: NodeIndex) {
        let workers = self.node(parent).workers.clone();
        self.queue.retain(|node| !workers.contains(&node));
        for worker in workers {
            if self.node(worker).ending().is_none() {
                self.busy.remove(&worker);
                self.stop_work(worker);
                self.record(Change::NodeEnded { node: worker, ending: Ending::Cancelled });
            }
        }
    }
}
