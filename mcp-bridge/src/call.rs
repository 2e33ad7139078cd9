//! One tool call: its way to the daemon, its deadline, and its progress.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use binex_proto::{Caller, Client, Error, ErrorKind, Home, Result, Run, RunRef};
use rmcp::RoleServer;
use rmcp::model::{InputRequiredResult, InputResponses, ProgressNotificationParam, RequestStateCodec};
use rmcp::service::RequestContext;
use serde_json::Value;
use tokio::time::Instant;
use tonic::{Response, Status};

use crate::Options;

/// A daemon that is stopping refuses requests for as long as its calls in flight last.
const RESTART_PATIENCE: Duration = Duration::from_secs(40);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const PROGRESS_PERIOD: Duration = Duration::from_secs(1);

pub(crate) struct Bridge {
    home: Home,
    pub(crate) caller: Caller,
    pub(crate) options: Options,
    /// Signs what a host must hand back with a person's answer.
    pub(crate) seals: RequestStateCodec,
    /// The questions that the host is showing now.
    pub(crate) shown: Mutex<HashSet<String>>,
}

impl Bridge {
    pub(crate) fn new(options: Options) -> Result<Self> {
        let mut caller = Caller::current()?;
        caller.cwd = options.project()?.unwrap_or(caller.cwd);
        let seals = RequestStateCodec::new_unchecked(format!("{}{}", uuid::Uuid::new_v4(), uuid::Uuid::new_v4()));
        Ok(Self { home: Home::locate()?, caller, options, seals, shown: Mutex::default() })
    }

    pub(crate) fn run_ref(&self, run: &str) -> RunRef {
        RunRef { run: run.to_owned(), caller: Some(self.caller.clone()) }
    }

    /// A connection lasts one request, so none is ever stale after a restart.
    pub(crate) async fn daemon(&self) -> Result<Client> {
        binex_proto::connect_or_start(&self.home).await
    }

    /// Sends a request that is safe to repeat, again if the daemon goes away under it.
    pub(crate) async fn send<T, F>(&self, request: impl Fn(Client) -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut failing_since = None;
        loop {
            let sent = Instant::now();
            let error = match request(self.daemon().await?).await {
                Ok(reply) => return Ok(reply.into_inner()),
                Err(status) => Error::from(status),
            };
            failing_since.take_if(|_| sent.elapsed() > RESTART_PATIENCE);
            if error.kind() != ErrorKind::Unavailable
                || failing_since.get_or_insert_with(Instant::now).elapsed() > RESTART_PATIENCE
            {
                return Err(error);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}

/// Sends a request through [`Bridge::send`].
macro_rules! send {
    ($bridge:expr, $method:ident($request:expr)) => {{
        let request = &$request;
        $bridge.send(|mut daemon| async move { daemon.$method(request.clone()).await }).await
    }};
}
pub(crate) use send;

pub(crate) enum Reply {
    Done(Value),
    /// The host is to ask the person, and repeat the call.
    Ask(InputRequiredResult),
}

pub(crate) struct Call {
    pub(crate) bridge: Arc<Bridge>,
    pub(crate) context: RequestContext<RoleServer>,
    /// The sealed state and the person's answer, when the call is a repeat.
    pub(crate) repeat: Option<(String, InputResponses)>,
    started: Instant,
    progress_sent: AtomicU32,
}

impl Call {
    pub(crate) fn new(
        bridge: Arc<Bridge>,
        context: RequestContext<RoleServer>,
        repeat: Option<(String, InputResponses)>,
    ) -> Self {
        Self { bridge, context, repeat, started: Instant::now(), progress_sent: AtomicU32::new(0) }
    }

    /// `None` if the call's time ran out first.
    pub(crate) async fn in_time<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        match self.bridge.options.wait {
            0 => Some(work.await),
            seconds => tokio::time::timeout_at(self.started + Duration::from_secs(seconds.into()), work).await.ok(),
        }
    }

    /// Returns when the run has ended or needs a person. It sends progress meanwhile.
    pub(crate) async fn wait_for(&self, run_id: &str) -> Result<Run> {
        let wanted = self.bridge.run_ref(run_id);
        let tell = async {
            loop {
                tokio::time::sleep(PROGRESS_PERIOD).await;
                let run = send!(self.bridge, get_run(wanted))?;
                let ended = run.completed_nodes + run.failed_nodes + run.skipped_nodes + run.blocked_nodes;
                self.progress(ended, run.total_nodes, format!("{run_id}: {ended} of {} nodes", run.total_nodes)).await;
            }
        };
        tokio::select! {
            run = async { send!(self.bridge, wait_run(wanted)) } => run,
            failure = tell, if self.context.meta.get_progress_token().is_some() => failure,
        }
    }

    pub(crate) async fn progress(&self, done: u32, total: u32, message: String) {
        let Some(token) = self.context.meta.get_progress_token() else { return };
        // Each notification must say more than the last, even while one slow node runs.
        let sent = f64::from(self.progress_sent.fetch_add(1, Ordering::Relaxed));
        let progress = f64::from(done) + sent / (sent + 1000.0);
        let mut notification = ProgressNotificationParam::new(token, progress);
        (notification.total, notification.message) = (Some(progress.max(total.into())), Some(message));
        let _ = self.context.peer.notify_progress(notification).await;
    }
}
