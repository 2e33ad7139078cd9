//! Passes on to its attempt what becomes of a call that Binex itself makes to a model.

use std::sync::Arc;

use async_trait::async_trait;

use crate::adapters::{Call, Host};
use crate::model::{Caller, Cost, EntryId, Exchange, Failure, Json, Note, RecordedCall, ReplySource, Timestamp};
use crate::providers::{Exchanged, Observer, OpenCall};

pub(super) struct CallObserver<'a> {
    host: &'a Host,
    /// `None` for a node with `record: false`.
    caller: Option<Caller>,
    pub(super) source: ReplySource,
}

impl<'a> CallObserver<'a> {
    pub(super) fn new(call: &'a Call, caller: Caller) -> Self {
        let caller = if call.request.node.records_calls { Some(caller) } else { None };
        Self { host: &call.host, caller, source: ReplySource::Provider }
    }

    /// `None` for a request that is past the limit on content.
    async fn exchange_of(&self, exchanged: &Exchanged<'_>) -> Option<Exchange> {
        let content = &self.host.content;
        let request =
            content.keep(Json::parse(String::from_utf8(exchanged.request.to_vec()).ok()?).ok()?).await.ok()?;
        let mut reply = None;
        if let Some(body) = &exchanged.body {
            let body = Json::or_text(body.as_str().to_owned());
            let calls_tools = exchanged.outcome.is_ok_and(|reply| !reply.turn.calls.is_empty());
            reply = if calls_tools { content.keep_to_be_repeated(body).await } else { content.keep(body).await }.ok();
        }
        Some(Exchange { wire: exchanged.wire, request, status: exchanged.status, reply })
    }
}

#[async_trait]
impl Observer for CallObserver<'_> {
    fn cost(&self, cost: Cost) {
        self.host.reporter.note(Note::Cost(cost));
    }

    fn opened(&self, call: &Arc<OpenCall>) {
        self.host.reporter.opened(call);
    }

    async fn exchanged(&self, exchanged: Exchanged<'_>) {
        let Some(caller) = self.caller.clone() else { return };
        let host = self.host;
        let call = RecordedCall {
            id: EntryId::random(),
            caller,
            model: host.hide(&exchanged.model.written),
            started_at: exchanged.started_at,
            latency_ms: Timestamp::now().since(exchanged.started_at).as_millis() as u64,
            source: self.source,
            exchange: self.exchange_of(&exchanged).await,
            stop_reason: exchanged.outcome.map(|reply| host.hide(&reply.stop_reason)).unwrap_or_default(),
            error: exchanged.outcome.err().map(|failure| failure.hidden(&host.resources.secrets).message),
            cost: exchanged.cost.map(|cost| cost.hidden(&host.resources.secrets)),
        };
        host.reporter.note(Note::Call(Box::new(call)));
    }

    fn notice(&self, text: &str) {
        self.host.notice(text);
    }

    fn token(&self, text: &str) {
        self.host.reporter.token(text);
    }

    fn progress(&self) {
        self.host.reporter.progress();
    }

    fn may_spend(&self) -> Result<(), Failure> {
        self.host.budget.may_spend()
    }

    async fn wait_for_slot(&self, provider: &str) {
        self.host.budget.wait_for_slot(provider).await;
    }
}
