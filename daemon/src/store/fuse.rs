//! For tests: a crash at a chosen commit.

use tokio::sync::watch;

/// How many more commits reach the disk. The last of them is never acknowledged.
#[derive(Default)]
pub(crate) struct Fuse(watch::Sender<Option<usize>>);

impl Fuse {
    pub(crate) fn set(&self, commits: Option<usize>) {
        self.0.send_replace(commits);
    }

    pub(crate) async fn blown(&self) {
        let _ = self.0.subscribe().wait_for(|left| *left == Some(0)).await;
    }

    pub(super) async fn guard<T>(&self, write: impl Future<Output = T>) -> T {
        if *self.0.borrow() == Some(0) {
            return std::future::pending().await;
        }
        let outcome = write.await;
        self.0.send_modify(|left| *left = left.map(|left| left.saturating_sub(1)));
        if *self.0.borrow() == Some(0) {
            return std::future::pending().await;
        }
        outcome
    }
}
