//! All that a run's page shows, made from one reading of its log. This blocks.

use binex_proto::{self as api, NodeStatus, Result};

use super::{artifacts, graph, timeline};
use crate::analysis::diagnose::diagnose;
use crate::model::{Artifact, RunInfo, RunState, RunStatus};
use crate::runtime::RunReader;
use crate::service::lookup::find_node;
use crate::service::views::Calls;
use crate::service::views::Views;

pub(crate) struct RunOverview {
    pub(crate) run: api::Run,
    pub(crate) graph: api::Graph,
    pub(crate) timeline: api::Timeline,
    /// Only for a run that has gone wrong.
    pub(crate) diagnosis: Option<api::Diagnosis>,
    /// The id of the node that is shown in detail.
    pub(crate) chosen: String,
    /// An error here, such as for a node that the run does not have, leaves the rest usable.
    pub(crate) details: Result<NodeDetails>,
}

pub(crate) struct NodeDetails {
    /// The record includes the node's inputs.
    pub(crate) record: api::Record,
    /// The lineage of the node's first output, if the node had inputs.
    pub(crate) lineage: Option<api::LineageTree>,
}

pub(super) fn of(reader: &RunReader, info: &RunInfo, state: &RunState, node: Option<String>) -> Result<RunOverview> {
    let run = Views::of(reader, info, state).run()?;
    let graph = graph::of(state);
    let went_wrong =
        matches!(state.progress.status, RunStatus::Failed | RunStatus::OverBudget | RunStatus::Interrupted);
    let diagnosis = if went_wrong { Some(diagnose(info, state)) } else { None };
    let chosen = node.or_else(|| most_relevant_node(&graph, diagnosis.as_ref())).unwrap_or_default();
    let details = details_of(reader, info, state, &chosen);
    Ok(RunOverview { run, graph, timeline: timeline::of(info, state), diagnosis, chosen, details })
}

/// The cause of the trouble; else the last node that runs, has completed or waits, in that order; else the first node.
fn most_relevant_node(graph: &api::Graph, diagnosis: Option<&api::Diagnosis>) -> Option<String> {
    if let Some(diagnosis) = diagnosis
        && let Some(cause) = &diagnosis.root_cause
    {
        return Some(cause.node_id.clone());
    }
    for status in [NodeStatus::Running, NodeStatus::Completed, NodeStatus::Waiting] {
        if let Some(node) = graph.nodes.iter().rfind(|node| node.status() == status) {
            return Some(node.id.clone());
        }
    }
    Some(graph.nodes.first()?.id.clone())
}

fn details_of(reader: &RunReader, info: &RunInfo, state: &RunState, id: &str) -> Result<NodeDetails> {
    let views = Views::of(reader, info, state);
    let node = find_node(state, id)?;
    let inputs = views.inputs(node)?;
    let mut lineage = None;
    if !inputs.is_empty()
        && let Some(output) = state.nodes[node].artifacts().first()
    {
        lineage = lineage_of(reader, state, output);
    }
    Ok(NodeDetails { record: api::Record { inputs, ..views.record(node, Calls::WithQuestions)? }, lineage })
}

/// An artifact that was reused has its lineage in the run that made it, and only then is a second log read.
fn lineage_of(reader: &RunReader, state: &RunState, artifact: &Artifact) -> Option<api::LineageTree> {
    let (first, last) = artifact.id.run_range();
    if (first..=last).contains(&state.id) {
        return Some(artifacts::lineage_in(state, artifact.id));
    }
    artifacts::find_lineage(reader, &artifact.id.to_string()).ok()
}
