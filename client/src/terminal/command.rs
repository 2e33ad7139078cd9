//! From taking a run's command to the line that sums the run up.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use binex_proto::{
    Client, Command, CommandReportRequest, DebugRequest, Error, ReportRequest, Result, Run, RunStatus, is_from_daemon,
};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Child;
use tokio::signal::unix::SignalKind;
use tonic::Streaming;

use super::tee::{Destination, InputTee, OutputTee, Piped};
use crate::exit::Exit;
use crate::follow::listen_for;
use crate::print::{self, note, safe};
use crate::session::Session;

/// How long a command that is stopped gets to clean up.
const GRACE: Duration = Duration::from_secs(1);

struct Running<'a> {
    session: &'a Session,
    daemon: &'a mut Client,
    run_id: &'a str,
    child: Child,
    input: InputTee,
    outputs: [OutputTee; 2],
}

enum Ending {
    Exited(i32),
    StoppedByRun,
    DaemonLost,
}

pub(crate) async fn serve(session: &Session, mut daemon: Client, run_id: &str) -> Result<Exit> {
    let mut commands = daemon.take_command(session.run_ref(run_id)).await?.into_inner();
    let mut ending = Ending::StoppedByRun;
    if let Some(command) = commands.message().await? {
        ending = Running::start(session, &mut daemon, run_id, command)?.wait(&mut commands).await?;
    }
    if let Ending::DaemonLost = ending {
        return Err(Error::unavailable("binexd has stopped, so the command was stopped too").with_hint(format!(
            "`binex resume {run_id}` starts it again, and answers its finished calls from the record"
        )));
    }
    let run = daemon.wait_run(session.run_ref(run_id)).await?.into_inner();
    sum_up(session, &mut daemon, &run).await?;
    Ok(match ending {
        Ending::Exited(code @ 1..) => Exit::Own(code as u8),
        Ending::Exited(_) | Ending::StoppedByRun | Ending::DaemonLost => Exit::for_run(&run),
    })
}

impl<'a> Running<'a> {
    fn start(session: &'a Session, daemon: &'a mut Client, run_id: &'a str, command: Command) -> Result<Self> {
        let Command { script, cwd, env, stdin } = command;
        let cannot_run = |cause: std::io::Error| Error::conflict(format!("cannot run the command: {cause}"));
        // With `--json`, stdout holds nothing but the JSON document.
        let for_stdout = if session.wants_json() { Destination::Stderr } else { Destination::Stdout };
        let (stdout, its_stdout) = OutputTee::start(for_stdout).map_err(cannot_run)?;
        let (stderr, its_stderr) = OutputTee::start(Destination::Stderr).map_err(cannot_run)?;
        let (input, its_stdin) = InputTee::start(stdin).map_err(cannot_run)?;
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell
            .args(["-c", &script])
            .current_dir(cwd)
            .env_remove("BINEX_RECORD")
            .env_remove("BINEX_BLOCK")
            .envs(env)
            .stdin(its_stdin)
            .stdout(its_stdout)
            .stderr(its_stderr);
        let child = shell.spawn().map_err(cannot_run)?;
        Ok(Self { session, daemon, run_id, child, input, outputs: [stdout, stderr] })
    }

    async fn wait(mut self, commands: &mut Streaming<Command>) -> Result<Ending> {
        // The terminal sends these two to the command as well, which decides what they do.
        let _ignored = [listen_for(SignalKind::interrupt())?, listen_for(SignalKind::quit())?];
        let mut terminate = listen_for(SignalKind::terminate())?;
        let mut hangup = listen_for(SignalKind::hangup())?;
        let mut resize = listen_for(SignalKind::window_change())?;
        let status = loop {
            tokio::select! {
                biased;
                piped = self.input.ended() => self.report_input(piped).await,
                status = self.child.wait() => break status.map_err(|cause| Error::internal(cause.to_string()))?,
                message = commands.message() => {
                    self.stop().await;
                    return Ok(if message.is_ok() { Ending::StoppedByRun } else { Ending::DaemonLost });
                }
                _ = terminate.recv() => self.signal(Signal::TERM),
                _ = hangup.recv() => self.signal(Signal::HUP),
                _ = resize.recv() => self.pass_on_size(),
            }
        };
        if let Some(piped) = self.input.so_far() {
            self.report_input(piped).await;
        }
        let code = status.code().unwrap_or(128 + status.signal().unwrap_or(0));
        let [stdout, stderr] = self.outputs.map(OutputTee::finish);
        let report = CommandReportRequest {
            run: Some(self.session.run_ref(self.run_id)),
            code: Some(code),
            is_cut: stdout.is_cut || stderr.is_cut,
            stdout: stdout.text(),
            stderr: stderr.text(),
            stdin: None,
        };
        match self.daemon.report_command(report).await {
            Err(status) if !is_from_daemon(&status) => Ok(Ending::DaemonLost),
            // A run that has just been cancelled takes no report.
            Ok(_) | Err(_) => Ok(Ending::Exited(code)),
        }
    }

    async fn report_input(&mut self, piped: Piped) {
        let stdin = match piped {
            Piped::Text(text) if text.is_empty() => return,
            Piped::Text(text) => Some(text),
            Piped::NotKept => None,
        };
        let run = Some(self.session.run_ref(self.run_id));
        // If the daemon has gone, the stream says so.
        let _ = self.daemon.report_command(CommandReportRequest { run, stdin, ..Default::default() }).await;
    }

    fn pass_on_size(&self) {
        for output in &self.outputs {
            output.copy_size();
        }
        self.signal(Signal::WINCH);
    }

    fn signal(&self, signal: Signal) {
        if let Some(pid) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process(pid, signal);
        }
    }

    async fn stop(mut self) {
        self.signal(Signal::TERM);
        if tokio::time::timeout(GRACE, self.child.wait()).await.is_err() {
            let _ = self.child.kill().await;
        }
        drop(self.outputs.map(OutputTee::finish));
    }
}

/// All of this goes to stderr, since stdout is the command's.
async fn sum_up(session: &Session, daemon: &mut Client, run: &Run) -> Result<()> {
    let id = &run.run_id;
    let report =
        ReportRequest { run: Some(session.run_ref(id)), with_output: session.wants_json(), ..Default::default() };
    let report = daemon.get_report(report).await?.into_inner();
    if session.wants_json() {
        print::json(&report);
        return Ok(());
    }
    let debugged =
        daemon.debug(DebugRequest { run: Some(session.run_ref(id)), ..Default::default() }).await?.into_inner();
    let calls = Vec::from_iter(debugged.nodes.iter().flat_map(|node| &node.calls));
    let played_back = match calls.iter().filter(|call| call.source == "played_back").count() {
        0 => String::new(),
        count => format!(" ({count} played back)"),
    };
    let plural = if calls.len() == 1 { "" } else { "s" };
    let cost = print::cost(run.total_cost, run.unpriced_calls);
    note!("\nRecorded {} call{plural}{played_back}, {cost}: binex debug {id}", calls.len());
    for warning in &report.warnings {
        note!("Warning: {}", safe(warning));
    }
    if run.status() != RunStatus::Completed {
        let error = report.nodes.first().and_then(|node| node.error.as_deref()).or(run.reason.as_deref());
        // The command's own last words are on the terminal already.
        let error = error.map(|error| {
            if error.starts_with("the command exited") { error.lines().next().unwrap_or(error) } else { error }
        });
        note!(
            "The run is {}{}",
            binex_proto::name_of(run.status()).replace('_', " "),
            safe(&error.map_or(String::new(), |it| format!(": {it}")))
        );
    }
    Ok(())
}
