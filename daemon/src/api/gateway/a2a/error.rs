//! The errors of A2A, and their form in each binding.

use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use binex_proto::Error;
use serde_json::{Value, json};

use crate::api::error::status_of;
use crate::service::published::TaskError;

#[derive(Debug)]
pub(super) struct A2aError {
    kind: Kind,
    message: String,
    /// The path of the parameter that is wrong.
    field: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    // JSON-RPC's own errors.
    NotJson,
    InvalidRequest,
    MethodNotFound,
    InvalidParams,
    Internal,
    // Those that A2A adds.
    TaskNotFound,
    TaskNotCancelable,
    PushNotSupported,
    UnsupportedOperation,
    ContentTypeNotSupported,
    NoExtendedCard,
    VersionNotSupported,
    /// A refusal at the level of HTTP, which has this status in either binding.
    Http(StatusCode),
}

/// What the bindings call an error.
struct Names {
    json_rpc_code: i32,
    http_status: StatusCode,
    /// The `reason` of its `google.rpc.ErrorInfo`.
    reason: &'static str,
    /// Its name in the specification.
    type_name: &'static str,
}

impl Kind {
    fn names(self) -> Names {
        let (json_rpc_code, http_status, reason, type_name) = match self {
            Self::NotJson => (-32700, 400, "INVALID_REQUEST", "JSONParseError"),
            Self::InvalidRequest => (-32600, 400, "INVALID_REQUEST", "InvalidRequestError"),
            Self::MethodNotFound => (-32601, 404, "METHOD_NOT_FOUND", "MethodNotFoundError"),
            Self::InvalidParams => (-32602, 400, "INVALID_PARAMS", "InvalidParamsError"),
            Self::Internal => (-32603, 500, "INTERNAL_ERROR", "InternalError"),
            Self::TaskNotFound => (-32001, 404, "TASK_NOT_FOUND", "TaskNotFoundError"),
            Self::TaskNotCancelable => (-32002, 400, "TASK_NOT_CANCELABLE", "TaskNotCancelableError"),
            Self::PushNotSupported => {
                (-32003, 400, "PUSH_NOTIFICATION_NOT_SUPPORTED", "PushNotificationNotSupportedError")
            }
            Self::UnsupportedOperation => (-32004, 400, "UNSUPPORTED_OPERATION", "UnsupportedOperationError"),
            Self::ContentTypeNotSupported => {
                (-32005, 400, "CONTENT_TYPE_NOT_SUPPORTED", "ContentTypeNotSupportedError")
            }
            Self::NoExtendedCard => {
                (-32007, 400, "EXTENDED_AGENT_CARD_NOT_CONFIGURED", "AuthenticatedExtendedCardNotConfiguredError")
            }
            Self::VersionNotSupported => (-32009, 400, "VERSION_NOT_SUPPORTED", "VersionNotSupportedError"),
            Self::Http(status) => (-32000, status.as_u16(), self.rpc_status(), "ServerError"),
        };
        let http_status = StatusCode::from_u16(http_status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        Names { json_rpc_code, http_status, reason, type_name }
    }

    /// The name of its `google.rpc.Code`.
    fn rpc_status(self) -> &'static str {
        match self {
            Self::Http(StatusCode::UNAUTHORIZED) => "UNAUTHENTICATED",
            Self::Http(StatusCode::FORBIDDEN) => "PERMISSION_DENIED",
            Self::Http(StatusCode::METHOD_NOT_ALLOWED) => "UNIMPLEMENTED",
            Self::Http(StatusCode::SERVICE_UNAVAILABLE) => "UNAVAILABLE",
            Self::Http(StatusCode::NOT_FOUND) | Self::MethodNotFound | Self::TaskNotFound => "NOT_FOUND",
            Self::Internal => "INTERNAL",
            Self::Http(_)
            | Self::NotJson
            | Self::InvalidRequest
            | Self::InvalidParams
            | Self::ContentTypeNotSupported => "INVALID_ARGUMENT",
            Self::TaskNotCancelable
            | Self::PushNotSupported
            | Self::UnsupportedOperation
            | Self::NoExtendedCard
            | Self::VersionNotSupported => "FAILED_PRECONDITION",
        }
    }
}

impl A2aError {
    pub(super) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), field: None }
    }

    /// `problem` goes on from the field's name, as in "must be a string".
    pub(super) fn in_field(kind: Kind, field: String, problem: &str) -> Self {
        Self { kind, message: format!("`{field}` {problem}"), field: Some(field) }
    }

    pub(super) fn gateway_stopped() -> Self {
        Self::new(
            Kind::Http(StatusCode::SERVICE_UNAVAILABLE),
            "the agent is stopping; the task goes on when it is back",
        )
    }

    /// JSON-RPC sends its own errors with 200.
    pub(super) fn status_in_json_rpc(&self) -> StatusCode {
        if let Kind::Http(status) = self.kind { status } else { StatusCode::OK }
    }

    pub(super) fn status_in_http_json(&self) -> StatusCode {
        self.kind.names().http_status
    }

    /// The `error` of a JSON-RPC response.
    pub(super) fn to_json_rpc(&self) -> Value {
        json!({"code": self.kind.names().json_rpc_code, "message": self.message, "data": self.details()})
    }

    pub(super) fn to_http_json_1(&self) -> Value {
        let code = self.status_in_http_json().as_u16();
        let status = self.kind.rpc_status();
        json!({"error": {"code": code, "status": status, "message": self.message, "details": self.details()}})
    }

    pub(super) fn to_http_json_0_3(&self) -> Value {
        let Names { json_rpc_code, type_name, .. } = self.kind.names();
        json!({"code": json_rpc_code, "type": type_name, "message": self.message})
    }

    fn details(&self) -> Vec<Value> {
        let mut details = vec![json!({
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": self.kind.names().reason,
            "domain": "a2a-protocol.org",
        })];
        if let Some(field) = &self.field {
            details.push(json!({
                "@type": "type.googleapis.com/google.rpc.BadRequest",
                "fieldViolations": [{"field": field, "description": self.message}],
            }));
        }
        details
    }
}

/// Gives a response an error's status. A 401 says how to authenticate, as HTTP requires.
pub(super) fn with_status(mut response: Response, status: StatusCode) -> Response {
    *response.status_mut() = status;
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"binex\""));
    }
    response
}

impl From<TaskError> for A2aError {
    fn from(error: TaskError) -> Self {
        match error {
            TaskError::NotFound(id) => Self::new(Kind::TaskNotFound, format!("there is no task `{id}`")),
            TaskError::Ended => Self::new(
                Kind::UnsupportedOperation,
                "this task has ended: get it by its id, or send a message without a `taskId` to start another",
            ),
            TaskError::NotCancelable => Self::new(Kind::TaskNotCancelable, "this task has already ended"),
            TaskError::Invalid(message) => Self::new(Kind::InvalidParams, message),
            TaskError::Unavailable => Self::gateway_stopped(),
            TaskError::Internal => {
                Self::new(Kind::Internal, "the agent cannot serve this request; binexd.log on its side says why")
            }
        }
    }
}

/// For the gateway's own refusals, which come before a request reaches a workflow.
pub(super) fn refusal(error: Error) -> A2aError {
    A2aError::new(Kind::Http(status_of(&error)), error.message)
}
