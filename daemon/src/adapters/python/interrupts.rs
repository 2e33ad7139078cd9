//! A graph's `interrupt()` as a question to a person, and the answer on its way back.

use serde_json::json;

use super::frames::Interrupt;
use crate::adapters::{AttemptRequest, Host};
use crate::model::{Continuation, Failure, Json, Question};

pub(super) async fn question_of(interrupt: &Interrupt, host: &Host) -> Result<Question, Failure> {
    let mut context = Vec::new();
    for (label, content) in &interrupt.context {
        context.push((host.hide(label), host.content.keep(content.clone()).await?));
    }
    Ok(Question {
        kind: interrupt.kind,
        text: host.hide(&interrupt.text),
        context,
        continuation: Some(Continuation::GraphInterrupt(host.hide(&interrupt.name).into())),
    })
}

pub(super) fn answer_in(request: &AttemptRequest) -> Option<Json> {
    let Some(Continuation::GraphInterrupt(name)) = &request.continuation else { return None };
    let answer = request.answer()?;
    let (text, is_approved, feedback) = (answer.text(), answer.is_approval(), answer.feedback());
    Some(Json::of(&json!({"name": name, "text": text, "is_approved": is_approved, "feedback": feedback})))
}
