//! A call to which a replay gives another model, another system prompt, or a reply of the person's own.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use axum::response::Response;

use super::live_call::Outcome;
use super::outgoing::Outgoing;
use super::refused::Refused;
use super::relay::Ticket;
use super::responses::stored_reply;
use super::session::Session;
use crate::adapters::Host;
use crate::model::{CallChanges, ChangedCall, Cost, EntryId, Failure, FailureKind, Json, Model, Note, ReplySource};
use crate::providers::{Concessions, ModelCall, Observer, OnUsageLimit, OpenCall, OwnEndpoint, model_at};
use crate::wires::{Caching, Given, Reply, Turn, Wire};

pub(in crate::adapters) async fn changes_in(changed: &ChangedCall, host: &Host) -> Result<CallChanges, Failure> {
    let json = host.content.fetch(changed.changes.clone()).await?;
    serde_json::from_str(json.raw())
        .map_err(|cause| Failure::new(FailureKind::Internal, format!("the replay's changes cannot be read: {cause}")))
}

pub(in crate::adapters) fn reply_with_text(text: String) -> Reply {
    Reply { turn: Turn { text, ..Turn::default() }, stop_reason: "stop".into(), ..Reply::default() }
}

impl Session {
    pub(super) async fn make_changed(
        self: &Arc<Self>,
        mut outgoing: Outgoing,
        changes: CallChanges,
    ) -> Result<Response, Refused> {
        outgoing.unchanged = Some(outgoing.request.clone());
        if let Some(prompt) = &changes.system_prompt {
            outgoing.request = outgoing.asked.with_system_prompt(&outgoing.request, prompt);
        }
        if let Some(text) = changes.reply {
            let ticket = Ticket { session: self, number: self.begin(&outgoing, None) };
            if let Some(call) = self.state().open_calls.get_mut(&ticket.number) {
                call.source = ReplySource::Given;
            }
            return self.answer_with(&ticket, &outgoing, reply_with_text(text), None).await;
        }
        if let Some(written) = &changes.model {
            let elsewhere = other_provider(written, &outgoing.model, outgoing.asked.wire);
            let own_prefix = format!("{}/", outgoing.model.provider.name);
            let name = elsewhere.as_ref().map_or(written.strip_prefix(&own_prefix).unwrap_or(written), |it| &it.name);
            let (path, request) = outgoing.asked.with_model(outgoing.incoming.url.path(), &outgoing.request, name);
            outgoing.request = request;
            outgoing.incoming.url.set_path(&path);
            outgoing.model = model_at(&outgoing.incoming.url, outgoing.asked.wire, name, &self.host.resources.env);
            if let Some(model) = elsewhere {
                outgoing.model = model;
                return self.ask_other_provider(outgoing).await;
            }
        }
        outgoing.incoming.body = outgoing.request.raw().to_owned().into();
        self.relay(outgoing).await
    }

    /// The program's key is for its own provider, so this call is made with the run's.
    async fn ask_other_provider(&self, outgoing: Outgoing) -> Result<Response, Refused> {
        let slot = self.admit(&outgoing.model).await?;
        let ticket = Ticket { session: self, number: self.begin(&outgoing, Some(slot)) };
        let mut request = outgoing.asked.wire.read_request(outgoing.request.raw()).unwrap_or_default();
        request.forget_provider();
        let resources = &self.host.resources;
        let observer = CostObserver { host: &self.host, last: Mutex::default() };
        let call = ModelCall {
            model: &outgoing.model,
            endpoint: OwnEndpoint::default(),
            stream: false,
            caching: Caching::default(),
            on_usage_limit: OnUsageLimit::WaitBriefly,
            time_limit: resources.config.limits.call,
            deadline: None,
            env: &resources.env,
            secrets: &resources.secrets,
            config: &resources.config,
            observer: &observer,
        };
        let asked = self.outside.models.ask(&call, &request, &mut Concessions::default()).await;
        let cost = crate::lock(&observer.last).take();
        match asked {
            Ok(reply) => self.answer_with(&ticket, &outgoing, reply, cost).await,
            Err(refusal) => {
                self.finish(ticket.number, Outcome { cost, ..Outcome::failed(None, &refusal.failure.message) }).await?;
                Err(self.refuse(refusal.failure))
            }
        }
    }

    /// Gives the program a reply on its own wire.
    async fn answer_with(
        &self,
        ticket: &Ticket<'_>,
        outgoing: &Outgoing,
        mut reply: Reply,
        cost: Option<Cost>,
    ) -> Result<Response, Refused> {
        reply.turn.give_distinct_ids(ticket.number as usize);
        let body: Json = outgoing.asked.write_reply(&Given::new(&reply, &outgoing.model.name, EntryId::random().0));
        let outcome = Outcome { status: Some(200), body: Some(body.clone()), reply: Some(reply), error: None, cost };
        self.finish(ticket.number, outcome).await?;
        Ok(stored_reply(&outgoing.asked, &outgoing.incoming, 200, &body))
    }
}

/// `None` for a model that is to be asked where the program asks its own.
fn other_provider(written: &str, own: &Model, wire: Wire) -> Option<Model> {
    let model = Model::parse(written)?;
    // A router's own names are written `maker/model`, and a bare `gemini-…` would be read as one at Vertex AI.
    let is_routed = own.name.contains('/');
    let is_bare_gemini = wire == Wire::Gemini && written.starts_with("gemini-");
    if model.provider == own.provider || is_routed || is_bare_gemini { None } else { Some(model) }
}

struct CostObserver<'a> {
    host: &'a Host,
    last: Mutex<Option<Cost>>,
}

#[async_trait]
impl Observer for CostObserver<'_> {
    fn cost(&self, cost: Cost) {
        *crate::lock(&self.last) = Some(cost.clone());
        self.host.reporter.note(Note::Cost(cost));
    }

    fn opened(&self, call: &Arc<OpenCall>) {
        self.host.reporter.opened(call);
    }

    fn notice(&self, text: &str) {
        self.host.notice(text);
    }

    fn may_spend(&self) -> Result<(), Failure> {
        self.host.budget.may_spend()
    }
}
