//! A command that hangs fails its own test, and does not hold up the whole suite.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// Long enough to install a Python environment on a slow machine.
const LIMIT: Duration = Duration::from_secs(300);

/// Does `wait`, which blocks on the process `pid`. At the limit the process is killed, and the test fails.
#[track_caller]
pub(super) fn within_limit<T: Send + 'static>(pid: u32, wait: impl FnOnce() -> T + Send + 'static) -> T {
    within(LIMIT, pid, wait)
}

#[track_caller]
fn within<T: Send + 'static>(limit: Duration, pid: u32, wait: impl FnOnce() -> T + Send + 'static) -> T {
    // The waiting has a thread of its own, since a child of the process may keep its pipes open after the kill.
    let (sender, result) = mpsc::channel();
    std::thread::spawn(move || sender.send(wait()));
    match result.recv_timeout(limit) {
        Ok(value) => value,
        Err(RecvTimeoutError::Disconnected) => panic!("waiting for process {pid} has failed"),
        Err(RecvTimeoutError::Timeout) => {
            let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL);
            panic!("process {pid} was killed after {limit:?}");
        }
    }
}

#[test]
#[should_panic(expected = "was killed after")]
fn a_command_that_hangs_fails_its_test() {
    let mut child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
    within(Duration::from_millis(20), child.id(), move || child.wait()).unwrap();
}
