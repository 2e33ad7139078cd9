//! `llm://`: calls to a model, with their retries and fallbacks.

mod cloud_auth;
mod conversation;
mod exchange;
mod pricing;
mod prompt;
mod request;
mod target;

use std::time::Duration;

use async_trait::async_trait;
use genai::chat::{ChatMessage, ChatRequest};

use self::exchange::{Completion, Refusal};
pub(super) use self::pricing::{Tokens, cost_of_reported, has_price};
pub(crate) use self::pricing::{cost_of_tokens, estimate_cost};
use super::tools::Tools;
use super::{Adapter, Call, Health, Reply, Scope};
use crate::http::Clients;
use crate::model::{Failure, FailureKind, Model, Note};
use crate::workflow::{Agent, LlmSettings, Node};

/// The waits between tries of one model, where the provider names none.
const WAITS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(4)];
/// Rather than wait longer than this, the call goes to a fallback or fails.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

pub(crate) struct LlmAdapter {
    http: Clients,
    tools: Tools,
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
        conversation::hold(self, call, settings_of(call.node())).await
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
    pub(super) fn new(http: Clients, tools: Tools) -> Self {
        Self { http, tools, cloud: cloud_auth::CloudAuth::default() }
    }

    /// One question on a node's behalf and at its cost, as to the judge of an assertion.
    pub(crate) async fn consult(
        &self,
        call: &Call,
        settings: &LlmSettings,
        instructions: String,
        text: String,
    ) -> Result<String, Failure> {
        let mut request = ChatRequest::new(vec![ChatMessage::system(instructions), ChatMessage::user(text)]);
        Ok(self.ask(call, settings, &settings.model, &mut request, &mut settings.sampling.clone(), false).await?.text)
    }

    /// Asks one model, trying again where that may help. What the model refuses is taken out of the request and the settings.
    async fn ask(
        &self,
        call: &Call,
        settings: &LlmSettings,
        model: &Model,
        request: &mut ChatRequest,
        sampling: &mut request::Sampling,
        stream: bool,
    ) -> Result<Completion, Failure> {
        let exchange = async {
            let target = target::resolve(model, settings, &call.scope.env, &self.cloud).await?;
            let client = self.http.for_url(target.endpoint.base_url(), &call.scope.env)?;
            let client = genai::Client::builder().with_reqwest(client).build();
            let client = client.map_err(|cause| Failure::new(FailureKind::Internal, cause.to_string()))?;
            call.host.occupy(model.provider.name).await;

            let mut stream = stream && request::can_stream(model, request);
            let mut waits = WAITS.into_iter();
            loop {
                call.host.may_spend()?;
                let options = request::options(&target, sampling);
                let refusal = match exchange::send(&client, model, &target, request, options, stream, call).await {
                    Ok(completion) => {
                        call.host.note(Note::Cost(completion.cost(model, request, &call.scope.config)));
                        return completion.checked();
                    }
                    Err(refusal) => refusal,
                };
                let Refusal { failure, retry_after } = refusal;
                call.host.may_spend()?;
                let remedy = if let Some(change) = request::drop_refused_setting(sampling, &failure)
                    .or_else(|| request::drop_refused_reasoning(request, &failure))
                {
                    change
                } else if stream && matches!(failure.kind, FailureKind::BadReply | FailureKind::Rejected) {
                    stream = false;
                    "asking again without streaming".to_owned()
                } else {
                    let usual =
                        waits.next().filter(|_| failure.kind.is_transient() && failure.kind != FailureKind::BadReply);
                    let wait =
                        usual.map(|usual| retry_after.unwrap_or(usual)).filter(|&wait| wait <= longest_wait(call));
                    let Some(wait) = wait else { return Err(failure) };
                    match wait.is_zero() {
                        true => call.notice(format!("{}; trying again", failure.message)),
                        false => call.notice(format!("{}; trying again in {wait:?}", failure.message)),
                    }
                    tokio::time::sleep(wait).await;
                    continue;
                };
                call.notice(format!("{}; {remedy}", failure.message));
            }
        };
        let limit = call.time_limit();
        let late = |_| Failure::new(FailureKind::Timeout, format!("timed out: no reply within {} s", limit.as_secs()));
        let outcome = tokio::time::timeout(limit, exchange).await.map_err(late).flatten();
        outcome.map_err(|failure| Failure::new(failure.kind, format!("{}: {}", model.written, failure.message)))
    }
}

/// A wait that would outlast the deadline is better spent on a fallback.
fn longest_wait(call: &Call) -> Duration {
    let left = call.node().deadline.map(|deadline| deadline.saturating_sub(call.started.elapsed()));
    left.map_or(MAX_RETRY_AFTER, |left| left.min(MAX_RETRY_AFTER))
}
