//! Following a run to its end: progress and questions on stderr, then the result on stdout.

mod dialog;
mod folding;
mod progress;
mod reconnect;

use std::collections::HashSet;

use binex_proto::run_event::Kind;
use binex_proto::{
    AnswerRequest, Client, Error, ErrorKind, Json, ReportRequest, Result, RunEvent, RunReport, RunStatus, WatchRequest,
};
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::dialog::Dialog;
use self::progress::Progress;
pub(crate) use self::reconnect::{Reconnects, reattach};
use crate::print::{self, heading, note, out, safe};
use crate::session::Session;

/// What a shell reports for a command ended by Ctrl-C.
pub(crate) const DETACHED: u8 = 130;

pub(crate) struct Follower<'a> {
    pub(crate) session: &'a Session,
    verbose: bool,
    interrupt: Signal,
    hangup: Signal,
}

impl<'a> Follower<'a> {
    /// From here on, Ctrl-C and a closed terminal only detach.
    pub(crate) fn new(session: &'a Session, verbose: bool) -> Result<Self> {
        let listen = |kind| signal(kind).map_err(|cause| Error::internal(cause.to_string()));
        Ok(Self {
            session,
            verbose,
            interrupt: listen(SignalKind::interrupt())?,
            hangup: listen(SignalKind::hangup())?,
        })
    }

    /// Returns the exit code.
    pub(crate) async fn follow(mut self, mut daemon: Client, id: &str) -> Result<u8> {
        let session = self.session;
        let mut watcher = Watcher::new(session, id, self.verbose);
        let is_detached = tokio::select! {
            outcome = watcher.watch(&mut daemon) => outcome.map(|()| false),
            _ = self.interrupt.recv() => Ok(true),
            _ = self.hangup.recv() => Ok(true),
        };
        watcher.progress.finish();
        if is_detached? {
            note!("\nDetached. The run goes on: `binex attach {id}` follows it, and `binex cancel {id}` stops it.");
            if session.json {
                print::json(&daemon.get_run(session.run_ref(id)).await?.into_inner());
            }
            return Ok(DETACHED);
        }
        let request = ReportRequest {
            run: Some(session.run_ref(id)),
            with_output: true,
            with_artifacts: self.verbose,
            with_final_artifacts: false,
        };
        let report = daemon.get_report(request).await?.into_inner();
        session.show(&report, result);
        let run = report.run.unwrap_or_default();
        print::next_steps(&run);
        Ok(print::exit_code(&run))
    }
}

fn result(report: &RunReport) {
    let show = |title: &str, content: &Json| {
        out!("\n{}\n{}", console::style(heading(title)).bold(), safe(content.readable().trim_end()));
    };
    for artifacts in report.artifacts.chunk_by(|a, b| a.node == b.node) {
        for (place, artifact) in artifacts.iter().enumerate() {
            let Some(content) = &artifact.content else { continue };
            if artifact.r#type == print::ITEM {
                show(&format!("{}: input of worker {}", artifact.node, place + 1), content);
            } else {
                show(&artifact.node, content);
            }
        }
    }
    if report.artifacts.is_empty() {
        for (node, content) in report.nodes.iter().filter_map(|node| report.output.get_key_value(&node.node_id)) {
            show(node, content);
        }
    }
    out!("");
    report.run.iter().for_each(print::run);
    print::warnings(&report.warnings);
}

struct Watcher<'a> {
    session: &'a Session,
    id: &'a str,
    cursor: u64,
    progress: Progress,
    dialog: Dialog,
    /// Events from before an answer may still be on their way, and must not bring its question back.
    answered: HashSet<String>,
    status: RunStatus,
}

impl<'a> Watcher<'a> {
    fn new(session: &'a Session, id: &'a str, verbose: bool) -> Self {
        let (progress, dialog) = (Progress::new(session.json, verbose), Dialog::new());
        Self { session, id, cursor: 0, progress, dialog, answered: HashSet::new(), status: RunStatus::Running }
    }

    /// Returns when the run has ended, or cannot go on from here.
    async fn watch(&mut self, daemon: &mut Client) -> Result<()> {
        let mut reconnects = Reconnects::default();
        while let Err(status) = self.watch_once(daemon).await {
            self.progress.finish();
            *daemon = reconnects.after(status, self.session, &reattach(self.id)).await?;
        }
        Ok(())
    }

    async fn watch_once(&mut self, daemon: &mut Client) -> Result<(), tonic::Status> {
        let request = WatchRequest { run: Some(self.session.run_ref(self.id)), after: self.cursor };
        let mut events = daemon.watch_run(request).await?.into_inner();
        loop {
            match self.status {
                RunStatus::Running => {}
                RunStatus::Waiting if self.dialog.can_ask() => {}
                RunStatus::Interrupted if self.dialog.has_work() => {}
                _ => return Ok(()),
            }
            self.progress.hold(self.dialog.wants_the_terminal());
            self.dialog.ask_next();
            tokio::select! {
                biased;
                event = events.message() => {
                    let event = event?.ok_or_else(|| tonic::Status::unavailable("the event stream ended"))?;
                    self.cursor = event.cursor;
                    self.on_event(event);
                }
                answer = self.dialog.answer() => if let Some((question, text)) = answer {
                    self.submit(daemon, question, text).await?;
                }
            }
        }
    }

    fn on_event(&mut self, event: RunEvent) {
        let Some(kind) = event.kind else { return };
        match kind {
            Kind::Node(node) => {
                if node.status().is_final() {
                    self.dialog.withdraw(&node.node_id);
                }
                self.progress.node(&node, event.fan_out.as_ref());
            }
            Kind::Question(question) if !self.answered.contains(&question.id) => self.dialog.add(question),
            Kind::Answered(answered) if !self.answered.contains(&answered.question_id) => {
                self.dialog.withdraw(&answered.node);
            }
            Kind::Token(token) => self.progress.token(&token.node, &token.text),
            Kind::Notice(notice) => self.progress.notice(&notice.node, &notice.text),
            Kind::Display(shown) => self.progress.line(format!("\n{}\n{}\n", heading(&shown.title), safe(&shown.text))),
            Kind::Run(run) if !run.questions.iter().any(|open| self.answered.contains(&open.id)) => {
                self.status = run.status();
            }
            _ => {}
        }
    }

    async fn submit(&mut self, daemon: &mut Client, question: String, text: String) -> Result<(), tonic::Status> {
        let run = Some(self.session.run_ref(self.id));
        match daemon.answer(AnswerRequest { run, target: question.clone(), text, client: "terminal".into() }).await {
            Ok(_) => {
                self.answered.insert(question);
                self.status = RunStatus::Running;
            }
            // Someone else was first. Their answer is on its way as an event.
            Err(status) if Error::from(status.clone()).kind() == ErrorKind::Conflict => print::error(&status.into()),
            Err(status) => return Err(status),
        }
        Ok(())
    }
}
