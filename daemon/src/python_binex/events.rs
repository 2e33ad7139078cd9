//! One run's rows, as the events that would have led to them.

use std::collections::HashMap;

use binex_proto::Result;
use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{History, Recovered, Row};
use crate::model::{
    Artifact, ArtifactId, BinaryEnvelope, Change, Cost, Ending, Event, Failure, FailureKind, Json, NodeIndex, Note,
    Output, Payload, PlannedNode, RunId, RunState, RunStatus, Skip, StoredOutput, Timestamp,
};
use crate::secrets::Secrets;
use crate::store::Store;

#[derive(Deserialize)]
struct StoredArtifact {
    r#type: String,
    content: Json,
    status: Option<String>,
    metadata: Option<Json>,
}

pub(crate) struct Converted {
    pub(crate) state: RunState,
    pub(crate) events: Vec<Event>,
    pub(crate) warnings: Vec<String>,
}

struct Converter<'a> {
    history: &'a History,
    name: String,
    secrets: &'a Secrets,
    store: &'a Store,
    ids: HashMap<String, ArtifactId>,
    run: Converted,
}

pub(crate) fn events_of(
    history: &History,
    run: &Row,
    id: RunId,
    recovered: &Recovered,
    store: &Store,
) -> Result<Converted> {
    let (name, started_at) = (run.text("run_id").unwrap_or_default(), run.time("started_at").unwrap_or_default());
    let (records, mut costs) = (
        history.rows("execution_records", Some(("run_id", &name)))?,
        history.rows("cost_records", Some(("run_id", &name)))?,
    );
    costs.retain(|cost| cost.text("source").as_deref() != Some("replay"));
    let converted = Converted { state: RunState::new(id), events: Vec::new(), warnings: Vec::new() };
    let mut converter =
        Converter { history, name, secrets: &recovered.secrets, store, ids: HashMap::new(), run: converted };
    let plans = plans_of(recovered, &records, &costs);
    let node_of =
        |row: &Row| NodeIndex::from(plans.get_index_of(&row.text("task_id").unwrap_or_default()).unwrap_or_default());
    converter.record(started_at, Change::Planned(plans.values().cloned().collect()));
    for record in &records {
        converter.add_attempt(node_of(record), record)?;
    }
    for cost in &costs {
        converter.record(
            cost.time("timestamp").unwrap_or(started_at),
            Change::Noted { node: node_of(cost), note: Note::Cost(cost_of(cost)) },
        );
    }
    let last = converter.run.events.iter().map(|Event(at, _)| *at).max().unwrap_or(started_at);
    converter.conclude(run, run.time("completed_at").unwrap_or(last));
    Ok(converter.run)
}

/// The workflow's nodes, and those that only the records know, such as workers.
fn plans_of(recovered: &Recovered, records: &[Row], costs: &[Row]) -> IndexMap<String, PlannedNode> {
    let written = &recovered.workflow["nodes"];
    let recorded = records.iter().chain(costs).map(|row| row.text("task_id").unwrap_or_default());
    let ids: IndexSet<_> =
        recorded.chain(written.as_object().into_iter().flatten().map(|(id, _)| id.clone())).collect();
    let rows: HashMap<_, _> = records.iter().filter_map(|row| Some((row.text("task_id")?, row))).collect();
    let result_of = |id: &str| ids.get_index_of(&format!("{id}::aggregate")).or(ids.get_index_of(id));
    let plan = |id: &String| {
        let (node, row) = (&written[id], rows.get(id));
        let after: IndexSet<_> = match id.split_once("::") {
            Some((list, "aggregate")) => {
                let is_its_part = |other: &String| other != id && other.split("::").next() == Some(list);
                (0..ids.len()).filter(|&other| is_its_part(&ids[other])).collect()
            }
            Some((list, _)) => ids.get_index_of(list).into_iter().collect(),
            None => {
                let parent = json!(row.and_then(|row| row.text("parent_task_id")));
                let named = node["depends_on"].as_array().into_iter().flatten().chain([&node["foreach"], &parent]);
                named.filter_map(Value::as_str).filter_map(result_of).collect()
            }
        };
        let agent =
            row.and_then(|row| row.text("agent_id")).or(node["agent"].as_str().map(String::from)).unwrap_or_default();
        let (agent, budget) =
            (recovered.secrets.hide(&agent), node["budget"]["max_cost"].as_f64().or(node["budget"].as_f64()));
        (
            id.clone(),
            PlannedNode {
                id: id.clone(),
                agent,
                after: after.into_iter().map(NodeIndex::from).collect(),
                budget,
                ..PlannedNode::default()
            },
        )
    };
    ids.iter().map(plan).collect()
}

fn cost_of(row: &Row) -> Cost {
    let source = serde_json::from_value(json!(row.text("source"))).unwrap_or_default();
    Cost {
        amount: row.number("cost").filter(|_| source != crate::model::CostSource::LlmTokensUnavailable),
        source,
        model: row.text("model"),
        prompt_tokens: row.number("prompt_tokens").map(|count| count as u64),
        completion_tokens: row.number("completion_tokens").map(|count| count as u64),
        cached_tokens: None,
        estimate: None,
        currency: row.text("currency"),
        unit: row.text("unit"),
        quantity: row.number("quantity"),
        unit_price: row.number("unit_price"),
    }
}

