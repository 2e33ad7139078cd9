//! Programs that are stopped together with all that they have started.

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// A program and the processes that it starts. Dropping this kills them all, unless the program has been seen to end.
pub(crate) struct ProcessGroup {
    pub(crate) child: Child,
}

impl ProcessGroup {
    pub(crate) fn spawn(command: &mut Command) -> std::io::Result<Self> {
        Ok(Self { child: command.process_group(0).spawn()? })
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(id) = self.child.id()
            && let Some(pid) = Pid::from_raw(id as i32)
        {
            let _ = kill_process_group(pid, Signal::KILL);
        }
    }
}
