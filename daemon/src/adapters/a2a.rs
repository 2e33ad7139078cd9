//! `a2a://`: a remote agent that serves `POST /execute`, `GET /health` and `POST /cancel`.

use std::time::Duration;

use async_trait::async_trait;
use indexmap::IndexMap;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::http::{Clients, read_body, transport_failure};
use super::{Adapter, Call, Health, Reply, Scope, log};
use crate::model::{Cost, CostSource, Failure, FailureKind, Json, Note, Output};
use crate::workflow::{Agent, Node};

const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
const HEADER_UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

pub(super) struct A2aAdapter {
    http: Clients,
}

#[derive(Serialize)]
struct ExecuteRequest<'a> {
    task_id: &'a str,
    skill: &'a str,
    system_prompt: Option<&'a str>,
    trace_id: String,
    artifacts: Vec<SentArtifact<'a>>,
    inputs: &'a IndexMap<String, Json>,
}

#[derive(Serialize)]
struct SentArtifact<'a> {
    id: String,
    r#type: &'a str,
    content: &'a Json,
}

#[derive(Deserialize)]
struct ExecuteReply {
    artifacts: Option<Vec<ReturnedArtifact>>,
    #[serde(default)]
    cost: Value,
    #[serde(default)]
    stderr: Value,
}

#[derive(Deserialize)]
struct ReturnedArtifact {
    r#type: Option<String>,
    content: Option<Json>,
}

impl A2aAdapter {
    pub(super) fn new(http: Clients) -> Self {
        Self { http }
    }
}

fn base_url(node: &Node) -> &str {
    match &node.agent {
        Agent::A2a(url) => url,
        _ => unreachable!("only a2a:// nodes are given to this adapter"),
    }
}

#[async_trait]
impl Adapter for A2aAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let (url, task_id) = (format!("{}/execute", base_url(call.node())), call.task_id());
        let sent = call.artifacts.iter().map(|artifact| SentArtifact {
            id: artifact.id.to_string(),
            r#type: &artifact.kind,
            content: &artifact.content,
        });
        let request = ExecuteRequest {
            task_id: &task_id,
            skill: &call.node().id,
            system_prompt: call.system_prompt.as_deref(),
            trace_id: call.run.trace_id(),
            artifacts: sent.collect(),
            inputs: &call.inputs,
        };
        let post = self.http.for_url(&url, &call.scope.env)?.post(&url).json(&request);
        let response = post.header("Idempotency-Key", idempotency_key(call)).send().await;
        let response = response.map_err(|error| transport_failure(&error))?;
        let status = response.status();
        let body = read_body(response, call.scope.config.limits.artifact_bytes).await?;
        let quoted = || call.scope.quote(&String::from_utf8_lossy(&body));
        if !status.is_success() {
            let kind = FailureKind::of_http_status(status.as_u16());
            return Err(Failure::new(kind, format!("the agent answered {status}: {}", quoted())));
        }
        let malformed = |problem: String| Failure::new(FailureKind::BadReply, format!("{problem}: {}", quoted()));
        let reply: ExecuteReply = serde_json::from_slice(&body).map_err(|cause| {
            malformed(format!("the agent's reply is malformed ({})", call.scope.quote(&cause.to_string())))
        })?;
        note_cost_and_log(call, &reply);
        let returned = reply.artifacts.ok_or_else(|| malformed("the agent's reply has no `artifacts` list".into()))?;
        let output = |artifact: ReturnedArtifact| {
            Output::new(artifact.r#type.unwrap_or("unknown".into()), artifact.content.unwrap_or_else(Json::null))
        };
        Ok(Reply::Outputs(returned.into_iter().map(output).collect()))
    }

    async fn cancel(&self, call: &Call) {
        let url = format!("{}/cancel", base_url(call.node()));
        if let Ok(client) = self.http.for_url(&url, &call.scope.env) {
            let _ = client.post(url).json(&json!({"task_id": call.task_id()})).timeout(CANCEL_TIMEOUT).send().await;
        }
    }

    async fn health(&self, scope: &Scope, node: &Node) -> Health {
        let url = format!("{}/health", base_url(node));
        let probe = async {
            let request = self.http.for_url(&url, &scope.env)?.get(&url).timeout(HEALTH_TIMEOUT);
            request.send().await.map_err(|error| transport_failure(&error))
        };
        match probe.await {
            Ok(response) if response.status().is_success() => Health::Alive,
            Ok(response) => Health::Degraded(format!("/health answered {}", response.status())),
            Err(failure) => Health::Down(failure.message),
        }
    }
}

/// The same after a crash, so that the agent can skip work it has done. New after a failure, so that it tries again.
fn idempotency_key(call: &Call) -> String {
    let key = utf8_percent_encode(&call.task_id(), HEADER_UNSAFE).to_string();
    match call.earlier_failures {
        0 => key,
        failures => format!("{key}#{}", failures + 1),
    }
}

fn note_cost_and_log(call: &Call, reply: &ExecuteReply) {
    let reported = reply.cost.as_f64().filter(|&amount| amount >= 0.0);
    let source = if reported.is_some() { CostSource::AgentReport } else { CostSource::Unknown };
    call.host.note(Note::Cost(Cost { amount: reported.or(Some(0.0)), source, ..Cost::default() }));
    let texts = reply.stderr.as_array().map_or(std::slice::from_ref(&reply.stderr), Vec::as_slice);
    texts.iter().filter_map(Value::as_str).flat_map(str::lines).for_each(|line| log::note_line(&*call.host, line));
}
