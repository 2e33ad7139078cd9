//! A worker's process, and all that it starts.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use crate::adapters::recorder::{Diversion, Token};
use crate::project::{describe_exit, suspend_tree};
use crate::python_site::Site;

/// Dropping it kills the process and its descendants.
pub(super) struct Process {
    child: Child,
    /// `None` once the process group has been killed, after which another process may get the number.
    pid: Option<Pid>,
    /// The worker has the kernel kill its group when this socket closes, which happens however the daemon ends.
    _lifeline: UnixStream,
}

/// A new process, and our ends of its streams.
pub(super) struct Spawned {
    pub(super) process: Process,
    /// Carries requests and frames.
    pub(super) channel: tokio::net::UnixStream,
    /// All that the code writes to stdout and stderr.
    pub(super) output: pipe::Receiver,
}

impl Process {
    pub(super) fn spawn(site: &Site, token: &Token, blobs: &Path) -> io::Result<Spawned> {
        let mut variables = site.env.clone();
        token.divert(&mut variables, Diversion::Everything);
        let (channel, their_channel) = UnixStream::pair()?;
        let (lifeline, their_lifeline) = UnixStream::pair()?;
        let (output, their_output) = io::pipe()?;
        // The worker moves the channel and the lifeline to other descriptors before it runs users' code.
        let child = Command::new(&site.interpreter)
            .arg("-u")
            .arg(&token.sdk)
            .args(&site.folders)
            .current_dir(&site.project)
            .env_clear()
            .envs(variables)
            .env("BINEX_BLOBS", blobs)
            .stdin(OwnedFd::from(their_channel))
            .stdout(OwnedFd::from(their_lifeline))
            .stderr(their_output)
            .process_group(0)
            .spawn()?;
        let pid = child.id().and_then(|id| Pid::from_raw(id as i32));
        let process = Self { child, pid, _lifeline: lifeline };
        channel.set_nonblocking(true)?;
        Ok(Spawned {
            process,
            channel: tokio::net::UnixStream::from_std(channel)?,
            output: pipe::Receiver::from_owned_fd(output.into())?,
        })
    }

    pub(super) fn is_alive(&mut self) -> bool {
        self.pid.is_some() && matches!(self.child.try_wait(), Ok(None))
    }

    pub(super) fn ask_to_stop(&self) {
        if let Some(pid) = self.pid {
            let _ = kill_process(pid, Signal::TERM);
        }
    }

    /// Waits for the process to end, kills what it has left running, and says how it ended.
    pub(super) async fn wait(&mut self) -> String {
        let status = self.child.wait().await;
        self.kill();
        status.ok().and_then(describe_exit).unwrap_or_else(|| "ended".to_owned())
    }

    pub(super) fn kill(&mut self) {
        let Some(pid) = self.pid.take() else { return };
        // A child in a session of its own has left the group, and can be found only while its parent lives.
        let is_reaped = self.child.id().is_none();
        let tree = if is_reaped { Vec::new() } else { suspend_tree(pid) };
        let _ = kill_process_group(pid, Signal::KILL);
        for member in tree {
            let _ = kill_process(member, Signal::KILL);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
