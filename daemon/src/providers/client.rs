//! Asks one model, and asks again after a refusal that a wait or a smaller request may cure.

use std::time::Duration;

use tokio::time::Instant;

use super::call::{ModelCall, OnUsageLimit, OwnEndpoint};
use super::cloud_auth::CloudAuth;
use super::concessions::{Concessions, Sent};
use super::exchange::Exchange;
use super::openings::Openings;
use super::refusal::Refusal;
use super::target::{self, Target};
use super::usable::{cut_at_stop_sequence, require_usable};
use crate::http::Clients;
use crate::model::{Failure, FailureKind, Model};
use crate::project::Environment;
use crate::wires::{Abilities, Caching, Message, Reply, Request, Sending, Settings, Unsendable, Wire, Written};

/// The waits between tries, where the provider names none.
const WAITS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(4)];
/// Rather than wait longer than this, the call fails.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);
/// A usage limit that ends sooner than this is not worth reporting.
const BRIEF: Duration = Duration::from_secs(1);

pub(crate) struct ModelClient {
    http: Clients,
    cloud: CloudAuth,
    openings: Openings,
}

/// What stays the same over the tries of one call.
struct Asking<'a> {
    call: &'a ModelCall<'a>,
    request: &'a Request,
    target: Target,
    http: reqwest::Client,
    caching: Caching,
}

enum Tried {
    Answered(Reply),
    /// Something was given up, and the call can go again at once.
    Conceded,
    Refused(Refusal),
}

impl ModelClient {
    pub(crate) fn new(http: Clients) -> Self {
        Self { cloud: CloudAuth::new(http.clone()), http, openings: Openings::default() }
    }

    /// Whether the model has an address and a key. This calls no model.
    pub(crate) async fn check(&self, model: &Model, own: OwnEndpoint<'_>, env: &Environment) -> Result<(), Failure> {
        Target::resolve(model, own, env, &self.cloud).await?;
        Ok(())
    }

    /// One question with no history, at temperature 0.
    pub(crate) async fn judge(
        &self,
        call: &ModelCall<'_>,
        instructions: &str,
        material: &str,
        mut settings: Settings,
    ) -> Result<Reply, Refusal> {
        settings.insert("temperature".to_owned(), 0.into());
        let messages = vec![Message::System(instructions.to_owned()), Message::user(material.to_owned())];
        self.ask(call, &Request { messages, settings, ..Request::default() }, &mut Concessions::default()).await
    }

    /// What the model refuses is added to `concessions`, so that later calls can leave it out too.
    pub(crate) async fn ask(
        &self,
        call: &ModelCall<'_>,
        request: &Request,
        concessions: &mut Concessions,
    ) -> Result<Reply, Refusal> {
        let asked = tokio::time::timeout(call.time_limit, self.ask_until_answered(call, request, concessions)).await;
        let mut refusal = match asked {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(refusal)) => refusal,
            Err(_) => {
                let message = format!("timed out: no reply within {} s", call.time_limit.as_secs());
                Failure::new(FailureKind::Timeout, message).into()
            }
        };
        refusal.failure.message = format!("{}: {}", call.model.written, refusal.failure.message);
        Err(refusal)
    }

    async fn ask_until_answered(
        &self,
        call: &ModelCall<'_>,
        request: &Request,
        concessions: &mut Concessions,
    ) -> Result<Reply, Refusal> {
        let target = Target::resolve(call.model, call.endpoint, call.env, &self.cloud).await?;
        let http = self.http.for_url(target.base(), call.env)?;
        call.observer.wait_for_slot(call.model.provider.name).await;
        let asking = Asking { call, request, target, http, caching: self.caching_for(call, request) };

        // Cohere refuses the option that streams usage.
        let mut stream = call.stream && call.model.provider.name != "cohere_chat";
        let mut waits = WAITS.into_iter();
        loop {
            call.observer.may_spend()?;
            let refusal = match asking.try_once(stream, concessions).await? {
                Tried::Answered(reply) => return require_usable(reply, call.secrets),
                Tried::Conceded => continue,
                Tried::Refused(refusal) => refusal,
            };
            call.observer.may_spend()?;
            if stream && matches!(refusal.failure.kind, FailureKind::BadReply | FailureKind::Rejected) {
                stream = false;
                call.observer.notice(&format!("{}; asking again without streaming", refusal.failure.message));
            } else if let Some(wait) = waits.next().and_then(|usual| wait_after(&refusal, usual, call)) {
                call.observer.notice(&format!("{}; trying again in {wait:?}", refusal.failure.message));
                tokio::time::sleep(wait).await;
            } else {
                return Err(refusal);
            }
        }
    }

    /// Other models cache prompts by themselves, and would refuse the marks.
    fn caching_for(&self, call: &ModelCall, request: &Request) -> Caching {
        let model = call.model;
        let takes_marks = match target::wire_of(model, request) {
            Wire::Anthropic => true,
            Wire::Converse => Abilities::of(&model.name).needs_cache_marks,
            Wire::Chat => model.provider.name == "openrouter" && Abilities::of(&model.name).needs_cache_marks,
            Wire::Responses | Wire::Gemini | Wire::Ollama => false,
        };
        if !takes_marks {
            return Caching::default();
        }
        // From its second round on, a conversation would only find its own opening again.
        let is_first_round = !request.messages.iter().any(|message| matches!(message, Message::Assistant(_)));
        let mut caching = call.caching;
        if is_first_round {
            caching.opening = caching.opening.max(self.openings.repeated_in(&model.written, request));
        }
        caching
    }
}

