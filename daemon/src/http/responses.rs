//! Reads the body of a response, and describes what went wrong with a request.

use std::error::Error;

use reqwest::Response;

use super::refusal::certificate_problem;
use crate::model::{Failure, FailureKind};

/// Reads a body, giving up as soon as it passes the limit.
pub(crate) async fn read_body(mut response: Response, max_bytes: usize) -> Result<Vec<u8>, Failure> {
    if response.content_length().is_some_and(|length| length > max_bytes as u64) {
        return Err(too_large(max_bytes));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| transport_failure(&error))? {
        if body.len() + chunk.len() > max_bytes {
            return Err(too_large(max_bytes));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub(crate) fn too_large(max_bytes: usize) -> Failure {
    let mebibytes = max_bytes >> 20;
    Failure::new(
        FailureKind::BadReply,
        format!("the output is over the limit of {mebibytes} MiB; raise `limits.artifact_mb` in config.yaml"),
    )
}

/// The failure for a request that got no reply, or only part of one.
pub(crate) fn transport_failure(error: &reqwest::Error) -> Failure {
    let server = match error.url() {
        Some(url) => url.origin().ascii_serialization(),
        None => "the server".to_owned(),
    };
    let cause = certificate_problem(error).unwrap_or_else(|| root_cause(error));
    if error.is_builder() {
        Failure::new(FailureKind::Config, format!("cannot make a request to {server}: {cause}"))
    } else if error.is_connect() {
        Failure::new(FailureKind::Connection, format!("cannot connect to {server}: {cause}"))
    } else if error.is_timeout() {
        Failure::new(FailureKind::Timeout, format!("no reply in time from {server}: {cause}"))
    } else {
        Failure::new(FailureKind::Connection, format!("lost the connection to {server}: {cause}"))
    }
}

/// The message of the innermost error.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let mut innermost = error;
    while let Some(source) = innermost.source() {
        innermost = source;
    }
    innermost.to_string()
}
