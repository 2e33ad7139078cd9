//! `binex record`: a command as a run, and the client that runs it on its own terminal.

use std::path::Path;
use std::sync::Arc;

use binex_proto::{self as api, Error, Result};
use futures_util::{Stream, StreamExt};
use tokio_stream::wrappers::ReceiverStream;

use super::lookup::resolve_run;
use super::views;
use crate::adapters::{Ended, Invocation, Terminals};
use crate::runtime::{Launcher, Origin, RunReader, RunSpec, Source};
use crate::workflow::RecordedCommand;

const SCRIPT_ENDINGS: [&str; 9] = ["py", "js", "cjs", "mjs", "ts", "mts", "sh", "rb", "go"];

pub(crate) struct Recording {
    reader: RunReader,
    launcher: Arc<Launcher>,
    terminals: Arc<Terminals>,
}

impl Recording {
    pub(super) fn new(reader: RunReader, launcher: Arc<Launcher>, terminals: Arc<Terminals>) -> Self {
        Self { reader, launcher, terminals }
    }

    pub(crate) async fn record_command(&self, request: api::RecordRequest) -> Result<api::StartedRun> {
        let api::RecordRequest { caller, command: words, name, budget, terminal, observed_block } = request;
        let caller = caller.unwrap_or_default();
        if (words.is_empty() && observed_block.is_none()) || !Path::new(&caller.cwd).is_absolute() {
            return Err(Error::invalid("a recording needs a command, and the folder to run it in"));
        }
        if budget.is_some_and(|dollars| !(dollars > 0.0 && dollars.is_finite())) {
            return Err(Error::invalid("the budget must be a number of US dollars above 0"));
        }
        let name = name.filter(|name| !name.trim().is_empty()).unwrap_or_else(|| name_of_command(&words));
        let source = Source::Command(RecordedCommand { name, words, budget, observed_block });
        let mut spec = RunSpec::new(source, Origin::Client { name: None, is_attended: false });
        spec.inputs.caller = caller;
        spec.settings.offers_terminal = terminal;
        let launched = self.launcher.launch(spec).await?;
        let run = launched.run.map(|run| views::run(run.info(), &run.committed().progress));
        Ok(api::StartedRun { run, warnings: launched.warnings, awaits_terminal: terminal, output: None })
    }

    /// Gives nothing if the run stops before it comes to its command.
    pub(crate) async fn take_command(
        &self,
        wanted: api::RunRef,
    ) -> Result<impl Stream<Item = Result<api::Command>> + use<>> {
        let id = resolve_run(&self.reader, &wanted).await?;
        let commands =
            self.terminals.take(id).ok_or_else(|| Error::conflict(format!("Run '{id}' awaits no terminal")))?;
        let run = self.reader.live_run(id);
        let has_ended = async move {
            if let Some(run) = run {
                let _ = run.wait_until(|committed| committed.progress.status.is_final()).await;
            }
        };
        Ok(ReceiverStream::new(commands).take_until(has_ended).map(
            |Invocation { script, folder, variables, stdin }| {
                let stdin = String::from_utf8_lossy(&stdin).into_owned();
                Ok(api::Command { script, cwd: folder.to_string_lossy().into_owned(), env: variables, stdin })
            },
        ))
    }

    pub(crate) async fn report_command(&self, request: api::CommandReportRequest) -> Result<api::Empty> {
        let api::CommandReportRequest { run, code, stdout, stderr, is_cut, stdin } = request;
        let id = resolve_run(&self.reader, &run.unwrap_or_default()).await?;
        let is_heard = match code {
            Some(code) => {
                self.terminals.report_end(id, Ended { code, stdout: stdout.into(), stderr: stderr.into(), is_cut })
            }
            None => self.terminals.report_piped(id, stdin),
        };
        if is_heard { Ok(api::Empty {}) } else { Err(Error::conflict(format!("Run '{id}' is running no command"))) }
    }
}

/// `python agent.py` is called `agent`.
fn name_of_command(words: &[String]) -> String {
    let is_script = |path: &&Path| path.extension().is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|it| ending == *it));
    let paths = || words.iter().filter(|word| !word.contains(char::is_whitespace)).map(Path::new);
    let named = paths().find(is_script).or(paths().next()).and_then(Path::file_stem);
    named.map_or("command".to_owned(), |stem| stem.to_string_lossy().into_owned())
}
