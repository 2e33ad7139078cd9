//! Seals and stores what an attempt produces.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::context::RunContext;
use super::reporter::AttemptReporter;
use crate::adapters::{Content, Reporter, StoredFile};
use crate::blocking::blocking;
use crate::http::too_large;
use crate::model::{BinaryEnvelope, Failure, Json, Note, Output, Payload, Provider, StoredOutput};
use crate::secrets::{Sealed, Secrets, SpanKind, span_for_marker};
use crate::store::{Lease, StoreError};

const WRITE_RETRY: Duration = Duration::from_millis(250);
/// Content up to this size is sealed and hashed in less time than a change of thread takes.
const MAX_BYTES_IN_PLACE: usize = 64 << 10;

pub(super) struct AttemptContent {
    pub(super) context: Arc<RunContext>,
    pub(super) reporter: Arc<AttemptReporter>,
    pub(super) max_bytes: usize,
    /// Whether the content is a baseline's, which has markers where its secrets were.
    pub(super) is_from_baseline: bool,
}

impl AttemptContent {
    pub(super) async fn keep_outputs(&self, outputs: Vec<Output<Json>>) -> Result<Vec<StoredOutput>, Failure> {
        let mut stored = Vec::with_capacity(outputs.len());
        for Output { kind, content, partial, metadata } in outputs {
            stored.push(Output {
                kind: self.context.secrets().hide(&kind).into(),
                content: self.keep(content).await?,
                partial,
                metadata: metadata.map(|json| self.seal(&json)),
            });
        }
        Ok(stored)
    }

    /// Reads outputs that were stored earlier, perhaps by another run, and makes their files this run's own.
    pub(super) async fn adopt_outputs(&self, stored: Vec<StoredOutput>) -> Result<Vec<Output<Json>>, Failure> {
        let mut outputs = Vec::new();
        for output in stored {
            let output = self.context.fetch_output(output).await?;
            if let Some(file) = BinaryEnvelope::of(&output.content) {
                self.adopt_file(file.sha256).await?;
            }
            outputs.push(output);
        }
        Ok(outputs)
    }

    async fn keep_with(
        &self,
        content: Json,
        keep: fn(&Lease, Sealed) -> Result<Payload, StoreError>,
    ) -> Result<Payload, Failure> {
        if content.raw().len() > self.max_bytes {
            return Err(too_large(self.max_bytes));
        }
        let _storing = self.reporter.clock.stop();
        let is_from_baseline = self.is_from_baseline;
        let is_short = content.raw().len() <= MAX_BYTES_IN_PLACE;
        let write =
            move |context: &RunContext| keep(&context.lease, sealed_to_keep(context, &content, is_from_baseline));
        if is_short && let Ok(payload) = write(&self.context) {
            return Ok(payload);
        }
        Ok(self.write_until_stored(write).await)
    }

    /// What is written has been paid for, or typed by a person. So it waits in memory until there is disk or a descriptor.
    async fn write_until_stored<T: Send + 'static>(
        &self,
        write: impl Fn(&RunContext) -> Result<T, StoreError> + Send + Sync + 'static,
    ) -> T {
        let _storing = self.reporter.clock.stop();
        let write = Arc::new(write);
        let mut has_reported = false;
        loop {
            let write = write.clone();
            let context = self.context.clone();
            match blocking(move || write(&context)).await {
                Ok(written) => return written,
                Err(_) if has_reported => tokio::time::sleep(WRITE_RETRY).await,
                Err(error) => {
                    has_reported = true;
                    tracing::error!("{} waits to store an output: {error}", self.context.run.info().id);
                    let notice = format!("{error}; its output is stored as soon as that is mended");
                    self.reporter.note(Note::Notice(self.context.secrets().hide(&notice)));
                }
            }
        }
    }
}

#[async_trait]
impl Content for AttemptContent {
    fn seal(&self, content: &Json) -> Sealed {
        self.context.seal(content)
    }

    async fn keep(&self, content: Json) -> Result<Payload, Failure> {
        self.keep_with(content, Lease::keep).await
    }

    async fn keep_to_be_repeated(&self, content: Json) -> Result<Payload, Failure> {
        self.keep_with(content, Lease::keep_to_be_repeated).await
    }

    async fn fetch(&self, payload: Payload) -> Result<Json, Failure> {
        self.context.fetch(payload).await
    }

    async fn read_file(&self, sha256: String) -> Result<Vec<u8>, Failure> {
        let context = self.context.clone();
        blocking(move || context.read_file(&sha256)).await
    }

    async fn write_file(&self, bytes: Vec<u8>) -> StoredFile {
        let write = move |context: &RunContext| {
            let store = &context.shared.store;
            store.blobs().put_file(&bytes, |bytes| context.secrets().seal_file(bytes, store.key()))
        };
        let sha256 = self.write_until_stored(write).await;
        StoredFile { path: self.context.shared.store.blobs().path_of(&sha256), sha256 }
    }

    async fn adopt_file(&self, sha256: String) -> Result<(), Failure> {
        let _storing = self.reporter.clock.stop();
        let context = self.context.clone();
        let adopt = move || {
            let store = &context.shared.store;
            store.blobs().adopt(&sha256, |bytes| context.secrets().seal_file(bytes, store.key()))
        };
        Ok(blocking(adopt).await?)
    }
}

/// A baseline's markers are stored as secrets that are known by name, so that a node which receives one never gets the
/// marker: it gets the value, or fails.
fn sealed_to_keep(context: &RunContext, content: &Json, is_from_baseline: bool) -> Sealed {
    let sealed = context.seal(content);
    if is_from_baseline { sealed.with_markers_as_spans(span_in_baseline) } else { sealed }
}

fn span_in_baseline(label: &str) -> Option<SpanKind> {
    let span = span_for_marker(label, Provider::is_variable);
    if span.is_none() && Secrets::is_shape(label) { Some(SpanKind::Lost) } else { span }
}
