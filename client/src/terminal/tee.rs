//! Passes a command's streams through unchanged, and keeps a copy of each.
//!
//! Where this process writes to a terminal, the command writes to a pseudo-terminal, so that it keeps its colours and does
//! not hold its lines back. It reads a terminal directly, and what is typed there is not kept.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Stdio;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::{pty, termios};
use tokio::sync::oneshot;

/// For each stream. The report of both outputs must fit one request, even if each byte becomes three.
const MAX_KEPT_BYTES: usize = 2 << 20;
const CHUNK_BYTES: usize = 64 << 10;
/// A process that the command has left running may hold its output open for ever.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Kept {
    bytes: Vec<u8>,
    pub(super) is_cut: bool,
    /// Whether a chunk is on its way to a reader, who may be slow.
    is_writing: bool,
}

pub(super) enum Destination {
    Stdout,
    Stderr,
}

pub(super) struct OutputTee {
    kept: Arc<Mutex<Kept>>,
    /// Closes when the stream has ended.
    ended: mpsc::Receiver<()>,
    /// The real terminal, and our side of the command's.
    terminals: Option<(OwnedFd, OwnedFd)>,
}

pub(super) struct InputTee {
    kept: Arc<Mutex<Kept>>,
    /// `None` if nothing is left to report.
    ended: Option<oneshot::Receiver<()>>,
}

pub(super) enum Piped {
    Text(String),
    NotKept,
}

impl Kept {
    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes[self.bytes.len().saturating_sub(MAX_KEPT_BYTES)..]).into_owned()
    }

    /// The end is kept, since that is where a result or an error is.
    fn push(&mut self, chunk: &[u8]) {
        self.bytes.extend_from_slice(chunk);
        self.is_cut |= self.bytes.len() > MAX_KEPT_BYTES;
        if self.bytes.len() > 2 * MAX_KEPT_BYTES {
            self.bytes.drain(..MAX_KEPT_BYTES);
        }
    }
}

impl OutputTee {
    /// Also gives the end to which the command writes.
    pub(super) fn start(destination: Destination) -> io::Result<(Self, OwnedFd)> {
        let own = match destination {
            Destination::Stdout => io::stdout().as_fd().try_clone_to_owned()?,
            Destination::Stderr => io::stderr().as_fd().try_clone_to_owned()?,
        };
        let (mut terminals, (source, for_command)) = (None, open_stream_like(&own)?);
        if own.is_terminal() {
            terminals = Some((own.try_clone()?, source.try_clone()?));
        }
        let (has_ended, ended) = mpsc::channel();
        let tee = Self { kept: Arc::default(), ended, terminals };
        tee.copy_size();
        let kept = tee.kept.clone();
        std::thread::spawn(move || {
            copy(File::from(source), File::from(own), &kept);
            drop(has_ended);
        });
        Ok((tee, for_command))
    }

    pub(super) fn copy_size(&self) {
        if let Some((real, pseudo)) = &self.terminals
            && let Ok(size) = termios::tcgetwinsize(real)
        {
            let _ = termios::tcsetwinsize(pseudo, size);
        }
    }

    /// Once the command has ended: waits until all that it printed has been passed on.
    pub(super) fn finish(self) -> Kept {
        while self.ended.recv_timeout(LAST_OUTPUT_TIMEOUT) == Err(RecvTimeoutError::Timeout)
            && lock(&self.kept).is_writing
        {}
        std::mem::take(&mut lock(&self.kept))
    }
}

/// The end to read, and the end to write.
fn open_stream_like(own: &OwnedFd) -> io::Result<(OwnedFd, OwnedFd)> {
    if !own.is_terminal() {
        let (reader, writer) = io::pipe()?;
        return Ok((reader.into(), writer.into()));
    }
    let ours = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&ours)?;
    pty::unlockpt(&ours)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    // The real terminal turns line feeds into its own line ends.
    let mut settings = termios::tcgetattr(&theirs)?;
    settings.output_modes.remove(termios::OutputModes::OPOST);
    termios::tcsetattr(&theirs, termios::OptionalActions::Now, &settings)?;
    Ok((ours, theirs))
}

impl InputTee {
    /// Also gives what the command reads: the text that an earlier run kept, or else this process's own input.
    pub(super) fn start(earlier: String) -> io::Result<(Self, Stdio)> {
        let mut tee = Self { kept: Arc::default(), ended: None };
        if earlier.is_empty() && io::stdin().is_terminal() {
            return Ok((tee, Stdio::inherit()));
        }
        let (for_command, mut writer) = io::pipe()?;
        if earlier.is_empty() {
            let (has_ended, ended) = oneshot::channel();
            tee.ended = Some(ended);
            let kept = tee.kept.clone();
            std::thread::spawn(move || {
                copy(io::stdin(), writer, &kept);
                let _ = has_ended.send(());
            });
        } else {
            std::thread::spawn(move || writer.write_all(earlier.as_bytes()));
        }
        Ok((tee, for_command.into()))
    }

    /// Completes once at most.
    pub(super) async fn ended(&mut self) -> Piped {
        if let Some(ended) = &mut self.ended {
            let _ = ended.await;
        }
        match self.so_far() {
            Some(piped) => piped,
            None => std::future::pending().await,
        }
    }

    /// `None` if the input has been given already, or is not kept.
    pub(super) fn so_far(&mut self) -> Option<Piped> {
        self.ended.take()?;
        let Kept { bytes, is_cut, .. } = std::mem::take(&mut *lock(&self.kept));
        match String::from_utf8(bytes) {
            Ok(text) if !is_cut => Some(Piped::Text(text)),
            Ok(_) | Err(_) => Some(Piped::NotKept),
        }
    }
}

/// Ends when either side does. Closing the other side then tells the command, as it would have been told without us.
fn copy(mut source: impl Read, mut destination: impl Write, kept: &Mutex<Kept>) {
    let mut chunk = vec![0; CHUNK_BYTES];
    loop {
        let count = match source.read(&mut chunk) {
            Ok(count @ 1..) => count,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return,
        };
        {
            let mut kept = lock(kept);
            kept.push(&chunk[..count]);
            kept.is_writing = true;
        }
        let written = destination.write_all(&chunk[..count]);
        lock(kept).is_writing = false;
        if written.is_err() {
            return;
        }
    }
}

fn lock(kept: &Mutex<Kept>) -> MutexGuard<'_, Kept> {
    kept.lock().unwrap_or_else(PoisonError::into_inner)
}
