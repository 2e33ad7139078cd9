//! The machine that an attempt runs on, as its adapter sees it. The runtime implements these traits.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OwnedSemaphorePermit;

use super::resources::Resources;
use crate::model::{Failure, Json, Note, Payload};
use crate::providers::OpenCall;
use crate::secrets::{Hidden, Sealed};

#[derive(Clone)]
pub(crate) struct Host {
    pub(crate) resources: Arc<Resources>,
    pub(crate) reporter: Arc<dyn Reporter>,
    pub(crate) content: Arc<dyn Content>,
    pub(crate) budget: Arc<dyn BudgetGuard>,
    pub(crate) files: Arc<dyn RunFiles>,
    pub(crate) threads: Arc<dyn Threads>,
}

/// Takes what an attempt has to tell while it works.
#[async_trait]
pub(crate) trait Reporter: Send + Sync {
    /// The note is stored with the run's next commit.
    fn note(&self, note: Note);

    /// Returns once the note is on disk.
    async fn commit(&self, note: Note);

    /// Tells the run's reader of something that may have spoiled its result.
    fn warn(&self, warning: &str);

    /// Shows streamed text to whoever is watching. This counts as progress.
    fn token(&self, text: &str);

    /// Resets the heartbeat.
    fn progress(&self);

    /// A request is on its way to a model. If the run ends before the reply, the call is counted all the same.
    fn opened(&self, call: &Arc<OpenCall>);
}

/// Stored content. Secrets are sealed on their way in, and opened on their way out.
#[async_trait]
pub(crate) trait Content: Send + Sync {
    /// For small content that goes straight into a note or a question.
    fn seal(&self, content: &Json) -> Sealed;

    /// Stores content of any size, so that a note or a question can name it.
    async fn keep(&self, content: Json) -> Result<Payload, Failure>;

    /// The same for content that a later request to a model will repeat, and can then share.
    async fn keep_to_be_repeated(&self, content: Json) -> Result<Payload, Failure>;

    async fn fetch(&self, payload: Payload) -> Result<Json, Failure>;

    /// The bytes of a binary artifact.
    async fn read_file(&self, sha256: String) -> Result<Vec<u8>, Failure>;

    async fn write_file(&self, bytes: Vec<u8>) -> StoredFile;

    /// Makes durable the bytes of a binary artifact that users' code has written itself.
    async fn adopt_file(&self, sha256: String) -> Result<(), Failure>;
}

pub(crate) struct StoredFile {
    pub(crate) sha256: String,
    pub(crate) path: PathBuf,
}

/// Says whether an attempt may make another call.
#[async_trait]
pub(crate) trait BudgetGuard: Send + Sync {
    /// Fails if a budget that stops is spent: the node's, the run's, or one of the runs above it.
    fn may_spend(&self) -> Result<(), Failure>;

    /// Waits for room under the provider's cap, giving up any slot at another provider.
    async fn wait_for_slot(&self, provider: &str);

    /// Whether a budget that stops covers the attempt.
    fn is_under_budget(&self) -> bool;

    /// Waits for room for one of a program's calls, of which it may make many at once.
    async fn wait_for_call_slot(&self, provider: &str) -> CallSlot;
}

/// A place under each cap on a provider, until it is dropped.
pub(crate) struct CallSlot {
    pub(crate) _permits: Vec<OwnedSemaphorePermit>,
}

/// The conversations that outlast runs. An attempt opens one at most, and has it to itself until it ends.
#[async_trait]
pub(crate) trait Threads: Send + Sync {
    /// Waits until no other attempt has the thread.
    async fn open(&self, name: &str) -> Result<OpenedThread, Failure>;

    /// Keeps the state that the node starts from, for its replays.
    async fn note_start(&self, state: &Payload) -> Result<(), Failure>;

    /// Keeps what the thread has come to, until the node's output has passed its checks.
    fn hold_end(&self, end: ThreadEnd);

    fn end(&self) -> Option<ThreadEnd>;

    /// Returns once the state is on disk.
    async fn save(&self, state: &Payload) -> Result<(), Failure>;
}

pub(crate) struct OpenedThread {
    /// `None` if Binex holds none.
    pub(crate) state: Option<Payload>,
    /// Whether the run has a copy of its own, and leaves the thread as it is.
    pub(crate) is_branch: bool,
}

#[derive(Clone)]
pub(crate) enum ThreadEnd {
    /// The whole state, for Binex to hold.
    State(Payload),
    /// What is to be added to the graph's own checkpointer.
    Additions(Json),
}

/// Knows what a run is made of, so that its tools can be kept from rewriting that.
pub(crate) trait RunFiles: Send + Sync {
    /// This blocks.
    fn trusted(&self) -> TrustedFiles;
}

pub(crate) struct TrustedFiles {
    /// The workflows, prompts and modules of the run, and of the runs above it.
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) has_python_nodes: bool,
}

impl Host {
    pub(crate) fn hide(&self, text: &str) -> Hidden {
        self.resources.secrets.hide(text)
    }

    /// Adds a line to the node's log that watchers are shown too.
    pub(crate) fn notice(&self, text: &str) {
        self.reporter.note(Note::Notice(self.hide(text)));
    }
}
