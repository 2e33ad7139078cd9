//! A client of standard A2A.
//!
//! It sends a message without blocking, so that it soon knows the id to cancel. The agent replies with a message, which
//! is the whole result, or with a task. A task is polled, ever more slowly, until it has ended or needs input.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::a2a::{Call, Part, VERSION_HEADER, items_of, parts_of, state_of, text_of};
use super::card::{Binding, Interface, shown_url};
use super::message::send_params;
use super::request::{CANCEL_TIMEOUT, Fetched, fetch};
use super::security::Security;
use super::task::{Asking, Returned, Task, WireArtifact};
use crate::gateway::address::{Address, KeyPlace};
use crate::json::parse_keeping_digits;
use crate::model::{Failure, FailureKind, Json};

const FIRST_POLL: Duration = Duration::from_millis(2);
const SLOWEST_POLL: Duration = Duration::from_secs(1);
const SHORTEST_WAIT_AFTER_FAILURE: Duration = Duration::from_millis(250);
/// Giving up on a task means running it again, so this many failed polls in a row are tolerated.
const MAX_POLL_FAILURES: u32 = 4;

// The codes of JSON-RPC errors.
const TASK_NOT_FOUND: i64 = -32001;
const INVALID_AGENT_RESPONSE: i64 = -32006;
const METHOD_NOT_FOUND: i64 = -32601;
const INTERNAL_ERROR: i64 = -32603;

/// What it takes to make requests to one standard agent.
pub(super) struct Session<'a> {
    pub(super) address: &'a Address,
    pub(super) client: &'a Client,
    pub(super) interface: &'a Interface,
}

/// The task at the agent, while it may be running.
#[derive(Default)]
pub(super) struct RemoteTask {
    /// The agent's own id for the task, once that is known.
    pub(super) id: Option<String>,
    /// The request that starts the task. It outlives a call that is dropped, since its reply holds the id to cancel.
    starting: Option<AbortOnDropHandle<Result<Fetched, Failure>>>,
}

impl RemoteTask {
    /// The task's id. If the request that starts the task is still under way, this waits for its reply.
    pub(super) async fn wait_for_id(self) -> Option<String> {
        if self.id.is_some() {
            return self.id;
        }
        let joined = tokio::time::timeout(CANCEL_TIMEOUT, self.starting?).await.ok()?;
        let fetched = joined.ok()?;
        let (_status, body) = fetched.ok()?;
        let reply: Value = serde_json::from_slice(&body).ok()?;
        // These are its places in JSON-RPC of 1.0, in JSON-RPC of 0.3, and in HTTP+JSON.
        let places = ["/result/task/id", "/result/id", "/task/id"];
        places.iter().find_map(|place| reply.pointer(place)?.as_str()).map(String::from)
    }
}

