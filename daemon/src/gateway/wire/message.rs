//! Turns a task into the message that a standard A2A agent is sent.

use serde_json::{Value, json};

use super::a2a::Version;
use super::task::{Asking, Task, Work};
use crate::json::parse_keeping_digits;
use crate::model::Json;

/// The parameters of the call that starts a task, or that answers its question.
pub(super) fn send_params(task: &Task, version: Version) -> Value {
    let message = match &task.resume {
        Some((asked, answer)) => answer_message(task, asked, answer, version),
        None => first_message(task, version),
    };
    // An answer's task is known already, and a reply that did not block might still show the question.
    let blocks = task.resume.is_some();
    let configuration = match version {
        Version::V1 => json!({"returnImmediately": !blocks}),
        Version::V03 => json!({"blocking": blocks}),
    };
    json!({"message": message, "configuration": configuration})
}

fn first_message(task: &Task, version: Version) -> Value {
    let mut message = version.user_message(task.idempotency_key, parts_for(task, version));
    // The metadata is for an agent that takes named values, as a published workflow does.
    let inputs = parse_keeping_digits(Json::of(&task.work.inputs).raw().as_bytes()).unwrap_or_default();
    message["metadata"] = json!({"skill": task.work.skill, "inputs": inputs});
    message
}

fn answer_message(task: &Task, asked: &Asking, answer: &str, version: Version) -> Value {
    let id = format!("{}+{}", task.idempotency_key, asked.turn + 1);
    let mut message = version.user_message(&id, vec![version.part(&Json::of(answer))]);
    message["taskId"] = asked.task.as_str().into();
    if let Some(context) = &asked.context {
        message["contextId"] = context.as_str().into();
    }
    message
}

/// One text part holds the prompt, the simple inputs and the artifacts that are text. Each other input and artifact
/// follows as a part of its own.
fn parts_for(task: &Task, version: Version) -> Vec<Value> {
    let work = task.work;
    let mut paragraphs = Vec::new();
    if let Some(prompt) = &work.system_prompt {
        paragraphs.push(prompt.clone());
    }
    paragraphs.push(simple_inputs_as_text(work));

    let mut parts = Vec::new();
    for input in work.inputs.values() {
        if is_object_or_list(input) {
            parts.push(version.part(input));
        }
    }
    for content in unplaced_contents(task) {
        let is_text = content.raw().starts_with('"');
        if is_text {
            paragraphs.push(content.text().into_owned());
        } else {
            parts.push(version.part(content));
        }
    }

    paragraphs.retain(|paragraph| !paragraph.is_empty());
    let mut text = paragraphs.join("\n\n");
    // A message must have a part.
    if text.is_empty() && parts.is_empty() {
        text = work.skill.clone().unwrap_or("start".into());
    }
    if !text.is_empty() {
        parts.insert(0, version.part(&Json::of(&text)));
    }
    parts
}

/// A line of `name: value` for each input that is no object or list. A lone one without a prompt needs no name.
fn simple_inputs_as_text(work: &Work) -> String {
    let simple: Vec<_> = work.inputs.iter().filter(|(_, value)| !is_object_or_list(value)).collect();
    if let [(_, only)] = simple[..]
        && work.system_prompt.is_none()
    {
        return only.text().into_owned();
    }
    let lines: Vec<_> = simple.iter().map(|(name, value)| format!("{name}: {}", value.text())).collect();
    lines.join("\n")
}

/// The content of each artifact that neither the inputs nor the prompt hold already.
fn unplaced_contents<'a>(task: &Task<'a>) -> Vec<&'a Json> {
    let mut contents = Vec::new();
    for (index, artifact) in task.work.artifacts.iter().enumerate() {
        let is_placed = task.placed.get(index) == Some(&true);
        if !is_placed && let Some(content) = &artifact.content {
            contents.push(content);
        }
    }
    contents
}

fn is_object_or_list(json: &Json) -> bool {
    json.raw().starts_with(['{', '['])
}
