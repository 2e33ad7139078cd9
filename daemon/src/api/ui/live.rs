//! The server-sent events that keep an open page up to date.
//!
//! An unnamed event with the data `changed` tells the page to fetch itself again. A page that follows a run also gets
//! `token`, with a node's streamed text, and `ended`, when a node's attempt has ended and its text must start afresh.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use binex_proto::run_event::Kind;
use binex_proto::{self as api, Result};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use tokio::sync::watch;
use tokio_stream::wrappers::ReceiverStream;

use super::request::{PageRequest, run_ref};
use crate::model::Json;
use crate::service::Service;

/// A busy daemon changes thousands of times a second, so the changes within this time are reported as one.
const THROTTLE: Duration = Duration::from_millis(200);
const RECONNECT_DELAY: Duration = Duration::from_millis(500);
const MAX_BATCH: usize = 1024;

pub(super) async fn events(request: &PageRequest) -> Result<Response> {
    let service = request.service.clone();
    let of_daemon = throttled(service.runs.changes());
    let of_run = match request.optional_field("run") {
        Some(run_id) => events_of_run(&service, &run_id).await?,
        None => stream::empty().boxed(),
    };
    // The first event is sent at once, since something may have changed since the page was made.
    let events = stream::iter([changed()])
        .chain(stream::select(of_daemon, of_run))
        .take_until(async move { service.daemon.stopped().await })
        .map(Ok::<_, Infallible>);
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

fn changed() -> Event {
    Event::default().data("changed").retry(RECONNECT_DELAY)
}

fn throttled(changes: watch::Receiver<()>) -> impl Stream<Item = Event> {
    stream::unfold(changes, |mut changes| async move {
        changes.changed().await.ok()?;
        tokio::time::sleep(THROTTLE).await;
        changes.mark_unchanged();
        Some((changed(), changes))
    })
}

async fn events_of_run(service: &Service, run_id: &str) -> Result<BoxStream<'static, Event>> {
    let run_events = service.runs.watch_run(api::WatchRequest { run: Some(run_ref(run_id)), after: 0 }).await?;
    let batches = ReceiverStream::new(run_events).ready_chunks(MAX_BATCH);
    Ok(batches.flat_map(|batch| stream::iter(events_of_batch(batch))).boxed())
}

/// However many changes a batch holds, the page is told only once to fetch itself.
fn events_of_batch(batch: Vec<Result<api::RunEvent>>) -> Vec<Event> {
    let mut events = Vec::new();
    let mut has_changed = false;
    for run_event in batch {
        let Ok(api::RunEvent { kind: Some(kind), .. }) = run_event else { continue };
        if let Kind::Token(token) = &kind {
            events.push(Event::default().event("token").data(Json::of(token).raw()));
            continue;
        }
        has_changed = true;
        if let Kind::Node(node) = &kind
            && (node.status().is_final() || node.error.is_some())
        {
            events.push(Event::default().event("ended").data(Json::of(&node.node_id).raw()));
        }
    }
    if has_changed {
        events.push(changed());
    }
    events
}
