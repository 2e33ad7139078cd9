//! The transport of 2024-11-05, which rmcp lacks. Replies come as events, and an event at the start says where to post
//! requests.

use std::io;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use reqwest::header::ACCEPT;
use reqwest::{Method, Url};
use rmcp::model::ClientJsonRpcMessage;
use sse_stream::Sse;

use super::messages::decode_each;
use super::remote::{EVENT_STREAM, Remote, describe_response, has_events};
use super::session::{Duplex, Ending, Session};

/// A server of streamable HTTP may open a stream too, and then say nothing on it.
const ENDPOINT_WAIT: Duration = Duration::from_secs(10);

pub(super) async fn open(remote: &Remote) -> Result<Session, String> {
    let response = remote.send(Method::GET, &remote.url, |request| request.header(ACCEPT, EVENT_STREAM)).await?;
    if !has_events(&response) {
        return Err(describe_response(response).await);
    }
    let base = response.url().clone();
    let mut events = remote.events(response).map_err(String::from).boxed();
    let named = tokio::time::timeout(ENDPOINT_WAIT, endpoint_in(&mut events)).await.unwrap_or(Ok(None))?;
    let endpoint = named.and_then(|url| base.join(&url).ok()).ok_or("it named no endpoint")?;
    // The headers may hold a key, which no other host must get.
    if endpoint.origin() != base.origin() {
        return Err("its endpoint is on another host".into());
    }

    let texts = events.map_ok(|event| event.data.unwrap_or_default().into_bytes());
    let end = stream::iter([Err("the server closed the connection".to_owned())]);
    let (remote, ending) = (remote.clone(), Ending::default());
    let ending_of_posts = ending.clone();
    let transport = Duplex {
        send: Box::new(move |message| post(remote.clone(), endpoint.clone(), message, ending_of_posts.clone()).boxed()),
        incoming: decode_each(texts.chain(end)).boxed(),
        ending: ending.clone(),
    };
    Ok(Session::over(transport, ending, None))
}

/// A ping, or the time to wait before a reconnect, may come before it.
async fn endpoint_in(events: &mut BoxStream<'_, Result<Sse, String>>) -> Result<Option<String>, String> {
    while let Some(event) = events.try_next().await? {
        if event.event.as_deref() == Some("endpoint") {
            return Ok(event.data);
        }
    }
    Ok(None)
}

/// A server that refuses a message may have lost the session, so the next call opens another.
async fn post(remote: Remote, endpoint: Url, message: ClientJsonRpcMessage, ending: Ending) -> io::Result<()> {
    let problem = match remote.send(Method::POST, &endpoint, |request| request.json(&message)).await {
        Ok(response) if response.status().is_success() => return Ok(()),
        Ok(response) => describe_response(response).await,
        Err(problem) => problem,
    };
    ending.set(problem.clone());
    Err(io::Error::other(problem))
}
