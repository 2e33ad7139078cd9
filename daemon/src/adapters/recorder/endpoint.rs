//! The loopback port, and the tokens that lead from it to attempts.
//!
//! ```text
//! /TOKEN/call               a call from a client that Binex has hooked; `binex-url` says where it was going
//! /TOKEN/via/VARIABLE/...   a request to the address that stands in that variable
//! /TOKEN/own/TICKET         the reply to a call that the program had to make by itself
//! /TOKEN/progress           a message about steps and graphs
//! ```

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::serve::ListenerExt;
use tokio_util::task::AbortOnDropHandle;

use super::incoming::{Incoming, read_body};
use super::refused::Refused;
use super::session::{OpenSession, Outside, Session};
use crate::adapters::Call;
use crate::adapters::sdk::Sdk;
use crate::http::Clients;
use crate::model::{Failure, FailureKind, random_hex};
use crate::providers::ModelClient;

/// By a hash of the token, so that the time of a lookup reveals nothing of any token.
type Bindings = Arc<Mutex<HashMap<blake3::Hash, Weak<Session>>>>;

pub(crate) struct Recorder {
    outside: Arc<Outside>,
    sdk: Sdk,
    bindings: Bindings,
    /// `None` until a program needs it.
    server: Mutex<Option<Server>>,
}

struct Server {
    port: u16,
    _task: AbortOnDropHandle<()>,
}

/// Lets one program make calls for the attempt that it is bound to, and nothing else.
pub(crate) struct Token {
    pub(crate) url: String,
    /// The folder with the Python package and the hooks.
    pub(in crate::adapters) sdk: PathBuf,
    key: blake3::Hash,
    bindings: Bindings,
}

impl Recorder {
    pub(crate) fn new(http: Clients, models: Arc<ModelClient>, home: &Path) -> Arc<Self> {
        let outside = Arc::new(Outside { http, models });
        Arc::new(Self { outside, sdk: Sdk::new(home), bindings: Bindings::default(), server: Mutex::default() })
    }

    /// `tool` names the call of a Python tool, if the program is that and not the node's own.
    pub(crate) async fn open(&self, call: &Call, tool: Option<String>) -> Result<OpenSession, Failure> {
        OpenSession::new(self.outside.clone(), call, tool).await
    }

    pub(crate) fn new_token(&self) -> Result<Token, Failure> {
        let port = self.port().map_err(|cause| {
            Failure::new(FailureKind::Internal, format!("the recorder cannot listen on 127.0.0.1: {cause}"))
        })?;
        let secret = random_hex();
        let key = blake3::hash(secret.as_bytes());
        Ok(Token {
            url: format!("http://127.0.0.1:{port}/{secret}"),
            sdk: self.sdk.folder()?,
            key,
            bindings: self.bindings.clone(),
        })
    }

    fn port(&self) -> std::io::Result<u16> {
        let mut server = crate::lock(&self.server);
        if let Some(server) = &*server {
            return Ok(server.port);
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        // A token of a stream must not wait for the next one.
        let listener = tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| drop(stream.set_nodelay(true)));
        let router = axum::Router::new().fallback(serve).with_state(self.bindings.clone());
        let task = tokio::spawn(async { drop(axum::serve(listener, router).await) });
        *server = Some(Server { port, _task: AbortOnDropHandle::new(task) });
        Ok(port)
    }
}

impl Token {
    pub(crate) fn bind(&self, session: Option<&Arc<Session>>) {
        let mut bindings = crate::lock(&self.bindings);
        match session {
            Some(session) => bindings.insert(self.key, Arc::downgrade(session)),
            None => bindings.remove(&self.key),
        };
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.bind(None);
    }
}

async fn serve(State(bindings): State<Bindings>, request: Request) -> Result<Response, Refused> {
    let (head, body) = request.into_parts();
    let target = head.uri.path_and_query().map_or("", |target| target.as_str()).trim_start_matches('/');
    let (token, route) = target.split_once('/').unwrap_or((target, ""));
    let session = crate::lock(&bindings).get(&blake3::hash(token.as_bytes())).and_then(Weak::upgrade);
    let Some(session) = session.filter(|session| !session.closed.is_cancelled()) else {
        // A client that is still sending would not read the refusal.
        let _ = read_body(body, 1 << 20).await;
        return Err(Refused::for_no_attempt());
    };
    let max_bytes = session.host.resources.config.limits.artifact_bytes;
    let Some(body) = read_body(body, max_bytes).await else { return Err(session.refuse_as_too_large("request")) };
    let answer = async {
        match route.split_once('/').unwrap_or((route, "")) {
            ("call", _) => session.answer(Incoming::from_hook(&head, body)?).await,
            ("via", rest) => {
                session.answer(Incoming::via_variable(&head, rest, body, &session.host.resources.env)?).await
            }
            ("own", ticket) => session.take_own_reply(ticket, &head.headers, body).await,
            ("progress", _) => session.take_progress(&head.headers, &body).await,
            _ => Err(Refused::new(StatusCode::NOT_FOUND, "the recorder has no such route")),
        }
    };
    session.closed.run_until_cancelled(answer).await.unwrap_or_else(|| Err(Refused::for_no_attempt()))
}