impl Asking<'_> {
    async fn try_once(&self, stream: bool, concessions: &mut Concessions) -> Result<Tried, Failure> {
        let Self { call, request, target, .. } = self;
        let wire = concessions.wire.unwrap_or_else(|| target::wire_of(call.model, request));
        let mut settings = concessions.remaining(&request.settings);
        let Written { body, extras, unsent, .. } = self.write(wire, stream, settings.clone(), concessions)?;
        settings.retain(|name, _| !unsent.contains(name));

        let exchange = Exchange::new(call, wire, stream, body.len());
        let refusal = match exchange.send(target.post(&self.http, wire, stream)?, body.into()).await {
            Ok(mut reply) => {
                if let Some(stop) = request.settings.get("stop")
                    && !settings.contains_key("stop")
                {
                    cut_at_stop_sequence(&mut reply, stop);
                }
                return Ok(Tried::Answered(reply));
            }
            Err(refusal) => refusal,
        };
        let sent =
            Sent { wire, may_change_api: target::has_both_apis(call.model), settings: &settings, extras: &extras };
        let Some(change) = concessions.concede(&refusal, &sent) else { return Ok(Tried::Refused(refusal)) };
        call.observer.notice(&format!("{}; {change}", refusal.failure.message));
        Ok(Tried::Conceded)
    }

    /// Tells the author of whatever the request lacks.
    fn write(
        &self,
        wire: Wire,
        stream: bool,
        settings: Settings,
        concessions: &mut Concessions,
    ) -> Result<Written, Failure> {
        let sending = Sending {
            model: self.target.model_in_body(),
            dialect: self.target.dialect(),
            stream,
            settings,
            default_limit: concessions.default_limit,
            caching: self.caching,
            without: &concessions.extras,
            extra_body: self.call.endpoint.extra_body,
        };
        let mut written = wire.write_request(self.request, sending).map_err(|Unsendable(mime)| {
            let message = format!(
                "a file of type {mime} cannot be sent through {}; have an earlier node turn it into text, or use a model \
                 that takes it",
                wire.name()
            );
            Failure::new(FailureKind::Input, message)
        })?;
        for name in &written.unsent {
            let instead = if name == "stop" { ", so Binex cuts the reply there itself" } else { "" };
            written.notices.push(format!("`{name}` is not sent, since {} has no such setting{instead}", wire.name()));
        }
        for notice in &written.notices {
            if concessions.is_news(notice) {
                self.call.observer.notice(&format!("{}: {notice}", self.call.model.written));
            }
        }
        Ok(written)
    }
}

/// `None` if another try would be of no use or come too late, or if the caller is to do the waiting.
fn wait_after(refusal: &Refusal, usual: Duration, call: &ModelCall) -> Option<Duration> {
    let kind = refusal.failure.kind;
    let wait = match refusal.retry_after {
        // This is a wait that was rounded down. Tries without any would all meet the same limit.
        Some(Duration::ZERO) => usual / 8,
        Some(wait) => wait,
        None => usual,
    };
    let may_pass = kind.is_transient() && kind != FailureKind::BadReply;
    let outlasts_deadline = call.deadline.is_some_and(|deadline| wait > deadline.duration_since(Instant::now()));
    let is_for_caller = call.on_usage_limit == OnUsageLimit::Return && refusal.usage_limit() >= Some(BRIEF);
    if may_pass && wait <= MAX_RETRY_AFTER && !outlasts_deadline && !is_for_caller { Some(wait) } else { None }
}
