//! `a2a://`: a remote agent, called directly, through the project's gateway, or through one that `--gateway` names.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;

use super::adapter::{Adapter, Health, Reply};
use super::attachments::{store_attachments, with_bytes};
use super::call::Call;
use super::log;
use super::resources::{GatewayUse, Resources};
use crate::gateway::wire::execute::{Directions, RouteReply, RouteRequest};
use crate::gateway::wire::{Asking, CANCEL_TIMEOUT, Returned, Task, WireArtifact, Work, fetch};
use crate::gateway::{Address, Gateways, Peer, Target, Unrouted};
use crate::model::{
    Continuation, Cost, CostSource, Failure, FailureKind, Json, Note, Output, Payload, Question, QuestionKind, Try,
};
use crate::project::Environment;
use crate::workflow::{Agent, RemoteSettings};

pub(crate) const GATEWAY_KEY: &str = "BINEX_GATEWAY_API_KEY";
const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);
const HEADER_UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

pub(super) struct A2aAdapter {
    pub(super) gateways: Arc<Gateways>,
}

#[async_trait]
impl Adapter for A2aAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let resources = &call.host.resources;
        let settings = settings_of(&call.request.node.agent);
        let task = Task {
            work: &work_of(call).await?,
            placed: &call.request.artifacts.iter().map(|artifact| artifact.is_placed).collect::<Vec<_>>(),
            idempotency_key: &header_safe(&call.request.work_key()),
            resume: resumption_of(call).await?,
            timeout: call.time_limit(),
            max_bytes: resources.config.limits.artifact_bytes,
            secrets: &resources.secrets,
        };
        let address = address_of(settings);
        let returned = match &resources.gateway {
            GatewayUse::External(url) => self.through_external(url, call, &task).await?,
            GatewayUse::Own(gateway) => {
                let address = address.as_ref().map(|address| (address, &*self.gateways, &resources.env));
                let target = Target { name: &settings.target, address };
                match gateway.route(target, &settings.routing, &task, &mut |tried| note_try(call, &tried)).await {
                    Ok(routed) => routed.returned,
                    Err(Unrouted::NoAgent(failure) | Unrouted::AllFailed(failure)) => return Err(failure),
                }
            }
            GatewayUse::Direct => {
                let address =
                    address.ok_or_else(|| Failure::new(FailureKind::Config, "a capability needs a gateway"))?;
                let (peer, client) = self.gateways.link(&address, &resources.env)?;
                peer.call(&client, &task).await?
            }
        };
        reply_of(call, returned).await
    }

    async fn recall(&self, call: &Call) {
        let resources = &call.host.resources;
        let Ok(waiting) = waiting_task_of(call).await else { return };
        if let GatewayUse::External(gateway) = &resources.gateway {
            if let Some(waiting) = waiting
                && let Ok(request) = self.post_to(gateway, "route/cancel", &resources.env)
            {
                let _ = request.json(&waiting).timeout(CANCEL_TIMEOUT).send().await;
            }
            return;
        }
        let task_id = call.request.task_id();
        let remote_id = waiting.as_ref().map(|waiting| waiting.task.as_str());
        let links = self.links_of(settings_of(&call.request.node.agent), resources);
        join_all(links.iter().map(|(peer, client)| peer.recall(client, &task_id, remote_id))).await;
    }

    async fn health(&self, agent: &Agent, resources: &Resources) -> Health {
        if let GatewayUse::Own(gateway) = &resources.gateway {
            gateway.wait_for_first_probes().await;
        }
        let links = self.links_of(settings_of(agent), resources);
        let conditions = join_all(links.iter().map(|(peer, client)| peer.probe(client, HEALTH_TIMEOUT))).await;
        if conditions.iter().any(|condition| condition.problem.is_none()) {
            return Health::Alive;
        }
        match conditions.into_iter().find_map(|condition| condition.problem) {
            Some(problem) if problem.kind == FailureKind::Server => Health::Degraded(problem.message),
            Some(problem) => Health::Down(problem.message),
            None => Health::Down("no agent has this capability".into()),
        }
    }
}

