//! A run's nodes and edges.

use binex_proto as api;

use crate::model::{NodeIndex, NodeRole, RunState};

pub(super) fn of(state: &RunState) -> api::Graph {
    let mut graph = api::Graph::default();
    for index in state.dependency_order() {
        let node = &state.nodes[index];
        let (id, status) = (&node.plan.id, crate::analysis::node_status(state, node).into());
        graph.nodes.push(api::GraphNode {
            id: id.clone(),
            agent: node.plan.agent.to_string(),
            status,
            group: group_of(state, index),
        });
        graph.edges.extend(
            node.plan
                .after
                .iter()
                .map(|&from| api::GraphEdge { from: state.nodes[from].plan.id.clone(), to: id.clone() }),
        );
    }
    graph
}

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
