//! One worker. It serves one node at a time, so that ending it harms no other.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::time::Instant;

use super::frames::{Frame, Raised, Request, Target};
use super::output::Printed;
use super::process::Process;
use super::registry::Plugin;
use crate::adapters::Host;
use crate::http::too_large;
use crate::model::{Cost, CostSource, Failure, FailureKind, Json, Note};
use crate::providers::{Tokens, cost_of_reported};
use crate::python_site::{Site, Sources};

const CHUNK: usize = 16 << 10;
/// More than a pipe holds. A background process may go on printing for ever.
const MAX_CHUNKS_AT_END: usize = 80;
/// For the last frames of a process that has ended.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// How long code that has overspent a budget gets to return what it has paid for, before its next call can cost much.
const TO_RETURN: Duration = Duration::from_millis(250);

pub(super) struct Worker {
    pub(super) identity: blake3::Hash,
    pub(super) loaded: HashSet<Target>,
    pub(super) plugins: Option<Vec<Plugin>>,
    /// The `Site::run` whose calls may have left state in it, and what they called.
    pub(super) used_by: Option<u64>,
    pub(super) called: HashSet<Target>,
    /// Whether it has dropped users' modules, which some cannot be imported after.
    pub(super) was_reset: bool,
    process: Process,
    channel: UnixStream,
    inbox: Vec<u8>,
    /// How much of the inbox is known to hold no line break.
    searched: usize,
    output: pipe::Receiver,
    printed: Printed,
    sources: Sources,
    /// The `Site::revision` for which its sources were last found current.
    checked_for: u64,
    request_sent: SystemTime,
    max_frame: usize,
    /// Why the code may spend no more, and when it is stopped.
    overspent: Option<(Failure, Instant)>,
    /// The hashes of the blobs that the code has written.
    written_blobs: Vec<String>,
}

/// What a request came to, if the worker lived through it.
pub(super) type Outcome = Result<Json, Raised>;

impl Worker {
    pub(super) fn start(site: &Site, sdk: &Path, blobs: &Path) -> Result<Self, Failure> {
        let (process, channel, output) = Process::spawn(site, sdk, blobs).map_err(|cause| {
            Failure::new(FailureKind::Config, format!("cannot start {}: {cause}", site.interpreter.display()))
        })?;
        Ok(Self {
            identity: site.identity,
            loaded: HashSet::new(),
            plugins: None,
            used_by: None,
            called: HashSet::new(),
            was_reset: false,
            process,
            channel,
            inbox: Vec::new(),
            searched: 0,
            output,
            printed: Printed::new(None),
            sources: Sources::default(),
            checked_for: site.revision(),
            request_sent: SystemTime::now(),
            max_frame: 0,
            overspent: None,
            written_blobs: Vec::new(),
        })
    }

    /// Whether it still lives, and has the code that is on disk.
    pub(super) fn is_fit_for(&mut self, site: &Site) -> bool {
        let revision = site.revision();
        let is_checked = std::mem::replace(&mut self.checked_for, revision) == revision;
        self.process.is_alive() && (is_checked || self.sources.are_current())
    }

    /// What it prints from now on is this node's. What it printed while idle is no one's.
    pub(super) fn serve(&mut self, audience: Option<Host>) {
        if self.max_frame > 0 {
            self.drain_output();
        }
        let limits = audience.as_ref().map_or(crate::config::Config::default().limits, |it| it.resources.config.limits);
        self.max_frame = limits.artifact_bytes;
        self.printed = Printed::new(audience);
    }

    pub(super) fn audience(&self) -> Option<Host> {
        self.printed.audience.clone()
    }

    /// To be called before users' code is.
    pub(super) fn note_call(&mut self, site: &Site, target: &Target) {
        self.used_by = Some(site.run);
        self.called.insert(target.clone());
    }

    pub(super) fn note_reset(&mut self) {
        (self.used_by, self.was_reset) = (None, true);
        self.loaded.clear();
        self.called.clear();
    }

    pub(super) fn rest(&mut self) {
        self.printed = Printed::new(None);
        self.inbox.shrink_to(CHUNK);
    }

    pub(super) async fn ask(&mut self, request: &Request<'_>) -> Result<Outcome, Failure> {
        (self.request_sent, self.overspent) = (SystemTime::now(), None);
        let line = [Json::of(request).raw(), "\n"].concat();
        // If this fails the process has gone, and reading tells why.
        let _ = self.channel.write_all(line.as_bytes()).await;
        let outcome = self.outcome().await;
        self.hand_over_blobs().await;
        outcome
    }

    /// Seals the blobs that hold a secret, whether or not the code has returned them.
    async fn hand_over_blobs(&mut self) {
        let is_hash = |text: &String| text.bytes().all(|digit| digit.is_ascii_hexdigit());
        for sha256 in std::mem::take(&mut self.written_blobs).into_iter().filter(is_hash) {
            if let Some(host) = &self.printed.audience {
                // One that is needed and cannot be read fails the node that reads it.
                let _ = host.content.adopt_file(sha256).await;
            }
        }
    }

