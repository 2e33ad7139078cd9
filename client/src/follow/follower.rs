//! Follows a run until it stops or the person detaches, and prints its result.

use std::io::IsTerminal;

use binex_proto::{Client, Error, Json, NodeArtifact, ReportRequest, Result, RunReport, RunStatus, name_of};
use console::style;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::flags::FollowFlags;
use super::watcher::Watcher;
use crate::exit::Exit;
use crate::print::{self, heading, note, out, safe};
use crate::session::Session;

pub(crate) struct Follower<'a> {
    pub(crate) session: &'a Session,
    flags: FollowFlags,
    interrupt: Signal,
    hangup: Signal,
}

/// Why the watching of a run came to an end.
enum Ending {
    /// The run has ended, or cannot go on from this terminal.
    RunStopped,
    Detached,
    Failed(Error),
}

impl<'a> Follower<'a> {
    /// From this call on, Ctrl-C and a closed terminal only detach from the run, and do not kill the process.
    pub(crate) fn new(session: &'a Session, flags: FollowFlags) -> Result<Self> {
        let interrupt = listen_for(SignalKind::interrupt())?;
        let hangup = listen_for(SignalKind::hangup())?;
        Ok(Self { session, flags, interrupt, hangup })
    }

    pub(crate) async fn follow(mut self, mut daemon: Client, run_id: &str) -> Result<Exit> {
        let mut watcher = Watcher::new(self.session, run_id, self.flags);
        let ending = tokio::select! {
            watched = watcher.watch(&mut daemon) => match watched {
                Ok(()) => Ending::RunStopped,
                Err(error) => Ending::Failed(error),
            },
            _ = self.interrupt.recv() => Ending::Detached,
            _ = self.hangup.recv() => Ending::Detached,
        };
        watcher.finish();
        match ending {
            Ending::RunStopped => self.show_result(&mut daemon, run_id).await,
            Ending::Detached => self.show_detached(&mut daemon, run_id).await,
            Ending::Failed(error) => Err(error),
        }
    }

    async fn show_result(&self, daemon: &mut Client, run_id: &str) -> Result<Exit> {
        let request = ReportRequest {
            run: Some(self.session.run_ref(run_id)),
            with_output: true,
            with_artifacts: self.flags.verbose,
            with_final_artifacts: false,
            with_result: self.flags.quiet,
        };
        let report = daemon.get_report(request).await?.into_inner();
        self.session.show(&report, if self.flags.quiet { print_result } else { print_report });
        let run = report.run.unwrap_or_default();
        print::next_steps(&run);
        Ok(Exit::for_run(&run))
    }

    async fn show_detached(&self, daemon: &mut Client, id: &str) -> Result<Exit> {
        note!("\nDetached. The run goes on: `binex attach {id}` follows it, and `binex cancel {id}` stops it.");
        if self.session.wants_json() {
            let run = daemon.get_run(self.session.run_ref(id)).await?.into_inner();
            print::json(&run);
        }
        Ok(Exit::Detached)
    }
}

/// Takes over a signal, which then does not kill the process.
pub(crate) fn listen_for(kind: SignalKind) -> Result<Signal> {
    signal(kind).map_err(|cause| Error::internal(cause.to_string()))
}

/// Only a run that has completed has a result. A pipe gets it as it is, and all else goes to stderr.
fn print_result(report: &RunReport) {
    for node in &report.nodes {
        if let Some(error) = &node.error {
            note!("`{}` failed: {}", safe(&node.node_id), safe(error));
        }
    }
    for warning in &report.warnings {
        note!("warning: {}", safe(warning));
    }
    let Some(run) = &report.run else { return };
    match &report.result {
        Some(result) if run.status() == RunStatus::Completed => {
            let text = serde_json::from_str::<String>(&result.text).unwrap_or_else(|_| result.text.clone());
            let text = if std::io::stdout().is_terminal() { safe(&text).to_string() } else { text };
            out!("{}", text.strip_suffix('\n').unwrap_or(&text));
        }
        Some(_) | None => note!("{} is {}. {}", run.run_id, name_of(run.status()), safe(run.reason())),
    }
}

/// Prints every node's artifacts if the report has them, or else the final outputs. The run's summary follows.
fn print_report(report: &RunReport) {
    if report.artifacts.is_empty() {
        for node in &report.nodes {
            if let Some(output) = report.output.get(&node.node_id) {
                print_content(&node.node_id, output);
            }
        }
    } else {
        for artifacts in report.artifacts.chunk_by(|a, b| a.node == b.node) {
            print_artifacts_of_node(artifacts);
        }
    }
    out!("");
    if let Some(run) = &report.run {
        print::run(run);
    }
    print::warnings(&report.warnings);
}

fn print_artifacts_of_node(artifacts: &[NodeArtifact]) {
    for (index, artifact) in artifacts.iter().enumerate() {
        let Some(content) = &artifact.content else { continue };
        if artifact.r#type == print::FOREACH_ITEM {
            print_content(&format!("{}: input of worker {}", artifact.node, index + 1), content);
        } else {
            print_content(&artifact.node, content);
        }
    }
}

fn print_content(title: &str, content: &Json) {
    out!("\n{}\n{}", style(heading(title)).bold(), safe(content.readable().trim_end()));
}
