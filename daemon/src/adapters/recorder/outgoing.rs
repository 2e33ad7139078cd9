//! A call that is really made: from its budget and its slot to its note.

use std::sync::Arc;

use axum::response::Response;
use tokio::sync::watch;

use super::incoming::Incoming;
use super::live_call::{LiveCall, Outcome, StoredRequest};
use super::refused::Refused;
use super::session::Session;
use crate::adapters::{CallSlot, Host};
use crate::model::{
    CallChanges, Circumstances, EntryId, Failure, FailureKind, Json, Model, ProgramCall, ReplySource, Timestamp,
};
use crate::providers::{OpenCall, has_price, model_at};
use crate::wires::Asked;

/// A request on its way to the provider.
pub(super) struct Outgoing {
    pub(super) incoming: Incoming,
    pub(super) asked: Asked,
    pub(super) model: Model,
    pub(super) request: Json,
    /// The request as the program made it, if it has been changed.
    pub(super) unchanged: Option<Json>,
    /// The id that it gets if it succeeds, if it is the call that a replay changes.
    pub(super) changed_id: Option<EntryId>,
    program: ProgramCall,
}

impl Outgoing {
    pub(super) fn new(
        incoming: Incoming,
        asked: Asked,
        request: Json,
        circumstances: Circumstances,
        session: &Session,
    ) -> Self {
        let host = &session.host;
        let env = &host.resources.env;
        let program = ProgramCall {
            url: host.hide(&incoming.plain_url()),
            asked_model: host.hide(&asked.model),
            unchanged: None,
            key_variable: incoming.key_variable(env),
            circumstances,
        };
        let model = model_at(&incoming.url, asked.wire, &asked.model, env);
        Self { incoming, asked, model, request, unchanged: None, changed_id: None, program }
    }
}

impl Session {
    /// `changed` is set for the one call that a replay changes.
    pub(super) async fn make(
        self: &Arc<Self>,
        mut outgoing: Outgoing,
        changed: Option<(EntryId, CallChanges)>,
    ) -> Result<Response, Refused> {
        let mut changes = self.changes_to_all.as_deref().cloned().unwrap_or_default();
        if let Some((id, own)) = changed {
            outgoing.changed_id = Some(id);
            changes.model = own.model.or(changes.model);
            changes.system_prompt = own.system_prompt.or(changes.system_prompt);
            changes.reply = own.reply;
        }
        if changes == CallChanges::default() {
            return self.relay(outgoing).await;
        }
        self.state().has_changed_a_call = true;
        Box::pin(self.make_changed(outgoing, changes)).await
    }

    /// Waits for room under the caps, and then holds the call to the budgets.
    pub(super) async fn admit(&self, model: &Model) -> Result<CallSlot, Refused> {
        let Host { budget, resources, .. } = &self.host;
        let is_priced = has_price(model, &resources.config);
        self.state().usage.lacks_a_price |= !is_priced;
        if budget.is_under_budget() && !is_priced {
            let message = format!(
                "a budget cannot count calls to {}, whose price is unknown; add it to `prices` in config.yaml",
                model.written
            );
            return Err(self.refuse(Failure::new(FailureKind::Budget, message)));
        }
        let slot = budget.wait_for_call_slot(model.provider.name).await;
        budget.may_spend().map_err(|failure| self.refuse(failure))?;
        Ok(slot)
    }

    /// Returns the call's ticket. From here on it is noted, however it ends.
    pub(super) fn begin(&self, outgoing: &Outgoing, slot: Option<CallSlot>) -> u64 {
        let (sender, stored) = watch::channel(None);
        let content = self.host.content.clone();
        let (sent, unchanged) = (outgoing.request.clone(), outgoing.unchanged.clone());
        tokio::spawn(async move {
            // The request goes out first.
            tokio::task::yield_now().await;
            let sent = content.keep(sent).await.ok()?;
            let unchanged = match unchanged {
                Some(request) => Some(content.keep(request).await.ok()?),
                None => None,
            };
            sender.send(Some(StoredRequest { sent, unchanged })).ok()
        });
        let call = LiveCall {
            asked: outgoing.asked.clone(),
            source: ReplySource::Provider,
            open: None,
            model: outgoing.model.clone(),
            program: outgoing.program.clone(),
            changed_id: outgoing.changed_id,
            started_at: Timestamp::now(),
            stored,
            _slot: slot,
        };
        let mut state = self.state();
        state.tickets_given += 1;
        let ticket = state.tickets_given;
        state.open_calls.insert(ticket, call);
        ticket
    }

    /// Has the call's cost counted even if nobody waits for its reply.
    pub(super) fn start_billing(&self, ticket: u64, outgoing: &Outgoing) -> Arc<OpenCall> {
        let open = Arc::new(OpenCall::new(&outgoing.model, &self.host.resources.config, outgoing.incoming.body.len()));
        self.host.reporter.opened(&open);
        if let Some(call) = self.state().open_calls.get_mut(&ticket) {
            call.open = Some(open.clone());
        }
        open
    }

    /// Returns once the call is on disk.
    pub(super) async fn finish(&self, ticket: u64, mut outcome: Outcome) -> Result<(), Refused> {
        let stored = self.state().open_calls.get(&ticket).map(|call| call.stored.clone());
        if let Some(mut stored) = stored {
            let _ = stored.wait_for(Option::is_some).await;
        }
        let mut reply = None;
        if let Some(body) = outcome.body.take() {
            reply = self.host.content.keep_to_be_repeated(body).await.ok();
            if reply.is_none() {
                outcome.error = Some("the reply is over the limit".to_owned());
            }
        }
        let Some(call) = self.state().open_calls.remove(&ticket) else { return Err(Refused::for_no_attempt()) };
        if outcome.error.is_some() && call.changed_id.is_some() {
            self.entries.await_change_again();
        }
        let names = [call.program.asked_model.to_string(), call.model.name.clone()];
        let note = call.into_note(&self.host, &outcome, reply);
        if let Some(read) = outcome.reply {
            self.note_served(&[&names[0], &names[1]], read);
        }
        self.host.reporter.commit(note).await;
        self.host.reporter.progress();
        Ok(())
    }

    /// For a call whose program has hung up.
    pub(super) fn abandon(&self, ticket: u64) {
        let Some(call) = self.state().open_calls.remove(&ticket) else { return };
        if call.changed_id.is_some() {
            self.entries.await_change_again();
        }
        call.abandon(&self.host, "the program stopped waiting for the reply");
    }
}
