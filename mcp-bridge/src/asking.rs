//! Puts a run's question to the person through the host, which MCP calls elicitation. The model has no part in it.
//!
//! There are two ways, and the protocol's version decides. Before 2026-07-28 the server sends the host a form in the
//! middle of a call, and waits for the response. From that version on the server ends the call with the form and a
//! signed state that names the question, and the host repeats the call with that state and the response.

use std::sync::Arc;

use binex_proto::{AnswerRequest, Error, ErrorKind, Question, QuestionKind, Result};
use rmcp::model::{
    ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, InputRequest, InputRequiredResult,
};
use serde_json::{Value, json};

use crate::bridge::Bridge;
use crate::call::Call;

const MAX_SHOWN_CHARS: usize = 8000;

/// What came of trying to ask the person.
pub(crate) enum Asked {
    /// The host has no forms.
    CannotAsk,
    /// The host was sent a form during the call.
    DuringCall(FormOutcome),
    /// The call is to end with this result, so that the host asks and then repeats the call.
    ByRepeat(InputRequiredResult),
}

pub(crate) enum FormOutcome {
    Answered,
    /// The person declined, or is still thinking.
    Unanswered,
}

/// What came of the form whose response a repeated call brought.
pub(crate) struct ReturnedForm {
    pub(crate) run_id: String,
    pub(crate) outcome: FormOutcome,
}

pub(crate) struct QuestionRef {
    pub(crate) run_id: String,
    pub(crate) question_id: String,
}

/// Who gave an answer. The run records it.
pub(crate) enum Answerer {
    Person,
    Model,
}

pub(crate) async fn ask(call: &Call, run_id: &str, question: &Question) -> Result<Asked> {
    if !host_has_forms(call) {
        return Ok(Asked::CannotAsk);
    }
    let form = form(question.kind(), form_message(run_id, question))?;
    let question = QuestionRef { run_id: run_id.to_owned(), question_id: question.id.clone() };
    if host_repeats_calls(call) {
        Ok(Asked::ByRepeat(ask_by_repeat(&call.bridge, question, form)?))
    } else {
        Ok(Asked::DuringCall(ask_during_call(call, question, form).await?))
    }
}

/// What a person has said to a question of the bridge's own.
pub(crate) enum Consent {
    Given,
    Refused,
    CannotAsk,
    /// The call is to end with this result, so that the host asks and then repeats the call.
    ByRepeat(InputRequiredResult),
}

/// The consent is for `message` alone, which must say all that will be done.
pub(crate) async fn consent(call: &Call, message: String) -> Result<Consent> {
    const KEY: &str = "consent";
    let codec = &call.bridge.state_codec;
    let response = if let Some(repeat) = &call.repeat {
        if codec.open_json::<String>(&repeat.sealed_state).ok().as_ref() != Some(&message) {
            return Err(Error::invalid("the person was asked about something else").with_hint("call the tool anew"));
        }
        repeat.responses.get(KEY).and_then(|json| serde_json::from_value(json.clone()).ok())
    } else if !host_has_forms(call) {
        return Ok(Consent::CannotAsk);
    } else if host_repeats_calls(call) {
        let sealed_state = codec.seal_json(&message).map_err(|cause| Error::internal(cause.to_string()))?;
        let form = InputRequest::Elicitation(ElicitRequest::new(form(QuestionKind::Approval, message)?));
        return Ok(Consent::ByRepeat(InputRequiredResult::new(
            Some([(KEY.to_owned(), form)].into()),
            Some(sealed_state),
        )));
    } else {
        call.context.peer.create_elicitation(form(QuestionKind::Approval, message)?).await.ok()
    };
    Ok(if answer_text(response).starts_with("approve:") { Consent::Given } else { Consent::Refused })
}

fn host_repeats_calls(call: &Call) -> bool {
    call.context.protocol_version().is_some_and(|version| !version.has_initialize())
}

fn host_has_forms(call: &Call) -> bool {
    let Some(capabilities) = call.context.client_capabilities() else { return false };
    let Some(modes) = capabilities.elicitation else { return false };
    // A host that names no mode has forms.
    modes.form.is_some() || modes.url.is_none()
}

async fn ask_during_call(call: &Call, question: QuestionRef, form: ElicitRequestParams) -> Result<FormOutcome> {
    let Some(open_form) = OpenForm::claim(&call.bridge, &question.question_id) else {
        return Ok(FormOutcome::Unanswered);
    };
    // The form has a task of its own, so it stays open when the call's time runs out, and a late answer still counts.
    let host = call.context.peer.clone();
    let task = tokio::spawn(async move {
        let response = host.create_elicitation(form).await.ok();
        let outcome = submit_response(&open_form.bridge, &question, response).await;
        drop(open_form);
        outcome
    });
    match call.before_deadline(task).await {
        Some(Ok(outcome)) => outcome,
        Some(Err(_)) | None => Ok(FormOutcome::Unanswered),
    }
}

