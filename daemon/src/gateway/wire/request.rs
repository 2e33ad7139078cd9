//! One HTTP request to an agent or a gateway, with its whole reply.

use std::time::Duration;

use reqwest::{RequestBuilder, StatusCode};

use crate::http::{read_body, transport_failure};
use crate::model::Failure;

/// How long a request to stop a task may take.
pub(crate) const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

/// A reply's status and body.
pub(super) type Fetched = (StatusCode, Vec<u8>);

pub(crate) async fn fetch(request: RequestBuilder, max_bytes: usize) -> Result<Fetched, Failure> {
    let response = request.send().await.map_err(|error| transport_failure(&error))?;
    let status = response.status();
    Ok((status, read_body(response, max_bytes).await?))
}
