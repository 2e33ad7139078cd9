//! Binex's own wire: `POST /execute` and `POST /cancel` at an agent, and `POST /route` at a gateway.

use base64::engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use base64::{DecodeError, Engine};
use indexmap::IndexMap;
use reqwest::{Client, Method, RequestBuilder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::request::fetch;
use super::task::{Asking, Returned, Task, WireArtifact, Work, deserialize_unless_huge};
use crate::gateway::address::Address;
use crate::model::{Failure, FailureKind, Json, Routing, Try};

pub(super) async fn call(address: &Address, client: &Client, task: &Task<'_>) -> Result<Returned, Failure> {
    let request = address.request_path(client, Method::POST, "execute");
    let request = request.header("Idempotency-Key", task.idempotency_key).json(task.work);
    let reply = fetch(request, task.max_bytes).await?;
    let returned: Returned = task.parse("agent", &reply)?;
    if returned.artifacts.is_none() {
        let (_status, body) = &reply;
        let message = format!("the agent's reply has no `artifacts` list: {}", task.quote(body));
        return Err(Failure::new(FailureKind::BadReply, message));
    }
    Ok(returned)
}

pub(super) fn cancel_request(address: &Address, client: &Client, task_id: &str) -> RequestBuilder {
    address.request_path(client, Method::POST, "cancel").json(&json!({"task_id": task_id}))
}

/// The body of `POST /route`, which holds the fields of `Work` too.
#[derive(Serialize)]
pub(crate) struct RouteRequest<'a> {
    #[serde(flatten)]
    pub(crate) work: &'a Work,
    #[serde(flatten)]
    pub(crate) directions: Directions,
}

/// Where a gateway is to send some work, and how.
#[derive(Serialize, Deserialize)]
pub(crate) struct Directions {
    pub(crate) agent_uri: String,
    #[serde(default)]
    pub(crate) routing: Option<Routing>,
    /// Whether the caller can put an agent's question to a person.
    #[serde(default)]
    pub(crate) can_ask: bool,
    /// A question that the agent asked, and the person's answer.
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
    pub(crate) cost: Value,
    pub(crate) routed_to: Option<String>,
    pub(crate) endpoint: Option<String>,
    pub(crate) attempts: usize,
    pub(crate) tries: Vec<Try>,
    #[serde(skip_serializing_if = "Value::is_null", deserialize_with = "deserialize_unless_huge")]
    pub(crate) stderr: Value,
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
    pub(crate) rest: IndexMap<String, Value>,
}

impl Attachment {
    pub(crate) fn new(mime: String, name: Option<String>, base64: String) -> Self {
        Self { kind: "binary".into(), mime, name, base64, rest: IndexMap::new() }
    }

    /// The attachment that some content is, if it is one.
    pub(crate) fn of(content: &Json) -> Option<Self> {
        // This look at the text spares most content a parse.
        let could_be_one = content.raw().starts_with('{') && content.raw().contains("\"base64\"");
        if !could_be_one {
            return None;
        }
        let attachment: Self = serde_json::from_str(content.raw()).ok()?;
        if attachment.kind == "binary" { Some(attachment) } else { None }
    }
}

/// Takes either alphabet, with or without padding, as protobuf's JSON allows.
pub(crate) fn decode_base64(text: &str) -> Result<Vec<u8>, DecodeError> {
    STANDARD_PAD_INDIFFERENT.decode(text).or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(text))
}
