//! `a2a://`: a remote agent, called directly, through the project's gateway, or through one that `--gateway` names.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::{Adapter, Call, Health, Reply, Scope, log};
use crate::gateway::wire::execute::{Attachment, Directions, RouteReply, RouteRequest};
use crate::gateway::wire::{Asking, CANCEL_TIMEOUT, Returned, Task, WireArtifact, Work, fetch};
use crate::gateway::{Address, Gateways, Peer, Target, Unrouted};
use crate::model::{
    BinaryEnvelope, Continuation, Cost, CostSource, Failure, FailureKind, Json, Note, Output, Question, QuestionKind,
    Try,
};
use crate::workflow::{Agent, Node, RemoteSettings};

pub(crate) const GATEWAY_KEY: &str = "BINEX_GATEWAY_API_KEY";
const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);
const HEADER_UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

pub(super) struct A2aAdapter(pub(super) Arc<Gateways>);

fn settings_of(node: &Node) -> &RemoteSettings {
    match &node.agent {
        Agent::A2a(settings) => settings,
        _ => unreachable!("only a2a:// nodes are given to this adapter"),
    }
}

/// `None` for a capability.
fn address_of(settings: &RemoteSettings) -> Option<Address> {
    let key = settings.api_key.as_ref().and_then(|key| HeaderValue::try_from(key).ok());
    let headers = Vec::from_iter(key.map(|key| (HeaderName::from_static("x-api-key"), key)));
    settings.target.contains("://").then(|| Address {
        headers,
        protocol: settings.protocol,
        ..Address::open(&settings.target)
    })
}

fn asked_by(call: &Call) -> Option<Asking> {
    serde_json::from_str(call.remote_task.as_ref()?.raw()).ok()
}

#[async_trait]
impl Adapter for A2aAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let (scope, settings) = (&call.scope, settings_of(call.node()));
        // After a restart the task may have had its answer already, so the first message is sent again.
        let answer = call.answer.as_ref().filter(|_| !call.context.is_answer_carried);
        let task = Task {
            work: &work_of(call).await?,
            placed: &call.artifacts.iter().map(|artifact| artifact.is_placed).collect::<Vec<_>>(),
            idempotency_key: &header_safe(&call.work_key()),
            resume: asked_by(call).zip(answer.map(|answer| answer.text().to_owned())),
            timeout: call.time_limit(),
            max_bytes: scope.config.limits.artifact_bytes,
            secrets: &scope.secrets,
        };
        let address = address_of(settings);
        let returned = match (&scope.external_gateway, &scope.gateway, &address) {
            (Some(url), ..) => self.through_external(url, call, &task).await?,
            (_, Some(gateway), _) => {
                let target =
                    Target { name: &settings.target, address: address.as_ref().map(|it| (it, &*self.0, &scope.env)) };
                let mut on_try = |tried: Try| call.host.note(Note::Tried(tried.hidden(&call.scope.secrets)));
                let routed = gateway.route(target, &settings.routing, &task, &mut on_try).await;
                routed.map_err(|(Unrouted::NoAgent(failure) | Unrouted::AllFailed(failure))| failure)?.returned
            }
            (.., Some(address)) => {
                let (peer, client) = self.0.link(address, &scope.env)?;
                peer.call(&client, &task).await?
            }
            _ => return Err(Failure::new(FailureKind::Config, "a capability needs a gateway")),
        };
        reply_of(call, returned).await
    }

    async fn recall(&self, call: &Call) {
        let (scope, settings, asked) = (&call.scope, settings_of(call.node()), asked_by(call));
        if let Some(gateway) = &scope.external_gateway {
            if let (Some(asked), Ok(request)) = (asked, self.post_to(gateway, "route/cancel", scope)) {
                let _ = request.json(&asked).timeout(CANCEL_TIMEOUT).send().await;
            }
            return;
        }
        let links = self.links_of(scope, settings);
        let (task_id, remote) = (call.task_id(), asked.as_ref().map(|asked| asked.task.as_str()));
        futures_util::future::join_all(links.iter().map(|(peer, client)| peer.recall(client, &task_id, remote))).await;
    }

    async fn health(&self, scope: &Scope, node: &Node) -> Health {
        let settings = settings_of(node);
        if let Some(gateway) = &scope.gateway {
            gateway.settle().await;
        }
        let links = self.links_of(scope, settings);
        let probes =
            futures_util::future::join_all(links.iter().map(|(peer, client)| peer.probe(client, HEALTH_TIMEOUT)));
        match probes.await.into_iter().map(|condition| condition.problem).min_by_key(Option::is_some) {
            Some(None) => Health::Alive,
            Some(Some(problem)) if problem.kind == FailureKind::Server => Health::Degraded(problem.message),
            Some(Some(problem)) => Health::Down(problem.message),
            None => Health::Down("no agent has this capability".into()),
        }
    }
}

