//! Reads a run's events, shows them, and sends the person's answers to the daemon.

use std::collections::HashSet;

use binex_proto::run_event::Kind;
use binex_proto::{AnswerRequest, Client, Error, ErrorKind, Result, RunEvent, RunStatus, WatchRequest};
use tonic::Status;

use super::dialog::{Answer, Dialog};
use super::flags::FollowFlags;
use super::progress::Progress;
use super::reconnect::{Reconnector, reattach_hint};
use crate::print::{self, heading, safe};
use crate::session::Session;

pub(super) struct Watcher<'a> {
    session: &'a Session,
    run_id: &'a str,
    /// The position of the last event seen, after which a new connection goes on.
    cursor: u64,
    progress: Progress,
    dialog: Dialog,
    /// The ids of the questions answered here. Events from before an answer may still be on their way, and must not
    /// bring its question back.
    answered: HashSet<String>,
    status: RunStatus,
}

impl<'a> Watcher<'a> {
    pub(super) fn new(session: &'a Session, run_id: &'a str, flags: FollowFlags) -> Self {
        Self {
            session,
            run_id,
            cursor: 0,
            progress: Progress::new(session, flags),
            dialog: Dialog::new(),
            answered: HashSet::new(),
            status: RunStatus::Running,
        }
    }

    /// Returns when the run has ended, or cannot go on from this terminal.
    pub(super) async fn watch(&mut self, daemon: &mut Client) -> Result<()> {
        let mut reconnector = Reconnector::default();
        while let Err(status) = self.watch_on_connection(daemon).await {
            self.progress.finish();
            *daemon = reconnector.reconnect(self.session, status, &reattach_hint(self.run_id)).await?;
        }
        Ok(())
    }

    /// Leaves the terminal ready for other output.
    pub(super) fn finish(&mut self) {
        self.progress.finish();
    }

    async fn watch_on_connection(&mut self, daemon: &mut Client) -> Result<(), Status> {
        let request = WatchRequest { run: Some(self.session.run_ref(self.run_id)), after: self.cursor };
        let mut events = daemon.watch_run(request).await?.into_inner();
        while self.run_can_go_on() {
            if self.dialog.wants_the_terminal() {
                self.progress.hold_lines();
            } else {
                self.progress.release_lines();
            }
            self.dialog.ask_next();
            tokio::select! {
                biased;
                event = events.message() => {
                    let event = event?.ok_or_else(|| Status::unavailable("the event stream ended"))?;
                    self.cursor = event.cursor;
                    self.on_event(event);
                }
                answer = self.dialog.read_reply() => {
                    if let Some(answer) = answer {
                        self.submit(daemon, answer).await?;
                    }
                }
            }
        }
        Ok(())
    }

    fn run_can_go_on(&self) -> bool {
        match self.status {
            RunStatus::Running => true,
            // The run may be about to say that it goes on, after an answer from elsewhere.
            RunStatus::Waiting => !self.dialog.has_question_without_input(),
            RunStatus::Interrupted => self.dialog.has_question_to_ask(),
            RunStatus::Completed
            | RunStatus::Failed
            | RunStatus::OverBudget
            | RunStatus::Cancelled
            | RunStatus::Partial => false,
        }
    }

    fn on_event(&mut self, event: RunEvent) {
        let Some(kind) = event.kind else { return };
        match kind {
            Kind::Node(node) => {
                if node.status().is_final() {
                    self.dialog.withdraw(&node.node_id);
                }
                self.progress.node_changed(&node, event.fan_out.as_ref());
            }
            Kind::Question(question) => {
                if !self.answered.contains(&question.id) {
                    self.dialog.add(question);
                }
            }
            Kind::Answered(answered) => {
                if !self.answered.contains(&answered.question_id) {
                    self.dialog.withdraw(&answered.node);
                }
            }
            Kind::Token(token) => self.progress.token(&token.node, &token.text),
            Kind::Log(line) => self.progress.log(&line.node, &line.text),
            Kind::Notice(notice) => self.progress.notice(&notice.node, &notice.text),
            Kind::Display(shown) => self.progress.line(format!("\n{}\n{}\n", heading(&shown.title), safe(&shown.text))),
            Kind::Run(run) => {
                let is_outdated = run.questions.iter().any(|open| self.answered.contains(&open.id));
                if !is_outdated {
                    self.status = run.status();
                }
            }
        }
    }

    async fn submit(&mut self, daemon: &mut Client, answer: Answer) -> Result<(), Status> {
        let request = AnswerRequest {
            run: Some(self.session.run_ref(self.run_id)),
            target: answer.question_id.clone(),
            text: answer.text,
            client: "terminal".into(),
        };
        match daemon.answer(request).await {
            Ok(_) => {
                self.answered.insert(answer.question_id);
                self.status = RunStatus::Running;
            }
            Err(status) => {
                let error = Error::from(status.clone());
                if error.kind() != ErrorKind::Conflict {
                    return Err(status);
                }
                // Someone else answered first. Their answer is on its way as an event.
                print::error(&error);
            }
        }
        Ok(())
    }
}
