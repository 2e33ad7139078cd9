//! The JSON-RPC binding: every call is a POST to the workflow's URL.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, StreamExt};
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::error::{A2aError, Kind, with_status};
use super::incoming::{caller_of, declared_version, read_json, require_version};
use super::perform::{Outcome, json_response, perform, stream_response};
use super::request::{Operation, Request};
use crate::api::gateway::server::Server;
use crate::blocking::blocking;
use crate::gateway::wire::a2a::Version;
use crate::model::excerpt;
use crate::service::published::{ReplyWhen, TaskCaller};

const MEDIA_TYPE: &str = "application/json";
/// In a stream, an error is a response like any other.
const ERROR_EVENT: &str = "message";
const QUOTED_METHOD_CHARS: usize = 60;

/// Each operation with its method in 1.0, and in 0.3 if that has one.
const METHODS: [(Operation, &str, Option<&str>); 11] = [
    (Operation::Send, "SendMessage", Some("message/send")),
    (Operation::SendStreaming, "SendStreamingMessage", Some("message/stream")),
    (Operation::Get, "GetTask", Some("tasks/get")),
    (Operation::List, "ListTasks", None),
    (Operation::Cancel, "CancelTask", Some("tasks/cancel")),
    (Operation::Subscribe, "SubscribeToTask", Some("tasks/resubscribe")),
    (Operation::ConfigurePush, "CreateTaskPushNotificationConfig", Some("tasks/pushNotificationConfig/set")),
    (Operation::ConfigurePush, "GetTaskPushNotificationConfig", Some("tasks/pushNotificationConfig/get")),
    (Operation::ConfigurePush, "ListTaskPushNotificationConfigs", Some("tasks/pushNotificationConfig/list")),
    (Operation::ConfigurePush, "DeleteTaskPushNotificationConfig", Some("tasks/pushNotificationConfig/delete")),
    (Operation::GetExtendedCard, "GetExtendedAgentCard", Some("agent/getAuthenticatedExtendedCard")),
];

struct Call {
    operation: Operation,
    dialect: Dialect,
    params: Value,
    /// Whether it has no id, and so gets no result.
    is_notification: bool,
}

pub(super) async fn serve(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
    head: Parts,
    body: Body,
) -> Response {
    let (caller, envelope) = match receive(&server, &name, &head, body).await {
        Ok(received) => received,
        Err(error) => return error_response(&Value::Null, error).await,
    };
    let id = if is_id(&envelope["id"]) { envelope["id"].clone() } else { Value::Null };
    let call = match Call::read(envelope, &head) {
        Ok(call) => call,
        Err(error) => return error_response(&id, error).await,
    };
    let is_notification = call.is_notification;
    let has_errors_in_stream = call.has_errors_in_stream();
    match call.perform(&server, &caller).await {
        Ok(_) if is_notification => StatusCode::NO_CONTENT.into_response(),
        Ok(Outcome::Result(result)) => json_response(response_to(&id, Ok(result)), MEDIA_TYPE).await,
        Ok(Outcome::Stream(events)) => stream_response(events, ERROR_EVENT, move |item| response_to(&id, item)),
        Err(error) if has_errors_in_stream => {
            stream_response(stream::iter([Err(error)]).boxed(), ERROR_EVENT, move |item| response_to(&id, item))
        }
        Err(error) => error_response(&id, error).await,
    }
}

async fn receive(server: &Server, name: &str, head: &Parts, body: Body) -> Result<(TaskCaller, Value), A2aError> {
    let caller = caller_of(server, name, head)?;
    let envelope = read_json(server, head, body).await?;
    Ok((caller, envelope.ok_or_else(|| A2aError::new(Kind::NotJson, "the body is empty"))?))
}

fn is_id(id: &Value) -> bool {
    id.is_string() || id.is_number() || id.is_null()
}

impl Call {
    fn read(mut envelope: Value, head: &Parts) -> Result<Self, A2aError> {
        let invalid = |message| A2aError::new(Kind::InvalidRequest, message);
        if !envelope.is_object() {
            return Err(invalid("a request must be one JSON object, and not a batch"));
        }
        if envelope["jsonrpc"] != "2.0" {
            return Err(invalid("`jsonrpc` must be \"2.0\""));
        }
        if !is_id(&envelope["id"]) {
            return Err(invalid("`id` must be a string or a number"));
        }
        let method = envelope["method"].as_str().ok_or_else(|| invalid("`method` must be a string"))?;
        let declared = declared_version(head)?;
        let (operation, version) = operation_of(method)?;
        require_version(declared, version)?;
        let params = envelope["params"].take();
        Ok(Self {
            operation,
            dialect: if version == Version::V1 { Dialect::V1 } else { Dialect::V03JsonRpc },
            params: if params.is_null() { json!({}) } else { params },
            is_notification: envelope.get("id").is_none(),
        })
    }

    /// Clients of 0.3 take nothing but a stream in reply to a call for one.
    fn has_errors_in_stream(&self) -> bool {
        self.dialect == Dialect::V03JsonRpc && matches!(self.operation, Operation::SendStreaming | Operation::Subscribe)
    }

    async fn perform(self, server: &Server, caller: &TaskCaller) -> Result<Outcome, A2aError> {
        let Self { operation, dialect, params, is_notification } = self;
        let mut request = blocking(move || Request::read(operation, dialect, &params)).await?;
        if is_notification && let Request::Send { reply_when, .. } = &mut request {
            *reply_when = ReplyWhen::Accepted;
        }
        perform(server, caller, request, dialect).await
    }
}

fn operation_of(method: &str) -> Result<(Operation, Version), A2aError> {
    for (operation, name_in_1, name_in_0_3) in METHODS {
        if method == name_in_1 {
            return Ok((operation, Version::V1));
        }
        if Some(method) == name_in_0_3 {
            return Ok((operation, Version::V03));
        }
    }
    Err(A2aError::new(Kind::MethodNotFound, format!("A2A has no method `{}`", excerpt(method, QUOTED_METHOD_CHARS))))
}

fn response_to(id: &Value, outcome: Result<Value, A2aError>) -> Value {
    let mut response = json!({"jsonrpc": "2.0", "id": id});
    match outcome {
        Ok(result) => response["result"] = result,
        Err(error) => response["error"] = error.to_json_rpc(),
    }
    response
}

async fn error_response(id: &Value, error: A2aError) -> Response {
    let status = error.status_in_json_rpc();
    with_status(json_response(response_to(id, Err(error)), MEDIA_TYPE).await, status)
}
