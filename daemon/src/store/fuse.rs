//! For tests: a crash at a chosen commit.

use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Fuse {
    /// How many more commits reach the disk, or `None` for no limit. The last of them is never acknowledged.
    commits_left: watch::Sender<Option<usize>>,
}

impl Fuse {
    pub(crate) fn set(&self, commits: Option<usize>) {
        self.commits_left.send_replace(commits);
    }

    /// Waits until the last commit that the fuse allows has reached the disk.
    pub(crate) async fn blown(&self) {
        let _ = self.commits_left.subscribe().wait_for(|left| *left == Some(0)).await;
    }

    /// Makes a write and counts it. Once the fuse has blown, this never returns, as if the process had died.
    pub(super) async fn guard<T>(&self, write: impl Future<Output = T>) -> T {
        self.hang_if_blown().await;
        let outcome = write.await;
        self.commits_left.send_modify(|left| *left = left.map(|count| count.saturating_sub(1)));
        self.hang_if_blown().await;
        outcome
    }

    async fn hang_if_blown(&self) {
        if *self.commits_left.borrow() == Some(0) {
            std::future::pending::<()>().await;
        }
    }
}