impl A2aAdapter {
    /// The agents that a node's work may go to.
    fn links_of(&self, scope: &Scope, settings: &RemoteSettings) -> Vec<(Arc<Peer>, reqwest::Client)> {
        let mut links = scope.gateway.as_ref().map(|gateway| gateway.links_for(&settings.target)).unwrap_or_default();
        if let Some(address) = address_of(settings).filter(|address| links.is_empty() || address.has_own_settings()) {
            links = Vec::from_iter(self.0.link(&address, &scope.env));
        }
        links
    }

    fn post_to(&self, gateway: &str, path: &str, scope: &Scope) -> Result<reqwest::RequestBuilder, Failure> {
        let url = format!("{}/{path}", gateway.trim_end_matches('/'));
        let request = self.0.client(&url, &scope.env)?.post(&url);
        Ok(scope.env.setting(GATEWAY_KEY).into_iter().fold(request, |request, key| request.header("X-API-Key", key)))
    }

    /// The gateway stops the agent when this call hangs up.
    async fn through_external(&self, gateway: &str, call: &Call, task: &Task<'_>) -> Result<Returned, Failure> {
        let settings = settings_of(call.node());
        let mut routing = settings.routing.clone();
        // Python Binex's gateway would otherwise give a try 30 seconds.
        let limit = call.node().deadline.unwrap_or(call.scope.config.limits.call);
        routing.timeout_ms.get_or_insert(limit.as_millis().try_into().unwrap_or(u32::MAX));
        let agent_uri = format!("a2a://{}", settings.target);
        let directions = Directions { agent_uri, routing: Some(routing), can_ask: true, resume: task.resume.clone() };
        let request = self.post_to(gateway, "route", &call.scope)?.header("Idempotency-Key", task.idempotency_key);
        let response = fetch(request.json(&RouteRequest { work: task.work, directions }), task.max_bytes).await?;
        let reply: RouteReply = task.parse("gateway", &response).or_else(|failure| {
            let told =
                serde_json::from_slice::<RouteReply>(&response.1).ok().filter(|reply| reply.error_kind.is_some());
            let hint = if failure.kind == FailureKind::Auth { format!("; set {GATEWAY_KEY}") } else { String::new() };
            told.ok_or_else(|| Failure { message: failure.message + &hint, ..failure })
        })?;
        let served = reply.routed_to.zip(reply.endpoint).map(|(agent, endpoint)| Try {
            agent,
            endpoint,
            was_called: true,
            error: None,
        });
        let tries = if reply.tries.is_empty() { Vec::from_iter(served) } else { reply.tries };
        tries.into_iter().for_each(|tried| call.host.note(Note::Tried(tried.hidden(&call.scope.secrets))));
        if let Some((kind, message)) = reply.error_kind.zip(reply.error) {
            return Err(Failure::new(kind, message));
        }
        if reply.artifacts.is_none() && reply.asking.is_none() {
            return Err(Failure::new(
                FailureKind::BadReply,
                format!("the gateway's reply has no `artifacts` list: {}", task.quote(&response.1)),
            ));
        }
        Ok(Returned { artifacts: reply.artifacts, cost: reply.cost, stderr: reply.stderr, asking: reply.asking })
    }
}

