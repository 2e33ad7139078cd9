//! The events that add nodes to a run.

use super::ledger::Ledger;
use crate::model::{
    Artifact, Change, Definition, NodeIndex, NodeRole, PlannedNode, RunId, RunState, SpecIndex, Timestamp,
};
use crate::secrets::{Hidden, Secrets};
use crate::workflow::{Node, SpecRole, Workflow};

/// What a splitter shows as its agent. The agent that the workflow names is its workers'.
const SPLITTER_AGENT: &str = "internal://foreach";

impl Ledger {
    /// The ledger of a new run, in which every node is pending.
    pub(crate) fn plan(
        id: RunId,
        workflow: &Workflow,
        secrets: &Secrets,
        definition_of: impl Fn(&Node) -> Definition,
        now: Timestamp,
    ) -> Self {
        let plans = workflow.nodes.iter().map(|node| plan_of(node, secrets.hide(&node.uri), definition_of(node)));
        let mut ledger = Self::new(RunState::new(id));
        ledger.record(now, Change::Planned(plans.collect()));
        ledger
    }

    /// Adds a worker for each item that a splitter has given.
    pub(super) fn plan_workers(&mut self, splitter: NodeIndex, now: Timestamp) {
        let node = &self.state().nodes[splitter];
        let NodeRole::Splitter { worker_agent, .. } = &node.plan.role else { return };
        // Each pass of a loop has its own workers, whose ids must differ.
        let pass = if node.pass == 0 { String::new() } else { format!("#{}", node.pass + 1) };
        let mut plans = Vec::with_capacity(node.outputs().len());
        for (item, artifact) in node.outputs().iter().enumerate() {
            plans.push(PlannedNode {
                id: format!("{}::{}{pass}", node.plan.id, key_of_item(artifact)),
                agent: worker_agent.clone(),
                after: vec![splitter],
                budget: node.plan.budget,
                run: node.plan.run,
                role: NodeRole::Worker { splitter, item },
                ..PlannedNode::default()
            });
        }
        self.record(now, Change::Planned(plans));
    }
}

fn plan_of(node: &Node, agent: Hidden, definition: Definition) -> PlannedNode {
    let (agent, role) = match &node.role {
        SpecRole::Single => (agent, NodeRole::Single),
        SpecRole::Splitter(fan_out) => {
            (SPLITTER_AGENT.into(), NodeRole::Splitter { gatherer: fan_out.gatherer.in_run(), worker_agent: agent })
        }
        SpecRole::Gatherer { splitter } => (agent, NodeRole::Gatherer { splitter: splitter.in_run() }),
    };
    PlannedNode {
        id: node.id.clone(),
        agent,
        after: node.after().map(SpecIndex::in_run).collect(),
        budget: node.budget.map(|budget| budget.max_cost),
        definition: Some(definition),
        role,
        run: node.run,
        group: node.pattern.as_ref().map(|pattern| pattern.id.clone()),
    }
}

/// A splitter gives each item its key as metadata.
pub(super) fn key_of_item(item: &Artifact) -> String {
    match &item.output.metadata {
        Some(key) => key.shown().text().into_owned(),
        None => String::new(),
    }
}
