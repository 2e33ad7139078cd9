//! Puts a run's questions to the person, one at a time, and reads the answers from a terminal or a pipe.
//!
//! The first question in the queue goes through up to three stages, a line at a time:
//!
//! - `Answer`: a line answers the question, and a blank one asks again. A bare "no" to an approval leads to `Feedback`.
//!   An unclear reply to an approval asks again at a terminal, and in a pipe ends the input.
//! - `Feedback`: a line is the rejection's feedback, but `m` leads to `LongFeedback`.
//! - `LongFeedback`: lines are collected up to an empty one.
//!
//! The end of the input leaves a question in `Answer` unanswered. In the other two stages it completes the rejection.

use std::collections::VecDeque;
use std::io::IsTerminal;

use binex_proto::{Decision, Question, QuestionKind};
use console::style;
use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::oneshot;

use crate::print::{self, heading, note, safe, write_err};

pub(super) struct Dialog {
    questions: VecDeque<Question>,
    /// The stage of the first question, once that has been shown.
    stage: Option<Stage>,
    /// The line that is being read. Nothing is read unless a question needs it.
    pending_line: Option<PendingLine>,
    is_terminal: bool,
    input_ended: bool,
}

/// Gives a line of stdin, or `None` at the end of the input.
type PendingLine = oneshot::Receiver<Option<String>>;

pub(super) struct Answer {
    pub(super) question_id: String,
    pub(super) text: String,
}

enum Stage {
    Answer,
    Feedback,
    LongFeedback(Vec<String>),
}

/// What follows from a line of input.
enum Next {
    Prompt(Stage),
    /// The question is answered with this text.
    Submit(String),
    /// The question stays unanswered, and nothing more is read.
    EndInput,
}

impl Dialog {
    pub(super) fn new() -> Self {
        let is_terminal = std::io::stdin().is_terminal();
        Self { questions: VecDeque::new(), stage: None, pending_line: None, is_terminal, input_ended: false }
    }

    pub(super) fn has_question_without_input(&self) -> bool {
        self.input_ended && !self.questions.is_empty()
    }

    pub(super) fn has_question_to_ask(&self) -> bool {
        !self.input_ended && !self.questions.is_empty()
    }

    /// Whether other output would land in the middle of what the person is typing.
    pub(super) fn wants_the_terminal(&self) -> bool {
        self.is_terminal && self.has_question_to_ask()
    }

    pub(super) fn add(&mut self, question: Question) {
        if !self.questions.iter().any(|known| known.id == question.id) {
            self.questions.push_back(question);
        }
    }

    /// Drops a node's question, which was settled elsewhere.
    pub(super) fn withdraw(&mut self, node: &str) {
        let is_first = self.questions.front().is_some_and(|first| first.node == node);
        if is_first && self.stage.is_some() {
            self.stage = None;
            note!("\n`{}` no longer needs an answer.", safe(node));
            // Piped lines were written for this question, and must not answer the next.
            if !self.is_terminal {
                self.input_ended = true;
            }
        }
        self.questions.retain(|question| question.node != node);
    }

    /// Shows the first question, unless it has been shown already.
    pub(super) fn ask_next(&mut self) {
        if self.stage.is_some() || self.input_ended {
            return;
        }
        let Some(question) = self.questions.front() else { return };
        // What was typed before an approval showed cannot have been meant for it.
        if self.is_terminal && question.kind() == QuestionKind::Approval {
            let _ = tcflush(std::io::stdin(), QueueSelector::IFlush);
            let has_read_a_line = self.pending_line.as_ref().is_some_and(|line| !line.is_empty());
            if has_read_a_line {
                self.pending_line = None;
            }
        }
        print_question(question);
        self.prompt(Stage::Answer);
    }

    fn prompt(&mut self, stage: Stage) {
        let prompt = match stage {
            Stage::Answer if self.is_asking_for_approval() => "[y]es or [n]o > ",
            Stage::Feedback => "Feedback (Enter for none, m for several lines) > ",
            Stage::Answer | Stage::LongFeedback(_) => "> ",
        };
        write_err(prompt);
        self.stage = Some(stage);
    }

    fn is_asking_for_approval(&self) -> bool {
        self.questions[0].kind() == QuestionKind::Approval
    }

    /// Reads one line, and returns the answer if that line completes one. It never returns while no question is shown,
    /// and is safe to cancel.
    pub(super) async fn read_reply(&mut self) -> Option<Answer> {
        if self.stage.is_none() {
            return std::future::pending().await;
        }
        let pending_line = self.pending_line.get_or_insert_with(start_reading_line);
        let line = pending_line.await.unwrap_or(None);
        self.pending_line = None;
        self.input_ended = line.is_none();
        // Only a line typed at a terminal has ended the prompt's line itself.
        if !self.is_terminal || self.input_ended {
            note!("");
        }
        let next = match self.stage.take()? {
            Stage::Answer => self.after_answer(line),
            Stage::Feedback => after_feedback(line),
            Stage::LongFeedback(earlier_lines) => after_long_feedback(earlier_lines, line),
        };
        match next {
            Next::Prompt(stage) => {
                self.prompt(stage);
                None
            }
            Next::Submit(text) => {
                let question = self.questions.pop_front()?;
                Some(Answer { question_id: question.id, text })
            }
            Next::EndInput => {
                self.input_ended = true;
                None
            }
        }
    }

    fn after_answer(&self, line: Option<String>) -> Next {
        let Some(line) = line else { return Next::EndInput };
        if line.trim().is_empty() {
            return Next::Prompt(Stage::Answer);
        }
        if !self.is_asking_for_approval() {
            return Next::Submit(line);
        }
        match Decision::parse(&line) {
            Ok(Decision { approved: false, feedback: None }) if !line.contains(':') => Next::Prompt(Stage::Feedback),
            Ok(_) => Next::Submit(line),
            Err(error) => {
                print::error(&error);
                // In a pipe the next line was meant for the next question, and might approve this one.
                if self.is_terminal { Next::Prompt(Stage::Answer) } else { Next::EndInput }
            }
        }
    }
}

fn after_feedback(line: Option<String>) -> Next {
    let feedback = line.unwrap_or_default();
    if feedback.trim() == "m" {
        note!("End with an empty line.");
        return Next::Prompt(Stage::LongFeedback(Vec::new()));
    }
    Next::Submit(format!("no: {feedback}"))
}

fn after_long_feedback(mut lines: Vec<String>, line: Option<String>) -> Next {
    let line = line.unwrap_or_default();
    if line.is_empty() {
        return Next::Submit(format!("no: {}", lines.join("\n")));
    }
    lines.push(line);
    Next::Prompt(Stage::LongFeedback(lines))
}

fn print_question(question: &Question) {
    for shown in &question.context {
        note!("\n{}\n{}", style(heading(&shown.title)).for_stderr().dim(), safe(shown.text.trim_end()));
    }
    let asker = style(format!("{}:", safe(&question.node))).for_stderr().yellow().bold();
    note!("\n{asker} {}", safe(&question.text));
}

/// The line is read on a thread of its own, which the process does not wait for when it exits.
fn start_reading_line() -> PendingLine {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || sender.send(read_line()));
    receiver
}

fn read_line() -> Option<String> {
    let line = std::io::stdin().lines().next()?;
    match line {
        Ok(line) => Some(line.trim_start_matches('\u{feff}').to_owned()),
        Err(cause) => {
            note!("Error: cannot read the answer: {cause}");
            None
        }
    }
}