fn ask_by_repeat(bridge: &Bridge, question: QuestionRef, form: ElicitRequestParams) -> Result<InputRequiredResult> {
    let state = [&question.run_id, &question.question_id];
    let sealed_state = bridge.state_codec.seal_json(&state).map_err(|cause| Error::internal(cause.to_string()))?;
    let requests = [(question.question_id, InputRequest::Elicitation(ElicitRequest::new(form)))].into();
    Ok(InputRequiredResult::new(Some(requests), Some(sealed_state)))
}

/// Submits the response that a repeated call brings. Returns `None` if the call is not a repeat.
pub(crate) async fn submit_returned_form(call: &Call) -> Result<Option<ReturnedForm>> {
    let Some(repeat) = &call.repeat else { return Ok(None) };
    let Ok([run_id, question_id]) = call.bridge.state_codec.open_json::<[String; 2]>(&repeat.sealed_state) else {
        return Err(Error::invalid("this answer is for a question that another process asked")
            .with_hint("the run still waits: find it with list_runs, and call answer_prompt"));
    };
    let response = repeat.responses.get(&question_id).and_then(|json| serde_json::from_value(json.clone()).ok());
    let question = QuestionRef { run_id, question_id };
    let outcome = submit_response(&call.bridge, &question, response).await?;
    Ok(Some(ReturnedForm { run_id: question.run_id, outcome }))
}

pub(crate) async fn submit_answer(
    bridge: &Bridge,
    question: &QuestionRef,
    text: String,
    answerer: Answerer,
) -> Result<()> {
    let client = match answerer {
        Answerer::Person => "mcp, by the person",
        Answerer::Model => "mcp, by the model",
    };
    let request = AnswerRequest {
        run: Some(bridge.run_ref(&question.run_id)),
        target: question.question_id.clone(),
        text,
        client: client.into(),
    };
    bridge.daemon().await?.answer(request).await?;
    Ok(())
}

/// A form that was declined, closed or left blank gives an empty text. The daemon refuses that as invalid, so such a
/// form is never taken for a yes or a no.
async fn submit_response(
    bridge: &Bridge,
    question: &QuestionRef,
    response: Option<ElicitResult>,
) -> Result<FormOutcome> {
    match submit_answer(bridge, question, answer_text(response), Answerer::Person).await {
        Ok(()) => Ok(FormOutcome::Answered),
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(FormOutcome::Unanswered),
        // The question was answered elsewhere first.
        Err(error) if error.kind() == ErrorKind::Conflict => Ok(FormOutcome::Answered),
        Err(error) => Err(error),
    }
}

fn answer_text(response: Option<ElicitResult>) -> String {
    let fields = match response {
        Some(response) if response.action == ElicitationAction::Accept => response.content.unwrap_or_default(),
        _ => Value::Null,
    };
    match fields["decision"].as_str() {
        Some(decision) => format!("{decision}: {}", fields["feedback"].as_str().unwrap_or("")),
        None => fields["answer"].as_str().unwrap_or("").to_owned(),
    }
}

fn form(kind: QuestionKind, message: String) -> Result<ElicitRequestParams> {
    let schema = match kind {
        QuestionKind::Input => json!({
            "type": "object",
            "properties": {"answer": {"type": "string", "title": "Answer"}},
            "required": ["answer"],
        }),
        QuestionKind::Approval => json!({
            "type": "object",
            "properties": {
                "decision": {"type": "string", "title": "Decision", "enum": ["reject", "approve"]},
                "feedback": {"type": "string", "title": "Feedback"},
            },
            "required": ["decision"],
        }),
    };
    let requested_schema = serde_json::from_value(schema).map_err(|cause| Error::internal(cause.to_string()))?;
    Ok(ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema })
}

fn form_message(run_id: &str, question: &Question) -> String {
    let mut message = format!("{} ({run_id}) asks: {}", question.node, question.text);
    for shown in &question.context {
        message += &format!("\n\n{}:\n{}", shown.title, shown.text);
    }
    if let Some((end, _)) = message.char_indices().nth(MAX_SHOWN_CHARS) {
        message.truncate(end);
        message += &format!("…\n\nThere is more: `binex status {run_id}` shows all of it.");
    }
    message
}

/// A guard that keeps two calls from showing a form for the same question at once.
struct OpenForm {
    bridge: Arc<Bridge>,
    question_id: String,
}

impl OpenForm {
    /// Returns `None` if the question's form is open already.
    fn claim(bridge: &Arc<Bridge>, question_id: &str) -> Option<Self> {
        let is_new = bridge.open_forms.lock().ok()?.insert(question_id.to_owned());
        if !is_new {
            return None;
        }
        Some(Self { bridge: bridge.clone(), question_id: question_id.to_owned() })
    }
}

impl Drop for OpenForm {
    fn drop(&mut self) {
        if let Ok(mut open_forms) = self.bridge.open_forms.lock() {
            open_forms.remove(&self.question_id);
        }
    }
}
