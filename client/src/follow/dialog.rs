//! Puts a run's questions to the person, one at a time, and reads the answers from a terminal or a pipe.

use std::collections::VecDeque;
use std::io::{BufRead, IsTerminal};

use binex_proto::{Decision, Question, QuestionKind};
use console::style;
use tokio::sync::oneshot;

use crate::print::{self, heading, note, safe, write_err};

pub(super) struct Dialog {
    questions: VecDeque<Question>,
    /// How far the first question has come, once it has been shown.
    stage: Option<Stage>,
    /// The line being read. Nothing is read unless a question needs it.
    line: Option<oneshot::Receiver<Option<String>>>,
    is_terminal: bool,
    input_ended: bool,
}

enum Stage {
    Answer,
    Feedback,
    LongFeedback(Vec<String>),
}

impl Dialog {
    pub(super) fn new() -> Self {
        let is_terminal = std::io::stdin().is_terminal();
        Self { questions: VecDeque::new(), stage: None, line: None, is_terminal, input_ended: false }
    }

    pub(super) fn can_ask(&self) -> bool {
        !self.input_ended
    }

    /// Whether other output would land in the middle of what the person is typing.
    pub(super) fn wants_the_terminal(&self) -> bool {
        self.is_terminal && self.has_work()
    }

    pub(super) fn has_work(&self) -> bool {
        !self.input_ended && !self.questions.is_empty()
    }

    pub(super) fn add(&mut self, question: Question) {
        if !self.questions.iter().any(|known| known.id == question.id) {
            self.questions.push_back(question);
        }
    }

    /// Drops a node's question, which was settled elsewhere.
    pub(super) fn withdraw(&mut self, node: &str) {
        if self.questions.front().is_some_and(|first| first.node == node) && self.stage.take().is_some() {
            note!("\n`{}` no longer needs an answer.", safe(node));
            // Piped lines were written for this question, and must not answer the next.
            self.input_ended |= !self.is_terminal;
        }
        self.questions.retain(|question| question.node != node);
    }

    pub(super) fn ask_next(&mut self) {
        let Some(question) = self.questions.front().filter(|_| self.stage.is_none() && !self.input_ended) else {
            return;
        };
        // What was typed before an approval showed cannot have been meant for it.
        if self.is_terminal && question.kind() == QuestionKind::Approval {
            let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
            self.line.take_if(|line| !line.is_empty());
        }
        for shown in &question.context {
            note!("\n{}\n{}", style(heading(&shown.title)).for_stderr().dim(), safe(shown.text.trim_end()));
        }
        note!(
            "\n{} {}",
            style(format!("{}:", safe(&question.node))).for_stderr().yellow().bold(),
            safe(&question.text)
        );
        self.enter(Stage::Answer);
    }

    fn enter(&mut self, stage: Stage) {
        write_err(match (&stage, self.questions[0].kind()) {
            (Stage::Answer, QuestionKind::Approval) => "[y]es or [n]o > ",
            (Stage::Feedback, _) => "Feedback (Enter for none, m for several lines) > ",
            _ => "> ",
        });
        self.stage = Some(stage);
    }

    /// Reads one line. If that completes an answer, returns the question's id and the text. Safe to cancel.
    pub(super) async fn answer(&mut self) -> Option<(String, String)> {
        if self.stage.is_none() {
            return std::future::pending().await;
        }
        let line = self.line.get_or_insert_with(read_line).await.ok().flatten();
        self.line = None;
        self.input_ended = line.is_none();
        if !self.is_terminal || self.input_ended {
            note!("");
        }
        let stage = self.stage.take()?;
        let text = self.advance(stage, line)?;
        Some((self.questions.pop_front()?.id, text))
    }

    fn advance(&mut self, stage: Stage, line: Option<String>) -> Option<String> {
        let next = match (stage, line) {
            (Stage::Answer, None) => return None,
            (Stage::Answer, Some(line)) if line.trim().is_empty() => Stage::Answer,
            (Stage::Answer, Some(line)) if self.questions[0].kind() == QuestionKind::Input => return Some(line),
            (Stage::Answer, Some(line)) => match Decision::parse(&line) {
                Ok(Decision { approved: false, feedback: None }) if !line.contains(':') => Stage::Feedback,
                Ok(_) => return Some(line),
                Err(error) => {
                    print::error(&error);
                    // In a pipe the next line was meant for the next question, and might approve this one.
                    self.input_ended = !self.is_terminal;
                    self.is_terminal.then_some(Stage::Answer)?
                }
            },
            (Stage::Feedback, Some(line)) if line.trim() == "m" => {
                note!("End with an empty line.");
                Stage::LongFeedback(Vec::new())
            }
            (Stage::Feedback, line) => return Some(format!("no: {}", line.unwrap_or_default())),
            (Stage::LongFeedback(mut lines), Some(line)) if !line.is_empty() => {
                lines.push(line);
                Stage::LongFeedback(lines)
            }
            (Stage::LongFeedback(lines), _) => return Some(format!("no: {}", lines.join("\n"))),
        };
        self.enter(next);
        None
    }
}

/// On a thread of its own, which the process does not wait for when it exits.
fn read_line() -> oneshot::Receiver<Option<String>> {
    let (send, receive) = oneshot::channel();
    std::thread::spawn(move || {
        let line = std::io::stdin().lock().lines().next();
        let line = line.and_then(|line| line.inspect_err(|cause| note!("Error: cannot read the answer: {cause}")).ok());
        send.send(line.map(|line| line.trim_start_matches('\u{feff}').to_owned()))
    });
    receive
}
