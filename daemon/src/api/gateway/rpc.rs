//! The routes of a published workflow: its agent card, and the JSON-RPC calls of standard A2A.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Extension, Path, State};
use axum::http::HeaderMap;
use axum::http::header::HOST;
use binex_proto::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::a2a_json;
use super::admission::KeyOwner;
use super::server::Server;
use crate::api::error::HttpError;
use crate::api::headers::header_text;
use crate::gateway::Published;
use crate::gateway::wire::a2a::{Call, Version};

// JSON-RPC's own codes.
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const INTERNAL_ERROR: i32 = -32603;
// The codes that A2A adds.
const TASK_NOT_FOUND: i32 = -32001;
const TASK_NOT_CANCELABLE: i32 = -32002;
const UNSUPPORTED_OPERATION: i32 = -32004;

struct RpcError {
    code: i32,
    message: String,
}

pub(super) async fn card(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>, HttpError> {
    let scheme = if header_text(&headers, "x-forwarded-proto") == Some("https") { "https" } else { "http" };
    let host = header_text(&headers, HOST).unwrap_or("localhost");
    let url = format!("{scheme}://{host}/workflows/{name}");
    let outline = server.service.published.outline(server.published(&name)?).await?;
    let mut card = a2a_json::card(&name, outline, &url);
    if !server.relay.gateway.config.keys.is_empty() {
        a2a_json::add_key_requirement(&mut card);
    }
    Ok(Json(card))
}

pub(super) async fn call(
    State(server): State<Arc<Server>>,
    Extension(KeyOwner(caller)): Extension<KeyOwner>,
    Path(name): Path<String>,
    body: Bytes,
) -> Result<Json<Value>, HttpError> {
    let published = server.published(&name)?;
    let request: Value = match serde_json::from_slice(&body) {
        Ok(request) => request,
        Err(cause) => {
            let error = RpcError { code: PARSE_ERROR, message: cause.to_string() };
            return Ok(rpc_response(&Value::Null, Err(error)));
        }
    };
    let outcome = answer(&server, published, &caller, &request).await;
    Ok(rpc_response(&request["id"], outcome))
}

fn rpc_response(id: &Value, outcome: Result<Value, RpcError>) -> Json<Value> {
    match outcome {
        Ok(result) => Json(json!({"jsonrpc": "2.0", "id": id, "result": result})),
        Err(RpcError { code, message }) => {
            Json(json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}))
        }
    }
}

async fn answer(server: &Server, published: &Published, caller: &str, request: &Value) -> Result<Value, RpcError> {
    let Some(method) = request["method"].as_str() else {
        return Err(RpcError { code: INVALID_REQUEST, message: "this is not a JSON-RPC request".to_owned() });
    };
    let Some((version, call)) = Version::of_method(method) else { return Err(unknown_method(method)) };
    let workflows = &server.service.published;
    let params = &request["params"];
    let task_id = params["id"].as_str().unwrap_or("");
    let outcome = match call {
        Call::Send => match a2a_json::read_message(params) {
            Ok(message) => workflows.send_message(published, caller, message).await,
            Err(error) => Err(error),
        },
        Call::Get => workflows.get_task(published, caller, task_id).await,
        Call::Cancel => workflows.cancel_task(published, caller, task_id).await,
    };
    let task = outcome.map_err(|error| rpc_error(error, call))?;
    let task = a2a_json::task(task, version);
    if call == Call::Send && version == Version::V1 {
        return Ok(json!({"task": task}));
    }
    Ok(task)
}

/// A2A has a code of its own for a standard method that an agent does not support.
fn unknown_method(method: &str) -> RpcError {
    let is_standard = ["Task", "Message", "Card", "tasks/", "message/"].iter().any(|word| method.contains(word));
    RpcError {
        code: if is_standard { UNSUPPORTED_OPERATION } else { METHOD_NOT_FOUND },
        message: "this agent can only send a message, and get or cancel a task".to_owned(),
    }
}

fn rpc_error(error: Error, call: Call) -> RpcError {
    let code = match error.kind() {
        ErrorKind::NotFound => TASK_NOT_FOUND,
        ErrorKind::Conflict if call == Call::Cancel => TASK_NOT_CANCELABLE,
        ErrorKind::InvalidInput | ErrorKind::Conflict => INVALID_PARAMS,
        ErrorKind::Internal
        | ErrorKind::FileNotFound
        | ErrorKind::Unavailable
        | ErrorKind::Unauthorized
        | ErrorKind::Forbidden
        | ErrorKind::Unsupported
        | ErrorKind::WorkflowDrift => INTERNAL_ERROR,
    };
    RpcError { code, message: error.message }
}
