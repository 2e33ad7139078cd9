//! A published workflow's card, messages and tasks, in the JSON of standard A2A.

use std::collections::BTreeSet;

use binex_proto::{self as api, Error, Result};
use serde_json::{Value, json};

use crate::gateway::wire::a2a::{Part, Version, parts_of, with_whole_numbers};
use crate::model::Json;
use crate::service::{CallerMessage, MessagePart, Outline, PublishedTask, TaskState};

/// One card that clients of both A2A 1.0 and A2A 0.3 can read.
pub(super) fn card(name: &str, outline: Outline, url: &str) -> Value {
    let Outline { description, vars } = outline;
    let description = if description.is_empty() { format!("The workflow {name}") } else { description };
    let skill_description = format!("{description}{}", input_advice(&vars));
    let interface = |version| json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": version});
    let modes = json!(["text/plain", "application/json"]);
    json!({
        "name": name,
        "description": description,
        "version": api::VERSION,
        "supportedInterfaces": [interface("1.0"), interface("0.3")],
        "url": url,
        "preferredTransport": "JSONRPC",
        "protocolVersion": "0.3.0",
        "capabilities": {"streaming": false, "pushNotifications": false},
        "defaultInputModes": modes,
        "defaultOutputModes": modes,
        "skills": [{"id": name, "name": name, "description": skill_description, "tags": ["workflow"]}],
    })
}

/// A line that tells a caller how to pass the workflow's variables. Empty if it has none.
fn input_advice(vars: &BTreeSet<String>) -> String {
    let names: Vec<&str> = vars.iter().map(String::as_str).collect();
    match names.as_slice() {
        [] => String::new(),
        [only] => format!("\nIt takes `{only}`, as the message's text."),
        several => format!("\nIt takes a data part with the keys: {}.", several.join(", ")),
    }
}

/// Says on a card that each call needs a key, in the forms of both A2A 1.0 and A2A 0.3.
pub(super) fn add_key_requirement(card: &mut Value) {
    let name = "X-API-Key";
    let version_1_scheme = json!({"location": "header", "name": name});
    card["securitySchemes"] =
        json!({"key": {"apiKeySecurityScheme": version_1_scheme, "type": "apiKey", "in": "header", "name": name}});
    card["securityRequirements"] = json!([{"schemes": {"key": {"list": []}}}]);
    card["security"] = json!([{"key": []}]);
}

/// Reads the parameters of the call that sends a message.
pub(super) fn read_message(params: &Value) -> Result<CallerMessage> {
    let message = &params["message"];
    if !message["messageId"].is_string() || !message["parts"].is_array() {
        return Err(Error::invalid("`message` needs a `messageId` and `parts`"));
    }
    let mut parts = Vec::new();
    for part in parts_of(message) {
        parts.push(match part {
            Part::Text(text) => MessagePart::Text(text),
            Part::Data(data) => MessagePart::Data(data),
            Part::File(_) => MessagePart::File,
        });
    }
    let id_in = |field: &str| message[field].as_str().filter(|id| !id.is_empty()).map(String::from);
    let configuration = &params["configuration"];
    Ok(CallerMessage {
        identity: message.to_string(),
        task: id_in("taskId"),
        context: id_in("contextId"),
        named_values: with_whole_numbers(message["metadata"]["inputs"].clone()),
        parts,
        waits: configuration["returnImmediately"] != true && configuration["blocking"] != false,
    })
}

pub(super) fn task(task: PublishedTask, version: Version) -> Value {
    let PublishedTask { id, context, state, revision } = task;
    let mut artifacts = Vec::new();
    let (state_name, remark) = match state {
        TaskState::Working => ("working", None),
        TaskState::WaitingForPerson => ("working", Some("Waiting for a person on the agent's side.".to_owned())),
        TaskState::InputRequired(question) => ("input-required", Some(question)),
        TaskState::Failed(reason) => ("failed", reason),
        TaskState::Cancelled => ("canceled", None),
        TaskState::Completed(outputs) => {
            for output in outputs {
                let parts = [version.part(&output.content)];
                artifacts.push(json!({"artifactId": output.id.to_string(), "name": output.node, "parts": parts}));
            }
            ("completed", None)
        }
    };
    let mut status = json!({"state": version.state(state_name)});
    if let Some(text) = remark {
        let parts = vec![version.part(&Json::of(&text))];
        status["message"] = version.message(&format!("{id}-{revision}"), "agent", parts);
    }
    let fields = json!({"id": id.to_string(), "contextId": context, "status": status, "artifacts": artifacts});
    version.marked("task", fields)
}
