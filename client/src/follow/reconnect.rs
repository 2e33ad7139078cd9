//! Getting back to a daemon that died during a long call. A daemon that was stopped on purpose is left stopped.

use std::time::Duration;

use binex_proto::{Client, Error, ErrorKind, Home, Result, is_from_daemon};
use tonic::Status;

use crate::print::note;
use crate::session::Session;

const MAX_RECONNECTS: u32 = 3;
/// A service manager gets this long to bring the daemon back before the client starts one itself.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
const POLL_PERIOD: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Reconnector {
    failures: u32,
}

impl Reconnector {
    /// Takes the status with which a call failed, and returns a new connection. It returns an error instead if the
    /// daemon itself sent that status, or has died too often. If the daemon is unavailable, the error has this hint.
    pub(crate) async fn reconnect(&mut self, session: &Session, status: Status, hint: &str) -> Result<Client> {
        self.failures += 1;
        if is_from_daemon(&status) || self.failures > MAX_RECONNECTS {
            let error = Error::from(status);
            return Err(if error.kind() == ErrorKind::Unavailable { error.with_hint(hint) } else { error });
        }
        note!("Lost the connection to binexd; reconnecting.");
        match tokio::time::timeout(GRACE_PERIOD, wait_for_daemon(&session.home)).await {
            Ok(daemon) => Ok(daemon),
            Err(_) => session.daemon().await,
        }
    }
}

async fn wait_for_daemon(home: &Home) -> Client {
    loop {
        tokio::time::sleep(POLL_PERIOD).await;
        if let Ok(Some(daemon)) = binex_proto::connect(home).await {
            return daemon;
        }
    }
}

pub(crate) fn reattach_hint(run_id: &str) -> String {
    format!("the run is safe, and carries on with `binex attach {run_id}`")
}
