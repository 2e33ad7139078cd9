//! The recorder's own errors, in a form that the SDKs of all four wires read.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

pub(super) struct Refused {
    status: StatusCode,
    message: String,
}

impl Refused {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(super) fn for_no_attempt() -> Self {
        Self::new(StatusCode::FORBIDDEN, "this call belongs to no node that is running, so it is not made")
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let message = format!("Binex: {}", self.message);
        let body = json!({"type": "error", "error": {"type": "binex_error", "code": self.status.as_u16(), "message": message}});
        let should_retry = self.status.is_server_error().to_string();
        (self.status, [("x-should-retry", should_retry)], axum::Json(body)).into_response()
    }
}
