//! The form that replays a node, filled in with the node's model and system prompt.

use binex_proto::{self as api, Result};
use maud::{Markup, html};

use super::components::action_form;
use super::request::{PageRequest, run_ref};
use crate::model::Message;
use crate::secrets::markers_in;

pub(super) async fn replay_form(request: &PageRequest, record: &api::Record, messages: &[Message]) -> Result<Markup> {
    let model = editable_model(record);
    let prompt = if model.is_some() { editable_prompt(request, record, messages).await? } else { None };
    let controls = html! {
        @if let Some(model) = model {
            label #model { "Model" input name="model" value=(model) required; }
        }
        @if let Some(prompt) = prompt {
            label #prompt { "System prompt" textarea name="prompt" rows="6" { "\n" (prompt) } }
        }
        label.choice { input type="checkbox" name="onward"; "Also run the nodes after it" }
        div.buttons {
            button.primary { "Replay and compare" }
            @if model.is_some() { span.muted { "Uses what is shown here, even if the file has changed." } }
        }
    };
    Ok(action_form(request, "replay", &[("run", &record.run_id), ("node", &record.task_id)], controls))
}

/// Only a model's node takes a model and a prompt, and not if it is a worker, which shares them with the other workers.
fn editable_model(record: &api::Record) -> Option<&str> {
    let is_worker = record.task_id.contains("::");
    if is_worker { None } else { record.agent_id.strip_prefix("llm://") }
}

/// The system prompt as it was written or, failing that, as it was sent.
async fn editable_prompt(request: &PageRequest, record: &api::Record, messages: &[Message]) -> Result<Option<String>> {
    let written = request.service.runs.written_prompt(run_ref(&record.run_id), record.task_id.clone()).await?;
    let prompt = written.or_else(|| sent_prompt(messages));
    Ok(prompt.map(|prompt| with_references(&prompt)))
}

/// The system prompt that the model got, written so that it would get the same again.
fn sent_prompt(messages: &[Message]) -> Option<String> {
    let system = &messages.iter().find(|message| message.role == "system")?.content;
    let prompt = match system.split_once(Message::SCHEMA_LEAD) {
        Some((before_schema, _)) => before_schema.trim_end(),
        None => system,
    };
    Some(prompt.replace("${", "$${"))
}

/// A hidden text as a workflow would write it, with a reference in place of the marker of each secret variable.
fn with_references(text: &str) -> String {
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
