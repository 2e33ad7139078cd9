//! `human://`: steps that ask or tell a person.

use async_trait::async_trait;

use super::adapter::{Adapter, Reply};
use super::call::Call;
use super::request::AttemptRequest;
use crate::model::{Answer, Failure, Json, Note, Output, Question, QuestionKind};
use crate::secrets::Hidden;

pub(super) struct HumanAdapter;

#[async_trait]
impl Adapter for HumanAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let Some(kind) = call.request.node.agent.asks() else { return show(call).await };
        match call.request.answer() {
            None => ask(call, kind).await,
            Some(answer) => Ok(Reply::Outputs(outputs_of(answer))),
        }
    }
}

/// What the person sees, each with its label: the node's inputs, then the artifacts that they do not already show.
fn material(request: &AttemptRequest) -> Vec<(&str, &Json)> {
    let mut material: Vec<_> = request.inputs.iter().map(|(key, value)| (key.as_str(), value)).collect();
    for artifact in request.artifacts.iter().filter(|artifact| !artifact.is_placed) {
        material.push((&artifact.producer, &artifact.content));
    }
    material
}

fn prompt_or(call: &Call, default: &str) -> Hidden {
    let prompt = call.request.system_prompt.as_deref().unwrap_or_default().trim();
    call.host.hide(if prompt.is_empty() { default } else { prompt })
}

async fn ask(call: &Call, kind: QuestionKind) -> Result<Reply, Failure> {
    let mut context = Vec::new();
    for (label, content) in material(&call.request) {
        context.push((call.host.hide(label), call.host.content.keep(content.clone()).await?));
    }
    let default = match kind {
        QuestionKind::Input => "What is your input?",
        QuestionKind::Approval => "Do you approve?",
    };
    Ok(Reply::Ask(Question { kind, text: prompt_or(call, default), context, continuation: None }))
}

async fn show(call: &Call) -> Result<Reply, Failure> {
    let shown = joined(material(&call.request).into_iter().map(|(_, content)| content));
    let text = call.host.content.keep(shown.clone()).await?;
    call.host.reporter.note(Note::Display { title: prompt_or(call, "Output"), text });
    let artifacts = &call.request.artifacts;
    let passed_on =
        if artifacts.is_empty() { shown } else { joined(artifacts.iter().map(|artifact| &artifact.content)) };
    Ok(Reply::Outputs(vec![Output::new("human_output", passed_on)]))
}

fn joined<'a>(contents: impl Iterator<Item = &'a Json>) -> Json {
    Json::of(&contents.map(Json::text).collect::<Vec<_>>().join("\n\n"))
}

fn outputs_of(answer: &Answer) -> Vec<Output<Json>> {
    let kind = match answer.kind() {
        QuestionKind::Input => "human_input",
        QuestionKind::Approval => "decision",
    };
    let mut outputs = vec![Output::new(kind, Json::of(answer.text()))];
    if !answer.is_approval()
        && let Some(feedback) = answer.feedback()
    {
        outputs.push(Output::new("feedback", Json::of(feedback)));
    }
    outputs
}
