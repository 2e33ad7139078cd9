//! What an agent is given and what it returns, on any wire.

use std::time::Duration;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::request::Fetched;
use crate::model::{Failure, FailureKind, Json, Output, excerpt};
use crate::secrets::Secrets;

/// A piece of work, with all that it takes to make the call.
pub(crate) struct Task<'a> {
    pub(crate) work: &'a Work,
    /// For each artifact, whether the inputs or the prompt hold it already.
    pub(crate) placed: &'a [bool],
    pub(crate) idempotency_key: &'a str,
    /// A question that the agent asked, and the person's answer.
    pub(crate) resume: Option<(Asking, String)>,
    pub(crate) timeout: Duration,
    /// The limit on the size of a reply.
    pub(crate) max_bytes: usize,
    /// The secrets to hide where an error quotes a reply.
    pub(crate) secrets: &'a Secrets,
}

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

/// The reply of `POST /execute`. The replies on the other wires are turned into it.
#[derive(Default, Deserialize)]
pub(crate) struct Returned {
    pub(crate) artifacts: Option<Vec<WireArtifact>>,
    #[serde(default, deserialize_with = "deserialize_unless_huge")]
    pub(crate) cost: Value,
    #[serde(default, deserialize_with = "deserialize_unless_huge")]
    pub(crate) stderr: Value,
    #[serde(skip)]
    pub(crate) asking: Option<Asking>,
}

/// A standard agent's task that waits for input.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Asking {
    pub(crate) question: String,
    pub(crate) endpoint: String,
    /// The agent's own id for the task.
    pub(crate) task: String,
    /// The task's `contextId`.
    pub(super) context: Option<String>,
    /// How many answers the task has had.
    pub(super) turn: u32,
}

impl Task<'_> {
    /// Reads a successful reply as JSON. `sender` is what an error calls the other side, such as `agent`.
    pub(crate) fn parse<T: DeserializeOwned>(&self, sender: &str, fetched: &Fetched) -> Result<T, Failure> {
        self.parse_with(sender, fetched, |body| serde_json::from_slice(body))
    }

    pub(super) fn parse_with<T>(
        &self,
        sender: &str,
        (status, body): &Fetched,
        parser: impl FnOnce(&[u8]) -> serde_json::Result<T>,
    ) -> Result<T, Failure> {
        if !status.is_success() {
            let kind = FailureKind::of_http_status(status.as_u16());
            return Err(Failure::new(kind, format!("the {sender} answered {status}: {}", self.quote(body))));
        }
        parser(body).map_err(|cause| {
            let cause = self.quote(cause.to_string().as_bytes());
            let message = format!("the {sender}'s reply is malformed ({cause}): {}", self.quote(body));
            Failure::new(FailureKind::BadReply, message)
        })
    }

    /// The start of a reply, with its secrets hidden, for an error's message.
    pub(crate) fn quote(&self, body: &[u8]) -> String {
        const SHOWN_CHARACTERS: usize = 500;
        // Far more is searched than is shown, so that no secret is cut in two within what is shown.
        const SEARCHED_BYTES: usize = 64 << 10;
        let start = String::from_utf8_lossy(&body[..body.len().min(SEARCHED_BYTES)]);
        excerpt(self.secrets.hide(&start).trim(), SHOWN_CHARACTERS)
    }
}

impl From<WireArtifact> for Output<Json> {
    fn from(artifact: WireArtifact) -> Self {
        Self::new(artifact.r#type.unwrap_or("unknown".into()), artifact.content.unwrap_or_else(Json::null))
    }
}

/// A parsed list or object takes many times the memory of its text, so a huge one is replaced by a remark.
pub(super) fn deserialize_unless_huge<'de, D: Deserializer<'de>>(source: D) -> Result<Value, D::Error> {
    const MAX_BYTES: usize = 1 << 20;
    let raw = Box::<RawValue>::deserialize(source)?;
    let is_string = raw.get().starts_with('"');
    if raw.get().len() > MAX_BYTES && !is_string {
        return Ok("(left out: it is over 1 MiB)".into());
    }
    serde_json::from_str(raw.get()).map_err(serde::de::Error::custom)
}
