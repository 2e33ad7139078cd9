//! Carries out a request, and gives its result as JSON or as a stream of it.

use std::convert::Infallible;
use std::time::Duration;

use axum::http::header::CONTENT_TYPE;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::stream::{self, BoxStream, StreamExt};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::dialect::Dialect;
use super::error::{A2aError, Kind};
use super::reply::TaskIds;
use super::request::Request;
use crate::api::gateway::server::Server;
use crate::blocking::blocking;
use crate::service::published::{TaskCaller, TaskStream};

/// Shorter than the five seconds after which common HTTP clients give up on a silent stream.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(2);

/// An error is the last item.
pub(super) type Events = BoxStream<'static, Result<Value, A2aError>>;

pub(super) enum Outcome {
    Result(Value),
    Stream(Events),
}

pub(super) async fn perform(
    server: &Server,
    caller: &TaskCaller,
    request: Request,
    dialect: Dialect,
) -> Result<Outcome, A2aError> {
    let workflows = &server.service.published;
    let streamed = |stream| Outcome::Stream(events_of(stream, dialect, server.closed.clone()));
    let performing = async {
        Ok(match request {
            Request::Send { sent, reply_when, detail } => {
                let task = workflows.send_message(caller, sent, reply_when, detail).await?;
                Outcome::Result(blocking(move || dialect.tagged_task(task)).await)
            }
            Request::Get { task, detail } => {
                let task = workflows.get_task(caller, &task, detail).await?;
                Outcome::Result(blocking(move || dialect.task(task)).await)
            }
            Request::Cancel { task } => {
                let task = workflows.cancel_task(caller, &task).await?;
                Outcome::Result(blocking(move || dialect.task(task)).await)
            }
            Request::List(query) => {
                let page = workflows.list_tasks(caller, query, server.relay.limits.artifact_bytes).await?;
                if dialect != Dialect::V1 && page.next_token.is_some() {
                    let message = "the tasks are too large for one reply (`limits.artifact_mb`): list them in A2A 1.0";
                    return Err(A2aError::new(Kind::UnsupportedOperation, message));
                }
                Outcome::Result(blocking(move || dialect.page(page)).await)
            }
            Request::SendStreaming { sent, detail } => streamed(workflows.stream_message(caller, sent, detail).await?),
            Request::Subscribe { task } => streamed(workflows.subscribe(caller, &task).await?),
        })
    };
    server.closed.run_until_cancelled(performing).await.unwrap_or_else(|| Err(A2aError::gateway_stopped()))
}

/// A stream that the gateway's end cuts short says so, or its listener would take it for whole.
fn events_of(stream: TaskStream, dialect: Dialect, closed: CancellationToken) -> Events {
    let ids = TaskIds { task: stream.task.to_string(), context: stream.context };
    let events = stream::unfold(Some(stream.events), move |receiver| {
        let ids = ids.clone();
        let closed = closed.clone();
        async move {
            let mut receiver = receiver?;
            let Some(received) = closed.run_until_cancelled(receiver.recv()).await else {
                return Some((Err(A2aError::gateway_stopped()), None));
            };
            match received? {
                Ok(event) => Some((Ok(blocking(move || dialect.event(event, &ids)).await), Some(receiver))),
                Err(error) => Some((Err(error.into()), None)),
            }
        }
    });
    events.boxed()
}

pub(super) async fn json_response(body: Value, media_type: &'static str) -> Response {
    ([(CONTENT_TYPE, media_type)], blocking(move || body.to_string()).await).into_response()
}

/// Server-sent events. `wrap` puts a result or an error into the binding's form, and an error's event has the type
/// `error_event`.
pub(super) fn stream_response(
    events: Events,
    error_event: &'static str,
    wrap: impl Fn(Result<Value, A2aError>) -> Value + Send + 'static,
) -> Response {
    let events = events.then(move |item| {
        let event = if item.is_ok() { Event::default() } else { Event::default().event(error_event) };
        let data = wrap(item);
        blocking(move || Ok::<_, Infallible>(event.data(data.to_string())))
    });
    Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE_INTERVAL)).into_response()
}
