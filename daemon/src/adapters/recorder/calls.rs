//! Decides what becomes of one call: it is played back, refused, or made.

use std::sync::Arc;

use axum::response::Response;

use super::baseline::with_secrets;
use super::changes::changes_in;
use super::incoming::{Incoming, Sender};
use super::matching::{Entry, Found, Wanted};
use super::outgoing::Outgoing;
use super::refused::Refused;
use super::responses::{failed_stream, make_it_yourself, stored_reply};
use super::session::Session;
use crate::model::{Circumstances, Exchange, Failure, FailureKind, Json, Note, Payload, RecordedCall, Timestamp};
use crate::wires::Asked;

impl Session {
    pub(super) async fn answer(self: &Arc<Self>, incoming: Incoming) -> Result<Response, Refused> {
        let Some((asked, request)) = incoming.read() else { return self.answer_other_request(incoming).await };
        self.host.reporter.progress();
        if let Some(refusal) = self.refusal() {
            return Err(self.refuse(refusal));
        }
        let circumstances = incoming.hints.circumstances(&self.folders, self.own_task.as_ref());
        let url = incoming.plain_url();
        self.learn_secrets_in(&request);
        let comparable = self.comparable(&request);
        let name = self.host.hide(&asked.model);
        let wanted = Wanted { name: &name, request: &comparable, url: &url, circumstances: &circumstances };
        let mut changed = None;
        match self.entries.take(&wanted).await {
            Found::Entry(entry @ Entry { note: Note::ChangedCall(call), .. }) => {
                self.adopt(entry);
                changed = Some((call.id, changes_in(call, &self.host).await.map_err(|failure| self.refuse(failure))?));
            }
            Found::Entry(entry) => return self.play_back(entry, &asked, &incoming).await,
            // Before a fork's call, the program must take the way that it took, even if an error sent it there.
            Found::Error(entry) if self.is_offline || self.entries.awaited_change().is_some() => {
                return self.play_back(entry, &asked, &incoming).await;
            }
            Found::Error(_) => {}
            Found::Nothing => self.refuse_if_it_must_match(&wanted).await?,
        }
        let outgoing = Outgoing::new(incoming, asked, request, circumstances, self);
        self.make(outgoing, changed).await
    }

    /// A request can hold the token of an MCP server that the provider is to call.
    fn learn_secrets_in(&self, request: &Json) {
        if !request.raw().contains("uthorization") {
            return;
        }
        let body: serde_json::Value = serde_json::from_str(request.raw()).unwrap_or_default();
        for server in ["mcp_servers", "tools"].iter().filter_map(|list| body[list].as_array()).flatten() {
            for place in ["/authorization_token", "/authorization", "/headers/Authorization", "/headers/authorization"]
            {
                if let Some(token) = server.pointer(place).and_then(|token| token.as_str()) {
                    self.host.resources.secrets.add_fixed("authorization", token.trim_start_matches("Bearer "));
                }
            }
        }
    }

    /// Such as a list of models, or embeddings.
    async fn answer_other_request(&self, incoming: Incoming) -> Result<Response, Refused> {
        let path = incoming.url.path();
        if ["/embeddings", ":embedContent", ":batchEmbedContents"].iter().any(|ending| path.ends_with(ending)) {
            if self.is_offline {
                let message = "it asks for embeddings, which a baseline does not hold. Put that in a `@binex.step`, or run the suite online";
                return Err(self.refuse(Failure::new(FailureKind::Config, message)));
            }
            self.note_embedding();
        }
        match incoming.sender {
            Sender::Hook { .. } => Ok(make_it_yourself(None)),
            Sender::Unaware if self.is_offline => {
                let message = format!("its baseline holds only calls to models, and not `{}`", incoming.url.path());
                Err(Refused::new(axum::http::StatusCode::NOT_FOUND, self.host.hide(&message)))
            }
            Sender::Unaware => self.pass_through(incoming).await,
        }
    }

    /// A request in the form in which the tape has its own.
    pub(super) fn comparable(&self, request: &Json) -> Json {
        if self.is_offline { self.host.content.seal(request).shown() } else { request.clone() }
    }

    /// Offline, nothing may go live. Nor may anything before the call that a replay changes, unless the two overlapped.
    pub(super) async fn refuse_if_it_must_match(&self, wanted: &Wanted<'_>) -> Result<(), Refused> {
        let what = if wanted.url.is_empty() { "the step" } else { "a call to" };
        let (problem, remedy) = if self.is_offline {
            (format!("{what} `{}` is not in its baseline", wanted.name), self.remedy_offline)
        } else if let Some(changed) = self.entries.awaited_change()
            && changed.was_alone
            && !wanted.url.is_empty()
        {
            let problem = format!("before call {}, it makes a call that the earlier run did not", changed.number);
            (problem, "Replay from an earlier call, or without --call")
        } else {
            return Ok(());
        };
        let message = match self.entries.difference_from_nearest(wanted, &self.folders, &self.host).await {
            Some(difference) => format!("{problem}; {difference}\n{remedy}"),
            None => format!("{problem}. {remedy}"),
        };
        Err(self.refuse(Failure::new(FailureKind::Config, message)))
    }

    async fn play_back(&self, entry: &Entry, asked: &Asked, incoming: &Incoming) -> Result<Response, Refused> {
        let Some(RecordedCall { exchange: Some(Exchange { status, reply: Some(reply), .. }), model, error, .. }) =
            entry.note.call()
        else {
            return Err(self.refuse(Failure::new(FailureKind::Internal, "a stored call has no reply; replay the node")));
        };
        let circumstances = entry.note.circumstances().cloned().unwrap_or_default();
        let reply = self.fetch_for_program(reply, &circumstances).await.map_err(|failure| self.refuse(failure))?;
        self.adopt(entry);
        if let Ok(read) = asked.wire.read_reply(reply.raw()) {
            self.note_served(&[&asked.model, model], read);
        }
        self.state().has_changed_a_call = true;
        let status = status.unwrap_or(200);
        match error {
            Some(error) if status == 200 && asked.wants_stream => Ok(failed_stream(asked, &reply, error)),
            Some(_) | None => Ok(stored_reply(asked, incoming, status, &reply)),
        }
    }

    /// Stored content, with the folders and the secrets that the program has now.
    pub(super) async fn fetch_for_program(&self, stored: &Payload, then: &Circumstances) -> Result<Json, Failure> {
        let json = then.folders.move_paths(self.host.content.fetch(stored.clone()).await?, &self.folders);
        if self.is_offline { with_secrets(&json, &self.host) } else { Ok(json) }
    }

    /// Makes an earlier run's entry the node's own.
    pub(super) fn adopt(&self, entry: &Entry) {
        if entry.is_noted {
            return;
        }
        let mut note = entry.note.clone();
        if let Note::Call(call) = &mut note {
            call.started_at = Timestamp::now();
            call.latency_ms = 0;
        }
        self.host.reporter.note(note);
    }
}
