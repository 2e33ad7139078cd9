//! Turns genai's errors into failures, with the wait that the provider asks for.

use std::time::Duration;

use genai::{Error, webc};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::http::transport_failure;
use crate::model::{Failure, FailureKind, quote};
use crate::secrets::Secrets;

/// Where providers put the message in the body of an error, best first.
const MESSAGE_POINTERS: [&str; 4] = ["/error/metadata/raw", "/error/message", "/message", "/error"];

pub(in crate::providers) struct Refusal {
    pub(in crate::providers) failure: Failure,
    pub(in crate::providers) retry_after: Option<Duration>,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self { failure, retry_after: None }
    }
}

impl Refusal {
    /// genai's own messages are not used whole, since some hold the entire prompt.
    pub(super) fn of_error(error: &Error, secrets: &Secrets) -> Self {
        #[expect(clippy::wildcard_enum_match_arm, reason = "genai's many other errors are about the request")]
        match error {
            Error::HttpError { status, body, headers, .. }
            | Error::WebModelCall { webc_error: webc::Error::ResponseFailedStatus { status, body, headers }, .. } => {
                Self::of_status(*status, body, headers, secrets)
            }
            Error::WebStream { error, cause, .. } => {
                if let Some(inner) = error.downcast_ref::<Error>() {
                    Self::of_error(inner, secrets)
                } else if let Some(transport) = error.downcast_ref::<reqwest::Error>() {
                    transport_failure(transport).into()
                } else {
                    Self::of_malformed_reply(cause, secrets)
                }
            }
            Error::WebModelCall { webc_error: webc::Error::Reqwest(error), .. } => transport_failure(error).into(),
            Error::WebModelCall { webc_error, .. } => Self::of_malformed_reply(&webc_error.to_string(), secrets),
            Error::ChatResponse { body, .. } => Self::of_error_in_reply(body, secrets),
            Error::ChatResponseGeneration { cause, .. } => Self::of_malformed_reply(cause, secrets),
            Error::StreamParse { serde_error, .. } => Self::of_malformed_reply(&serde_error.to_string(), secrets),
            other => Failure::new(FailureKind::Config, quote(secrets, &other.to_string())).into(),
        }
    }

    /// For an error that a provider sends with a status of success.
    pub(super) fn of_error_in_reply(body: &Value, secrets: &Secrets) -> Self {
        Failure::new(FailureKind::Server, quote(secrets, &provider_message(&body.to_string()))).into()
    }

    fn of_status(status: StatusCode, body: &str, headers: &HeaderMap, secrets: &Secrets) -> Self {
        let retry_after = retry_after(headers);
        let advice = match retry_after {
            Some(wait) if !wait.is_zero() => format!(" (retry after {wait:?})"),
            _ => String::new(),
        };
        let message = format!("HTTP {}{advice}: {}", status.as_u16(), quote(secrets, &provider_message(body)));
        // Groq answers 400 when its model writes a faulty tool call, which another try may cure.
        let is_faulty_tool_call = body.contains("\"tool_use_failed\"");
        let kind = if is_faulty_tool_call { FailureKind::Server } else { FailureKind::of_http_status(status.as_u16()) };
        Self { failure: Failure::new(kind, message), retry_after }
    }

    fn of_malformed_reply(cause: &str, secrets: &Secrets) -> Self {
        Failure::new(FailureKind::BadReply, format!("the reply is malformed: {}", quote(secrets, cause))).into()
    }
}

fn provider_message(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let message = MESSAGE_POINTERS.iter().find_map(|pointer| json.pointer(pointer)?.as_str());
    message.unwrap_or(body).to_owned()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = seconds_to_wait(headers)?;
    Duration::try_from_secs_f64(seconds.max(0.0)).ok()
}

/// Reads `retry-after-ms`, or else `Retry-After`, which holds seconds or a date.
fn seconds_to_wait(headers: &HeaderMap) -> Option<f64> {
    if let Some(value) = header(headers, "retry-after-ms")
        && let Ok(milliseconds) = value.parse::<f64>()
    {
        return Some(milliseconds / 1000.0);
    }
    let value = header(headers, "retry-after")?;
    if let Ok(seconds) = value.parse() {
        return Some(seconds);
    }
    let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
    Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64().ceil())
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}
