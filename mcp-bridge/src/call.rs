//! One tool call: its deadline, its progress notifications and its reply.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use binex_proto::{Result, Run, RunRef};
use rmcp::RoleServer;
use rmcp::model::{InputRequiredResult, InputResponses, ProgressNotificationParam};
use rmcp::service::RequestContext;
use serde_json::Value;
use tokio::time::Instant;

use crate::bridge::{Bridge, send};

pub(crate) const PROGRESS_PERIOD: Duration = Duration::from_secs(1);

pub(crate) struct Call {
    pub(crate) bridge: Arc<Bridge>,
    pub(crate) context: RequestContext<RoleServer>,
    pub(crate) repeat: Option<Repeat>,
    started_at: Instant,
    notifications_sent: AtomicU32,
}

/// What a host adds when it repeats a call that ended with [`Reply::Ask`].
pub(crate) struct Repeat {
    /// The state from that reply, which says what was asked.
    pub(crate) sealed_state: String,
    /// The person's answers, by question id.
    pub(crate) responses: InputResponses,
}

pub(crate) enum Reply {
    Done(Value),
    /// The host is to ask the person, and repeat the call.
    Ask(InputRequiredResult),
}

impl Call {
    pub(crate) fn new(bridge: Arc<Bridge>, context: RequestContext<RoleServer>, repeat: Option<Repeat>) -> Self {
        Self { bridge, context, repeat, started_at: Instant::now(), notifications_sent: AtomicU32::new(0) }
    }

    /// Awaits some work. Returns `None` if the time that `--wait` gives the whole call runs out first.
    pub(crate) async fn before_deadline<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let seconds = self.bridge.options.wait;
        if seconds == 0 {
            return Some(work.await);
        }
        let deadline = self.started_at + Duration::from_secs(seconds.into());
        tokio::time::timeout_at(deadline, work).await.ok()
    }

    /// Returns when the run has ended or needs a person. Meanwhile it sends progress, if the host asked for that.
    pub(crate) async fn wait_for_run(&self, run_id: &str) -> Result<Run> {
        let run_ref = self.bridge.run_ref(run_id);
        let wants_progress = self.context.meta.get_progress_token().is_some();
        tokio::select! {
            run = async { send!(self.bridge, wait_run(run_ref)) } => run,
            failure = self.keep_sending_progress(&run_ref), if wants_progress => failure,
        }
    }

    /// Returns only with an error, when the run cannot be read.
    async fn keep_sending_progress(&self, run_ref: &RunRef) -> Result<Run> {
        loop {
            tokio::time::sleep(PROGRESS_PERIOD).await;
            let run = send!(self.bridge, get_run(*run_ref))?;
            let ended = run.completed_nodes + run.failed_nodes + run.skipped_nodes + run.blocked_nodes;
            let message = format!("{}: {ended} of {} nodes", run_ref.run, run.total_nodes);
            self.send_progress(ended, run.total_nodes, message).await;
        }
    }

    pub(crate) async fn send_progress(&self, done: u32, total: u32, message: String) {
        let Some(token) = self.context.meta.get_progress_token() else { return };
        // Each notification must have a higher number than the last, even while one slow node runs. So a fraction is
        // added, which grows with each notification and stays below 1.
        let sent = f64::from(self.notifications_sent.fetch_add(1, Ordering::Relaxed));
        let progress = f64::from(done) + sent / (sent + 1000.0);
        let mut notification = ProgressNotificationParam::new(token, progress);
        notification.total = Some(progress.max(total.into()));
        notification.message = Some(message);
        let _ = self.context.peer.notify_progress(notification).await;
    }
}
