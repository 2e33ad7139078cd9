//! Asks one model, and asks again after a refusal that a wait or a smaller request may cure.

use std::time::Duration;

use genai::chat::{ChatMessage, ChatRequest};
use tokio::time::Instant;

use super::call::{ModelCall, OwnEndpoint};
use super::cloud_auth::CloudAuth;
use super::exchange::{self, Completion, Refusal};
use super::sampling::{self, Sampling};
use super::target;
use crate::http::Clients;
use crate::model::{Failure, FailureKind, Model};
use crate::project::Environment;

/// The waits between tries, where the provider names none.
const WAITS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(4)];
/// Rather than wait longer than this, the call fails.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

pub(crate) struct ModelClient {
    http: Clients,
    cloud: CloudAuth,
}

impl ModelClient {
    pub(crate) fn new(http: Clients) -> Self {
        Self { cloud: CloudAuth::new(http.clone()), http }
    }

    /// Whether the model has an address and a key. This calls no model.
    pub(crate) async fn check(&self, model: &Model, own: OwnEndpoint<'_>, env: &Environment) -> Result<(), Failure> {
        target::resolve(model, own, env, &self.cloud).await?;
        Ok(())
    }

    /// One question with no history, at temperature 0.
    pub(crate) async fn judge(
        &self,
        call: &ModelCall<'_>,
        instructions: String,
        material: String,
    ) -> Result<Completion, Failure> {
        let mut request = ChatRequest::new(vec![ChatMessage::system(instructions), ChatMessage::user(material)]);
        let mut sampling = Sampling::from_iter([("temperature".to_owned(), 0.into())]);
        self.ask(call, &mut request, &mut sampling).await
    }

    /// What the model refuses is taken out of the request and the sampling settings, so that later calls leave it out too.
    pub(crate) async fn ask(
        &self,
        call: &ModelCall<'_>,
        request: &mut ChatRequest,
        sampling: &mut Sampling,
    ) -> Result<Completion, Failure> {
        let failure =
            match tokio::time::timeout(call.time_limit, self.ask_until_answered(call, request, sampling)).await {
                Ok(Ok(completion)) => return Ok(completion),
                Ok(Err(failure)) => failure,
                Err(_) => {
                    let message = format!("timed out: no reply within {} s", call.time_limit.as_secs());
                    Failure::new(FailureKind::Timeout, message)
                }
            };
        Err(Failure::new(failure.kind, format!("{}: {}", call.model.written, failure.message)))
    }

    async fn ask_until_answered(
        &self,
        call: &ModelCall<'_>,
        request: &mut ChatRequest,
        sampling: &mut Sampling,
    ) -> Result<Completion, Failure> {
        let target = target::resolve(call.model, call.endpoint, call.env, &self.cloud).await?;
        let http = self.http.for_url(target.endpoint.base_url(), call.env)?;
        let client = genai::Client::builder().with_reqwest(http).build();
        let client = client.map_err(|cause| Failure::new(FailureKind::Internal, cause.to_string()))?;
        call.observer.wait_for_slot(call.model.provider.name).await;

        let mut stream = call.stream && sampling::can_stream(call.model, request);
        let mut waits = WAITS.into_iter();
        loop {
            call.observer.may_spend()?;
            let options = sampling::options(&target, sampling);
            let sent = if stream {
                exchange::send_streamed(&client, &target, request, options, call).await
            } else {
                exchange::send(&client, &target, request, options, call).await
            };
            let Refusal { failure, retry_after } = match sent {
                Ok(completion) => {
                    call.observer.cost(completion.cost(call.model, request, call.config));
                    return completion.checked();
                }
                Err(refusal) => refusal,
            };
            call.observer.may_spend()?;

            let change = sampling::drop_refused_setting(sampling, &failure)
                .or_else(|| sampling::drop_refused_reasoning(request, &failure));
            if let Some(change) = change {
                call.observer.notice(&format!("{}; {change}", failure.message));
            } else if stream && matches!(failure.kind, FailureKind::BadReply | FailureKind::Rejected) {
                stream = false;
                call.observer.notice(&format!("{}; asking again without streaming", failure.message));
            } else {
                let Some(usual_wait) = waits.next() else { return Err(failure) };
                wait_to_try_again(call, failure, retry_after.unwrap_or(usual_wait)).await?;
            }
        }
    }
}

/// Gives the failure back if another try would be of no use, or would come too late.
async fn wait_to_try_again(call: &ModelCall<'_>, failure: Failure, wait: Duration) -> Result<(), Failure> {
    let may_pass = failure.kind.is_transient() && failure.kind != FailureKind::BadReply;
    let outlasts_deadline = call.deadline.is_some_and(|deadline| wait > deadline.duration_since(Instant::now()));
    if !may_pass || wait > MAX_RETRY_AFTER || outlasts_deadline {
        return Err(failure);
    }
    if wait.is_zero() {
        call.observer.notice(&format!("{}; trying again", failure.message));
    } else {
        call.observer.notice(&format!("{}; trying again in {wait:?}", failure.message));
    }
    tokio::time::sleep(wait).await;
    Ok(())
}
