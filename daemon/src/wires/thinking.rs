//! Parts a model's thinking from its answer, where the server has left both in the text.
//!
//! Open models think between `<think>` and `</think>` before they answer. Some have the opening tag in their prompt
//! template, so that only the closing one is in the reply. An answer that speaks of these tags is left whole.

use super::conversation::Turn;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

pub(super) fn separate_thinking(turn: &mut Turn) {
    let text = std::mem::take(&mut turn.text);
    let mut answer = text.as_str();
    if turn.thinking.is_empty()
        && let Some((thinking, rest)) = split_at_lone_closing_tag(answer)
    {
        turn.add_thinking(thinking);
        answer = rest.trim_start();
    }
    while let Some(inside) = answer.trim_start().strip_prefix(OPEN) {
        // Thinking that is never closed was cut off before any answer.
        let (thinking, rest) = inside.split_once(CLOSE).unwrap_or((inside, ""));
        turn.add_thinking(thinking);
        answer = rest.trim_start();
    }
    turn.text = if answer.len() == text.len() { text } else { answer.to_owned() };
}

/// A reply's text without the thinking that opens it.
pub(crate) fn without_thinking(text: &str) -> String {
    let mut turn = Turn { text: text.to_owned(), ..Turn::default() };
    separate_thinking(&mut turn);
    turn.text
}

/// Such a tag is the only one, begins or ends a line, has an answer after it, and is not quoted as code.
fn split_at_lone_closing_tag(text: &str) -> Option<(&str, &str)> {
    let (before, after) = text.split_once(CLOSE)?;
    let is_at_line_break = before.is_empty() || before.ends_with('\n') || after.starts_with(['\n', '\r']);
    let is_in_code = before.matches('`').count() % 2 == 1;
    let is_only_tag = !text.contains(OPEN) && !after.contains(CLOSE);
    let has_answer = !after.trim().is_empty();
    if is_only_tag && is_at_line_break && has_answer && !is_in_code { Some((before, after)) } else { None }
}

/// Keeps the thinking that opens a streamed text from being shown as the answer.
#[derive(Default)]
pub(super) struct AnswerFilter {
    place: Place,
    /// Text that may yet turn out to be part of a tag.
    held: String,
    /// The white space that the text began with.
    indent: String,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Place {
    #[default]
    Start,
    InThinking,
    AfterThinking,
    InAnswer,
}

impl AnswerFilter {
    /// Returns what can be shown now.
    pub(super) fn push(&mut self, piece: String) -> String {
        if self.place == Place::InAnswer {
            return piece;
        }
        self.held += &piece;
        loop {
            if self.place == Place::InThinking {
                let Some(close) = self.held.find(CLOSE) else {
                    let kept = self.held.floor_char_boundary(self.held.len().saturating_sub(CLOSE.len()));
                    self.held.drain(..kept);
                    return String::new();
                };
                self.held.drain(..close + CLOSE.len());
                self.place = Place::AfterThinking;
            }
            let blank_bytes = self.held.len() - self.held.trim_start().len();
            self.indent.extend(self.held.drain(..blank_bytes));
            if let Some(inside) = self.held.strip_prefix(OPEN) {
                self.held = inside.to_owned();
                self.place = Place::InThinking;
            } else if OPEN.starts_with(&self.held) {
                return String::new();
            } else {
                let indent = if self.place == Place::Start { self.indent.as_str() } else { "" };
                let shown = [indent, &self.held].concat();
                self.place = Place::InAnswer;
                return shown;
            }
        }
    }
}
