//! A run's nodes and edges.

use binex_proto as api;

use crate::analysis::node_status;
use crate::model::{NodeIndex, NodeRole, RunState};

pub(super) fn of(state: &RunState) -> api::Graph {
    let mut graph = api::Graph::default();
    for index in state.dependency_order() {
        let node = &state.nodes[index];
        graph.nodes.push(api::GraphNode {
            id: node.plan.id.clone(),
            agent: node.plan.agent.to_string(),
            status: node_status(state, node).into(),
            group: group_of(state, index),
        });
        for &dependency in &node.plan.after {
            graph
                .edges
                .push(api::GraphEdge { from: state.nodes[dependency].plan.id.clone(), to: node.plan.id.clone() });
        }
    }
    graph
}

/// The id of the pattern or the `foreach` that a node is part of.
fn group_of(state: &RunState, index: NodeIndex) -> Option<String> {
    let plan = &state.nodes[index].plan;
    match plan.role {
        NodeRole::Single => plan.group.clone(),
        NodeRole::Splitter { .. } => Some(plan.id.clone()),
        NodeRole::Worker { splitter, .. } | NodeRole::Gatherer { splitter } => {
            Some(state.nodes[splitter].plan.id.clone())
        }
    }
}
