//! `llm://`: one model call, with its retries and fallbacks.

mod cloud_auth;
mod exchange;
mod pricing;
mod prompt;
mod request;
mod target;

use std::time::Duration;

use async_trait::async_trait;
use genai::chat::{ChatRequest, StopReason};
use serde_json::json;

use self::exchange::{Completion, Refusal};
pub(super) use self::pricing::{Tokens, cost_of_reported};
pub(crate) use self::pricing::{cost_of_tokens, estimate_cost};
use super::{Adapter, Call, Health, Reply, Scope};
use crate::http::Clients;
use crate::model::{Failure, FailureKind, Json, Model, Note, Output};
use crate::workflow::{Agent, LlmSettings, Node};

/// The waits between tries of one model, where the provider names none.
const WAITS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(4)];
/// Rather than wait longer than this, the call goes to a fallback or fails.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

pub(super) struct LlmAdapter {
    http: Clients,
    cloud: cloud_auth::CloudAuth,
}

fn settings_of(node: &Node) -> &LlmSettings {
    match &node.agent {
        Agent::Llm(settings) => settings,
        _ => unreachable!("only llm:// nodes are given to this adapter"),
    }
}

#[async_trait]
impl Adapter for LlmAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let settings = settings_of(call.node());
        let messages = prompt::messages(call);
        call.host.note(Note::Prompt(call.host.keep(Json::of(&messages)).await?));
        let request = prompt::request(messages);

        let mut fallbacks = settings.fallbacks.iter().filter(|_| !call.scope.options.no_fallback);
        let (mut model, mut switches) = (&settings.model, Vec::new());
        let completion = loop {
            call.host.note(Note::Model { requested: settings.model.written.clone(), actual: model.written.clone() });
            let limit = call.node().deadline.map_or(call.scope.config.limits.call, |_| Duration::MAX);
            let late =
                |_| Failure::new(FailureKind::Timeout, format!("timed out: no reply within {} s", limit.as_secs()));
            let failure =
                match tokio::time::timeout(limit, self.ask(call, model, &request)).await.map_err(late).flatten() {
                    Ok(completion) => break completion,
                    Err(failure) => Failure::new(failure.kind, format!("{}: {}", model.written, failure.message)),
                };
            let Some((reason, next)) = fallback_reason(failure.kind).zip(fallbacks.next()) else { return Err(failure) };
            call.host.may_spend()?;
            call.host.note(Note::Notice(format!("{}; falling back to {}", failure.message, next.written)));
            switches.push(json!({"from": model.written, "to": next.written, "reason": reason}));
            model = next;
        };

        let partial = completion.stop.as_ref().is_some_and(StopReason::is_max_tokens);
        if partial {
            call.host.note(Note::Notice("the reply stopped at the token limit, and is marked partial".into()));
        }
        let mut metadata = json!({
            "requested_model": settings.model.written,
            "actual_model": model.written,
            "finish_reason": completion.stop.as_ref().map(StopReason::raw),
        });
        if !switches.is_empty() {
            metadata["fallbacks"] = switches.into();
        }
        let output = Output::new("llm_response", Json::of(&completion.text));
        Ok(Reply::Outputs(vec![Output { partial, metadata: Some(Json::of(&metadata)), ..output }]))
    }

    async fn health(&self, scope: &Scope, node: &Node) -> Health {
        let settings = settings_of(node);
        match target::resolve(&settings.model, settings, &scope.env, &self.cloud).await {
            Ok(_) => Health::Alive,
            Err(failure) => Health::Down(failure.message),
        }
    }
}

impl LlmAdapter {
    pub(super) fn new(http: Clients) -> Self {
        Self { http, cloud: cloud_auth::CloudAuth::default() }
    }

    /// Asks one model, trying again where that may help.
    async fn ask(&self, call: &Call, model: &Model, request: &ChatRequest) -> Result<Completion, Failure> {
        let settings = settings_of(call.node());
        let target = target::resolve(model, settings, &call.scope.env, &self.cloud).await?;
        let client = self.http.for_url(target.endpoint.base_url(), &call.scope.env)?;
        let client = genai::Client::builder().with_reqwest(client).build();
        let client = client.map_err(|cause| Failure::new(FailureKind::Internal, cause.to_string()))?;
        call.host.occupy(model.provider.name).await;

        let mut sampling = settings.sampling.clone();
        // Tokens are the only progress that a model can report. Cohere refuses the option that streams usage.
        let mut stream =
            (call.scope.options.stream || call.node().heartbeat.is_some()) && model.provider.name != "cohere_chat";
        let mut waits = WAITS.into_iter();
        loop {
            let options = request::options(&target, &sampling);
            let refusal = match exchange::send(&client, model, &target, request.clone(), options, stream, call).await {
                Ok(completion) => {
                    call.host.note(Note::Cost(pricing::cost_of(model, Some(&completion), &call.scope.config)));
                    return completion.checked();
                }
                Err(refusal) => refusal,
            };
            let Refusal { failure, retry_after } = refusal;
            call.host.may_spend()?;
            let remedy = if let Some(change) = request::drop_refused_setting(&mut sampling, &failure) {
                change
            } else if stream && matches!(failure.kind, FailureKind::BadReply | FailureKind::Rejected) {
                stream = false;
                "asking again without streaming".to_owned()
            } else {
                let usual =
                    waits.next().filter(|_| failure.kind.is_transient() && failure.kind != FailureKind::BadReply);
                let wait = usual.map(|usual| retry_after.unwrap_or(usual)).filter(|&wait| wait <= longest_wait(call));
                let Some(wait) = wait else { return Err(failure) };
                call.host.note(Note::Notice(format!("{}; trying again in {wait:?}", failure.message)));
                tokio::time::sleep(wait).await;
                continue;
            };
            call.host.note(Note::Notice(format!("{}; {remedy}", failure.message)));
        }
    }
}

/// A wait that would outlast the deadline is better spent on a fallback.
fn longest_wait(call: &Call) -> Duration {
    let left = call.node().deadline.map(|deadline| deadline.saturating_sub(call.started.elapsed()));
    left.map_or(MAX_RETRY_AFTER, |left| left.min(MAX_RETRY_AFTER))
}

fn fallback_reason(kind: FailureKind) -> Option<&'static str> {
    match kind {
        FailureKind::RateLimit => Some("rate_limited"),
        FailureKind::Timeout => Some("timeout"),
        FailureKind::Connection => Some("connection_error"),
        FailureKind::Server | FailureKind::BadReply => Some("server_error"),
        FailureKind::NotFound => Some("model_not_found"),
        FailureKind::Auth => Some("auth_error"),
        _ => None,
    }
}
