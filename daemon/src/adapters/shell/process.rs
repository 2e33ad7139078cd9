//! Runs a command in the daemon.
//!
//! The command's process group is led by a small shell, which waits for a pipe from the daemon to close and then kills the
//! group. So the command ends with the daemon, however that ends.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

use super::invocation::{Ended, Invocation};
use crate::adapters::printed::PrintedOutput;
use crate::adapters::{Call, Host};
use crate::model::{Failure, FailureKind};
use crate::project::{Umask, suspend_tree};

const LEADER: &str = "trap '' TERM INT HUP; read _; kill -9 0";
/// How long a command that is stopped gets to clean up.
const GRACE: Duration = Duration::from_secs(1);
/// A process that the command has left running may hold its output open for ever.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_millis(200);
const CHUNK_BYTES: usize = 64 << 10;

/// Dropping this before the command has ended stops it, with all that it has started.
struct Running<'a> {
    call: &'a Call,
    /// `None` once the command has ended.
    group: Option<Group>,
}

struct Group {
    leader: Child,
    command: Child,
}

pub(super) async fn run(invocation: Invocation, call: &Call) -> Result<Ended, Failure> {
    let cannot_run = |cause| Failure::new(FailureKind::Config, format!("cannot run its command: {cause}"));
    let mut running = Running { call, group: None };
    let command = &mut running.group.insert(spawn(&invocation, &call.host).map_err(cannot_run)?).command;
    let (stdin, stdout, stderr) = (command.stdin.take(), command.stdout.take(), command.stderr.take());
    let has_ended = CancellationToken::new();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // A command need not read its input.
            let _ = has_ended.run_until_cancelled(stdin.write_all(&invocation.stdin)).await;
        }
        Ok(())
    };
    let wait = async {
        let _says_so = has_ended.drop_guard_ref();
        command.wait().await.map_err(cannot_run)
    };
    let (status, (), stdout, stderr) =
        tokio::try_join!(wait, feed, read(stdout, &call.host, &has_ended), read(stderr, &call.host, &has_ended))?;
    // What the command has left running in the background is meant to stay.
    if let Some(mut group) = running.group.take() {
        let _ = group.leader.start_kill();
    }
    let code = status.code().unwrap_or(128 + status.signal().unwrap_or(0));
    Ok(Ended { code, stdout, stderr, is_cut: false })
}

fn spawn(invocation: &Invocation, host: &Host) -> io::Result<Group> {
    let mut leader = Command::new("/bin/sh");
    leader.args(["-c", LEADER]).env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let leader = leader.process_group(0).spawn()?;
    let mut command = Umask::of(&host.resources.env).command("/bin/sh", invocation.variables.clone());
    command.args(["-c", &invocation.script]).current_dir(&invocation.folder);
    command.stdin(if invocation.stdin.is_empty() { Stdio::null() } else { Stdio::piped() });
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(leader.id().unwrap_or(0) as i32);
    Ok(Group { command: command.spawn()?, leader })
}

/// All that comes through a pipe. It also goes to the node's log, line by line.
async fn read(
    pipe: Option<impl AsyncRead + Unpin>,
    host: &Host,
    has_ended: &CancellationToken,
) -> Result<Vec<u8>, Failure> {
    let Some(mut pipe) = pipe else { return Ok(Vec::new()) };
    let max_bytes = host.resources.config.limits.artifact_bytes;
    let mut log = PrintedOutput::new(Some(host.clone()));
    let mut whole = Vec::new();
    let mut is_late = std::pin::pin!(async {
        has_ended.cancelled().await;
        tokio::time::sleep(LAST_OUTPUT_TIMEOUT).await;
    });
    loop {
        let start = whole.len();
        whole.reserve(CHUNK_BYTES);
        let count = tokio::select! {
            biased;
            count = pipe.read_buf(&mut whole) => count.unwrap_or(0),
            () = &mut is_late => 0,
        };
        if count == 0 {
            log.flush();
            return Ok(whole);
        }
        if whole.len() > max_bytes {
            let message = format!(
                "its command printed more than {} MiB; write that to a file, or raise `limits.artifact_mb` in config.yaml",
                max_bytes >> 20
            );
            return Err(Failure::new(FailureKind::Config, message));
        }
        host.reporter.progress();
        log.push(&whole[start..]);
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let Some(Group { leader, mut command }) = self.group.take() else { return };
        // A daemon that is ending closes the leader's pipe, which is enough.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let pid_of = |child: &Child| Pid::from_raw(child.id()? as i32);
        // A process in a session of its own has left the group, and can be found only while its parent lives.
        let tree = pid_of(&command).map(suspend_tree).unwrap_or_default();
        for &member in &tree {
            let _ = kill_process(member, Signal::TERM);
            let _ = kill_process(member, Signal::CONT);
        }
        // Neither a rollback nor a cancelled run's clean-up may begin before it has ended.
        let workspace_hold = self.call.host.resources.workspace.stopping_process();
        runtime.spawn(async move {
            let _ = tokio::time::timeout(GRACE, command.wait()).await;
            if let Some(group) = pid_of(&leader) {
                let _ = kill_process_group(group, Signal::KILL);
            }
            // The first is the command itself, whose number may be another process's by now.
            for &member in tree.iter().skip(usize::from(command.id().is_none())) {
                let _ = kill_process(member, Signal::KILL);
            }
            drop(workspace_hold);
        });
    }
}
