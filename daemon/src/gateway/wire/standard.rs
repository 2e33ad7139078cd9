//! A client of standard A2A. It starts a task without blocking, so that it knows the id to cancel, and then polls.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::a2a::{Call, Part, Version, parts_of, state_of, text_of};
use super::card::Interface;
use super::{Asking, CANCEL_TIMEOUT, Fetched, Returned, Task, WireArtifact, fetch};
use crate::gateway::Address;
use crate::model::{Failure, FailureKind, Json};

const FIRST_POLL: Duration = Duration::from_millis(2);
const SLOWEST_POLL: Duration = Duration::from_secs(1);
/// Giving up on a task means running it again, so a few failed polls are borne.
const POLL_FAILURES: u32 = 4;

pub(super) struct Session<'a> {
    pub(super) address: &'a Address,
    pub(super) client: &'a Client,
    pub(super) interface: &'a Interface,
}

/// The task at the agent, while it may be running.
#[derive(Default)]
pub(super) struct Remote {
    pub(super) known: Option<String>,
    /// The request that starts it. This outlives a call that is dropped, since its reply holds the id to cancel.
    starting: Option<AbortOnDropHandle<Result<Fetched, Failure>>>,
}

impl Remote {
    pub(super) async fn id(self) -> Option<String> {
        if self.known.is_some() {
            return self.known;
        }
        let (_, body) = tokio::time::timeout(CANCEL_TIMEOUT, self.starting?).await.ok()?.ok()?.ok()?;
        let reply: Value = serde_json::from_slice(&body).ok()?;
        ["/result/task/id", "/result/id", "/task/id"]
            .iter()
            .find_map(|path| reply.pointer(path)?.as_str())
            .map(String::from)
    }
}

