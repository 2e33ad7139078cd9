//! Stopping the daemon in good order: nothing more starts, and the tasks in flight get time to finish.

use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone, Default)]
pub(crate) struct Shutdown {
    begun: CancellationToken,
    drained: CancellationToken,
    tasks: TaskTracker,
}

impl Shutdown {
    /// Starts a task that a drain waits for.
    pub(crate) fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.tasks.spawn(task)
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.begun.is_cancelled()
    }

    pub(crate) async fn begun(&self) {
        self.begun.cancelled().await;
    }

    /// Gives up the work, with `None`, when the shutdown begins.
    pub(super) async fn unless_begun<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.begun.run_until_cancelled(work).await
    }

    /// Calls that outlast the patience are taken up by the next daemon, as after a crash.
    pub(crate) async fn drain(&self, patience: Duration) {
        self.begun.cancel();
        self.tasks.close();
        if tokio::time::timeout(patience, self.tasks.wait()).await.is_err() {
            tracing::warn!("calls still in flight after {patience:?} will run again at the next start");
        }
        self.drained.cancel();
    }

    /// Completes when a drain is over.
    pub(crate) async fn drained(&self) {
        self.drained.cancelled().await;
    }
}
