//! The one round of a conversation that a replay gives another model, system prompt or reply.

use super::observer::CallObserver;
use crate::adapters::Call;
use crate::adapters::recorder::{changes_in, reply_with_text};
use crate::model::{CallChanges, Caller, EntryId, Failure, FailureKind, Model, Note, ReplySource, Timestamp};
use crate::providers::{Concessions, Exchanged, ModelClient, Observer};
use crate::wires::{self, Asked, Caching, Dialect, Given, Message, Request, Sending, Wire};
use crate::workflow::LlmSettings;

/// What is to change in the round that follows this many turns, if anything.
pub(super) async fn changes_after(turns: usize, call: &Call) -> Result<Option<CallChanges>, Failure> {
    for note in call.request.tape.notes() {
        if let Note::ChangedCall(changed) = note
            && changed.earlier.caller == Caller::Node
            && changed.turns_before == turns
        {
            return changes_in(changed, &call.host).await.map(Some);
        }
    }
    Ok(None)
}

/// No fallback is asked, since the person wants to see what this model says.
pub(super) async fn ask(
    client: &ModelClient,
    call: &Call,
    settings: &LlmSettings,
    (usual, mut request): (&Model, Request),
    changes: CallChanges,
) -> Result<wires::Reply, Failure> {
    let mut observer = CallObserver::new(call, Caller::Node);
    if let Some(prompt) = changes.system_prompt {
        request.messages.retain(|message| !matches!(message, Message::System(_)));
        request.messages.insert(0, Message::System(prompt));
    }
    if let Some(text) = changes.reply {
        observer.source = ReplySource::Given;
        let reply = reply_with_text(text);
        note_given(&observer, usual, &request, &reply).await;
        return Ok(reply);
    }
    let model = match &changes.model {
        Some(name) => Model::parse(name).ok_or_else(|| Failure::new(FailureKind::Config, Model::why_unknown(name)))?,
        None => usual.clone(),
    };
    if model != *usual {
        request.forget_provider();
    }
    let asked = client.ask(&call.to_model(&model, settings, &observer), &request, &mut Concessions::default()).await;
    asked.map_err(|refusal| refusal.failure)
}

/// Lists the round with the request that would have been sent.
async fn note_given(observer: &CallObserver<'_>, model: &Model, request: &Request, reply: &wires::Reply) {
    let sending = Sending {
        model: &model.name,
        dialect: Dialect::Standard,
        stream: false,
        settings: request.settings.clone(),
        default_limit: None,
        caching: Caching::default(),
        without: &[],
        extra_body: None,
    };
    let body = Wire::Chat.write_request(request, sending).map(|written| written.body).unwrap_or_default();
    let answer = Asked::unstreamed(Wire::Chat).write_reply(&Given::new(reply, &model.name, EntryId::random().0));
    let exchanged = Exchanged {
        model,
        wire: Wire::Chat,
        started_at: Timestamp::now(),
        request: body.into(),
        status: Some(200),
        body: Some(answer.raw().to_owned().into()),
        cost: None,
        outcome: Ok(reply),
    };
    observer.exchanged(exchanged).await;
}
