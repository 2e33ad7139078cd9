//! A worker's process, and all that it starts.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use crate::python_site::Site;

/// Dropping it kills the process and its descendants.
pub(super) struct Process {
    child: Child,
    /// `None` once its group has been killed, after which the number may be another's.
    pid: Option<Pid>,
    /// The worker has the kernel kill its group when this closes, which it does however the daemon ends.
    _lifeline: UnixStream,
}

impl Process {
    /// Returns the process, its channel, and its stdout and stderr as one pipe.
    pub(super) fn spawn(
        site: &Site,
        sdk: &Path,
        blobs: &Path,
    ) -> io::Result<(Self, tokio::net::UnixStream, pipe::Receiver)> {
        let ((channel, their_channel), (lifeline, their_lifeline)) = (UnixStream::pair()?, UnixStream::pair()?);
        let (output, their_output) = io::pipe()?;
        let child = Command::new(&site.interpreter)
            .arg("-u")
            .arg(sdk)
            .args(&site.folders)
            .current_dir(&site.project)
            .env_clear()
            .envs(&site.env)
            .env("BINEX_BLOBS", blobs)
            .stdin(OwnedFd::from(their_channel))
            .stdout(OwnedFd::from(their_lifeline))
            .stderr(their_output)
            .process_group(0)
            .spawn()?;
        let pid = child.id().and_then(|id| Pid::from_raw(id as i32));
        let process = Self { child, pid, _lifeline: lifeline };
        channel.set_nonblocking(true)?;
        Ok((process, tokio::net::UnixStream::from_std(channel)?, pipe::Receiver::from_owned_fd(output.into())?))
    }

    pub(super) fn is_alive(&mut self) -> bool {
        self.pid.is_some() && matches!(self.child.try_wait(), Ok(None))
    }

    pub(super) fn ask_to_stop(&self) {
        self.pid.into_iter().for_each(|pid| _ = kill_process(pid, Signal::TERM));
    }

    /// Completes when the process has ended, with how it did.
    pub(super) async fn ended(&mut self) -> String {
        let status = self.child.wait().await;
        self.kill();
        match status.map(|status| (status.code(), status.signal())) {
            Ok((Some(code), _)) => format!("exited with code {code}"),
            Ok((_, Some(signal))) if signal == Signal::SEGV.as_raw() => "crashed with a segmentation fault".to_owned(),
            Ok((_, Some(signal))) => format!("was killed by signal {signal}"),
            _ => "ended".to_owned(),
        }
    }

    pub(super) fn kill(&mut self) {
        let Some(pid) = self.pid.take() else { return };
        // A child in a session of its own has left the group, and can be found only while its parent lives.
        let mut tree = Vec::from_iter(self.child.id().map(|_| pid));
        let mut visited = 0;
        while let Some(&parent) = tree.get(visited) {
            let _ = kill_process(parent, Signal::STOP);
            tree.extend(children_of(parent));
            visited += 1;
        }
        let _ = kill_process_group(pid, Signal::KILL);
        tree.into_iter().for_each(|member| _ = kill_process(member, Signal::KILL));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Only Linux tells.
fn children_of(parent: Pid) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", parent.as_raw_nonzero())).into_iter().flatten().flatten();
    let listed: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    listed.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
}
