//! One request to a collector, and what its reply means: how many spans it rejected, or whether to try again.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse};
use prost::Message;
use prost::bytes::Bytes;
use reqwest::header::HeaderMap;
use reqwest::{Body, RequestBuilder, StatusCode};
use serde_json::Value;
use tonic::Code;

use super::spans::amount_in;
use crate::http::{retry_after, root_cause, transport_failure};
use crate::model::Failure;

const MAX_REPLY_BYTES: usize = 4 << 20;
/// A gRPC message follows one byte that says whether it is compressed, and four for its length.
const GRPC_PREFIX_BYTES: usize = 5;

/// The refusals that OTLP says are worth another try.
const PASSING_STATUSES: [u16; 4] = [429, 502, 503, 504];
const PASSING_CODES: [Code; 6] =
    [Code::Cancelled, Code::DeadlineExceeded, Code::Aborted, Code::OutOfRange, Code::Unavailable, Code::DataLoss];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Grpc,
    HttpJson,
    HttpProtobuf,
}

pub(super) struct Refusal {
    pub(super) message: String,
    pub(super) retry: Retry,
}

pub(super) enum Retry {
    Never,
    WithBackoff,
    /// The collector has said how long to wait.
    After(Duration),
}

/// Returns what the collector says of the spans that it did not take.
pub(super) async fn send_once(
    request: RequestBuilder,
    protocol: Protocol,
) -> Result<ExportTracePartialSuccess, Refusal> {
    let mut response = request.send().await.map_err(|error| {
        let Failure { kind, message } = transport_failure(&error);
        Refusal { message, retry: if kind.is_transient() { Retry::WithBackoff } else { Retry::Never } }
    })?;
    let status = response.status();
    let mut headers = std::mem::take(response.headers_mut());
    let collected = Limited::new(Body::from(response), MAX_REPLY_BYTES).collect().await;
    // gRPC's status is in the trailers, or in the headers of a reply that has no body.
    let body = match collected {
        Ok(collected) => {
            headers.extend(collected.trailers().cloned().unwrap_or_default());
            collected.to_bytes()
        }
        Err(cause) if protocol == Protocol::Grpc => {
            let message = format!("the collector's reply broke off: {}", root_cause(&*cause));
            return Err(Refusal { message, retry: Retry::WithBackoff });
        }
        // Over HTTP, the status has said already whether the spans were taken.
        Err(_) => Bytes::new(),
    };
    if !status.is_success() {
        return Err(http_refusal(status, &headers, &body));
    }
    match protocol {
        Protocol::Grpc => {
            check_grpc_status(&headers)?;
            Ok(rejected_in_protobuf(body.get(GRPC_PREFIX_BYTES..).unwrap_or_default()))
        }
        Protocol::HttpJson => Ok(rejected_in_json(&body)),
        Protocol::HttpProtobuf => Ok(rejected_in_protobuf(&body)),
    }
}

fn rejected_in_protobuf(body: &[u8]) -> ExportTracePartialSuccess {
    ExportTraceServiceResponse::decode(body).unwrap_or_default().partial_success.unwrap_or_default()
}

fn rejected_in_json(body: &[u8]) -> ExportTracePartialSuccess {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let rejected = &reply["partialSuccess"];
    ExportTracePartialSuccess {
        rejected_spans: amount_in(&rejected["rejectedSpans"]).unwrap_or(0.0) as i64,
        error_message: rejected["errorMessage"].as_str().unwrap_or("").to_owned(),
    }
}

fn http_refusal(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Refusal {
    let reason = match RpcStatus::decode(body) {
        Ok(details) => details.message,
        Err(_) => String::from_utf8_lossy(body).into_owned(),
    };
    let retry = if PASSING_STATUSES.contains(&status.as_u16()) {
        retry_after(headers).map_or(Retry::WithBackoff, Retry::After)
    } else {
        Retry::Never
    };
    Refusal { message: format!("the collector refused them ({status}): {reason}"), retry }
}

fn check_grpc_status(headers: &HeaderMap) -> Result<(), Refusal> {
    let Some(status) = tonic::Status::from_header_map(headers) else {
        let message = "the reply has no gRPC status; check OTEL_EXPORTER_OTLP_PROTOCOL".to_owned();
        return Err(Refusal { message, retry: Retry::Never });
    };
    let code = status.code();
    if code == Code::Ok {
        return Ok(());
    }
    let may_pass = PASSING_CODES.contains(&code);
    let retry = match retry_delay(status.details()) {
        // Without a delay, `ResourceExhausted` may mean that the request is too large, which it will be again.
        Some(delay) if may_pass || code == Code::ResourceExhausted => Retry::After(delay),
        None if may_pass => Retry::WithBackoff,
        Some(_) | None => Retry::Never,
    };
    Err(Refusal { message: format!("the collector refused them ({code:?}): {}", status.message()), retry })
}

fn retry_delay(status_details: &[u8]) -> Option<Duration> {
    let details = RpcStatus::decode(status_details).ok()?.details;
    let info = details.iter().find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo"))?;
    RetryInfo::decode(&info.value[..]).ok()?.retry_delay?.try_into().ok()
}

impl RpcStatus {
    /// The body of a refusal, in protobuf.
    pub(crate) fn saying(message: String) -> Vec<u8> {
        Self { message, details: Vec::new() }.encode_to_vec()
    }
}

/// `google.rpc.Status`
#[derive(Message)]
pub(crate) struct RpcStatus {
    #[prost(string, tag = "2")]
    message: String,
    #[prost(message, repeated, tag = "3")]
    details: Vec<prost_types::Any>,
}

/// `google.rpc.RetryInfo`
#[derive(Message)]
struct RetryInfo {
    #[prost(message, optional, tag = "1")]
    retry_delay: Option<prost_types::Duration>,
}
