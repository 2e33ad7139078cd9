//! Stored data on its way back to a run's nodes and conditions, with its secrets opened.

use std::sync::Arc;

use super::Runtime;
use crate::adapters::Scope;
use crate::model::{Answer, Failure, FailureKind, Json, Payload, Subject};
use crate::secrets::{Sealed, SealedText, Unopened};
use crate::store::{StoreError, StoredFile};

#[derive(Clone, Copy)]
pub(super) struct Vault<'a> {
    pub(super) runtime: &'a Arc<Runtime>,
    pub(super) scope: &'a Scope,
}

impl Vault<'_> {
    pub(super) async fn load(self, payload: Payload) -> Result<Sealed, Failure> {
        match payload {
            Payload::Inline(sealed) => Ok(sealed),
            blob => Ok(self.runtime.blocking(move |runtime| runtime.store.blobs().fetch(&blob)).await?),
        }
    }

    pub(super) fn open(self, sealed: &Sealed) -> Result<Json, Failure> {
        let by_name = |unopened: &Unopened| self.scope.secret_named(unopened);
        Ok(self.scope.secrets.open(sealed, self.runtime.store.key(), &by_name)?)
    }

    pub(super) fn open_answer(self, answer: &Answer<SealedText>) -> Result<Answer, Failure> {
        let by_name = |unopened: &Unopened| self.scope.secret_named(unopened);
        let open = |text| self.scope.secrets.open_text(text, self.runtime.store.key(), &by_name);
        Ok(match answer {
            Answer::Text(text) => Answer::Text(open(text)?),
            Answer::Decision { approved, feedback } => {
                Answer::Decision { approved: *approved, feedback: feedback.as_ref().map(open).transpose()? }
            }
        })
    }

    pub(super) async fn fetch(self, payload: Payload) -> Result<Json, Failure> {
        self.open(&self.load(payload).await?)
    }

    pub(super) async fn fetch_all(self, subjects: Vec<Subject<Payload>>) -> Result<Vec<Subject<Json>>, Failure> {
        let mut contents = Vec::new();
        for subject in subjects {
            let json = match subject.content() {
                Some(payload) => self.fetch(payload.clone()).await?,
                None => Json::null(),
            };
            contents.push(subject.map(|_| json));
        }
        Ok(contents)
    }

    /// The bytes of a binary artifact.
    pub(super) async fn read_file(self, sha256: String) -> Result<Vec<u8>, Failure> {
        match self.runtime.blocking(move |runtime| runtime.store.blobs().file(&sha256)).await? {
            StoredFile::Plain(bytes) => Ok(bytes),
            StoredFile::Sealed(sealed) => Ok(self.scope.secrets.open_file(&sealed, self.runtime.store.key())?),
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::new(FailureKind::Internal, error.to_string())
    }
}

impl From<Unopened> for Failure {
    fn from(unopened: Unopened) -> Self {
        Self::new(
            FailureKind::Config,
            format!("its input cannot be read: {unopened}, or replay from the node that gave it"),
        )
    }
}
