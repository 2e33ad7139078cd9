//! Agrees with a server on a revision of the protocol.
//!
//! Since 2026-07-28 a server answers `server/discover`, and each request names its revision. Before that, a session
//! begins with `initialize`. A server is sent one of the two, and the other unless that is answered well.

use std::time::Duration;

use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::program::Program;
use super::session::Session;

const STATELESS_REVISION: &str = "2026-07-28";
/// The newest comes first.
const HANDSHAKE_REVISIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
/// After this long without an answer to `server/discover`, a program is sent `initialize` too.
const HEAD_START: Duration = Duration::from_millis(500);
/// How long that answer may still take once `initialize` has been refused.
const LATE_ANSWER_WAIT: Duration = Duration::from_secs(5);

/// How a program met the first requests.
enum FirstContact {
    Agreed,
    /// It ended, and had not answered `server/discover`.
    EndedOnDiscover,
    /// It was slow to answer `server/discover`, and ended on the `initialize` that was sent meanwhile.
    EndedOnInitialize,
}

/// `server/discover` goes first, as the protocol has it. An old program may meet that with an error, with silence or by
/// exiting.
pub(super) async fn connect_to_program(program: &Program<'_>) -> Result<Session, String> {
    let mut session = program.start()?;
    match first_contact(&session).await? {
        FirstContact::Agreed => {}
        FirstContact::EndedOnDiscover => {
            session = program.start()?;
            initialize(&session).await?;
        }
        FirstContact::EndedOnInitialize => {
            session = program.start()?;
            discover(&session).await?;
        }
    }
    Ok(session)
}

async fn first_contact(session: &Session) -> Result<FirstContact, String> {
    let discovery = discover(session).shared();
    if let Ok(Ok(())) = timeout(HEAD_START, discovery.clone()).await {
        return Ok(FirstContact::Agreed);
    }
    let Err(refusal) = initialize(session).await else { return Ok(FirstContact::Agreed) };
    match timeout(LATE_ANSWER_WAIT, discovery).await {
        Ok(Ok(())) if session.has_ended() => Ok(FirstContact::EndedOnInitialize),
        Ok(Ok(())) => Ok(FirstContact::Agreed),
        Ok(Err(_)) if session.has_ended() => Ok(FirstContact::EndedOnDiscover),
        Ok(Err(problem)) => Err(both(refusal, &problem)),
        Err(_) => Err(refusal),
    }
}

/// Here `initialize` goes first, since one unknown method stops a server on an early Python SDK for all its clients.
pub(super) async fn connect_to_url<Opening>(open: impl Fn() -> Opening) -> Result<Session, String>
where
    Opening: Future<Output = Result<Session, String>>,
{
    let mut session = open().await?;
    let Err(refusal) = initialize(&session).await else { return Ok(session) };
    // A session's first request settles which kind it is.
    session = open().await?;
    discover(&session).await.map_err(|problem| both(refusal, &problem))?;
    Ok(session)
}

fn both(to_initialize: String, to_discover: &str) -> String {
    if to_initialize == to_discover {
        to_initialize
    } else {
        format!("{to_initialize}; to server/discover: {to_discover}")
    }
}

async fn discover(session: &Session) -> Result<(), String> {
    let result = session.request("server/discover", json!({"_meta": stateless_meta()})).await?;
    let revisions = &result["supportedVersions"];
    if !revisions.as_array().is_some_and(|revisions| revisions.contains(&STATELESS_REVISION.into())) {
        return Err(unknown_revision(revisions));
    }
    session.send_with_each_request(stateless_meta());
    Ok(())
}

async fn initialize(session: &Session) -> Result<(), String> {
    let params = json!({"protocolVersion": HANDSHAKE_REVISIONS[0], "capabilities": {}, "clientInfo": client_info()});
    let result = session.request("initialize", params).await?;
    let revision = &result["protocolVersion"];
    if revision == STATELESS_REVISION {
        session.send_with_each_request(stateless_meta());
    } else if !HANDSHAKE_REVISIONS.iter().any(|known| revision == known) {
        return Err(unknown_revision(revision));
    }
    session.notify_initialized().await
}

fn stateless_meta() -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS_REVISION,
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": client_info(),
    })
}

fn client_info() -> Value {
    json!({"name": "binex", "version": binex_proto::VERSION})
}

fn unknown_revision(offered: &Value) -> String {
    let [.., oldest] = HANDSHAKE_REVISIONS;
    format!("it speaks {offered}, and Binex the revisions from {oldest} to {STATELESS_REVISION}")
}