impl A2aAdapter {
    /// The agents that a node's work may go to.
    fn links_of(&self, settings: &RemoteSettings, resources: &Resources) -> Vec<(Arc<Peer>, reqwest::Client)> {
        let registered = match &resources.gateway {
            GatewayUse::Own(gateway) => gateway.links_for(&settings.target),
            GatewayUse::Direct | GatewayUse::External(_) => Vec::new(),
        };
        if let Some(address) = address_of(settings)
            && (registered.is_empty() || address.has_own_settings())
        {
            return Vec::from_iter(self.gateways.link(&address, &resources.env));
        }
        registered
    }

    fn post_to(&self, gateway: &str, path: &str, env: &Environment) -> Result<reqwest::RequestBuilder, Failure> {
        let url = format!("{}/{path}", gateway.trim_end_matches('/'));
        let mut request = self.gateways.client(&url, env)?.post(&url);
        if let Some(key) = env.setting(GATEWAY_KEY) {
            request = request.header("X-API-Key", key);
        }
        Ok(request)
    }

    /// The gateway stops the agent when this call hangs up.
    async fn through_external(&self, gateway: &str, call: &Call, task: &Task<'_>) -> Result<Returned, Failure> {
        let resources = &call.host.resources;
        let settings = settings_of(&call.request.node.agent);
        let mut routing = settings.routing.clone();
        // Python Binex's gateway would otherwise give a try 30 seconds.
        let limit = call.request.node.deadline.unwrap_or(resources.config.limits.call);
        routing.timeout_ms.get_or_insert(limit.as_millis().try_into().unwrap_or(u32::MAX));
        let directions = Directions {
            agent_uri: format!("a2a://{}", settings.target),
            routing: Some(routing),
            can_ask: true,
            resume: task.resume.clone(),
        };
        let request = self.post_to(gateway, "route", &resources.env)?.header("Idempotency-Key", task.idempotency_key);
        let response = fetch(request.json(&RouteRequest { work: task.work, directions }), task.max_bytes).await?;
        let reply: RouteReply = match task.parse("gateway", &response) {
            Ok(reply) => reply,
            Err(failure) => reply_in_error(&response.1, failure)?,
        };

        for tried in &reply.tries {
            note_try(call, tried);
        }
        // Python Binex's gateway lists no tries, and names only the agent that served the task.
        if reply.tries.is_empty()
            && let (Some(agent), Some(endpoint)) = (reply.routed_to, reply.endpoint)
        {
            note_try(call, &Try { agent, endpoint, was_called: true, error: None });
        }
        if let (Some(kind), Some(message)) = (reply.error_kind, reply.error) {
            return Err(Failure::new(kind, message));
        }
        if reply.artifacts.is_none() && reply.asking.is_none() {
            let message = format!("the gateway's reply has no `artifacts` list: {}", task.quote(&response.1));
            return Err(Failure::new(FailureKind::BadReply, message));
        }
        Ok(Returned { artifacts: reply.artifacts, cost: reply.cost, stderr: reply.stderr, asking: reply.asking })
    }
}

/// Our own gateway sends its tries and the agent's failure with an error status too.
fn reply_in_error(body: &[u8], mut failure: Failure) -> Result<RouteReply, Failure> {
    if let Ok(reply) = serde_json::from_slice::<RouteReply>(body)
        && reply.error_kind.is_some()
    {
        return Ok(reply);
    }
    if failure.kind == FailureKind::Auth {
        failure.message += &format!("; set {GATEWAY_KEY}");
    }
    Err(failure)
}

fn settings_of(agent: &Agent) -> &RemoteSettings {
    let Agent::A2a(settings) = agent else { unreachable!("only a2a:// nodes are given to this adapter") };
    settings
}