impl Session<'_> {
    pub(super) async fn run(&self, task: &Task<'_>, remote: &mut Remote) -> Result<Returned, Failure> {
        remote.known = task.resume.as_ref().map(|(asked, _)| asked.task.clone());
        let sending = tokio::spawn(fetch(self.request(Call::Send, self.send_params(task)), task.max_bytes));
        let fetched = remote.starting.insert(AbortOnDropHandle::new(sending)).await;
        remote.starting = None;
        let sent = result_of(task, fetched.map_err(|cause| Failure::new(FailureKind::Internal, cause.to_string()))?)?;
        let mut state = sent.get("task").or(sent.get("message")).unwrap_or(&sent).clone();
        if state["parts"].is_array() {
            return Ok(Returned { artifacts: Some(artifacts_in(&state)), ..Returned::default() });
        }
        let malformed = || {
            format!("the agent's reply is neither a task nor a message: {}", task.quote(sent.to_string().as_bytes()))
        };
        let id = state["id"].as_str().ok_or_else(|| Failure::new(FailureKind::BadReply, malformed()))?.to_owned();
        remote.known = Some(id.clone());

        let (mut wait, mut failures) = (FIRST_POLL, 0);
        while matches!(state_of(&state).as_str(), "submitted" | "working") {
            tokio::time::sleep(wait).await;
            wait = wait.mul_f32(1.5).min(SLOWEST_POLL);
            match result_of(task, fetch(self.request(Call::Get, json!({"id": id})), task.max_bytes).await) {
                Ok(newer) => (state, failures) = (newer, 0),
                Err(failure) if failure.kind.is_transient() && failures < POLL_FAILURES => {
                    (wait, failures) = (wait.max(SLOWEST_POLL / 4), failures + 1);
                }
                // The agent has lost the task, as after its restart. Another try may work.
                Err(failure) if failure.kind == FailureKind::NotFound => {
                    return Err(Failure { kind: FailureKind::Server, ..failure });
                }
                Err(failure) => return Err(failure),
            }
        }
        remote.known = None;
        self.conclude(task, &state, id)
    }

    fn conclude(&self, task: &Task, state: &Value, id: String) -> Result<Returned, Failure> {
        let (said, outcome) = (&state["status"]["message"], state_of(state));
        let kind = match outcome.as_str() {
            "completed" => {
                let mut artifacts: Vec<_> =
                    state["artifacts"].as_array().into_iter().flatten().flat_map(artifacts_in).collect();
                let is_the_agents = |message: &&Value| matches!(message["role"].as_str(), Some("agent" | "ROLE_AGENT"));
                let last_word = || state["history"].as_array()?.iter().rfind(is_the_agents);
                if artifacts.is_empty() {
                    artifacts = Some(said)
                        .filter(|said| said.is_object())
                        .or_else(last_word)
                        .map(artifacts_in)
                        .unwrap_or_default();
                }
                return Ok(Returned { artifacts: Some(artifacts), ..Returned::default() });
            }
            "input-required" => {
                let asking = Asking {
                    question: Some(text_of(said))
                        .filter(|text| !text.is_empty())
                        .unwrap_or("The agent needs more input.".into()),
                    endpoint: self.address.endpoint.clone(),
                    task: id,
                    context: state["contextId"].as_str().map(String::from),
                    turn: task.resume.as_ref().map_or(0, |(asked, _)| asked.turn + 1),
                };
                return Ok(Returned { asking: Some(asking), ..Returned::default() });
            }
            "failed" => FailureKind::Exception,
            "auth-required" => FailureKind::Auth,
            "rejected" | "canceled" | "cancelled" => FailureKind::Rejected,
            _ => FailureKind::BadReply,
        };
        let why = Some(task.quote(text_of(said).as_bytes()))
            .filter(|why| !why.is_empty())
            .unwrap_or("no reason given".into());
        Err(Failure::new(kind, format!("the agent's task is in the state `{}`: {why}", task.quote(outcome.as_bytes()))))
    }

    fn send_params(&self, task: &Task) -> Value {
        let (version, work) = (self.interface.version, task.work);
        let message = match &task.resume {
            Some((asked, answer)) => {
                let id = format!("{}+{}", task.idempotency_key, asked.turn + 1);
                let mut message = version.message(&id, "user", vec![version.part(&Json::of(answer))]);
                message["taskId"] = asked.task.as_str().into();
                asked.context.iter().for_each(|context| message["contextId"] = context.as_str().into());
                message
            }
            None => {
                let mut message = version.message(task.idempotency_key, "user", self.parts(task));
                // For an agent that takes named values, as a published workflow does.
                message["metadata"] =
                    json!({"skill": work.skill, "inputs": serde_json::to_value(&work.inputs).unwrap_or_default()});
                message
            }
        };
        // An answer's task is known already, and a reply that did not block might still show the question.
        let blocks = task.resume.is_some();
        let configuration =
            if version == Version::V1 { json!({"returnImmediately": !blocks}) } else { json!({"blocking": blocks}) };
        json!({"message": message, "configuration": configuration})
    }

    /// One text of the prompt, the inputs and the artifacts that are text; then a part for each other artifact.
    fn parts(&self, task: &Task) -> Vec<Value> {
        let (version, work) = (self.interface.version, task.work);
        let unplaced = work.artifacts.iter().enumerate().filter(|&(index, _)| task.placed.get(index) != Some(&true));
        let contents = unplaced.filter_map(|(_, artifact)| artifact.content.as_ref());
        let is_text = |content: &&Json| content.raw().starts_with('"');
        let (text_inputs, other_inputs): (Vec<_>, Vec<_>) =
            work.inputs.iter().partition(|(_, value)| !value.raw().starts_with(['{', '[']));
        let (texts, others): (Vec<_>, Vec<_>) = contents.partition(is_text);
        let inputs = match text_inputs[..] {
            [(_, only)] if work.system_prompt.is_none() => only.text().into_owned(),
            _ => {
                text_inputs.iter().map(|(key, value)| format!("{key}: {}", value.text())).collect::<Vec<_>>().join("\n")
            }
        };
        let paragraphs = work
            .system_prompt
            .clone()
            .into_iter()
            .chain([inputs])
            .chain(texts.iter().map(|text| text.text().into_owned()));
        let text = paragraphs.filter(|paragraph| !paragraph.is_empty()).collect::<Vec<_>>().join("\n\n");
        let others: Vec<_> =
            other_inputs.into_iter().map(|(_, value)| value).chain(others).map(|it| version.part(it)).collect();
        // A message must have a part.
        let text =
            if text.is_empty() && others.is_empty() { work.skill.clone().unwrap_or("start".into()) } else { text };
        (!text.is_empty()).then(|| version.part(&Json::of(&text))).into_iter().chain(others).collect()
    }

    pub(super) fn cancel_request(&self, remote: &str) -> RequestBuilder {
        self.request(Call::Cancel, json!({"id": remote}))
    }

    fn request(&self, call: Call, mut params: Value) -> RequestBuilder {
        let Interface { url, version, is_rest, tenant } = self.interface;
        let to =
            |method, url: &str| self.address.request(self.client, method, url).header("A2A-Version", version.header());
        if !is_rest {
            tenant.iter().for_each(|tenant| params["tenant"] = tenant.as_str().into());
            return to(Method::POST, url)
                .json(&json!({"jsonrpc": "2.0", "id": 1, "method": version.method(call), "params": params}));
        }
        let encoded = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let base = url.trim_end_matches('/').to_owned()
            + &tenant.as_deref().map_or(String::new(), |it| format!("/{}", encoded(it)));
        let id = encoded(params["id"].as_str().unwrap_or(""));
        match call {
            Call::Send => to(Method::POST, &format!("{base}/message:send")).json(&params),
            Call::Get => to(Method::GET, &format!("{base}/tasks/{id}")),
            Call::Cancel => to(Method::POST, &format!("{base}/tasks/{id}:cancel")).json(&json!({})),
        }
    }
}

fn result_of(task: &Task, fetched: Result<Fetched, Failure>) -> Result<Value, Failure> {
    let mut reply: Value = task.parse("agent", &fetched?)?;
    if let Some(error) = reply.get("error").filter(|error| error.is_object()) {
        let kind = match error["code"].as_i64() {
            Some(-32001 | -32601) => FailureKind::NotFound,
            Some(-32603 | -32006) => FailureKind::Server,
            _ => FailureKind::Rejected,
        };
        let message = task.quote(error["message"].as_str().unwrap_or("").as_bytes());
        return Err(Failure::new(kind, format!("the agent answered with error {}: {message}", error["code"])));
    }
    Ok(reply.get_mut("result").map(Value::take).unwrap_or(reply))
}

/// One artifact for each part of a message or of an A2A artifact, typed by that artifact's name if it has one.
fn artifacts_in(holder: &Value) -> Vec<WireArtifact> {
    let named = |default: &str| holder["name"].as_str().filter(|name| !name.is_empty()).unwrap_or(default).to_owned();
    let artifact = |part| {
        let (kind, content) = match part {
            Part::Text(text) => (named("text"), Json::of(&text)),
            Part::Data(data) => (named("data"), Json::of(&data)),
            Part::File(file) => ("binary".to_owned(), Json::of(&file)),
        };
        WireArtifact { id: None, r#type: Some(kind), content: Some(content) }
    };
    parts_of(holder).into_iter().map(artifact).collect()
}
