//! A node's questions: asking, answers given in advance or later, deadlines, and questions that lapse.
//!
//! A node that asks gives up its slot. With its answer it queues again, and the same attempt carries on.

use super::machine::Machine;
use super::messages::{Effect, Input};
use crate::model::{Answer, Answerer, Change, Continuation, Failure, FailureKind, NodeIndex, Question, QuestionKind};
use crate::secrets::SealedText;
use crate::workflow::OnTimeout;

impl Machine {
    pub(super) fn ask(&mut self, node: NodeIndex, question: Question) {
        let number = self.state().questions.len();
        let given_in_advance = self.answer_in_advance(node, &question);
        self.free_slot(node);
        self.record(Change::Asked { node, question });
        match given_in_advance {
            Some(answer) => self.on_answer(number, answer, self.starter.who.clone()),
            None => self.watch_question(node, number),
        }
    }

    /// Only a `human://` node's own question can be answered in advance.
    fn answer_in_advance(&self, node: NodeIndex, question: &Question) -> Option<Answer<SealedText>> {
        let spec = self.spec(node);
        if !spec.agent.is_human() || question.continuation.is_some() {
            return None;
        }
        self.starter.answers.get(&spec.id).filter(|answer| answer.kind() == question.kind).cloned()
    }

    /// Looks out for what ends an open question other than its answer.
    pub(super) fn watch_question(&mut self, node: NodeIndex, question: usize) {
        let continuation = &self.state().questions[question].question.continuation;
        if let Some(Continuation::NestedQuestion { .. } | Continuation::NestedHold) = continuation {
            self.effects.push(Effect::WatchQuestion(self.job(node), question));
        } else if self.spec(node).agent.is_human()
            && *continuation != Some(Continuation::Breakpoint)
            && let Some(deadline) = self.spec(node).deadline
            && let Some(attempt) = self.node(node).attempts.last()
        {
            let wait = (attempt.started_at + deadline).since(self.now);
            // An answer may be what has woken the run, and must not overtake a deadline that has passed.
            if wait.is_zero() {
                self.on_overdue(question);
            } else {
                self.effects.push(Effect::Later(wait, Box::new(Input::AnswerOverdue { question })));
            }
        }
    }

    /// The node that waits for the answer to this question, if it still does.
    fn asker_of(&self, question: usize) -> Option<NodeIndex> {
        if self.state().is_open(question) { Some(self.state().questions[question].node) } else { None }
    }

    pub(super) fn on_answer(&mut self, question: usize, answer: Answer<SealedText>, by: Answerer) {
        if let Some(node) = self.asker_of(question) {
            let is_at_breakpoint =
                self.state().questions[question].question.continuation == Some(Continuation::Breakpoint);
            let is_stopped = is_at_breakpoint && !answer.is_approval();
            self.record(Change::Answered { node, answer, by });
            if is_stopped {
                return self.fail(node, &Failure::new(FailureKind::Rejected, "a person stopped it at its breakpoint"));
            }
            self.enqueue(node);
        }
    }

    pub(super) fn on_lapse(&mut self, question: usize) {
        if let Some(node) = self.asker_of(question) {
            self.record(Change::QuestionWithdrawn { node });
            self.enqueue(node);
        }
    }

    pub(super) fn on_overdue(&mut self, question: usize) {
        let Some(node) = self.asker_of(question) else { return };
        let limit = self.spec(node).deadline.unwrap_or_default().as_millis();
        let message = format!("no answer within the deadline of {limit} ms");
        if self.spec(node).on_timeout == OnTimeout::Fail {
            return self.fail(node, &Failure::new(FailureKind::Timeout, message));
        }
        // Silence never approves.
        let answer = match self.state().questions[question].question.kind {
            QuestionKind::Input => Answer::Text(SealedText::default()),
            QuestionKind::Approval => Answer::Decision { approved: false, feedback: None },
        };
        self.warn_about(node, &format!("{message}, so the run went on without one"));
        self.on_answer(question, answer, Answerer { user: "nobody".into(), client: "timeout".into() });
    }
}
