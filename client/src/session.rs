//! What every command needs: the daemon, who is calling, and how to print.

use binex_proto::{Caller, Client, Home, Result, RunRef, StartRunRequest};
use serde::Serialize;

use crate::print;

pub(crate) struct Session {
    pub(crate) home: Home,
    pub(crate) caller: Caller,
    format: Format,
}

/// How a command prints its result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    Json,
}

impl Session {
    pub(crate) fn new(format: Format) -> Result<Self> {
        Ok(Self { home: Home::locate()?, caller: Caller::current()?, format })
    }

    /// Connects to the daemon, and starts it if need be.
    pub(crate) async fn daemon(&self) -> Result<Client> {
        binex_proto::connect_or_start(&self.home).await
    }

    pub(crate) fn run_ref(&self, run: &str) -> RunRef {
        RunRef { run: run.to_owned(), caller: Some(self.caller.clone()) }
    }

    /// A request to start a run in the caller's folder and with the caller's variables. It names no workflow yet.
    pub(crate) fn start_request(&self) -> StartRunRequest {
        let Caller { cwd, env } = self.caller.clone();
        StartRunRequest { cwd, env, ..StartRunRequest::default() }
    }

    pub(crate) fn wants_json(&self) -> bool {
        self.format == Format::Json
    }

    /// Prints a reply as JSON, or has `print_text` print it.
    pub(crate) fn show<T: Serialize + ?Sized>(&self, reply: &T, print_text: impl FnOnce(&T)) {
        match self.format {
            Format::Json => print::json(&reply),
            Format::Text => print_text(reply),
        }
    }
}
