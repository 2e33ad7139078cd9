//! Hands the store the bytes of binary artifacts, which users' code writes into the store's folder itself.
//!
//! Adopting a blob reads it, seals it if it holds a secret, and syncs it. That is slow, so a request adopts each blob
//! once, though the code may both write and return it.

use std::collections::HashSet;

use crate::adapters::Content;
use crate::model::{BinaryEnvelope, Failure, Json, Output};

/// The hashes of the blobs that have been adopted since a request ended.
#[derive(Default)]
pub(super) struct AdoptedBlobs(HashSet<String>);

impl AdoptedBlobs {
    /// Adopts all that the code has written, since a secret must be sealed even in a blob that is never returned.
    pub(super) async fn adopt_written(written: Vec<String>, content: &dyn Content) -> Self {
        let mut adopted = Self::default();
        for sha256 in written {
            let is_hash = sha256.bytes().all(|digit| digit.is_ascii_hexdigit());
            if is_hash {
                // A failure matters only if the blob is returned, and then `adopt_returned` tries again.
                let _ = adopted.adopt(sha256, content).await;
            }
        }
        adopted
    }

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
mod tests {
    use std::sync::Mutex;

    use async_trait::async_trait;
    use serde_json::json;

    use super::*;
    use crate::adapters::StoredFile;
    use crate::model::{FailureKind, Payload};
    use crate::secrets::Sealed;

    /// The blob that the fake store cannot adopt. These tests name a blob by the digit that its hash repeats.
    const MISSING: char = 'f';

    #[derive(Default)]
    struct FakeStore {
        adopted: Mutex<String>,
    }

    #[async_trait]
    impl Content for FakeStore {
        async fn adopt_file(&self, sha256: String) -> Result<(), Failure> {
            if sha256.starts_with(MISSING) {
                return Err(Failure::new(FailureKind::Internal, "no such blob"));
            }
            crate::lock(&self.adopted).push_str(&sha256[..1]);
            Ok(())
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

    /// The blobs that are adopted for a call, in order, or `None` if the call fails.
    async fn adopted_for(written: &str, returned: &str) -> Option<String> {
        let store = FakeStore::default();
        let outputs: Vec<_> = returned.chars().map(output_of).collect();
        let adopted = AdoptedBlobs::adopt_written(written.chars().map(hash_of).collect(), &store).await;
        adopted.adopt_returned(&outputs, &store).await.ok()?;
        store.adopted.into_inner().ok()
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
}
