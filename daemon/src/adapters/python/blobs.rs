//! Hands the store the bytes of binary artifacts, which users' code writes into the store's folder itself.
//!
//! Adopting a blob reads it, seals it if it holds a secret, and syncs it. That is slow, so a request adopts each blob
//! once, though the code may both write and return it.
//!
//! A secret must be sealed even in a blob that is never returned, however its request ends. So a blob stays in its
//! worker's [`WrittenBlobs`] until it has been adopted, and what is left when the worker is dropped is adopted by a
//! task of its own.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use tokio::runtime::Handle;

use crate::adapters::Content;
use crate::model::{BinaryEnvelope, Failure, Json, Output};

/// The blobs that a worker's code has written, and that wait to be adopted.
#[derive(Default)]
pub(super) struct WrittenBlobs {
    hashes: VecDeque<String>,
    /// The store of the attempt that the worker is serving. A check has none, so the blobs that it writes wait for the
    /// worker's next attempt.
    pub(super) content: Option<Arc<dyn Content>>,
}

/// The hashes of the blobs that have been adopted since a request ended.
#[derive(Default)]
pub(super) struct AdoptedBlobs(HashSet<String>);

impl WrittenBlobs {
    /// A name that is no hash is ignored, since it could lead out of the folder of blobs.
    pub(super) fn push(&mut self, sha256: String) {
        if sha256.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            self.hashes.push_back(sha256);
        }
    }

    /// This is safe to cancel, and to call again.
    pub(super) async fn adopt(&mut self) -> AdoptedBlobs {
        match &self.content {
            Some(content) => adopt_all(&mut self.hashes, &**content).await,
            None => AdoptedBlobs::default(),
        }
    }
}

impl Drop for WrittenBlobs {
    fn drop(&mut self) {
        if !self.hashes.is_empty()
            && let Some(content) = self.content.take()
            && let Ok(runtime) = Handle::try_current()
        {
            let mut hashes = std::mem::take(&mut self.hashes);
            runtime.spawn(async move { adopt_all(&mut hashes, &*content).await });
        }
    }
}

/// A hash leaves the queue only after its blob has been tried, so a cancel loses none.
async fn adopt_all(hashes: &mut VecDeque<String>, content: &dyn Content) -> AdoptedBlobs {
    let mut adopted = AdoptedBlobs::default();
    while let Some(sha256) = hashes.front() {
        // A failure matters only if the blob is returned, and then `adopt_returned` tries again.
        let _ = adopted.adopt(sha256.clone(), content).await;
        hashes.pop_front();
    }
    adopted
}

impl AdoptedBlobs {
    /// Fails unless every binary output is durable. The code may return a blob that it has not written.
    pub(super) async fn adopt_returned(
        mut self,
        outputs: &[Output<Json>],
        content: &dyn Content,
    ) -> Result<(), Failure> {
        for output in outputs {
            if let Some(envelope) = BinaryEnvelope::of(&output.content) {
                self.adopt(envelope.sha256, content).await?;
            }
        }
        Ok(())
    }

