//! Programs that are stopped together with all that they have started.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::{Child, Command};
use tokio_util::task::TaskTracker;

static GENTLE_STOPS: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// A program and the processes that it starts. Dropping this kills them all, unless the program has been seen to end.
pub(crate) struct ProcessGroup {
    pub(crate) child: Child,
}

impl ProcessGroup {
    pub(crate) fn spawn(command: &mut Command) -> std::io::Result<Self> {
        Ok(Self { child: command.process_group(0).spawn()? })
    }

    /// In the background, gives the program `grace` to end by itself, then asks it to, and kills it after as long again.
    pub(crate) fn stop_gently(self, grace: Duration) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let stopping = async move {
            tokio::time::sleep(grace).await;
            self.signal(Signal::TERM);
            tokio::time::sleep(grace).await;
        };
        GENTLE_STOPS.spawn_on(stopping, &runtime);
    }

    /// The daemon waits for this before it exits, or a program that is slow to end would be left running.
    pub(crate) async fn finish_gentle_stops() {
        GENTLE_STOPS.close();
        GENTLE_STOPS.wait().await;
    }

    fn signal(&self, signal: Signal) {
        if let Some(id) = self.child.id()
            && let Some(pid) = Pid::from_raw(id as i32)
        {
            let _ = kill_process_group(pid, signal);
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

pub(crate) fn describe_exit(status: ExitStatus) -> Option<String> {
    if let Some(code) = status.code() {
        return Some(format!("exited with code {code}"));
    }
    let signal = status.signal()?;
    if signal == Signal::SEGV.as_raw() {
        return Some("crashed with a segmentation fault".to_owned());
    }
    Some(format!("was killed by signal {signal}"))
}

/// Returns a process and all its descendants. Each is suspended before its children are listed, so that it starts no
/// more.
pub(crate) fn suspend_tree(root: Pid) -> Vec<Pid> {
    let mut tree = vec![root];
    let mut visited = 0;
    while let Some(&parent) = tree.get(visited) {
        let _ = kill_process(parent, Signal::STOP);
        tree.extend(children_of(parent));
        visited += 1;
    }
    tree
}

/// This reads Linux's `/proc`, and finds nothing on other systems.
fn children_of(parent: Pid) -> Vec<Pid> {
    let Ok(threads) = std::fs::read_dir(format!("/proc/{}/task", parent.as_raw_nonzero())) else { return Vec::new() };
    let mut children = Vec::new();
    for thread in threads.flatten() {
        let listed = std::fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(listed.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)));
    }
    children
}
