//! What all tool calls share, and how they reach the daemon across its restarts.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use binex_proto::{Caller, Client, Error, ErrorKind, Home, Result, RunRef};
use rmcp::model::RequestStateCodec;
use tokio::time::Instant;
use tonic::{Response, Status};
use uuid::Uuid;

use crate::options::Options;

/// How long a request is retried. A daemon that is stopping refuses requests for as long as its calls in flight last.
const RESTART_TIMEOUT: Duration = Duration::from_secs(40);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Bridge {
    home: Home,
    pub(crate) caller: Caller,
    pub(crate) options: Options,
    /// Signs the state that a host must hand back with a person's answer.
    pub(crate) state_codec: RequestStateCodec,
    /// The ids of the questions whose forms the host is showing.
    pub(crate) open_forms: Mutex<HashSet<String>>,
}

impl Bridge {
    pub(crate) fn new(options: Options) -> Result<Self> {
        let mut caller = Caller::current()?;
        if let Some(folder) = options.project_folder()? {
            caller.cwd = folder;
        }
        let signing_key = format!("{}{}", Uuid::new_v4(), Uuid::new_v4());
        let state_codec = RequestStateCodec::new_unchecked(signing_key);
        Ok(Self { home: Home::locate()?, caller, options, state_codec, open_forms: Mutex::default() })
    }

    pub(crate) fn run_ref(&self, run: &str) -> RunRef {
        RunRef { run: run.to_owned(), caller: Some(self.caller.clone()) }
    }

    /// Opens a new connection. Each lasts one request, so none is ever stale after a restart.
    pub(crate) async fn daemon(&self) -> Result<Client> {
        binex_proto::connect_or_start(&self.home).await
    }

    /// Sends a request that is safe to repeat, and sends it again while the daemon is unavailable.
    pub(crate) async fn send<T, F>(&self, request: impl Fn(Client) -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut failing_since = None;
        loop {
            let sent_at = Instant::now();
            let error = match request(self.daemon().await?).await {
                Ok(reply) => return Ok(reply.into_inner()),
                Err(status) => Error::from(status),
            };
            if error.kind() != ErrorKind::Unavailable {
                return Err(error);
            }
            // A request that stayed open this long was being served, so its failure begins a new outage.
            if sent_at.elapsed() > RESTART_TIMEOUT {
                failing_since = None;
            }
            let outage_start = failing_since.get_or_insert_with(Instant::now);
            if outage_start.elapsed() > RESTART_TIMEOUT {
                return Err(error);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}

/// Sends a request through [`Bridge::send`] and awaits the reply, as in `send!(bridge, get_run(request))`.
macro_rules! send {
    ($bridge:expr, $method:ident($request:expr)) => {{
        let request = &$request;
        $bridge.send(|mut daemon| async move { daemon.$method(request.clone()).await }).await
    }};
}
pub(crate) use send;
