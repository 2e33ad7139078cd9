//! One worker. It serves one node at a time, so that ending it harms no other.
//!
//! The daemon sends a request, and then reads frames until one says that the code has returned or raised. The frames
//! before that one report costs, source files and blobs. Meanwhile the daemon passes on what the process prints, and
//! watches for the process's end and for a spent budget.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::time::Instant;

use super::blobs::{AdoptedBlobs, WrittenBlobs};
use super::frames::{Envelope, Frame, Outcome, Request, Target};
use super::inbox::Inbox;
use super::process::{Process, Spawned};
use super::registry::Plugin;
use crate::adapters::printed::PrintedOutput;
use crate::adapters::recorder::{Session, Token};
use crate::config::Config;
use crate::model::{Cost, CostSource, Failure, FailureKind, Json};
use crate::providers::{Tokens, cost_of_reported};
use crate::python_site::{Site, Sources};

const OUTPUT_CHUNK_BYTES: usize = 16 << 10;
/// This many chunks are more than a pipe holds. There is a limit because a background process may print for ever.
const MAX_CHUNKS_TO_DRAIN: usize = 80;
/// How long to wait for the last frames of a process that has ended.
const LAST_FRAMES_TIMEOUT: Duration = Duration::from_millis(100);
/// How long to wait for a process to end, once its channel has closed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// How long code that has overspent a budget gets to return what it has paid for, before its next call can cost much.
const OVERSPENDING_GRACE: Duration = Duration::from_millis(250);

pub(super) struct Worker {
    /// The `Site::identity` that the process was started with.
    pub(super) identity: blake3::Hash,
    pub(super) loaded: HashSet<Target>,
    /// `None` until the worker has been asked for them.
    pub(super) plugins: Option<Vec<Plugin>>,
    /// The `Site::run` whose calls may have left state in the process.
    pub(super) used_by_run: Option<u64>,
    /// The targets that this run has called.
    pub(super) called: HashSet<Target>,
    /// Whether the process has ever forgotten users' modules. Some modules cannot be imported again after that.
    pub(super) was_reset: bool,
    /// That of the attempt which it is serving.
    pub(super) session: Option<Arc<Session>>,
    token: Token,
    process: Process,
    channel: UnixStream,
    inbox: Inbox,
    output: pipe::Receiver,
    printed: PrintedOutput,
    sources: Sources,
    /// The `Site::revision` for which `sources` were last checked.
    checked_revision: u64,
    has_been_attached: bool,
    max_artifact_bytes: usize,
    request_sent_at: SystemTime,
    overspending: Option<Overspending>,
    written_blobs: WrittenBlobs,
    adopted_blobs: AdoptedBlobs,
}

/// The code has spent a budget, and is stopped unless it returns soon.
struct Overspending {
    failure: Failure,
    stop_at: Instant,
}

impl Worker {
    pub(super) fn start(site: &Site, token: Token, blobs: &Path) -> Result<Self, Failure> {
        let Spawned { process, channel, output } = Process::spawn(site, &token, blobs).map_err(|cause| {
            Failure::new(FailureKind::Config, format!("cannot start {}: {cause}", site.interpreter.display()))
        })?;
        Ok(Self {
            identity: site.identity,
            loaded: HashSet::new(),
            plugins: None,
            used_by_run: None,
            called: HashSet::new(),
            was_reset: false,
            session: None,
            token,
            process,
            channel,
            inbox: Inbox::default(),
            output,
            printed: PrintedOutput::new(None),
            sources: Sources::default(),
            checked_revision: site.revision(),
            has_been_attached: false,
            max_artifact_bytes: 0,
            request_sent_at: SystemTime::now(),
            overspending: None,
            written_blobs: WrittenBlobs::default(),
            adopted_blobs: AdoptedBlobs::default(),
        })
    }

    /// Whether the process still lives, and has the code that is on disk.
    pub(super) fn is_fit_for(&mut self, site: &Site) -> bool {
        let revision = site.revision();
        let is_already_checked = self.checked_revision == revision;
        self.checked_revision = revision;
        self.process.is_alive() && (is_already_checked || self.sources.are_current())
    }

    /// Sends all that the code prints, spends and writes from here on to an attempt's session. A check has none.
    pub(super) fn attach(&mut self, session: Option<&Arc<Session>>) {
        self.token.bind(session);
        self.session = session.cloned();
        let host = session.map(|session| session.host.clone());
        // What a worker printed while it was idle belongs to no attempt. What a new one has printed does.
        if self.has_been_attached {
            self.drain_output();
        }
        self.has_been_attached = true;
        self.max_artifact_bytes = match &host {
            Some(host) => host.resources.config.limits.artifact_bytes,
            None => Config::default().limits.artifact_bytes,
        };
        self.written_blobs.content = host.as_ref().map(|host| host.content.clone());
        self.printed = PrintedOutput::new(host);
    }

