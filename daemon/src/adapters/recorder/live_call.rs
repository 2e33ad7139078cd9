//! A call that is on its way, and the note that it becomes.

use std::sync::Arc;

use tokio::sync::watch;

use crate::adapters::{CallSlot, Host};
use crate::model::{
    Caller, Cost, EntryId, Exchange, Json, Model, Note, Payload, ProgramCall, RecordedCall, ReplySource, Timestamp,
};
use crate::providers::OpenCall;
use crate::wires::{Asked, Reply};

/// A call that has gone out, and has not been noted.
pub(super) struct LiveCall {
    pub(super) asked: Asked,
    pub(super) source: ReplySource,
    /// Counts its cost, unless another part of Binex makes the call.
    pub(super) open: Option<Arc<OpenCall>>,
    pub(super) model: Model,
    pub(super) program: ProgramCall,
    pub(super) changed_id: Option<EntryId>,
    pub(super) started_at: Timestamp,
    /// The request is stored while the provider works.
    pub(super) stored: watch::Receiver<Option<StoredRequest>>,
    pub(super) _slot: Option<CallSlot>,
}

#[derive(Clone)]
pub(super) struct StoredRequest {
    pub(super) sent: Payload,
    pub(super) unchanged: Option<Payload>,
}

/// How a call ended.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) status: Option<u16>,
    pub(super) body: Option<Json>,
    /// All of the reply, or as much as came.
    pub(super) reply: Option<Reply>,
    pub(super) error: Option<String>,
    pub(super) cost: Option<Cost>,
}

impl Outcome {
    pub(super) fn failed(status: Option<u16>, error: impl Into<String>) -> Self {
        Self { status, error: Some(error.into()), ..Self::default() }
    }
}

impl LiveCall {
    pub(super) fn abandon(self, host: &Host, why: &str) {
        let note = self.into_note(host, &Outcome::failed(None, why), None);
        host.reporter.note(note);
    }

    /// Counts the cost, and gives up the call's slot.
    pub(super) fn into_note(self, host: &Host, outcome: &Outcome, reply: Option<Payload>) -> Note {
        let mut cost = outcome.cost.clone();
        if let Some(open) = &self.open
            && let Some(own) = open.close_with(outcome.reply.as_ref().unwrap_or(&Reply::default()))
        {
            host.reporter.note(Note::Cost(own.clone()));
            cost = Some(own);
        }
        let Self { asked, source, model, mut program, changed_id, started_at, stored, .. } = self;
        let mut exchange = None;
        if let Some(StoredRequest { sent, unchanged }) = stored.borrow().clone() {
            program.unchanged = unchanged;
            exchange = Some(Exchange { wire: asked.wire, request: sent, status: outcome.status, reply });
        }
        let id = match changed_id {
            Some(id) if outcome.error.is_none() => id,
            Some(_) | None => EntryId::random(),
        };
        Note::Call(Box::new(RecordedCall {
            id,
            caller: Caller::Program(Box::new(program)),
            model: host.hide(&model.written),
            started_at,
            latency_ms: Timestamp::now().since(started_at).as_millis() as u64,
            source,
            cost: cost.map(|cost| cost.hidden(&host.resources.secrets)),
            exchange,
            stop_reason: outcome.reply.as_ref().map(|reply| host.hide(&reply.stop_reason)).unwrap_or_default(),
            error: outcome.error.as_deref().map(|error| host.hide(error)),
        }))
    }
}