impl Session<'_> {
    /// Keeps `remote` up to date, so that the caller can cancel the task if this fails or is dropped.
    pub(super) async fn run(&self, task: &Task<'_>, remote: &mut RemoteTask) -> Result<Returned, Failure> {
        // A protocol that is set by hand says that the user knows how to reach the agent, as through a proxy.
        if let Security::Unmet(reason) = &self.interface.security
            && self.address.protocol.is_none()
        {
            return Err(Failure::new(FailureKind::Config, reason));
        }
        remote.id = task.resume.as_ref().map(|(asked, _)| asked.task.clone());
        let reply = self.send_message(task, remote).await.map_err(|failure| self.explained(failure))?;
        // 1.0 wraps the task or the message in an object, and 0.3 does not.
        let task_or_message = reply.get("task").or(reply.get("message")).unwrap_or(&reply);
        let is_message = task_or_message["parts"].is_array();
        if is_message {
            return Ok(Returned { artifacts: Some(artifacts_in(task_or_message)), ..Returned::default() });
        }
        let Some(id) = task_or_message["id"].as_str() else {
            let quoted = task.quote(reply.to_string().as_bytes());
            let message = format!("the agent's reply is neither a task nor a message: {quoted}");
            return Err(Failure::new(FailureKind::BadReply, message));
        };
        remote.id = Some(id.to_owned());
        let report = self.poll_while_running(task, id, task_or_message.clone()).await?;
        remote.id = None;
        self.outcome_of(task, id, &report)
    }

    async fn send_message(&self, task: &Task<'_>, remote: &mut RemoteTask) -> Result<Value, Failure> {
        let request = self.request(Call::Send, send_params(task, self.interface.version));
        let sending = AbortOnDropHandle::new(tokio::spawn(fetch(request, task.max_bytes)));
        let joined = remote.starting.insert(sending).await;
        remote.starting = None;
        let fetched = joined.map_err(|cause| Failure::new(FailureKind::Internal, cause.to_string()))??;
        result_in(fetched, task)
    }

    /// Adds what the agent's card has to do with a failure to reach the agent.
    fn explained(&self, mut failure: Failure) -> Failure {
        if failure.kind == FailureKind::Auth {
            match &self.interface.security {
                Security::NeedsKey(wanted) => {
                    failure.message += &format!("; its card asks for {wanted}: set `api_key`");
                }
                Security::Unmet(reason) => failure.message += &format!("; {reason}"),
                Security::Met(_) => {}
            }
        }
        if let Some(listed) = &self.interface.listed_elsewhere {
            let card = shown_url(&self.address.card_url());
            let called = shown_url(&self.interface.url);
            failure.message += &format!(" (the card at {card} lists {listed}, and the call went to {called})");
        }
        failure
    }

    /// A report is the agent's own task object. This takes the first, and returns the last.
    async fn poll_while_running(&self, task: &Task<'_>, id: &str, mut report: Value) -> Result<Value, Failure> {
        let mut wait = FIRST_POLL;
        let mut failures = 0;
        while matches!(state_of(&report).as_str(), "submitted" | "working") {
            tokio::time::sleep(wait).await;
            wait = wait.mul_f32(1.5).min(SLOWEST_POLL);
            match self.poll(task, id).await {
                Ok(newer) => {
                    report = newer;
                    failures = 0;
                }
                Err(failure) if failure.kind.is_transient() && failures < MAX_POLL_FAILURES => {
                    wait = wait.max(SHORTEST_WAIT_AFTER_FAILURE);
                    failures += 1;
                }
                // The agent has lost the task, as after its restart. Another try may work.
                Err(failure) if failure.kind == FailureKind::NotFound => {
                    return Err(Failure { kind: FailureKind::Server, ..failure });
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(report)
    }

    /// The history holds our own message, which may be large, so it is fetched only if the output must be in it.
    async fn poll(&self, task: &Task<'_>, id: &str) -> Result<Value, Failure> {
        let get = async |params| result_in(fetch(self.request(Call::Get, params), task.max_bytes).await?, task);
        let report = get(json!({"id": id, "historyLength": 0})).await?;
        let has_output = !items_of(&report["artifacts"]).is_empty() || status_message_of(&report).is_object();
        if state_of(&report) == "completed" && !has_output {
            return get(json!({"id": id})).await;
        }
        Ok(report)
    }

    /// What a task that has stopped running comes to.
    fn outcome_of(&self, task: &Task, id: &str, report: &Value) -> Result<Returned, Failure> {
        let state = state_of(report);
        let kind = match state.as_str() {
            "completed" => return Ok(Returned { artifacts: Some(output_of(report)), ..Returned::default() }),
            "input-required" => {
                return Ok(Returned { asking: Some(self.question_of(task, id, report)), ..Returned::default() });
            }
            "failed" => FailureKind::Exception,
            "auth-required" => FailureKind::Auth,
            "rejected" | "canceled" | "cancelled" => FailureKind::Rejected,
            _ => FailureKind::BadReply,
        };
        let mut reason = task.quote(text_of(status_message_of(report)).as_bytes());
        if reason.is_empty() {
            reason = "no reason given".into();
        }
        let state = task.quote(state.as_bytes());
        Err(Failure::new(kind, format!("the agent's task is in the state `{state}`: {reason}")))
    }

    fn question_of(&self, task: &Task, id: &str, report: &Value) -> Asking {
        let mut question = text_of(status_message_of(report));
        if question.is_empty() {
            question = "The agent needs more input.".into();
        }
        Asking {
            question,
            endpoint: self.address.endpoint.clone(),
            task: id.to_owned(),
            context: report["contextId"].as_str().map(String::from),
            turn: task.resume.as_ref().map_or(0, |(asked, _)| asked.turn + 1),
        }
    }

    pub(super) fn cancel_request(&self, id: &str) -> RequestBuilder {
        self.request(Call::Cancel, json!({"id": id}))
    }

    fn request(&self, call: Call, params: Value) -> RequestBuilder {
        match self.interface.binding {
            Binding::JsonRpc => self.json_rpc_request(call, params),
            Binding::HttpJson => self.http_json_request(call, &params),
        }
    }

    fn json_rpc_request(&self, call: Call, mut params: Value) -> RequestBuilder {
        if let Some(tenant) = &self.interface.tenant {
            params["tenant"] = tenant.as_str().into();
        }
        let method = self.interface.version.method(call);
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.request_to(Method::POST, &self.interface.url).json(&body)
    }

    fn http_json_request(&self, call: Call, params: &Value) -> RequestBuilder {
        let id = utf8_percent_encode(params["id"].as_str().unwrap_or(""), NON_ALPHANUMERIC);
        let request = |method, path: &str| self.request_to(method, &self.http_json_url(path));
        match call {
            Call::Send => request(Method::POST, "message:send").json(params),
            Call::Get => {
                let query = params.get("historyLength").map(|length| format!("?historyLength={length}"));
                request(Method::GET, &format!("tasks/{id}{}", query.unwrap_or_default()))
            }
            Call::Cancel => request(Method::POST, &format!("tasks/{id}:cancel")).json(&json!({})),
        }
    }

    /// `path` may have a query, and so may the interface's URL.
    fn http_json_url(&self, path: &str) -> String {
        let (base, own_query) = self.interface.url.split_once('?').unwrap_or((&self.interface.url, ""));
        let mut url = base.trim_end_matches('/').to_owned();
        if let Some(tenant) = &self.interface.tenant {
            url += &format!("/{}", utf8_percent_encode(tenant, NON_ALPHANUMERIC));
        }
        url += &format!("/{path}");
        if !own_query.is_empty() {
            url.push(if path.contains('?') { '&' } else { '?' });
            url += own_query;
        }
        url
    }

    fn request_to(&self, method: Method, url: &str) -> RequestBuilder {
        let place = match &self.interface.security {
            Security::Met(place) => place.clone(),
            Security::NeedsKey(_) | Security::Unmet(_) => KeyPlace::USUAL,
        };
        self.address.request(self.client, method, url, &place).header(VERSION_HEADER, self.interface.version.header())
    }
}

/// The `result` of a JSON-RPC reply, or the whole of an HTTP+JSON one.
fn result_in(fetched: Fetched, task: &Task) -> Result<Value, Failure> {
    let mut reply = task.parse_with("agent", &fetched, parse_keeping_digits)?;
    let error = &reply["error"];
    if error.is_object() {
        let kind = match error["code"].as_i64() {
            Some(TASK_NOT_FOUND | METHOD_NOT_FOUND) => FailureKind::NotFound,
            Some(INTERNAL_ERROR | INVALID_AGENT_RESPONSE) => FailureKind::Server,
            _ => FailureKind::Rejected,
        };
        let message = task.quote(error["message"].as_str().unwrap_or("").as_bytes());
        return Err(Failure::new(kind, format!("the agent answered with error {}: {message}", error["code"])));
    }
    match reply.get_mut("result") {
        Some(result) => Ok(result.take()),
        None => Ok(reply),
    }
}

fn status_message_of(report: &Value) -> &Value {
    &report["status"]["message"]
}

/// A completed task's artifacts. If it has none, its status message stands in, or else the agent's last message.
fn output_of(report: &Value) -> Vec<WireArtifact> {
    let artifacts: Vec<_> = items_of(&report["artifacts"]).iter().flat_map(artifacts_in).collect();
    if !artifacts.is_empty() {
        return artifacts;
    }
    let status_message = status_message_of(report);
    if status_message.is_object() {
        return artifacts_in(status_message);
    }
    // What the agent said before the caller's last message is a question that has been answered, and no output.
    match items_of(&report["history"]).last() {
        Some(message) if is_from_agent(message) => artifacts_in(message),
        Some(_) | None => Vec::new(),
    }
}

fn is_from_agent(message: &Value) -> bool {
    matches!(message["role"].as_str(), Some("agent" | "ROLE_AGENT"))
}

/// One artifact for each part of a message or of an A2A artifact, typed by that artifact's name if it has one.
fn artifacts_in(holder: &Value) -> Vec<WireArtifact> {
    let name = holder["name"].as_str().filter(|name| !name.is_empty());
    let mut artifacts = Vec::new();
    for part in parts_of(holder) {
        let (kind, content) = match part {
            Part::Text(text) => (name.unwrap_or("text"), Json::of(&text)),
            Part::Data(data) => (name.unwrap_or("data"), Json::of(&data)),
            Part::File(file) => ("binary", Json::of(&file)),
        };
        artifacts.push(WireArtifact { id: None, r#type: Some(kind.to_owned()), content: Some(content) });
    }
    artifacts
}
