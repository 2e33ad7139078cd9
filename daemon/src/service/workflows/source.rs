//! A workflow's file as people see it: its text without secrets, its graph, and its problems. This blocks.

use binex_proto as api;

use super::validation::validate;
use crate::model::BySpec;
use crate::runtime::LoadedFile;
use crate::workflow::{Dependency, Loaded};

pub(super) fn show(file: LoadedFile) -> api::WorkflowFile {
    let Loaded { workflow, snapshot, secrets, user_vars, .. } = &file.loaded;
    let (mask, mut graph) = (|text| String::from(secrets.hide(text)), api::Graph::default());
    let no_nodes = BySpec::new();
    let nodes = workflow.as_ref().map_or(&no_nodes, |workflow| &workflow.nodes);
    for (index, node) in nodes.iter_enumerated() {
        let splitter = Some(&nodes[node.splitter().unwrap_or(index)]).filter(|node| node.fan_out().is_some());
        let group = splitter.map(|node| &node.id).or(node.pattern.as_ref().map(|pattern| &pattern.id)).cloned();
        graph.nodes.push(api::GraphNode { id: node.id.clone(), agent: mask(&node.uri), group, ..Default::default() });
        graph.edges.extend(node.dependencies.iter().map(|&Dependency { node: from, .. }| api::GraphEdge {
            from: nodes[from].id.clone(),
            to: node.id.clone(),
        }));
    }
    let (source, description) =
        (mask(&snapshot.text), mask(workflow.as_ref().map_or("", |workflow| &workflow.description)));
    let vars = user_vars.iter().cloned().collect();
    api::WorkflowFile { source, description, vars, graph: Some(graph), validation: Some(validate(file)) }
}
