use binex_proto::{Caller, Client, Home, Result, RunRef};
use serde::Serialize;

/// What every command needs: the daemon, who is calling, and how to print.
pub(crate) struct Session {
    pub(crate) home: Home,
    pub(crate) caller: Caller,
    pub(crate) json: bool,
}

impl Session {
    pub(crate) fn new(json: bool) -> Result<Self> {
        Ok(Self { home: Home::locate()?, caller: Caller::current()?, json })
    }

    /// Starts the daemon if need be.
    pub(crate) async fn daemon(&self) -> Result<Client> {
        binex_proto::connect_or_start(&self.home).await
    }

    pub(crate) fn run_ref(&self, run: &str) -> RunRef {
        RunRef { run: run.to_owned(), caller: Some(self.caller.clone()) }
    }

    /// Prints a reply as JSON or as text.
    pub(crate) fn show<T: Serialize>(&self, reply: &T, as_text: impl FnOnce(&T)) {
        if self.json { crate::print::json(reply) } else { as_text(reply) }
    }
}