    /// Lets go of the host and of spare memory, before the worker goes idle.
    pub(super) fn detach(&mut self) {
        self.token.bind(None);
        self.session = None;
        self.printed = PrintedOutput::new(None);
        self.written_blobs.content = None;
        self.inbox.shrink();
    }

    /// Records that users' code is about to be called, and so may leave state behind.
    pub(super) fn note_call(&mut self, site: &Site, target: &Target) {
        self.used_by_run = Some(site.run);
        self.called.insert(target.clone());
    }

    pub(super) fn note_reset(&mut self) {
        self.used_by_run = None;
        self.was_reset = true;
        self.loaded.clear();
        self.called.clear();
    }

    /// Sends a request, and waits for its outcome. After an error the worker cannot be used again.
    pub(super) async fn ask(&mut self, request: &Request<'_>) -> Result<Outcome, Failure> {
        self.request_sent_at = SystemTime::now();
        self.overspending = None;
        let is_recorded = self.session.as_ref().is_some_and(|session| session.records_calls);
        let line = [Json::of(&Envelope { request, is_recorded }).raw(), "\n"].concat();
        // If this fails the process has gone, and reading tells why.
        let _ = self.channel.write_all(line.as_bytes()).await;
        let outcome = self.wait_for_outcome().await;
        self.adopted_blobs = self.written_blobs.adopt().await;
        outcome
    }

    /// The blobs that were written during the latest request, and have been adopted.
    pub(super) fn take_adopted_blobs(&mut self) -> AdoptedBlobs {
        std::mem::take(&mut self.adopted_blobs)
    }

    /// Gives the request in progress a moment to clean up, and then ends the process and its children.
    pub(super) async fn stop(mut self, grace: Duration) {
        self.process.ask_to_stop();
        let outcome = tokio::time::timeout(grace, self.wait_for_outcome()).await;
        self.kill();
        self.drain_output();
        self.written_blobs.adopt().await;
        // The traceback shows where the code was when it was stopped.
        if let Ok(Ok(Outcome::Raised(raised))) = outcome {
            self.printed.push(raised.traceback.as_bytes());
        }
        self.printed.flush();
    }

    /// Kills the process, and notes the blobs that it has announced in frames that were still unread.
    fn kill(&mut self) {
        self.process.kill();
        let mut chunk = [0; OUTPUT_CHUNK_BYTES];
        for _ in 0..MAX_CHUNKS_TO_DRAIN {
            let Ok(count @ 1..) = rustix::io::read(&self.channel, &mut chunk) else { break };
            self.inbox.buffer_to_fill().extend_from_slice(&chunk[..count]);
        }
        while let Ok(Some(frame)) = self.inbox.next_frame(self.max_artifact_bytes) {
            if let Frame::Blob(sha256) = frame {
                self.written_blobs.push(sha256);
            }
        }
    }

    /// This is safe to cancel, and to call again.
    async fn wait_for_outcome(&mut self) -> Result<Outcome, Failure> {
        let mut chunk = Vec::new();
        let mut output_is_open = true;
        let mut has_ended = false;
        loop {
            if let Some(outcome) = self.handle_frames()? {
                self.drain_output();
                self.printed.flush();
                return Ok(outcome);
            }
            if let Some(overspending) = self.overspending.take_if(|it| it.stop_at <= Instant::now()) {
                return Err(overspending.failure);
            }
            let stop_at = self.overspending.as_ref().map(|overspending| overspending.stop_at);
            let give_up_at = if has_ended { Some(Instant::now() + LAST_FRAMES_TIMEOUT) } else { None };
            chunk.clear();
            chunk.reserve(OUTPUT_CHUNK_BYTES);
            tokio::select! {
                read = self.channel.read_buf(self.inbox.buffer_to_fill()) => {
                    let channel_is_open = matches!(read, Ok(1..));
                    if !channel_is_open {
                        break;
                    }
                }
                read = self.output.read_buf(&mut chunk), if output_is_open => {
                    output_is_open = matches!(read, Ok(1..));
                    self.printed.push(&chunk);
                }
                // The next pass of the loop returns the failure.
                () = sleep_until_or_forever(stop_at) => {}
                failure = overruled_or_never(self.session.as_deref()) => return Err(failure),
                _ = self.process.wait(), if !has_ended => has_ended = true,
                () = sleep_until_or_forever(give_up_at) => break,
            }
        }
        Err(self.crash_failure().await)
    }

