//! Puts a run's question to the person through the host, which MCP calls elicitation. The model has no part in it.

use std::sync::Arc;

use binex_proto::{AnswerRequest, Error, ErrorKind, Question, QuestionKind, Result};
use rmcp::model::{
    ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, InputRequest, InputRequiredResult,
};
use serde_json::json;

use crate::call::{Bridge, Call};

const CLIENT: &str = "mcp, by the person";
const MAX_SHOWN_CHARS: usize = 8000;

pub(crate) enum Asked {
    CannotAsk,
    /// False if the person declined, or is still thinking.
    Answered(bool),
    /// From 2026-07-28 on, a server asks by ending the call.
    ByRepeat(InputRequiredResult),
}

pub(crate) async fn ask(call: &Call, run_id: &str, question: &Question) -> Result<Asked> {
    let modes = call.context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    // A host that names no mode has forms.
    if !modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()) {
        return Ok(Asked::CannotAsk);
    }
    let (bridge, form, ids) = (call.bridge.clone(), form(run_id, question)?, (run_id.to_owned(), question.id.clone()));
    if call.context.protocol_version().is_some_and(|version| !version.has_initialize()) {
        let state = bridge.seals.seal_json(&ids).map_err(|cause| Error::internal(cause.to_string()))?;
        let requests = [(ids.1, InputRequest::Elicitation(ElicitRequest::new(form)))].into();
        return Ok(Asked::ByRepeat(InputRequiredResult::new(Some(requests), Some(state))));
    }
    let Some(showing) = Showing::begin(bridge, &question.id) else { return Ok(Asked::Answered(false)) };
    // The form stays open when the call's time runs out, and a late answer still counts.
    let peer = call.context.peer.clone();
    let answered = tokio::spawn(async move {
        let response = peer.create_elicitation(form).await.ok();
        let showing = showing;
        record(&showing.0, &ids, response).await
    });
    Ok(Asked::Answered(call.in_time(answered).await.and_then(Result::ok).transpose()?.unwrap_or(false)))
}

/// For a repeated call: records the person's answer, and gives the run and whether there was one.
pub(crate) async fn take_answer(call: &Call) -> Result<Option<(String, bool)>> {
    let Some((state, responses)) = &call.repeat else { return Ok(None) };
    let ids: (String, String) = call.bridge.seals.open_json(state).map_err(|_| {
        Error::invalid("this answer is for a question that another process asked")
            .with_hint("the run still waits: find it with list_runs, and call answer_prompt")
    })?;
    let response = responses.get(&ids.1).and_then(|response| serde_json::from_value(response.clone()).ok());
    let is_answered = record(&call.bridge, &ids, response).await?;
    Ok(Some((ids.0, is_answered)))
}

pub(crate) async fn submit(bridge: &Bridge, run_id: &str, question: &str, text: String, client: &str) -> Result<()> {
    let request =
        AnswerRequest { run: Some(bridge.run_ref(run_id)), target: question.into(), text, client: client.into() };
    Ok(bridge.daemon().await?.answer(request).await.map(drop)?)
}

/// A form that was declined, closed or left blank is no answer, and so never a yes or a no.
async fn record(
    bridge: &Bridge,
    (run_id, question): &(String, String),
    response: Option<ElicitResult>,
) -> Result<bool> {
    let filled =
        response.filter(|it| it.action == ElicitationAction::Accept).and_then(|it| it.content).unwrap_or_default();
    let text = match (filled["decision"].as_str(), filled["answer"].as_str()) {
        (Some(decision), _) => format!("{decision}: {}", filled["feedback"].as_str().unwrap_or("")),
        (None, answer) => answer.unwrap_or("").to_owned(),
    };
    match submit(bridge, run_id, question, text, CLIENT).await {
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(false),
        // It was answered elsewhere first.
        Err(error) if error.kind() == ErrorKind::Conflict => Ok(true),
        outcome => outcome.map(|()| true),
    }
}

fn form(run_id: &str, question: &Question) -> Result<ElicitRequestParams> {
    let context: String =
        question.context.iter().map(|shown| format!("\n\n{}:\n{}", shown.title, shown.text)).collect();
    let mut message = format!("{} ({run_id}) asks: {}{context}", question.node, question.text);
    if let Some((end, _)) = message.char_indices().nth(MAX_SHOWN_CHARS) {
        message = format!("{}…\n\nThere is more: `binex status {run_id}` shows all of it.", &message[..end]);
    }
    let (properties, required) = match question.kind() {
        QuestionKind::Input => (json!({"answer": {"type": "string", "title": "Answer"}}), "answer"),
        QuestionKind::Approval => {
            let decision = json!({"type": "string", "title": "Decision", "enum": ["reject", "approve"]});
            (json!({"decision": decision, "feedback": {"type": "string", "title": "Feedback"}}), "decision")
        }
    };
    let schema = serde_json::from_value(json!({"type": "object", "properties": properties, "required": [required]}));
    let requested_schema = schema.map_err(|cause| Error::internal(cause.to_string()))?;
    Ok(ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema })
}

/// Keeps a question from being put twice at once.
struct Showing(Arc<Bridge>, String);

impl Showing {
    fn begin(bridge: Arc<Bridge>, question: &str) -> Option<Self> {
        let is_new = bridge.shown.lock().ok()?.insert(question.to_owned());
        is_new.then(|| Self(bridge, question.to_owned()))
    }
}

impl Drop for Showing {
    fn drop(&mut self) {
        self.0.shown.lock().into_iter().for_each(|mut shown| _ = shown.remove(&self.1));
    }
}
