//! `human://`: steps that ask or tell a person.

use async_trait::async_trait;

use super::{Adapter, Call, Reply};
use crate::model::{Answer, Failure, Json, Note, Output, Question, QuestionKind};
use crate::secrets::Hidden;

pub(super) struct HumanAdapter;

#[async_trait]
impl Adapter for HumanAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        match (call.node().agent.asks(), &call.answer) {
            (None, _) => show(call).await,
            (Some(kind), None) => ask(call, kind).await,
            (Some(_), Some(answer)) => Ok(Reply::Outputs(outputs_of(answer))),
        }
    }
}

/// The node's inputs, then the artifacts that they do not already show.
fn material(call: &Call) -> impl Iterator<Item = (String, &Json)> {
    let inputs = call.inputs.iter().map(|(key, value)| (key.clone(), value));
    inputs.chain(call.unplaced_artifacts().map(|artifact| (call.producer_of(artifact).to_owned(), &artifact.content)))
}

fn prompt_or(call: &Call, default: &str) -> Hidden {
    let prompt = call.system_prompt.as_deref().map(str::trim).filter(|prompt| !prompt.is_empty());
    call.host.hide(prompt.unwrap_or(default))
}

async fn ask(call: &Call, kind: QuestionKind) -> Result<Reply, Failure> {
    let mut context = Vec::new();
    for (label, content) in material(call).collect::<Vec<_>>() {
        context.push((call.host.hide(&label), call.host.keep(content.clone()).await?));
    }
    let text = prompt_or(call, if kind == QuestionKind::Input { "What is your input?" } else { "Do you approve?" });
    Ok(Reply::Ask(Question { kind, text, context, continuation: None }))
}

async fn show(call: &Call) -> Result<Reply, Failure> {
    let joined = |contents: Vec<&Json>| Json::of(&contents.iter().map(|c| c.text()).collect::<Vec<_>>().join("\n\n"));
    let shown = joined(material(call).map(|(_, content)| content).collect());
    call.host.note(Note::Display { title: prompt_or(call, "Output"), text: call.host.keep(shown.clone()).await? });
    let passed_on = match &call.artifacts[..] {
        [] => shown,
        artifacts => joined(artifacts.iter().map(|artifact| &artifact.content).collect()),
    };
    Ok(Reply::Outputs(vec![Output::new("human_output", passed_on)]))
}

fn outputs_of(answer: &Answer) -> Vec<Output<Json>> {
    let kind = if answer.kind() == QuestionKind::Input { "human_input" } else { "decision" };
    let feedback = answer
        .feedback()
        .filter(|_| !matches!(answer, Answer::Decision { approved: true, .. }))
        .map(|feedback| Output::new("feedback", Json::of(feedback)));
    [Output::new(kind, Json::of(answer.text()))].into_iter().chain(feedback).collect()
}
