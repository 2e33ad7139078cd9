//! Binex's own wire: `POST /execute` at an agent, and `POST /route` at a gateway.

use indexmap::IndexMap;
use reqwest::{Client, Method};
use serde::{Deserialize, Serialize};

use super::{Asking, Returned, Task, WireArtifact, Work, fetch};
use crate::gateway::Address;
use crate::model::{Failure, FailureKind, Json, Routing, Try};

pub(super) async fn call(address: &Address, client: &Client, task: &Task<'_>) -> Result<Returned, Failure> {
    let request = address.request(client, Method::POST, &format!("{}/execute", address.endpoint));
    let reply = fetch(request.header("Idempotency-Key", task.idempotency_key).json(task.work), task.max_bytes).await?;
    let returned: Returned = task.parse("agent", &reply)?;
    let missing = || format!("the agent's reply has no `artifacts` list: {}", task.quote(&reply.1));
    if returned.artifacts.is_some() { Ok(returned) } else { Err(Failure::new(FailureKind::BadReply, missing())) }
}

/// The body of `POST /route`, which holds the fields of `Work` too.
#[derive(Serialize)]
pub(crate) struct RouteRequest<'a> {
    #[serde(flatten)]
    pub(crate) work: &'a Work,
    #[serde(flatten)]
    pub(crate) directions: Directions,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Directions {
    pub(crate) agent_uri: String,
    #[serde(default)]
    pub(crate) routing: Option<Routing>,
    /// Whether the caller can put an agent's question to a person.
    #[serde(default)]
    pub(crate) can_ask: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) resume: Option<(Asking, String)>,
}

/// The reply of `POST /route`, for a success or a failure.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RouteReply {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error_kind: Option<FailureKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) artifacts: Option<Vec<WireArtifact>>,
    pub(crate) cost: serde_json::Value,
    pub(crate) routed_to: Option<String>,
    pub(crate) endpoint: Option<String>,
    pub(crate) attempts: usize,
    pub(crate) tries: Vec<Try>,
    #[serde(skip_serializing_if = "serde_json::Value::is_null", deserialize_with = "super::unless_huge")]
    pub(crate) stderr: serde_json::Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) asking: Option<Asking>,
}

/// The content of a binary artifact on the wire, where a path into our store would be of no use.
#[derive(Serialize, Deserialize)]
pub(crate) struct Attachment {
    kind: String,
    pub(crate) mime: String,
    pub(crate) name: Option<String>,
    pub(crate) base64: String,
    #[serde(flatten)]
    pub(crate) rest: IndexMap<String, serde_json::Value>,
}

impl Attachment {
    pub(crate) fn new(mime: String, name: Option<String>, base64: String) -> Self {
        Self { kind: "binary".into(), mime, name, base64, rest: IndexMap::new() }
    }

    pub(crate) fn of(content: &Json) -> Option<Self> {
        let raw = Some(content.raw()).filter(|raw| raw.starts_with('{') && raw.contains("\"base64\""))?;
        serde_json::from_str::<Self>(raw).ok().filter(|found| found.kind == "binary")
    }
}
