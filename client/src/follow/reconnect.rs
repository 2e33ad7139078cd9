use std::time::Duration;

use binex_proto::{Client, Error, ErrorKind, Result};

use crate::print::note;
use crate::session::Session;

const MAX_RECONNECTS: u32 = 3;
/// A service manager gets this long to bring the daemon back before the client starts one itself.
const GRACE: Duration = Duration::from_secs(2);

/// Gets back to a daemon that died during a long call. One that was stopped on purpose is left stopped.
#[derive(Default)]
pub(crate) struct Reconnects(u32);

impl Reconnects {
    pub(crate) async fn after(&mut self, status: tonic::Status, session: &Session, remedy: &str) -> Result<Client> {
        self.0 += 1;
        let daemon_replied = !status.details().is_empty();
        if daemon_replied || self.0 > MAX_RECONNECTS {
            return Err(match Error::from(status) {
                error if error.kind() != ErrorKind::Unavailable => error,
                error => error.with_hint(remedy),
            });
        }
        note!("Lost the connection to binexd; reconnecting.");
        let returned = async {
            loop {
                tokio::time::sleep(Duration::from_millis(50)).await;
                if let Ok(Some(daemon)) = binex_proto::connect(&session.home).await {
                    return daemon;
                }
            }
        };
        match tokio::time::timeout(GRACE, returned).await {
            Ok(daemon) => Ok(daemon),
            Err(_) => session.daemon().await,
        }
    }
}

pub(crate) fn reattach(run: &str) -> String {
    format!("the run is safe, and carries on with `binex attach {run}`")
}
