use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// A program and what it starts. Dropping it kills them, unless the program has been seen to end.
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
        if let Some(pid) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(pid, Signal::KILL);
        }
    }
}
