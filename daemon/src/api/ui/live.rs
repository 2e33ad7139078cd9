//! Tells a page when to fetch itself again, and brings it streamed text.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use binex_proto::run_event::Kind;
use binex_proto::{self as api, Result};
use futures_util::{StreamExt, stream};
use tokio_stream::wrappers::ReceiverStream;

use super::{Visit, run_ref};
use crate::model::Json;

/// A busy daemon changes thousands of times a second.
const PACE: Duration = Duration::from_millis(200);

pub(super) async fn events(visit: &Visit) -> Result<Response> {
    let changed = || Event::default().data("changed").retry(Duration::from_millis(500));
    let paced = stream::unfold(visit.service.runs.changes(), |mut changes| async move {
        changes.changed().await.ok()?;
        tokio::time::sleep(PACE).await;
        changes.mark_unchanged();
        Some(((), changes))
    });
    let of_run = match visit.given("run") {
        None => None,
        Some(run) => Some(ReceiverStream::new(
            visit.service.runs.watch_run(api::WatchRequest { run: Some(run_ref(&run)), after: 0 }).await?,
        )),
    };
    let of_run = stream::iter(of_run).flatten().ready_chunks(1024).flat_map(move |batch| {
        let (mut events, mut has_changed) = (Vec::new(), false);
        for kind in batch.into_iter().filter_map(|event| event.ok()?.kind) {
            has_changed |= !matches!(kind, Kind::Token(_));
            events.extend(match kind {
                Kind::Token(token) => Some(Event::default().event("token").data(Json::of(&token).raw())),
                // The next attempt's text starts afresh.
                Kind::Node(node) if node.status().is_final() || node.error.is_some() => {
                    Some(Event::default().event("ended").data(Json::of(&node.node_id).raw()))
                }
                _ => None,
            });
        }
        events.extend(has_changed.then(changed));
        stream::iter(events)
    });
    // Something may have changed since the page was made.
    let all = stream::once(async move { changed() }).chain(stream::select(paced.map(move |()| changed()), of_run));
    let service = visit.service.clone();
    Ok(Sse::new(all.take_until(async move { service.daemon.stopped().await }).map(Ok::<_, Infallible>))
        .keep_alive(KeepAlive::default())
        .into_response())
}
