//! What both bindings do with an HTTP request first: find its caller, its version of A2A, and its JSON.

use axum::body::{Body, to_bytes};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::request::Parts;
use serde_json::{Map, Value};

use super::error::{A2aError, Kind, refusal};
use super::parts::is_json;
use crate::api::gateway::admission::key_owner;
use crate::api::gateway::server::Server;
use crate::api::headers::header_text;
use crate::blocking::blocking;
use crate::gateway::wire::a2a::{VERSION_HEADER, Version};
use crate::json::parse_keeping_digits;
use crate::model::excerpt;
use crate::service::published::TaskCaller;

const QUOTED_CHARS: usize = 60;

/// This comes before the body is read, and before any error that would tell a stranger what is published.
pub(super) fn caller_of(server: &Server, workflow: &str, head: &Parts) -> Result<TaskCaller, A2aError> {
    let name = key_owner(server, &head.headers).map_err(refusal)?;
    Ok(TaskCaller { workflow: server.published(workflow).map_err(refusal)?.path.clone(), name })
}

pub(super) fn query_of(head: &Parts) -> Map<String, Value> {
    let pairs = form_urlencoded::parse(head.uri.query().unwrap_or("").as_bytes());
    pairs.map(|(name, value)| (name.into_owned(), value.into())).collect()
}

/// The version that a request declares, in a header or in its query. A patch number does not count.
///
/// A request that declares none is of version 0.3, unless its method or its path exists only in 1.0.
pub(super) fn declared_version(head: &Parts) -> Result<Option<Version>, A2aError> {
    let query = query_of(head);
    let in_header = head.headers.get(VERSION_HEADER).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let in_query = query.iter().find(|(name, _)| name.eq_ignore_ascii_case(VERSION_HEADER));
    let written = in_header.as_deref().or(in_query.and_then(|(_, value)| value.as_str())).unwrap_or("").trim();
    if written.is_empty() {
        return Ok(None);
    }
    let major_and_minor = Vec::from_iter(written.split('.').take(2)).join(".");
    let version = [Version::V1, Version::V03].into_iter().find(|version| version.header() == major_and_minor);
    version.map(Some).ok_or_else(|| {
        let message = format!("this agent speaks A2A 1.0 and 0.3, and not `{}`", excerpt(written, QUOTED_CHARS));
        A2aError::new(Kind::VersionNotSupported, message)
    })
}

/// Fails if a request declares one version, and has a method or a path of the other.
pub(super) fn require_version(declared: Option<Version>, used: Version) -> Result<(), A2aError> {
    let Some(declared) = declared else { return Ok(()) };
    if declared == used {
        return Ok(());
    }
    let message = format!("this is a call of A2A {}, and {VERSION_HEADER} says {}", used.header(), declared.header());
    Err(A2aError::new(Kind::VersionNotSupported, message))
}

/// `None` for an empty body.
pub(super) async fn read_json(server: &Server, head: &Parts, body: Body) -> Result<Option<Value>, A2aError> {
    let max_bytes = server.relay.limits.artifact_bytes;
    let too_large = || {
        let message = format!("a request may have at most {} MiB (`limits.artifact_mb`)", max_bytes >> 20);
        A2aError::new(Kind::Http(StatusCode::PAYLOAD_TOO_LARGE), message)
    };
    let length = header_text(&head.headers, CONTENT_LENGTH).and_then(|length| length.parse::<usize>().ok());
    if length.is_some_and(|length| length > max_bytes) {
        return Err(too_large());
    }
    // The other way to fail is a lost connection, over which no error is heard.
    let bytes = to_bytes(body, max_bytes).await.map_err(|_| too_large())?;
    if bytes.is_empty() {
        return Ok(None);
    }
    // `curl -d` calls any body a form.
    if let Some(media_type) = header_text(&head.headers, CONTENT_TYPE)
        && !is_json(media_type)
        && media_type != "application/x-www-form-urlencoded"
    {
        return Err(A2aError::new(Kind::ContentTypeNotSupported, "a request's Content-Type must be application/json"));
    }
    let json = blocking(move || parse_keeping_digits(&bytes)).await;
    json.map(Some).map_err(|cause| A2aError::new(Kind::NotJson, format!("the body is not JSON: {cause}")))
}