    async fn adopt(&mut self, sha256: String, content: &dyn Content) -> Result<(), Failure> {
        if !self.0.contains(&sha256) {
            content.adopt_file(sha256.clone()).await?;
            self.0.insert(sha256);
        }
        Ok(())
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::sync::Mutex;
    use std::time::Duration;

    use async_trait::async_trait;
    use futures_util::FutureExt;
    use serde_json::json;

    use super::*;
    use crate::adapters::StoredFile;
    use crate::model::{FailureKind, Payload};
    use crate::secrets::Sealed;

    /// The blob that the fake store cannot adopt. These tests name a blob by the digit that its hash repeats.
    const MISSING: char = 'f';

    #[derive(Default)]
    pub(in crate::adapters::python) struct FakeStore {
        adopted: Mutex<String>,
    }

    impl FakeStore {
        /// Waits until exactly these blobs have been adopted, in this order.
        pub(in crate::adapters::python) async fn wait_for(&self, blobs: &str) {
            let waiting = async {
                while *crate::lock(&self.adopted) != blobs {
                    tokio::task::yield_now().await;
                }
            };
            tokio::time::timeout(Duration::from_secs(10), waiting).await.expect("the blobs are adopted");
        }
    }

    #[async_trait]
    impl Content for FakeStore {
        async fn adopt_file(&self, sha256: String) -> Result<(), Failure> {
            tokio::task::yield_now().await;
            if sha256.starts_with(MISSING) {
                return Err(Failure::new(FailureKind::Internal, "no such blob"));
            }
            crate::lock(&self.adopted).push_str(&sha256[..1]);
            Ok(())
        }

        async fn keep_to_be_repeated(&self, content: Json) -> Result<Payload, Failure> {
            self.keep(content).await
        }

        fn seal(&self, _: &Json) -> Sealed {
            unreachable!()
        }

        async fn keep(&self, _: Json) -> Result<Payload, Failure> {
            unreachable!()
        }

        async fn fetch(&self, _: Payload) -> Result<Json, Failure> {
            unreachable!()
        }

        async fn read_file(&self, _: String) -> Result<Vec<u8>, Failure> {
            unreachable!()
        }

        async fn write_file(&self, _: Vec<u8>) -> StoredFile {
            unreachable!()
        }
    }

    fn hash_of(blob: char) -> String {
        blob.to_string().repeat(64)
    }

    fn output_of(blob: char) -> Output<Json> {
        let envelope = json!({"kind": "binary", "mime": "image/png", "size": 1, "sha256": hash_of(blob), "path": ""});
        Output::new("binary", Json::of(&envelope))
    }

    fn written_to(store: &Arc<FakeStore>, blobs: &str) -> WrittenBlobs {
        let mut written = WrittenBlobs { hashes: VecDeque::new(), content: Some(store.clone()) };
        for blob in blobs.chars() {
            written.push(hash_of(blob));
        }
        written
    }

    /// The blobs that are adopted for a call, in order, or `None` if the call fails.
    async fn adopted_for(written: &str, returned: &str) -> Option<String> {
        let store = Arc::new(FakeStore::default());
        let outputs: Vec<_> = returned.chars().map(output_of).collect();
        let adopted = written_to(&store, written).adopt().await;
        adopted.adopt_returned(&outputs, &*store).await.ok()?;
        Some(crate::lock(&store.adopted).clone())
    }

    #[tokio::test]
    async fn each_blob_that_is_written_or_returned_is_adopted_once() {
        assert_eq!(adopted_for("aba", "bccb").await.as_deref(), Some("abc"));
    }

    #[tokio::test]
    async fn a_name_that_is_no_hash_is_ignored() {
        assert_eq!(adopted_for("/a", "").await.as_deref(), Some("a"));
    }

    #[tokio::test]
    async fn a_blob_that_cannot_be_adopted_fails_only_a_call_that_returns_it() {
        assert_eq!(adopted_for("fa", "a").await.as_deref(), Some("a"));
        assert_eq!(adopted_for("f", "f").await, None);
        assert_eq!(adopted_for("", "f").await, None);
    }

    #[tokio::test]
    async fn an_adoption_that_is_cancelled_is_finished_when_its_worker_is_dropped() {
        let store = Arc::new(FakeStore::default());
        let mut written = written_to(&store, "abc");
        assert!(written.adopt().now_or_never().is_none());
        drop(written);
        store.wait_for("abc").await;
    }

    #[tokio::test]
    async fn the_blobs_of_a_check_wait_for_an_attempt() {
        let store = Arc::new(FakeStore::default());
        let mut written = written_to(&store, "ab");
        let content = written.content.take();
        written.adopt().await;
        written.content = content;
        written.adopt().await;
        store.wait_for("ab").await;
    }
}
