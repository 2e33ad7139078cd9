//! Rebuilds the graph of a run, from its stored workflow and its records.
//!
//! The nodes that a `foreach` adds are in the records alone, and are known by their ids: the `foreach` node `ID` has
//! the workers `ID::ITEM` and the gatherer `ID::aggregate`.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::history::Row;
use super::snapshot::Recovered;
use crate::model::{NodeIndex, PlannedNode};
use crate::secrets::Secrets;

/// The run's nodes by id. Those that have a record come first, and then the rest of the workflow's.
pub(super) fn plans_of(recovered: &Recovered, records: &[Row], costs: &[Row]) -> IndexMap<String, PlannedNode> {
    let specs = &recovered.workflow["nodes"];
    let mut ids: IndexSet<_> = records.iter().chain(costs).map(Row::node_id).collect();
    if let Some(specs) = specs.as_object() {
        ids.extend(specs.keys().cloned());
    }
    let mut last_records = HashMap::new();
    for record in records {
        if let Some(id) = record.text("task_id") {
            last_records.insert(id, record);
        }
    }
    let graph = Graph { ids, specs, last_records };
    graph.ids.iter().map(|id| (id.clone(), graph.plan(id, &recovered.secrets))).collect()
}

struct Graph<'a> {
    /// A node's position here is its index in the run.
    ids: IndexSet<String>,
    /// The `nodes` of the workflow.
    specs: &'a Value,
    /// The last execution record of each node that has one.
    last_records: HashMap<String, &'a Row>,
}

impl Graph<'_> {
    fn plan(&self, id: &str, secrets: &Secrets) -> PlannedNode {
        let spec = &self.specs[id];
        let recorded_agent = self.recorded(id, "agent_id");
        let agent = recorded_agent.as_deref().or(spec["agent"].as_str()).unwrap_or("");
        PlannedNode {
            id: id.to_owned(),
            agent: secrets.hide(agent),
            after: self.dependencies(id).into_iter().map(NodeIndex::from).collect(),
            budget: spec["budget"]["max_cost"].as_f64().or(spec["budget"].as_f64()),
            ..PlannedNode::default()
        }
    }

    fn recorded(&self, id: &str, column: &str) -> Option<String> {
        self.last_records.get(id)?.text(column)
    }

    fn dependencies(&self, id: &str) -> IndexSet<usize> {
        match id.split_once("::") {
            Some((splitter, "aggregate")) => self.gathered_by(id, splitter),
            Some((splitter, _item)) => IndexSet::from_iter(self.ids.get_index_of(splitter)),
            None => self.named_dependencies(id),
        }
    }

    /// A gatherer depends on its splitter and on all the workers.
    fn gathered_by(&self, gatherer: &str, splitter: &str) -> IndexSet<usize> {
        let mut positions = IndexSet::new();
        for (position, id) in self.ids.iter().enumerate() {
            if id != gatherer && id.split("::").next() == Some(splitter) {
                positions.insert(position);
            }
        }
        positions
    }

    /// The nodes that a node names in `depends_on` and `foreach`, and the parent that its record names.
    fn named_dependencies(&self, id: &str) -> IndexSet<usize> {
        let spec = &self.specs[id];
        let parent = self.recorded(id, "parent_task_id");
        let mut names = Vec::new();
        if let Some(depends_on) = spec["depends_on"].as_array() {
            names.extend(depends_on.iter().filter_map(Value::as_str));
        }
        names.extend(spec["foreach"].as_str());
        names.extend(parent.as_deref());
        names.into_iter().filter_map(|name| self.producer_of(name)).collect()
    }

    /// The node that gives the output of `id`. For a `foreach` that is its gatherer.
    fn producer_of(&self, id: &str) -> Option<usize> {
        self.ids.get_index_of(&format!("{id}::aggregate")).or(self.ids.get_index_of(id))
    }
}