impl Converter<'_> {
    fn record(&mut self, at: Timestamp, change: Change) {
        self.run.state.apply(Event(at, change.clone()));
        self.run.events.push(Event(at, change));
    }

    fn keep(&self, json: &Json) -> Result<Payload> {
        Ok(self.store.blobs().keep(self.secrets.seal(json, self.store.key()))?)
    }

    /// A looped node has a record for each pass.
    fn add_attempt(&mut self, node: NodeIndex, record: &Row) -> Result<()> {
        let ended_at = record.time("timestamp").unwrap_or_default();
        let started_at =
            Timestamp(ended_at.0.saturating_sub((record.number("latency_ms").unwrap_or(0.0) * 1000.0) as i64));
        if self.run.state.nodes[node].ending().is_some() {
            self.record(started_at, Change::Repeated { by: node, nodes: vec![node], targets: Vec::new() });
        }
        let inputs =
            record.list::<String>("input_artifact_refs").iter().filter_map(|id| self.ids.get(id).copied()).collect();
        self.record(started_at, Change::AttemptStarted { node, inputs, feedback_count: 0 });
        let mut notes = Vec::from_iter(
            record.text("prompt").map(|text| self.keep(&Json::of(&text))).transpose()?.map(Note::Prompt),
        );
        if let Some(actual) = record.text("actual_model").or(record.text("model")) {
            let requested = self.secrets.hide(&record.text("requested_model").unwrap_or(actual.clone()));
            notes.push(Note::Model { requested, actual: self.secrets.hide(&actual) });
        }
        notes.extend(
            record.list("trace_events").iter().map(|event| Note::Trace(self.secrets.seal(event, self.store.key()))),
        );
        notes.into_iter().for_each(|note| self.record(ended_at, Change::Noted { node, note }));
        let mut artifacts = Vec::new();
        for name in record.list::<String>("output_artifact_refs") {
            let Some(output) = self.output(&name)? else {
                self.run.warnings.push(format!("{}: the artifact {name} is missing or damaged", self.name));
                continue;
            };
            let id = self.run.state.id.artifact(self.run.state.artifact_count + artifacts.len() as u32);
            self.ids.insert(name, id);
            artifacts.push(Artifact { id, output });
        }
        let ending = match (record.text("status").as_deref(), record.text("error").filter(|error| !error.is_empty())) {
            (Some("completed"), _) => Ending::Completed(artifacts),
            (Some("cancelled"), _) => Ending::Cancelled,
            // It stored a timeout with no message.
            (_, error) => {
                let failure = Failure::new(
                    FailureKind::Server,
                    error.as_deref().unwrap_or("it gave no reason, as after a timeout"),
                )
                .hidden(self.secrets);
                Ending::Failed { failure, discarded: artifacts }
            }
        };
        self.record(ended_at, Change::NodeEnded { node, ending });
        Ok(())
    }

    fn output(&self, name: &str) -> Result<Option<StoredOutput>> {
        let stored = self.history.artifact(&self.name, name).and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let Some(StoredArtifact { r#type, mut content, status, metadata }) = stored else { return Ok(None) };
        if let Some(BinaryEnvelope { mime, name, sha256, .. }) = BinaryEnvelope::of(&content) {
            let Some(bytes) = self.history.read_file("blobs", &sha256) else { return Ok(None) };
            let sha256 =
                self.store.blobs().put_file(&bytes, |bytes| self.secrets.seal_file(bytes, self.store.key()))?;
            let path = self.store.blobs().path_of(&sha256).to_string_lossy().into_owned();
            content = Json::of(
                &json!({"kind": "binary", "mime": mime, "size": bytes.len(), "sha256": sha256, "path": path, "name": name}),
            );
        }
        let metadata = metadata.map(|json| self.secrets.seal(&json, self.store.key()));
        Ok(Some(Output {
            kind: r#type,
            content: self.keep(&content)?,
            partial: status.as_deref() == Some("partial"),
            metadata,
        }))
    }

    /// A node that never ran has no record.
    fn conclude(&mut self, run: &Row, at: Timestamp) {
        let status =
            serde_json::from_value(json!(run.text("status"))).ok().filter(|status: &RunStatus| status.is_final());
        for node in self.run.state.dependency_order().into_iter().filter(|_| status.is_some()) {
            let nodes = &self.run.state.nodes;
            let blocker = nodes[node].plan.after.iter().find_map(|&before| match nodes[before].ending()? {
                Ending::Failed { .. } => Some(before),
                Ending::Blocked(by) => Some(*by),
                _ => None,
            });
            let ending = match (blocker, status) {
                _ if nodes[node].ending().is_some() => continue,
                (Some(by), _) => Ending::Blocked(by),
                (_, Some(RunStatus::OverBudget)) => Ending::Skipped(Skip::OverBudget),
                (_, Some(RunStatus::Cancelled)) => Ending::Cancelled,
                _ => Ending::Skipped(Skip::ConditionFalse),
            };
            self.record(at, Change::NodeEnded { node, ending });
        }
        let reason = status.is_none().then(|| "Python Binex had not finished it".into());
        self.record(at, Change::StatusChanged { status: status.unwrap_or(RunStatus::Interrupted), reason });
    }
}