async fn work_of(call: &Call) -> Result<Work, Failure> {
    let mut artifacts = Vec::with_capacity(call.artifacts.len());
    for artifact in &call.artifacts {
        let content = Some(with_bytes(call, &artifact.content).await?);
        artifacts.push(WireArtifact {
            id: Some(artifact.id.to_string()),
            r#type: Some(artifact.kind.clone()),
            content,
        });
    }
    let mut inputs = call.inputs.clone();
    for value in inputs.values_mut() {
        *value = with_bytes(call, value).await?;
    }
    let (skill, system_prompt) = (Some(call.node().id.clone()), call.system_prompt.clone());
    Ok(Work { task_id: call.task_id(), skill, system_prompt, trace_id: call.run.trace_id(), artifacts, inputs })
}

/// A binary artifact's content with its bytes in it. Other content stays as it is.
async fn with_bytes(call: &Call, content: &Json) -> Result<Json, Failure> {
    let Some(envelope) = BinaryEnvelope::of(content) else { return Ok(content.clone()) };
    Ok(attach(&envelope, &call.host.read_blob(envelope.sha256.clone()).await?))
}

pub(crate) fn attach(envelope: &BinaryEnvelope, bytes: &[u8]) -> Json {
    let mut attachment = Attachment::new(envelope.mime.clone(), envelope.name.clone(), STANDARD.encode(bytes));
    attachment
        .rest
        .extend([("size".to_owned(), envelope.size.into()), ("sha256".to_owned(), envelope.sha256.as_str().into())]);
    Json::of(&attachment)
}

async fn reply_of(call: &Call, returned: Returned) -> Result<Reply, Failure> {
    let texts = returned.stderr.as_array().map_or(std::slice::from_ref(&returned.stderr), Vec::as_slice);
    texts.iter().filter_map(Value::as_str).flat_map(str::lines).for_each(|line| log::note_line(&*call.host, line));
    if returned.asking.is_none() || !returned.cost.is_null() {
        call.host.note(Note::Cost(cost_of(&returned.cost)));
    }
    if let Some(asking) = returned.asking {
        let (text, continuation) = (
            call.scope.secrets.hide(&asking.question),
            Some(Continuation::RemoteTask(call.host.seal(&Json::of(&asking)))),
        );
        return Ok(Reply::Ask(Question { kind: QuestionKind::Input, text, context: Vec::new(), continuation }));
    }
    Ok(Reply::Outputs(
        store_attachments(call, returned.artifacts.into_iter().flatten().map(Output::from).collect()).await?,
    ))
}

/// An agent that reports no cost bills nothing. One that reports something other than an amount bills an unknown one.
fn cost_of(reported: &Value) -> Cost {
    if reported.is_null() {
        return Cost { amount: Some(0.0), source: CostSource::Unknown, ..Cost::default() };
    }
    let written = || reported.as_str()?.trim().trim_start_matches('$').parse().ok();
    let amount = reported.as_f64().or_else(written).filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
    Cost { amount, source: CostSource::AgentReport, ..Cost::default() }
}

/// Moves the bytes of binary outputs into the store.
pub(super) async fn store_attachments(
    call: &Call,
    mut outputs: Vec<Output<Json>>,
) -> Result<Vec<Output<Json>>, Failure> {
    for output in &mut outputs {
        let Some(Attachment { mime, name, base64, .. }) = Attachment::of(&output.content) else { continue };
        let bytes = STANDARD_PAD_INDIFFERENT.decode(&base64).or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(&base64));
        let bytes = bytes
            .map_err(|cause| Failure::new(FailureKind::BadReply, format!("the agent's file is not base64: {cause}")))?;
        let size = bytes.len();
        let (sha256, path) = call.host.write_blob(bytes).await?;
        output.content = Json::of(
            &json!({"kind": "binary", "mime": mime, "size": size, "sha256": sha256, "path": path, "name": name}),
        );
    }
    Ok(outputs)
}

pub(crate) fn header_safe(text: &str) -> String {
    utf8_percent_encode(text, HEADER_UNSAFE).to_string()
}