/// `None` for a capability.
fn address_of(settings: &RemoteSettings) -> Option<Address> {
    if !settings.target.contains("://") {
        return None;
    }
    let bare = Address::without_credentials(&settings.target);
    Some(Address { key: settings.api_key.clone(), protocol: settings.protocol, ..bare }.with_login_as_header())
}

fn note_try(call: &Call, tried: &Try) {
    call.host.reporter.note(Note::Tried(tried.hidden(&call.host.resources.secrets)));
}

/// The remote task whose question the attempt has passed on to a person.
async fn waiting_task_of(call: &Call) -> Result<Option<Asking>, Failure> {
    let Some(Continuation::RemoteTask(sealed)) = &call.request.continuation else { return Ok(None) };
    let json = call.host.content.fetch(Payload::Inline(sealed.clone())).await?;
    match serde_json::from_str(json.raw()) {
        Ok(asking) => Ok(Some(asking)),
        Err(cause) => Err(Failure::new(FailureKind::Internal, format!("its stored task cannot be read: {cause}"))),
    }
}

/// The remote task to go on with, and the answer for it.
async fn resumption_of(call: &Call) -> Result<Option<(Asking, String)>, Failure> {
    let Some(answered) = &call.request.answered else { return Ok(None) };
    // After a restart the task may have had its answer already, so the first message is sent again.
    if answered.may_have_been_used {
        return Ok(None);
    }
    Ok(waiting_task_of(call).await?.map(|asking| (asking, answered.answer.text().to_owned())))
}

async fn work_of(call: &Call) -> Result<Work, Failure> {
    let request = &call.request;
    let mut artifacts = Vec::with_capacity(request.artifacts.len());
    for artifact in &request.artifacts {
        artifacts.push(WireArtifact {
            id: Some(artifact.id.to_string()),
            r#type: Some(artifact.kind.clone()),
            content: Some(with_bytes(&artifact.content, &*call.host.content).await?),
        });
    }
    let mut inputs = request.inputs.clone();
    for value in inputs.values_mut() {
        *value = with_bytes(value, &*call.host.content).await?;
    }
    Ok(Work {
        task_id: request.task_id(),
        skill: Some(request.node.id.clone()),
        system_prompt: request.system_prompt.clone(),
        trace_id: request.run.trace_id(),
        artifacts,
        inputs,
    })
}

async fn reply_of(call: &Call, returned: Returned) -> Result<Reply, Failure> {
    let host = &call.host;
    // An agent may give its log as one text, or as a list of them.
    let texts = returned.stderr.as_array().map_or(std::slice::from_ref(&returned.stderr), Vec::as_slice);
    for line in texts.iter().filter_map(Value::as_str).flat_map(str::lines) {
        log::note_line(host, line);
    }
    if returned.asking.is_none() || !returned.cost.is_null() {
        host.reporter.note(Note::Cost(cost_of(&returned.cost)));
    }
    if let Some(asking) = returned.asking {
        return Ok(Reply::Ask(Question {
            kind: QuestionKind::Input,
            text: host.hide(&asking.question),
            context: Vec::new(),
            continuation: Some(Continuation::RemoteTask(host.content.seal(&Json::of(&asking)))),
        }));
    }
    let outputs = returned.artifacts.unwrap_or_default().into_iter().map(Output::from).collect();
    Ok(Reply::Outputs(store_attachments(outputs, &*host.content).await?))
}

/// An agent that reports no cost bills nothing. One that reports something other than an amount bills an unknown one.
fn cost_of(reported: &Value) -> Cost {
    if reported.is_null() {
        return Cost { amount: Some(0.0), source: CostSource::Unknown, ..Cost::default() };
    }
    let amount = match reported.as_str() {
        Some(text) => text.trim().trim_start_matches('$').parse().ok(),
        None => reported.as_f64(),
    };
    let amount = amount.filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
    Cost { amount, source: CostSource::AgentReport, ..Cost::default() }
}

pub(crate) fn header_safe(text: &str) -> String {
    utf8_percent_encode(text, HEADER_UNSAFE).to_string()
}
