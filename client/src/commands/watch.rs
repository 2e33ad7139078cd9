//! `run --watch`: each edit starts a replay of what it has changed.

use std::time::{Duration, SystemTime};

use binex_proto::{Error, ReplayRequest, Result, StartRunRequest, ValidateRequest};

use tokio::signal::unix::{SignalKind, signal};

use super::run::Starting;
use crate::follow::{DETACHED, Follower};
use crate::print::{self, note};
use crate::session::Session;

const POLL: Duration = Duration::from_millis(100);

pub(super) async fn execute(session: &Session, file: &str, starting: &Starting) -> Result<u8> {
    if session.json {
        return Err(Error::invalid("--watch makes many runs, and --json prints one"));
    }
    let mut interrupt = signal(SignalKind::interrupt()).map_err(|cause| Error::internal(cause.to_string()))?;
    let (mut last_run, mut sources) = (None::<String>, vec![file.to_owned()]);
    loop {
        let (mut daemon, start) =
            (session.daemon().await?, StartRunRequest { path: file.to_owned(), ..starting.request(session) });
        let request = ValidateRequest {
            caller: Some(session.caller.clone()),
            path: file.to_owned(),
            vars: start.vars.clone(),
            probe: false,
        };
        // A file that is broken, or in the middle of being saved, names nothing, so earlier names stay.
        sources.extend(daemon.validate(request).await.map(|found| found.into_inner().sources).unwrap_or_default());
        sources.sort();
        sources.dedup();
        let (before, follower) = (stamps(&sources), Follower::new(session, starting.verbose)?);
        let started = match &last_run {
            None => daemon.start_run(start).await,
            Some(run) => {
                daemon
                    .replay(ReplayRequest {
                        run: Some(session.run_ref(run)),
                        changed: true,
                        start: Some(start),
                        ..Default::default()
                    })
                    .await
            }
        };
        match started.map(tonic::Response::into_inner).map_err(Error::from) {
            Err(error) if last_run.is_none() && !std::path::Path::new(file).exists() => return Err(error),
            Err(error) => print::error(&error),
            Ok(started) => {
                last_run = started.run.as_ref().map(|run| run.run_id.clone());
                if starting.follow(follower, daemon, started).await? == DETACHED {
                    return Ok(DETACHED);
                }
            }
        }
        note!("\nWatching {} files. Ctrl-C stops.", sources.len());
        tokio::select! {
            _ = interrupt.recv() => return Ok(0),
            () = edited(&sources, before) => {}
        }
    }
}

type Stamps = Vec<Option<(SystemTime, u64)>>;

fn stamps(files: &[String]) -> Stamps {
    files
        .iter()
        .map(|path| std::fs::metadata(path).ok().and_then(|file| Some((file.modified().ok()?, file.len()))))
        .collect()
}

/// Completes once the files have changed, and then stood still for a moment.
async fn edited(files: &[String], before: Stamps) {
    let mut last = before.clone();
    loop {
        tokio::time::sleep(POLL).await;
        let now = stamps(files);
        if now != before && now == last {
            return;
        }
        last = now;
    }
}
