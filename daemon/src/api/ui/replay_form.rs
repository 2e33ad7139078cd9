//! The form that replays a node, filled in with the node's model and system prompt.

use binex_proto::{self as api, Result};
use maud::{Markup, html};

use super::components::action_form;
use super::request::PageRequest;
use crate::model::Message;
use crate::service::ReplayFields;

pub(super) async fn replay_form(request: &PageRequest, record: &api::Record, messages: &[Message]) -> Result<Markup> {
    let ReplayFields { model, prompt } = request.service.runs.replay_fields(record, messages).await?;
    let controls = html! {
        @if let Some(model) = &model {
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
