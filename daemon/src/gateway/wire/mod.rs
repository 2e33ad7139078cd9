//! One call to one agent, in Binex's own wire or in standard A2A.

pub(crate) mod a2a;
mod card;
pub(crate) mod execute;
mod standard;

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use reqwest::{Client, Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(super) use self::card::Card;
use super::{Address, Peer};
use crate::http::{read_body, transport_failure};
use crate::model::{Failure, FailureKind, Json, Output, excerpt};
use crate::secrets::Secrets;

pub(crate) const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

/// The body of `POST /execute`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Work {
    pub(crate) task_id: String,
    #[serde(default)]
    pub(crate) skill: Option<String>,
    #[serde(default)]
    pub(crate) system_prompt: Option<String>,
    pub(crate) trace_id: String,
    #[serde(default)]
    pub(crate) artifacts: Vec<WireArtifact>,
    #[serde(default)]
    pub(crate) inputs: IndexMap<String, Json>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct WireArtifact {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<String>,
    pub(crate) r#type: Option<String>,
    pub(crate) content: Option<Json>,
}

impl From<WireArtifact> for Output<Json> {
    fn from(artifact: WireArtifact) -> Self {
        Self::new(artifact.r#type.unwrap_or("unknown".into()), artifact.content.unwrap_or_else(Json::null))
    }
}

pub(crate) struct Task<'a> {
    pub(crate) work: &'a Work,
    /// For each artifact, whether the inputs or the prompt hold it already.
    pub(crate) placed: &'a [bool],
    pub(crate) idempotency_key: &'a str,
    /// A question that the agent asked, and the person's answer.
    pub(crate) resume: Option<(Asking, String)>,
    pub(crate) timeout: Duration,
    pub(crate) max_bytes: usize,
    /// Masked in what an error quotes.
    pub(crate) secrets: &'a Secrets,
}

/// A standard agent's task that waits for input.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Asking {
    pub(crate) question: String,
    pub(crate) endpoint: String,
    pub(crate) task: String,
    context: Option<String>,
    /// How many answers the task has had.
    turn: u32,
}

/// The reply of `POST /execute`, which the other wires are turned into.
#[derive(Default, Deserialize)]
pub(crate) struct Returned {
    pub(crate) artifacts: Option<Vec<WireArtifact>>,
    #[serde(default, deserialize_with = "unless_huge")]
    pub(crate) cost: serde_json::Value,
    #[serde(default, deserialize_with = "unless_huge")]
    pub(crate) stderr: serde_json::Value,
    #[serde(skip)]
    pub(crate) asking: Option<Asking>,
}

/// A parsed list or object takes many times the memory of its text, so a huge one is replaced by a remark.
fn unless_huge<'de, D: serde::Deserializer<'de>>(source: D) -> Result<serde_json::Value, D::Error> {
    let raw = Box::<serde_json::value::RawValue>::deserialize(source)?;
    if raw.get().len() > 1 << 20 && !raw.get().starts_with('"') {
        return Ok("(left out: it is over 1 MiB)".into());
    }
    serde_json::from_str(raw.get()).map_err(serde::de::Error::custom)
}

/// Tells the agent to stop when it is dropped, unless the call has been answered.
struct Outstanding<'a> {
    peer: &'a Arc<Peer>,
    client: &'a Client,
    card: &'a Arc<Card>,
    task_id: &'a str,
    remote: standard::Remote,
    is_answered: bool,
}

impl Drop for Outstanding<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            let (peer, client, card) = (self.peer.clone(), self.client.clone(), self.card.clone());
            let (task_id, remote) = (self.task_id.to_owned(), std::mem::take(&mut self.remote));
            tokio::spawn(
                async move { cancel(&peer.address, &client, &card, &task_id, remote.id().await.as_deref()).await },
            );
        }
    }
}

pub(super) async fn send(
    peer: &Arc<Peer>,
    client: &Client,
    card: &Arc<Card>,
    task: &Task<'_>,
) -> Result<Returned, Failure> {
    let mut outstanding =
        Outstanding { peer, client, card, task_id: &task.work.task_id, remote: Default::default(), is_answered: false };
    let outcome = match &card.interface {
        None => execute::call(&peer.address, client, task).await,
        Some(interface) => {
            standard::Session { address: &peer.address, client, interface }.run(task, &mut outstanding.remote).await
        }
    };
    // A standard task that we lost sight of may still be running.
    outstanding.is_answered = outcome.is_ok() || outstanding.remote.known.is_none();
    outcome
}

pub(super) async fn cancel(address: &Address, client: &Client, card: &Card, task_id: &str, remote: Option<&str>) {
    let request = match (&card.interface, remote) {
        (None, _) => {
            let request = address.request(client, Method::POST, &format!("{}/cancel", address.endpoint));
            request.json(&serde_json::json!({"task_id": task_id}))
        }
        (Some(interface), Some(remote)) => standard::Session { address, client, interface }.cancel_request(remote),
        (Some(_), None) => return,
    };
    let _ = request.timeout(CANCEL_TIMEOUT).send().await;
}

type Fetched = (reqwest::StatusCode, Vec<u8>);

pub(crate) async fn fetch(request: RequestBuilder, max_bytes: usize) -> Result<Fetched, Failure> {
    let response = request.send().await.map_err(|error| transport_failure(&error))?;
    Ok((response.status(), read_body(response, max_bytes).await?))
}

impl Task<'_> {
    pub(crate) fn quote(&self, body: &[u8]) -> String {
        // Enough that no secret is cut in two within what is shown.
        let start = String::from_utf8_lossy(&body[..body.len().min(64 << 10)]);
        excerpt(self.secrets.hide(&start).trim(), 500)
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self, who: &str, (status, body): &Fetched) -> Result<T, Failure> {
        if !status.is_success() {
            let kind = FailureKind::of_http_status(status.as_u16());
            return Err(Failure::new(kind, format!("the {who} answered {status}: {}", self.quote(body))));
        }
        serde_json::from_slice(body).map_err(|cause| {
            let cause = self.quote(cause.to_string().as_bytes());
            Failure::new(
                FailureKind::BadReply,
                format!("the {who}'s reply is malformed ({cause}): {}", self.quote(body)),
            )
        })
    }
}
