//! `foreach`: the splitter gives one artifact for each item, a worker is added to the run for each, and the gatherer
//! runs when they have all ended.

use std::collections::HashMap;

use super::job::{JobInput, WorkerEnd};
use super::machine::Machine;
use super::plan::key_of_item;
use crate::model::{Change, EndStatus, Ending, Failure, FailureKind, IndexRange, NodeIndex, NodeState, rounded};
use crate::workflow::Budget;

impl Machine {
    /// Refuses a list for which the run has too little room or money.
    pub(super) fn check_room_for_workers(&self, splitter: NodeIndex, items: usize) -> Result<(), Failure> {
        let max_nodes = self.workflow.max_nodes;
        if self.state().nodes.len() + items > max_nodes {
            let message = format!(
                "{items} items take the run over its limit of {max_nodes} nodes; raise `limits.nodes` in config.yaml"
            );
            return Err(Failure::new(FailureKind::Config, message));
        }
        if let Some(each) = Budget::limit(self.spec(splitter).budget)
            && let Some(limit) = Budget::limit(self.workflow.budget)
        {
            let needed = rounded(self.state().progress.spend.counted() + items as f64 * each);
            if needed > limit {
                let message = format!(
                    "{items} items at ${each} each could bring the run to ${needed}, over its budget of ${limit}"
                );
                return Err(Failure::new(FailureKind::Budget, message));
            }
        }
        Ok(())
    }

    pub(super) fn add_workers(&mut self, splitter: NodeIndex, gatherer: NodeIndex) {
        self.ledger.plan_workers(splitter, self.now);
        for _ in self.node(splitter).workers.indexes() {
            self.dependencies.add_worker(gatherer);
            self.queue.add_worker(splitter);
        }
        if self.node(splitter).pass > 0 && self.spec(splitter).budget.is_some() {
            self.carry_over_spending_of_items(splitter);
        }
    }

    /// An item's budget covers all the passes of a loop, in each of which the item has another worker.
    fn carry_over_spending_of_items(&mut self, splitter: NodeIndex) {
        let workers = self.node(splitter).workers.clone();
        let mut spent_by_item = HashMap::new();
        for earlier in &self.state().nodes[..workers.start] {
            if earlier.plan.splitter_of_worker() == Some(splitter) {
                spent_by_item.insert(self.item_in_id(splitter, earlier).to_owned(), earlier.spend_under_budget());
            }
        }
        for node in workers.indexes() {
            if let Some(&spend) = spent_by_item.get(self.item_in_id(splitter, self.node(node))) {
                self.record(Change::SpentBefore { node, spend });
            }
        }
    }

    /// The `::KEY` of a worker's id, which is `SPLITTER::KEY#PASS`.
    fn item_in_id<'a>(&self, splitter: NodeIndex, worker: &'a NodeState) -> &'a str {
        let key_and_pass = &worker.plan.id[self.node(splitter).plan.id.len()..];
        key_and_pass.split_once('#').map_or(key_and_pass, |(key, _)| key)
    }

    /// A worker's item takes the place of the list, unless the list is referred to as well.
    pub(super) fn worker_inputs(&self, splitter: NodeIndex, item: usize) -> Vec<JobInput> {
        let spec = self.spec(splitter);
        let unread_list =
            spec.fan_out().filter(|fan_out| !fan_out.is_source_read).and_then(|fan_out| fan_out.list.source());
        let artifact = self.node(splitter).outputs()[item].clone();
        let mut inputs = vec![JobInput { producer: self.state().spec_of(splitter), artifact }];
        inputs.extend(self.outputs_of(spec.sources().filter(|&source| Some(source) != unread_list)));
        inputs
    }

    /// The first artifact of each worker that has one.
    pub(super) fn worker_results(&self, splitter: NodeIndex) -> Vec<JobInput> {
        let producer = self.state().spec_of(splitter);
        let workers = self.node(splitter).workers.indexes();
        let results = workers.filter_map(|worker| self.node(worker).outputs().first());
        results.map(|artifact| JobInput { producer, artifact: artifact.clone() }).collect()
    }

    pub(super) fn worker_ends(&self, splitter: NodeIndex) -> Vec<WorkerEnd> {
        let splitter = self.node(splitter);
        let mut ends = Vec::new();
        for (worker, item) in splitter.workers.indexes().zip(splitter.outputs()) {
            let worker = self.node(worker);
            ends.push(WorkerEnd {
                id: worker.plan.id.clone(),
                key: key_of_item(item),
                item: item.output.content.clone(),
                status: worker.ending().map_or(EndStatus::Cancelled, Ending::status),
                has_result: !worker.outputs().is_empty(),
                error: worker.failure().map(|failure| failure.message.clone()),
                was_stopped_by_run_budget: self.was_stopped_by_run_budget(worker),
            });
        }
        ends
    }

    pub(super) fn cancel_workers(&mut self, splitter: NodeIndex) {
        let workers = self.node(splitter).workers.clone();
        self.queue.remove(|node| workers.contains(&node));
        for worker in workers.indexes() {
            if !self.node(worker).has_ended() {
                self.busy.remove(&worker);
                self.waits.remove(&worker);
                self.stop_work(worker);
                self.record(Change::NodeEnded { node: worker, ending: Ending::Cancelled });
                self.dependencies.count_as_ended(worker);
            }
        }
    }
}
