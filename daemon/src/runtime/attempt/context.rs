//! What all the attempts of a run share, and the way back from stored data to the data itself.

use std::sync::Arc;

use super::shared_parts::SharedParts;
use crate::adapters::{RunFiles, TrustedFiles};
use crate::blocking::blocking;
use crate::model::{Answer, Failure, FailureKind, Json, Output, Payload, StoredFailure, StoredOutput, Subject};
use crate::runtime::live_run::LiveRun;
use crate::runtime::scope::Scope;
use crate::runtime::shared::Shared;
use crate::runtime::spec::Launch;
use crate::secrets::{Sealed, SealedText, Secrets, Unopened};
use crate::store::{Lease, StoreError, StoredFile};

pub(in crate::runtime) struct RunContext {
    pub(in crate::runtime) shared: Arc<Shared>,
    pub(in crate::runtime) run: LiveRun,
    pub(in crate::runtime) scope: Scope,
    pub(in crate::runtime) launcher: Arc<dyn Launch>,
    /// For all the content that the run's attempts keep.
    pub(in crate::runtime) lease: Lease,
    pub(in crate::runtime) parts: SharedParts,
}

impl RunContext {
    pub(super) fn secrets(&self) -> &Arc<Secrets> {
        &self.scope.resources.secrets
    }

    pub(in crate::runtime) fn hide(&self, failure: &Failure) -> StoredFailure {
        failure.hidden(self.secrets())
    }

    pub(super) fn seal(&self, content: &Json) -> Sealed {
        self.secrets().seal(content, self.shared.store.key())
    }

    /// Reads content, and leaves its secrets sealed.
    pub(super) async fn load(&self, payload: Payload) -> Result<Sealed, Failure> {
        let contents = self.shared.store.contents();
        if let Some(sealed) = contents.at_hand(&payload) {
            return Ok(sealed);
        }
        let contents = contents.clone();
        Ok(blocking(move || contents.fetch_and_remember(&payload)).await?)
    }

    pub(super) fn open(&self, sealed: &Sealed) -> Result<Json, Failure> {
        Ok(self.secrets().open(sealed, self.shared.store.key(), &|unopened| self.scope.secret_named(unopened))?)
    }

    pub(super) fn open_answer(&self, answer: &Answer<SealedText>) -> Result<Answer, Failure> {
        let by_name = |unopened: &Unopened| self.scope.secret_named(unopened);
        let open = |text| self.secrets().open_text(text, self.shared.store.key(), &by_name);
        Ok(match answer {
            Answer::Text(text) => Answer::Text(open(text)?),
            Answer::Decision { approved, feedback } => {
                Answer::Decision { approved: *approved, feedback: feedback.as_ref().map(open).transpose()? }
            }
        })
    }

    /// Reads content, with its secrets opened.
    pub(super) async fn fetch(&self, payload: Payload) -> Result<Json, Failure> {
        self.open(&self.load(payload).await?)
    }

    pub(super) async fn fetch_output(&self, output: StoredOutput) -> Result<Output<Json>, Failure> {
        let Output { kind, content, partial, metadata } = output;
        let metadata = metadata.map(|sealed| self.open(&sealed)).transpose()?;
        Ok(Output { kind, content: self.fetch(content).await?, partial, metadata })
    }

    pub(in crate::runtime) async fn fetch_all(
        &self,
        subjects: Vec<Subject<Payload>>,
    ) -> Result<Vec<Subject<Json>>, Failure> {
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

    /// The bytes of a binary artifact, with its secrets opened. This blocks.
    pub(super) fn read_file(&self, sha256: &str) -> Result<Vec<u8>, Failure> {
        match self.shared.store.blobs().file(sha256)? {
            StoredFile::Plain(bytes) => Ok(bytes),
            StoredFile::Sealed(sealed) => Ok(self.secrets().open_file(&sealed, self.shared.store.key())?),
        }
    }
}

impl RunFiles for RunContext {
    fn trusted(&self) -> TrustedFiles {
        let mut paths = self.run.parent_node().map(|parent| parent.trusted_files()).unwrap_or_default();
        paths.extend(self.run.info().workflow_path.clone());
        if let Some(frozen) = &self.scope.options.frozen {
            paths.extend(frozen.lockfile.clone());
        }
        paths.extend(self.scope.own_files());
        TrustedFiles { paths, has_python_nodes: self.scope.workflow.has_python() }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::new(FailureKind::Internal, error.to_string())
    }
}

impl From<Unopened> for Failure {
    fn from(unopened: Unopened) -> Self {
        let message = format!("its input cannot be read: {unopened}, or replay from the node that gave it");
        Self::new(FailureKind::Config, message)
    }
}
