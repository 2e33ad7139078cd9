//! What a form for replaying a node shows, and the request that makes the replay use exactly that.
//!
//! A replay reads the workflow's file again, and the file may have been edited since the run. So whatever the form
//! shows is sent as an override. An override that says the same as the file is dropped, because it would hide later
//! edits of the file from later replays. All of this blocks.

use std::path::Path;

use binex_proto::{self as api, Result};

use crate::document::{self, Findings, Format};
use crate::model::{Message, RunId, RunSetup};
use crate::project::Variables;
use crate::runtime::{LoadFor, LoadRequest, RunReader, WorkflowLoader};
use crate::secrets::markers_in;
use crate::service::lookup::find_run;

/// What the form offers to change. A node that calls no model has neither.
#[derive(Default)]
pub(crate) struct ReplayFields {
    pub(crate) model: Option<String>,
    /// The system prompt, with its `${…}` not filled in.
    pub(crate) prompt: Option<String>,
}

/// Only a model's node takes a model and a prompt, and not if it is a worker, which shares them with the other workers.
pub(super) fn editable_model(record: &api::Record) -> Option<&str> {
    let is_worker = record.task_id.contains("::");
    if is_worker { None } else { record.agent_id.strip_prefix("llm://") }
}

/// Takes the model and the prompt out of a request, where the workflow's file says the same.
pub(super) fn without_redundant_overrides(
    reader: &RunReader,
    loader: &WorkflowLoader,
    mut request: api::ReplayRequest,
) -> Result<api::ReplayRequest> {
    let id = find_run(reader, &request.run.clone().unwrap_or_default())?;
    if let Some(path) = reader.store().info(id)?.workflow_path
        && let Some(node) = &request.from
        && let Ok(setup) = reader.store().setup(id)
    {
        if request.model == model_in_file(loader, &path, &setup, node) {
            request.model = None;
        }
        if request.prompt == prompt_in_file(loader, &path, node) {
            request.prompt = None;
        }
    }
    Ok(request)
}

/// The node's model as people see it, with the run's variables filled in.
fn model_in_file(loader: &WorkflowLoader, path: &Path, setup: &RunSetup, node_id: &str) -> Option<String> {
    let vars: Variables = setup.vars.iter().map(|(name, value)| (name.clone(), value.shown().into())).collect();
    let caller = api::Caller::default();
    let path = path.to_string_lossy();
    let loaded = loader.load(LoadRequest::of_path(&path, LoadFor::Validation, &caller, &vars)).ok()?.loaded;
    let node = loaded.workflow.as_ref()?.nodes.iter().find(|node| node.id == node_id)?;
    Some(loaded.secrets.hide(&node.uri).strip_prefix("llm://")?.to_owned())
}

/// The node's system prompt in the run's own copy of the workflow, or the override that a replay gave it.
pub(super) fn prompt_in_run(reader: &RunReader, loader: &WorkflowLoader, id: RunId, node: &str) -> Option<String> {
    let path = reader.store().info(id).ok()?.workflow_path?;
    let setup = reader.store().setup(id).ok()?;
    let mut snapshot = reader.shown_snapshot(&setup).ok()?;
    let written = match snapshot.overrides.remove(node).and_then(|changes| changes.system_prompt) {
        Some(changed) => changed,
        None => system_prompt_of(loader, &snapshot.text, &path, node)?,
    };
    match written.strip_prefix("file://") {
        Some(file) => snapshot.prompts.remove(file.trim()),
        None => Some(written),
    }
}

/// The node's system prompt in the workflow's file as it is on disk.
fn prompt_in_file(loader: &WorkflowLoader, path: &Path, node: &str) -> Option<String> {
    let read = |path: &Path| document::read_text(path, loader.config().last_good().limits.file_bytes).ok();
    let written = system_prompt_of(loader, &read(path)?, path, node)?;
    match written.strip_prefix("file://") {
        Some(file) => read(&path.with_file_name("").join(file.trim())),
        None => Some(written),
    }
}

/// The `system_prompt` of a node as it is written in the text of a workflow. It is empty if the node has none.
fn system_prompt_of(loader: &WorkflowLoader, workflow: &str, path: &Path, node: &str) -> Option<String> {
    let max_bytes = loader.config().last_good().limits.file_bytes;
    let root = document::parse(workflow, Format::of(path)?, max_bytes, &mut Findings::default())?;
    match root.get("nodes")?.get(node)?.get("system_prompt") {
        Some(prompt) => prompt.as_written().map(String::from),
        None => Some(String::new()),
    }
}

/// The system prompt that the model got, written so that it would get the same again.
pub(super) fn sent_prompt(messages: &[Message]) -> Option<String> {
    let system = &messages.iter().find(|message| message.role == "system")?.content;
    let prompt = match system.split_once(Message::SCHEMA_LEAD) {
        Some((before_schema, _)) => before_schema.trim_end(),
        None => system,
    };
    Some(prompt.replace("${", "$${"))
}

/// A hidden text as a workflow would write it, with a reference in place of the marker of each secret variable.
pub(super) fn with_references(text: &str) -> String {
    let mut written = text.to_owned();
    // Going backwards keeps the ranges of the remaining markers valid.
    for (range, label) in markers_in(text).into_iter().rev() {
        if let Some(reference) = reference_for(label) {
            written.replace_range(range, &reference);
        }
    }
    written
}

/// The reference to the variable that a marker's label names, if it names one.
fn reference_for(label: &str) -> Option<String> {
    if label.strip_prefix("user.").is_some_and(is_variable_name) {
        Some(format!("${{{label}}}"))
    } else if is_variable_name(label) && label.contains(char::is_uppercase) {
        Some(format!("${{env.{label}}}"))
    } else {
        None
    }
}

fn is_variable_name(text: &str) -> bool {
    text.chars().all(|character| character.is_alphanumeric() || "_-".contains(character))
}
