//! Turns one run's rows into the events that would have led to them.
//!
//! Each execution record becomes an attempt, and each cost record a note. A node that never ran has no record, so how
//! it ended is worked out from its dependencies and from the run's status.

use std::collections::HashMap;

use binex_proto::Result;
use serde::Deserialize;
use serde_json::json;

use super::history::{History, Row};
use super::plans::plans_of;
use super::snapshot::Recovered;
use crate::model::{
    Artifact, ArtifactId, BinaryEnvelope, Change, Cost, CostSource, Ending, Event, Failure, FailureKind, Json,
    NodeIndex, Note, Output, Payload, RunId, RunState, RunStatus, Skip, StoredOutput, Timestamp,
};
use crate::secrets::{Sealed, Secrets};
use crate::store::Store;

pub(crate) struct Converted {
    /// The sum of the events.
    pub(crate) state: RunState,
    pub(crate) events: Vec<Event>,
    pub(crate) warnings: Vec<String>,
}

/// `run` is a row of the table `runs`, and `id` is the id that the run gets here. `keep` stores its JSON content,
/// and its binary files are put in the store's blobs.
pub(crate) fn events_of(
    history: &History,
    run: &Row,
    id: RunId,
    recovered: &Recovered,
    store: &Store,
    keep: &dyn Fn(Sealed) -> Result<Payload>,
) -> Result<Converted> {
    let run_name = run.text("run_id").unwrap_or_default();
    let started_at = run.time("started_at").unwrap_or_default();
    let records = history.rows("execution_records", Some(("run_id", &run_name)))?;
    let mut costs = history.rows("cost_records", Some(("run_id", &run_name)))?;
    costs.retain(|cost| cost.text("source").as_deref() != Some("replay"));
    let plans = plans_of(recovered, &records, &costs);
    let node_of = |row: &Row| NodeIndex::from(plans.get_index_of(&row.node_id()).unwrap_or_default());

    let mut converter = Converter {
        history,
        run_name,
        secrets: &recovered.secrets,
        store,
        keep,
        artifact_ids: HashMap::new(),
        run: Converted { state: RunState::new(id), events: Vec::new(), warnings: Vec::new() },
    };
    converter.emit(started_at, Change::Planned(plans.values().cloned().collect()));
    for record in &records {
        converter.add_attempt(node_of(record), record)?;
    }
    for cost in &costs {
        let at = cost.time("timestamp").unwrap_or(started_at);
        converter.emit(at, Change::Noted { node: node_of(cost), note: Note::Cost(cost_of(cost)) });
    }
    let last_event_at = converter.run.events.iter().map(|Event(at, _)| *at).max().unwrap_or(started_at);
    converter.end_run(run, run.time("completed_at").unwrap_or(last_event_at));
    Ok(converter.run)
}

struct Converter<'a> {
    history: &'a History,
    /// The run's id in Python Binex.
    run_name: String,
    secrets: &'a Secrets,
    store: &'a Store,
    keep: &'a dyn Fn(Sealed) -> Result<Payload>,
    /// Our id for each artifact so far, by its id in Python Binex.
    artifact_ids: HashMap<String, ArtifactId>,
    run: Converted,
}

/// An artifact as Python Binex writes it.
#[derive(Deserialize)]
struct ArtifactFile {
    #[serde(rename = "type")]
    kind: String,
    content: Json,
    status: Option<String>,
    metadata: Option<Json>,
}

