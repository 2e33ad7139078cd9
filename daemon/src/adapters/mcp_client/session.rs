//! Requests to one server, over any transport, with their progress and their cancellation.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use rmcp::model::{ClientJsonRpcMessage, ProgressNotificationParam, ProgressToken, ServerJsonRpcMessage};
use rmcp::service::{NotificationContext, PeerRequestOptions, RequestHandle, RunningService, serve_directly};
use rmcp::transport::Transport;
use rmcp::{ClientHandler, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::sync::broadcast;

use crate::http::root_cause;
use crate::project::ProcessGroup;

/// How long a server gets to act on a cancel, even if its run ends meanwhile.
const CANCEL_GRACE: Duration = Duration::from_secs(2);
/// How long a program gets to exit once its stdin is closed, and again after SIGTERM.
const EXIT_GRACE: Duration = Duration::from_secs(1);
const PROGRESS_BACKLOG: usize = 1024;

pub(super) struct Session {
    service: RunningService<RoleClient, ProgressListener>,
    ending: Ending,
    /// The `_meta` of each request.
    meta: OnceLock<Value>,
    /// The server's program, which is stopped when this is dropped.
    process: Option<ProcessGroup>,
}

/// The end of the service closes the program's stdin, which tells it to save what it must and exit.
impl Drop for Session {
    fn drop(&mut self) {
        if let Some(process) = self.process.take() {
            process.stop_gently(EXIT_GRACE);
        }
    }
}

/// Why a session is over, once it is. Its transport says so.
#[derive(Clone, Default)]
pub(super) struct Ending(Arc<OnceLock<String>>);

impl Ending {
    /// The first reason stays.
    pub(super) fn set(&self, reason: String) {
        let _ = self.0.set(reason);
    }

    pub(super) fn reason(&self) -> Option<&String> {
        self.0.get()
    }
}

impl Session {
    pub(super) fn over(
        transport: impl Transport<RoleClient> + 'static,
        ending: Ending,
        process: Option<ProcessGroup>,
    ) -> Self {
        let listener = ProgressListener(broadcast::Sender::new(PROGRESS_BACKLOG));
        Self { service: serve_directly(listener, transport, None), ending, meta: OnceLock::new(), process }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ending.reason().is_some() || self.service.is_transport_closed()
    }

    pub(super) fn send_with_each_request(&self, meta: Value) {
        let _ = self.meta.set(meta);
    }

    pub(super) async fn notify_initialized(&self) -> Result<(), String> {
        self.service.notify_initialized().await.map_err(|error| self.explain(error))
    }

    pub(super) async fn request(&self, method: &str, params: Value) -> Result<Value, String> {
        let mut handle = self.send(method, params).await?;
        self.result_of(&mut handle).await
    }

    /// A request that may report progress, and that is cancelled at the server if the future is dropped.
    pub(super) async fn long_request(
        self: &Arc<Self>,
        method: &str,
        params: Value,
        on_progress: impl Fn(),
    ) -> Result<Value, String> {
        let mut progress = self.service.service().0.subscribe();
        let mut unanswered = CancelOnDrop { session: self.clone(), handle: None };
        let handle = unanswered.handle.insert(self.send(method, params).await?);
        let result = loop {
            tokio::select! {
                result = self.result_of(handle) => break result,
                token = progress.recv() => {
                    if token.is_ok_and(|token| token == handle.progress_token) {
                        on_progress();
                    }
                }
            }
        };
        unanswered.handle = None;
        result
    }

    async fn send(&self, method: &str, mut params: Value) -> Result<RequestHandle<RoleClient>, String> {
        if let Some(meta) = self.meta.get() {
            params["_meta"] = meta.clone();
        }
        let request = serde_json::from_value(json!({"method": method, "params": params}))
            .map_err(|cause| format!("cannot make the request: {cause}"))?;
        let sent = self.service.send_cancellable_request(request, PeerRequestOptions::no_options()).await;
        sent.map_err(|error| self.explain(error))
    }

    async fn result_of(&self, handle: &mut RequestHandle<RoleClient>) -> Result<Value, String> {
        match (&mut handle.rx).await.unwrap_or(Err(ServiceError::TransportClosed)) {
            Ok(result) => Ok(json!(result)),
            Err(error) => Err(self.explain(error)),
        }
    }

    fn explain(&self, error: ServiceError) -> String {
        if let ServiceError::McpError(refusal) = error {
            return match refusal.data {
                Some(data) if data != "" && !data.is_null() => format!("{} ({data})", refusal.message),
                Some(_) | None => refusal.message.into_owned(),
            };
        }
        match self.ending.reason() {
            Some(reason) => reason.clone(),
            None if matches!(error, ServiceError::TransportClosed) => "the server closed the connection".to_owned(),
            None => root_cause(&error),
        }
    }
}

struct CancelOnDrop {
    session: Arc<Session>,
    handle: Option<RequestHandle<RoleClient>>,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        let Some(handle) = self.handle.take() else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let session = self.session.clone();
        runtime.spawn(async move {
            let cancel = handle.cancel(Some("the call was cancelled or ran out of time".to_owned()));
            let _ = tokio::join!(tokio::time::timeout(CANCEL_GRACE, cancel), tokio::time::sleep(CANCEL_GRACE));
            drop(session);
        });
    }
}

/// Tells all open requests whose progress has been reported. For the server's own requests it has rmcp's defaults, which
/// answer a ping and decline a question.
struct ProgressListener(broadcast::Sender<ProgressToken>);

impl ClientHandler for ProgressListener {
    async fn on_progress(&self, progress: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        let _ = self.0.send(progress.progress_token);
    }
}

/// A transport on which all that the server says comes in one stream.
pub(super) struct Duplex {
    pub(super) send: Box<dyn Fn(ClientJsonRpcMessage) -> BoxFuture<'static, io::Result<()>> + Send>,
    /// An error is its last item, and says why the session is over.
    pub(super) incoming: BoxStream<'static, Result<ServerJsonRpcMessage, String>>,
    pub(super) ending: Ending,
}

impl Transport<RoleClient> for Duplex {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        (self.send)(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.incoming.next().await?.map_err(|reason| self.ending.set(reason)).ok()
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