    /// Gives the request in progress a moment to clean up, and then ends the process and its children.
    pub(super) async fn stop(mut self, grace: Duration) {
        self.process.ask_to_stop();
        let outcome = tokio::time::timeout(grace, self.outcome()).await;
        self.process.kill();
        self.drain_output();
        self.hand_over_blobs().await;
        if let Ok(Ok(Err(raised))) = outcome {
            self.printed.push(raised.traceback.as_bytes());
        }
        self.printed.finish();
    }

    /// Safe to cancel, and to call again.
    async fn outcome(&mut self) -> Result<Outcome, Failure> {
        let (mut chunk, mut output_is_open) = (Vec::new(), true);
        let mut has_ended = false;
        loop {
            if let Some(outcome) = self.read_frames()? {
                self.drain_output();
                self.printed.finish();
                return Ok(outcome);
            }
            let stop_at = self.overspent.as_ref().map(|&(_, at)| at);
            if let Some((failure, _)) = self.overspent.take_if(|(_, at)| *at <= Instant::now()) {
                return Err(failure);
            }
            self.inbox.reserve(CHUNK);
            chunk.clear();
            chunk.reserve(CHUNK);
            tokio::select! {
                read = self.channel.read_buf(&mut self.inbox) => if !matches!(read, Ok(1..)) { break },
                read = self.output.read_buf(&mut chunk), if output_is_open => {
                    output_is_open = matches!(read, Ok(1..));
                    self.printed.push(&chunk);
                }
                () = async { tokio::time::sleep_until(stop_at.unwrap_or_else(Instant::now)).await }, if stop_at.is_some() => {}
                _ = self.process.ended(), if !has_ended => has_ended = true,
                () = async { tokio::time::sleep(LAST_WORDS).await }, if has_ended => break,
            }
        }
        // The channel closes a moment before the process ends, unless user code closed it.
        let how = tokio::time::timeout(LAST_WORDS * 10, self.process.ended()).await;
        self.process.kill();
        self.drain_output();
        let how = how.unwrap_or("closed its channel to binexd".into());
        let message = format!("the Python process {how}\n{}", self.printed.finish());
        Err(Failure::new(FailureKind::Crashed, message.trim_end()))
    }

    fn read_frames(&mut self) -> Result<Option<Outcome>, Failure> {
        while let Some(offset) = self.inbox[self.searched..].iter().position(|&byte| byte == b'\n') {
            let end = std::mem::take(&mut self.searched) + offset;
            let frame = serde_json::from_slice(&self.inbox[..end]).map_err(|cause| {
                Failure::new(FailureKind::BadReply, format!("the Python process sent something unreadable: {cause}"))
            })?;
            self.inbox.drain(..=end);
            let is_cost = matches!(frame, Frame::Cost(_) | Frame::Usage { .. });
            match (frame, &self.printed.audience) {
                (Frame::Returned(value), _) => return Ok(Some(Ok(value))),
                (Frame::Raised(raised), _) => return Ok(Some(Err(raised))),
                (Frame::Sources(paths), _) => self.sources.add(paths, self.request_sent),
                (Frame::Blob(sha256), _) => self.written_blobs.push(sha256),
                (Frame::Cost(cost), Some(host)) => host.reporter.note(Note::Cost(cost.into())),
                (Frame::Usage { model, tokens }, Some(host)) => {
                    host.reporter.progress();
                    host.reporter.note(Note::Cost(match serde_json::from_str::<Tokens>(tokens.raw()) {
                        Ok(tokens) => cost_of_reported(model, tokens, &host.resources.config),
                        Err(_) => Cost { source: CostSource::LlmTokensUnavailable, model, ..Cost::default() },
                    }));
                }
                (Frame::Cost(_) | Frame::Usage { .. }, None) => {}
            }
            if is_cost && let Some(Err(failure)) = self.printed.audience.as_ref().map(|it| it.budget.may_spend()) {
                let patience = if self.overspent.is_some() { Duration::ZERO } else { TO_RETURN };
                self.overspent = Some((failure, Instant::now() + patience));
            }
        }
        self.searched = self.inbox.len();
        if self.searched > self.max_frame + CHUNK { Err(too_large(self.max_frame)) } else { Ok(None) }
    }

    /// Reads what is in the pipe now. A worker prints before it replies, so that is all of a node's output.
    fn drain_output(&mut self) {
        let mut chunk = [0; CHUNK];
        for _ in 0..MAX_CHUNKS_AT_END {
            let Ok(count @ 1..) = rustix::io::read(&self.output, &mut chunk) else { break };
            self.printed.push(&chunk[..count]);
        }
    }
}