impl Converter<'_> {
    fn emit(&mut self, at: Timestamp, change: Change) {
        self.run.state.apply(Event(at, change.clone()));
        self.run.events.push(Event(at, change));
    }

    fn seal(&self, json: &Json) -> Sealed {
        self.secrets.seal(json, self.store.key())
    }

    fn keep(&self, json: &Json) -> Result<Payload> {
        (self.keep)(self.seal(json))
    }

    fn add_attempt(&mut self, node: NodeIndex, record: &Row) -> Result<()> {
        let ended_at = record.time("timestamp").unwrap_or_default();
        let latency_micros = (record.number("latency_ms").unwrap_or(0.0) * 1000.0) as i64;
        let started_at = Timestamp(ended_at.0.saturating_sub(latency_micros));
        // A node in a loop has a record for each pass.
        if self.run.state.nodes[node].has_ended() {
            self.emit(started_at, Change::Repeated { by: node, nodes: vec![node], targets: Vec::new() });
        }
        let input_names: Vec<String> = record.list("input_artifact_refs");
        let inputs = input_names.iter().filter_map(|name| self.artifact_ids.get(name).copied()).collect();
        self.emit(started_at, Change::AttemptStarted { node, inputs, feedback_count: 0 });
        for note in self.notes_of(record)? {
            self.emit(ended_at, Change::Noted { node, note });
        }
        let artifacts = self.import_artifacts(record)?;
        let ending = self.ending_of(record, artifacts);
        self.emit(ended_at, Change::NodeEnded { node, ending });
        Ok(())
    }

    fn notes_of(&self, record: &Row) -> Result<Vec<Note>> {
        let mut notes = Vec::new();
        if let Some(prompt) = record.text("prompt") {
            notes.push(Note::Prompt(self.keep(&Json::of(&prompt))?));
        }
        if let Some(actual) = record.text("actual_model").or(record.text("model")) {
            let requested = record.text("requested_model").unwrap_or(actual.clone());
            notes.push(Note::Model { requested: self.secrets.hide(&requested), actual: self.secrets.hide(&actual) });
        }
        for event in record.list::<Json>("trace_events") {
            notes.push(Note::Trace(self.seal(&event)));
        }
        Ok(notes)
    }

    fn ending_of(&self, record: &Row, artifacts: Vec<Artifact>) -> Ending {
        match record.text("status").as_deref() {
            Some("completed") => Ending::Completed(artifacts),
            Some("cancelled") => Ending::Cancelled,
            Some(_) | None => {
                // Python Binex stores a timeout with no message.
                let error = record.text("error").filter(|error| !error.is_empty());
                let message = error.as_deref().unwrap_or("it gave no reason, as after a timeout");
                let failure = Failure::new(FailureKind::Server, message).hidden(self.secrets);
                Ending::Failed { failure, discarded: artifacts }
            }
        }
    }

    /// Imports the outputs of a record, with a warning for each that cannot be read.
    fn import_artifacts(&mut self, record: &Row) -> Result<Vec<Artifact>> {
        let mut artifacts = Vec::new();
        for name in record.list::<String>("output_artifact_refs") {
            let Some(output) = self.import_output(&name)? else {
                self.run.warnings.push(format!("{}: the artifact {name} is missing or damaged", self.run_name));
                continue;
            };
            let serial = self.run.state.artifact_count + artifacts.len() as u32;
            let id = self.run.state.id.artifact(serial);
            self.artifact_ids.insert(name, id);
            artifacts.push(Artifact { id, output });
        }
        Ok(artifacts)
    }

    /// Returns `None` for an artifact that is missing or damaged.
    fn import_output(&self, name: &str) -> Result<Option<StoredOutput>> {
        let Some(json) = self.history.artifact(&self.run_name, name) else { return Ok(None) };
        let Ok(ArtifactFile { kind, mut content, status, metadata }) = serde_json::from_slice(&json) else {
            return Ok(None);
        };
        if let Some(envelope) = BinaryEnvelope::of(&content) {
            let Some(bytes) = self.history.blob(&envelope.sha256) else { return Ok(None) };
            content = self.import_binary(&envelope, &bytes)?;
        }
        Ok(Some(Output {
            kind,
            metadata: metadata.map(|metadata| self.seal(&metadata)),
            content: self.keep(&content)?,
            partial: status.as_deref() == Some("partial"),
        }))
    }

    /// Stores the bytes of a binary artifact, and returns an envelope that leads to our copy.
    fn import_binary(&self, envelope: &BinaryEnvelope, bytes: &[u8]) -> Result<Json> {
        let blobs = self.store.blobs();
        let sha256 = blobs.put_file(bytes, |bytes| self.secrets.seal_file(bytes, self.store.key()))?;
        let path = blobs.path_of(&sha256);
        Ok(Json::of(&json!({
            "kind": "binary",
            "mime": envelope.mime,
            "size": bytes.len(),
            "sha256": sha256,
            "path": path.to_string_lossy(),
            "name": envelope.name,
        })))
    }

    fn end_run(&mut self, run: &Row, at: Timestamp) {
        let Some(status) = run.variant::<RunStatus>("status").filter(|status| status.is_final()) else {
            let reason = Some("Python Binex had not finished it".into());
            self.emit(at, Change::StatusChanged { status: RunStatus::Interrupted, reason });
            return;
        };
        for node in self.run.state.dependency_order() {
            if !self.run.state.nodes[node].has_ended() {
                let ending = ending_without_record(&self.run.state, node, status);
                self.emit(at, Change::NodeEnded { node, ending });
            }
        }
        self.emit(at, Change::StatusChanged { status, reason: None });
    }
}

/// Why a node never ran, in a run that has ended. Its dependencies must have their endings already.
fn ending_without_record(state: &RunState, node: NodeIndex, run_status: RunStatus) -> Ending {
    for &dependency in &state.nodes[node].plan.after {
        match state.nodes[dependency].ending() {
            Some(Ending::Failed { .. }) => return Ending::Blocked(dependency),
            Some(Ending::Blocked(failed)) => return Ending::Blocked(*failed),
            Some(Ending::Completed(_) | Ending::Skipped(_) | Ending::Cancelled) | None => {}
        }
    }
    if run_status == RunStatus::OverBudget {
        Ending::Skipped(Skip::OverBudget)
    } else if run_status == RunStatus::Cancelled {
        Ending::Cancelled
    } else {
        Ending::Skipped(Skip::ConditionFalse)
    }
}

fn cost_of(row: &Row) -> Cost {
    let source: CostSource = row.variant("source").unwrap_or_default();
    Cost {
        amount: if source == CostSource::LlmTokensUnavailable { None } else { row.number("cost") },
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
