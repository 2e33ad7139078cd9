//! The clients that run a run's command on their own terminals.
//!
//! A start that offers a terminal makes a link under its run's id. The attempt claims one end, and sends its command. The
//! client takes the other, and reports back. Either side sees it when the other goes away.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use super::invocation::{Ended, Invocation};
use crate::adapters::Host;
use crate::model::{Failure, FailureKind, Json, Note, RunId};

/// How long a client may take to come for its command.
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Terminals(Mutex<HashMap<RunId, Link>>);

struct Link {
    offered_at: Instant,
    for_attempt: Option<Terminal>,
    for_client: Option<mpsc::Receiver<Invocation>>,
    reports: mpsc::UnboundedSender<Report>,
}

/// The attempt's end of a link.
pub(super) struct Terminal {
    commands: mpsc::Sender<Invocation>,
    reports: mpsc::UnboundedReceiver<Report>,
}

enum Report {
    /// `None` if it was too long to keep, or was not text.
    Piped(Option<String>),
    Ended(Ended),
}

impl Terminals {
    pub(crate) fn offer(&self, run: RunId) {
        let (commands, for_client) = mpsc::channel(1);
        let (to_attempt, reports) = mpsc::unbounded_channel();
        let link = Link {
            offered_at: Instant::now(),
            for_attempt: Some(Terminal { commands, reports }),
            for_client: Some(for_client),
            reports: to_attempt,
        };
        let mut links = crate::lock(&self.0);
        links.retain(|_, link| link.is_in_use() || link.offered_at.elapsed() < ARRIVAL_TIMEOUT);
        links.insert(run, link);
    }

    pub(crate) fn withdraw(&self, run: RunId) {
        crate::lock(&self.0).remove(&run);
    }

    pub(super) fn claim(&self, run: RunId) -> Option<Terminal> {
        crate::lock(&self.0).get_mut(&run)?.for_attempt.take()
    }

    /// The channel gives the command, and closes when the attempt ends. `None` if no terminal is awaited.
    pub(crate) fn take(&self, run: RunId) -> Option<mpsc::Receiver<Invocation>> {
        crate::lock(&self.0).get_mut(&run)?.for_client.take()
    }

    /// Returns whether the attempt still listens.
    pub(crate) fn report_piped(&self, run: RunId, stdin: Option<String>) -> bool {
        self.report(run, Report::Piped(stdin))
    }

    pub(crate) fn report_end(&self, run: RunId, ended: Ended) -> bool {
        self.report(run, Report::Ended(ended))
    }

    fn report(&self, run: RunId, report: Report) -> bool {
        crate::lock(&self.0).get(&run).is_some_and(|link| link.reports.send(report).is_ok())
    }
}

impl Link {
    fn is_in_use(&self) -> bool {
        self.for_attempt.is_none() && self.for_client.is_none() && !self.reports.is_closed()
    }
}

impl Terminal {
    pub(super) async fn run(mut self, invocation: Invocation, host: &Host) -> Result<Ended, Failure> {
        let gone = || Failure::new(FailureKind::Crashed, "the process that was recording it has gone");
        self.commands.send(invocation).await.map_err(|_| gone())?;
        // There is room in the channel again once the client has taken the command.
        tokio::time::timeout(ARRIVAL_TIMEOUT, self.commands.reserve())
            .await
            .map_err(|_| gone())?
            .map_err(|_| gone())?;
        loop {
            let report = tokio::select! {
                biased;
                report = self.reports.recv() => report.ok_or_else(gone)?,
                () = self.commands.closed() => return Err(gone()),
            };
            match report {
                Report::Ended(ended) => return Ok(ended),
                Report::Piped(Some(text)) => {
                    host.reporter.commit(Note::Stdin(host.content.keep(Json::of(&text)).await?)).await;
                }
                Report::Piped(None) => {
                    host.reporter.warn("its input was not kept, so a replay needs it piped in again");
                }
            }
        }
    }
}