    /// Ends a process that can no longer reply, and says what became of it.
    async fn crash_failure(&mut self) -> Failure {
        // The channel closes a moment before the process ends, unless users' code closed it.
        let how_it_ended = match tokio::time::timeout(EXIT_TIMEOUT, self.process.wait()).await {
            Ok(how_it_ended) => how_it_ended,
            Err(_) => "closed its channel to binexd".to_owned(),
        };
        self.process.kill();
        self.drain_output();
        self.printed.flush();
        let message = format!("the Python process {how_it_ended}\n{}", self.printed.tail());
        Failure::new(FailureKind::Crashed, message.trim_end())
    }

    /// Handles the frames that have come. Returns the request's outcome, if that is among them.
    fn handle_frames(&mut self) -> Result<Option<Outcome>, Failure> {
        while let Some(frame) = self.inbox.next_frame(self.max_artifact_bytes)? {
            match frame {
                Frame::Returned(value) => return Ok(Some(Outcome::Returned(value))),
                Frame::Raised(raised) => return Ok(Some(Outcome::Raised(raised))),
                Frame::Sources(paths) => self.sources.add(paths, self.request_sent_at),
                Frame::Blob(sha256) => self.written_blobs.push(sha256),
                Frame::Cost(declared) => self.charge(|session| session.count_declared(declared.into())),
                Frame::Usage { model, tokens } => self.charge(|session| {
                    session.host.reporter.progress();
                    session.count_reported(cost_of_usage(model, &tokens, &session.host.resources.config))
                }),
            }
        }
        Ok(None)
    }

    /// `count` says whether it has counted a cost. If that spends a budget, the code gets a moment to return, which a
    /// further cost cuts short.
    fn charge(&mut self, count: impl FnOnce(&Session) -> bool) {
        if let Some(session) = &self.session
            && count(session)
            && let Err(failure) = session.host.budget.may_spend()
        {
            let grace = if self.overspending.is_some() { Duration::ZERO } else { OVERSPENDING_GRACE };
            self.overspending = Some(Overspending { failure, stop_at: Instant::now() + grace });
        }
    }

    /// Reads what is in the pipe, without waiting. A worker prints before it replies, so that is all of a node's
    /// output.
    fn drain_output(&mut self) {
        let mut chunk = [0; OUTPUT_CHUNK_BYTES];
        for _ in 0..MAX_CHUNKS_TO_DRAIN {
            let Ok(count @ 1..) = rustix::io::read(&self.output, &mut chunk) else { break };
            self.printed.push(&chunk[..count]);
        }
    }
}

impl Drop for Worker {
    /// Dropping `written_blobs` has them adopted, so the process is killed first and its last frames are read.
    fn drop(&mut self) {
        self.kill();
    }
}

fn cost_of_usage(model: Option<String>, tokens: &Json, config: &Config) -> Cost {
    match serde_json::from_str::<Tokens>(tokens.raw()) {
        Ok(tokens) => cost_of_reported(model, tokens, config),
        Err(_) => Cost { source: CostSource::LlmTokensUnavailable, model, ..Cost::default() },
    }
}

async fn overruled_or_never(session: Option<&Session>) -> Failure {
    match session {
        Some(session) => session.overruled().await,
        None => std::future::pending().await,
    }
}

async fn sleep_until_or_forever(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapters::python::blobs::tests::FakeStore;
    use crate::adapters::recorder::Recorder;
    use crate::http::Clients;
    use crate::project::{Environment, Project};
    use crate::providers::ModelClient;

    #[tokio::test]
    async fn a_worker_that_is_dropped_has_its_blobs_adopted_though_their_frames_are_unread() {
        let project = tempfile::tempdir().unwrap();
        let script = project.path().join("worker.sh");
        std::fs::write(&script, r#"echo '{"blob": "a"}' >&0; read request"#).unwrap();
        let env = Environment([("BINEX_PYTHON".into(), "/bin/sh".into())].into());
        let site = Site::of(&Project::around(project.path()), &env).unwrap();
        let store = Arc::new(FakeStore::default());

        let recorder =
            Recorder::new(Clients::default(), Arc::new(ModelClient::new(Clients::default())), project.path());
        let mut token = recorder.new_token().unwrap();
        token.sdk = script;
        let mut worker = Worker::start(&site, token, project.path()).unwrap();
        worker.written_blobs.content = Some(store.clone());
        worker.channel.readable().await.unwrap();
        drop(worker);
        store.wait_for("a").await;
    }
}
