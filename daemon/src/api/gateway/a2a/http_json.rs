//! The HTTP+JSON binding: each operation has a path below the workflow's URL, which in 0.3 starts with `/v1`.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{ACCEPT, ALLOW};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::error::{A2aError, Kind, with_status};
use super::incoming::{caller_of, declared_version, query_of, read_json, require_version};
use super::perform::{Outcome, json_response, perform, stream_response};
use super::request::{Operation, Request};
use crate::api::gateway::server::Server;
use crate::api::headers::header_text;
use crate::blocking::blocking;
use crate::gateway::wire::a2a::Version;

const JSON: &str = "application/json";
const A2A_JSON: &str = "application/a2a+json";

/// What a request's path says.
struct Target {
    workflow: String,
    dialect: Dialect,
    /// `None` for a path that A2A does not have.
    route: Option<Route>,
}

struct Route {
    operation: Operation,
    methods: &'static [&'static str],
    task: Option<String>,
}

pub(super) async fn serve(State(server): State<Arc<Server>>, head: Parts, body: Body) -> Response {
    let target = Target::of_path(head.uri.path());
    let dialect = target.dialect;
    let media_type = media_type_for(dialect, &head);
    let wrap = move |outcome: Result<Value, A2aError>| match outcome {
        Ok(result) => result,
        Err(error) if dialect == Dialect::V1 => error.to_http_json_1(),
        Err(error) => error.to_http_json_0_3(),
    };
    match answer(&server, &target, &head, body).await {
        Ok(Outcome::Result(result)) => json_response(result, media_type).await,
        Ok(Outcome::Stream(events)) => stream_response(events, "error", wrap),
        Err(error) => {
            let status = error.status_in_http_json();
            let response = with_status(json_response(wrap(Err(error)), media_type).await, status);
            match target.route {
                Some(route) if status == StatusCode::METHOD_NOT_ALLOWED => {
                    ([(ALLOW, route.methods.join(", "))], response).into_response()
                }
                Some(_) | None => response,
            }
        }
    }
}

async fn answer(server: &Server, target: &Target, head: &Parts, body: Body) -> Result<Outcome, A2aError> {
    let caller = caller_of(server, &target.workflow, head)?;
    let declared = declared_version(head)?;
    let route = target.route.as_ref().ok_or_else(|| A2aError::new(Kind::MethodNotFound, "A2A has no such path"))?;
    let dialect = target.dialect;
    require_version(declared, if dialect == Dialect::V1 { Version::V1 } else { Version::V03 })?;
    if !route.methods.contains(&head.method.as_str()) {
        let message = format!("this path takes {}", route.methods.join(" or "));
        return Err(A2aError::new(Kind::Http(StatusCode::METHOD_NOT_ALLOWED), message));
    }
    let mut params = if head.method == Method::POST {
        read_json(server, head, body).await?.unwrap_or_else(|| json!({}))
    } else {
        query_of(head).into()
    };
    if let Some(task) = &route.task
        && let Some(params) = params.as_object_mut()
    {
        params.insert("id".into(), task.as_str().into());
    }
    let operation = route.operation;
    let request = blocking(move || Request::read(operation, dialect, &params)).await?;
    perform(server, &caller, request, dialect).await
}

/// Version 1.0 has a media type of its own, which a client gets unless it asks for plain JSON instead.
fn media_type_for(dialect: Dialect, head: &Parts) -> &'static str {
    let accepted = header_text(&head.headers, ACCEPT).unwrap_or("");
    let wants_plain_json = accepted.contains(JSON) && !accepted.contains(A2A_JSON);
    if dialect == Dialect::V1 && !wants_plain_json { A2A_JSON } else { JSON }
}

impl Target {
    /// `path` starts with `/workflows/`. It is split before it is decoded, since a task's id may hold a slash.
    fn of_path(path: &str) -> Self {
        let decoded: Vec<_> = path.split('/').map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
        let segments: Vec<&str> = decoded.iter().skip(2).map(AsRef::as_ref).collect();
        let (workflow, dialect, rest) = match &segments[..] {
            [workflow, "v1", rest @ ..] => (*workflow, Dialect::V03HttpJson, rest),
            [workflow, rest @ ..] => (*workflow, Dialect::V1, rest),
            [] => ("", Dialect::V1, &[][..]),
        };
        Self { workflow: workflow.to_owned(), dialect, route: Route::of(rest, dialect) }
    }
}

impl Route {
    fn of(segments: &[&str], dialect: Dialect) -> Option<Self> {
        let (operation, methods, task): (_, &[_], _) = match *segments {
            ["message:send"] => (Operation::Send, &["POST"], None),
            ["message:stream"] => (Operation::SendStreaming, &["POST"], None),
            ["tasks"] => (Operation::List, &["GET"], None),
            ["tasks", task] => match task.rsplit_once(':') {
                Some((task, "cancel")) => (Operation::Cancel, &["POST"], Some(task)),
                // In both versions the specification's text says POST, and its protobuf file says GET.
                Some((task, "subscribe")) => (Operation::Subscribe, &["GET", "POST"], Some(task)),
                Some(_) | None => (Operation::Get, &["GET"], Some(task)),
            },
            ["tasks", _, "pushNotificationConfigs"] => (Operation::ConfigurePush, &["GET", "POST"], None),
            ["tasks", _, "pushNotificationConfigs", _] => (Operation::ConfigurePush, &["GET", "DELETE"], None),
            ["extendedAgentCard"] if dialect == Dialect::V1 => (Operation::GetExtendedCard, &["GET"], None),
            ["card"] if dialect == Dialect::V03HttpJson => (Operation::GetExtendedCard, &["GET"], None),
            _ => return None,
        };
        Some(Self { operation, methods, task: task.map(String::from) })
    }
}
