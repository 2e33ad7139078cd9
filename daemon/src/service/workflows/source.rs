//! A workflow's file as people see it: its text without secrets, its graph, and its problems. This blocks.

use binex_proto as api;

use super::validation::validate;
use crate::model::{SpecIndex, short_hash};
use crate::runtime::LoadedFile;
use crate::secrets::Secrets;
use crate::workflow::{Dependency, Loaded, Workflow};

pub(super) fn show(file: LoadedFile) -> api::WorkflowFile {
    let Loaded { workflow, snapshot, secrets, user_vars, .. } = &file.loaded;
    let mut description = String::new();
    let mut graph = api::Graph::default();
    if let Some(workflow) = workflow {
        description = secrets.hide(&workflow.description).into();
        graph = graph_of(workflow, secrets);
    }
    let source = secrets.hide(&snapshot.text).into();
    let vars = user_vars.iter().cloned().collect();
    let inputs =
        file.loaded.inputs.declared.iter().map(|input| input.shown(|text| secrets.hide(text).into())).collect();
    let version = version_of(&snapshot.text);
    api::WorkflowFile {
        inputs,
        version,
        source,
        description,
        vars,
        graph: Some(graph),
        validation: Some(validate(file)),
    }
}

pub(super) fn version_of(text: &str) -> String {
    short_hash(text)
}

fn graph_of(workflow: &Workflow, secrets: &Secrets) -> api::Graph {
    let mut graph = api::Graph::default();
    for (index, node) in workflow.nodes.iter_enumerated() {
        graph.nodes.push(api::GraphNode {
            id: node.id.clone(),
            agent: secrets.hide(&node.uri).into(),
            group: group_of(workflow, index),
            ..api::GraphNode::default()
        });
        for &Dependency { node: dependency, .. } in &node.dependencies {
            graph.edges.push(api::GraphEdge { from: workflow.nodes[dependency].id.clone(), to: node.id.clone() });
        }
    }
    graph
}

/// The id of the `foreach` or the pattern that a node is part of.
fn group_of(workflow: &Workflow, index: SpecIndex) -> Option<String> {
    let node = &workflow.nodes[index];
    let splitter_or_self = &workflow.nodes[node.splitter().unwrap_or(index)];
    if splitter_or_self.fan_out().is_some() {
        return Some(splitter_or_self.id.clone());
    }
    node.pattern.as_ref().map(|pattern| pattern.id.clone())
}
