//! What the recorder itself says to a program.

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use super::incoming::{Incoming, without_connection_headers};
use crate::model::Json;
use crate::wires::{Asked, Wire};

/// Tells a hooked client to make the call by itself. No provider uses this status.
const MAKE_IT_YOURSELF: u16 = 599;

/// A reply that no provider is sending now, streamed if the request asks for that.
pub(super) fn stored_reply(asked: &Asked, incoming: &Incoming, status: u16, reply: &Json) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    if !status.is_success() {
        let headers = [("content-type", "application/json"), ("x-should-retry", "false")];
        return (status, headers, reply.text().into_owned()).into_response();
    }
    let is_json_list = incoming.url.path().ends_with(":streamGenerateContent")
        && !incoming.url.query_pairs().any(|(name, value)| name == "alt" && value == "sse");
    let (content_type, body) = if is_json_list {
        ("application/json", format!("[{}]", reply.raw()))
    } else if asked.wants_stream {
        ("text/event-stream", asked.stream_of(reply))
    } else {
        ("application/json", reply.raw().to_owned())
    };
    (status, [(CONTENT_TYPE, content_type)], body).into_response()
}

/// A stream that has failed before fails again, after as much as had come. A program that stops reading sees no error.
pub(super) fn failed_stream(asked: &Asked, so_far: &Json, error: &str) -> Response {
    let whole = asked.stream_of(so_far);
    // Gemini's wire has no event that only ends a stream.
    let last_event = if asked.wire == Wire::Gemini { None } else { whole.trim_end().rfind("\n\n") };
    let events = last_event.map_or(&*whole, |end| &whole[..end + 2]);
    let error = serde_json::json!({"type": "error", "error": {"type": "api_error", "code": 500, "message": error}});
    let name = if asked.wire == Wire::Gemini { "" } else { "event: error\n" };
    ([(CONTENT_TYPE, "text/event-stream")], format!("{events}{name}data: {error}\n\n")).into_response()
}

/// With a ticket, the client sends this body to this address, and then hands in the reply.
pub(super) fn make_it_yourself(ticket: Option<(u64, &Incoming)>) -> Response {
    let status = StatusCode::from_u16(MAKE_IT_YOURSELF).expect("a valid status");
    let Some((ticket, Incoming { url, body, .. })) = ticket else {
        return (status, [("binex-own", "")]).into_response();
    };
    (status, [("binex-own", ticket.to_string()), ("binex-url", url.to_string())], body.clone()).into_response()
}

pub(super) fn passed_on(status: StatusCode, headers: &HeaderMap, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    *response.headers_mut() = without_connection_headers(headers);
    response
}
