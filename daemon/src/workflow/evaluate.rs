//! Decides whether a condition holds, given the output that it reads.
//!
//! The logic has three values. A comparison with a skipped node is neither true nor false, and nor is its opposite. A
//! comparison that cannot be made, such as an ordering of words, is an error, unless another part of an `and` or an
//! `or` decides the whole.

use super::condition::{Comparison, Condition, Operand, Operator, as_flag, as_number};
use super::reference::Reference;
use crate::model::{BinaryEnvelope, Json, Subject};

pub(crate) struct Evaluation {
    /// An error says why the condition cannot be judged, and what to do.
    pub(crate) holds: Result<bool, String>,
    /// The comparisons that would have gone the other way but for case or punctuation.
    pub(crate) near_misses: Vec<String>,
}

impl Condition {
    /// `subjects` has what was found for each of `Condition::subjects`, in order.
    pub(crate) fn evaluate(&self, subjects: &[Subject<Json>], quote: &dyn Fn(&str) -> String) -> Evaluation {
        let mut evaluator = Evaluator { subjects: subjects.iter(), quote, near_misses: Vec::new() };
        let holds = evaluator.truth_of(self).map(|truth| truth == Truth::True);
        Evaluation { holds, near_misses: evaluator.near_misses }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Truth {
    True,
    False,
    /// A value that the condition reads is not there.
    Unknown,
}

impl Truth {
    fn of(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }

    fn negated(self) -> Self {
        match self {
            Self::True => Self::False,
            Self::False => Self::True,
            Self::Unknown => Self::Unknown,
        }
    }
}

struct Evaluator<'a> {
    /// Each reference takes the next of these, so every reference must be visited, and in order.
    subjects: std::slice::Iter<'a, Subject<Json>>,
    /// Makes the start of a text fit for a message.
    quote: &'a dyn Fn(&str) -> String,
    near_misses: Vec<String>,
}

impl Evaluator<'_> {
    fn truth_of(&mut self, condition: &Condition) -> Result<Truth, String> {
        match condition {
            Condition::Always(holds) => Ok(Truth::of(*holds)),
            Condition::Exists(subject) => Ok(Truth::of(self.next_value(subject)?.is_some())),
            Condition::Says(subject, words) => {
                let reply = self.next_value(subject)?;
                Ok(Truth::of(reply.is_some_and(|reply| says(&reply.text(), words))))
            }
            Condition::Compare(comparison) => self.compare(comparison),
            Condition::Not(inner) => Ok(self.truth_of(inner)?.negated()),
            Condition::All(parts) => self.join(parts, Truth::False),
            Condition::Any(parts) => self.join(parts, Truth::True),
            Condition::NoneOf(parts) => Ok(Truth::of(self.join(parts, Truth::True)? != Truth::True)),
        }
    }

    /// One part with the `decisive` value settles the whole. Every part is evaluated all the same, so that each takes
    /// its own subjects.
    fn join(&mut self, parts: &[Condition], decisive: Truth) -> Result<Truth, String> {
        let results: Vec<_> = parts.iter().map(|part| self.truth_of(part)).collect();
        if results.contains(&Ok(decisive)) {
            return Ok(decisive);
        }
        let truths: Vec<_> = results.into_iter().collect::<Result<_, _>>()?;
        if truths.contains(&Truth::Unknown) { Ok(Truth::Unknown) } else { Ok(decisive.negated()) }
    }

    fn next_value(&mut self, reference: &Reference) -> Result<Option<Json>, String> {
        reference.value_in(self.subjects.next().unwrap_or(&Subject::Absent))
    }

    fn value_of(&mut self, operand: &Operand) -> Result<Option<Json>, String> {
        match operand {
            Operand::Literal(text) | Operand::Quoted(text) | Operand::Variable(text) => Ok(Some(Json::of(text))),
            Operand::Reference(reference) => self.next_value(reference),
        }
    }

    fn compare(&mut self, Comparison { left, operator, right }: &Comparison) -> Result<Truth, String> {
        // Both sides take their subjects before an error on either is returned.
        let left_value = self.value_of(left);
        let right_value = self.value_of(right);
        let (Some(left_value), Some(right_value)) = (left_value?, right_value?) else { return Ok(Truth::Unknown) };
        let left = Side { operand: left, value: left_value };
        let right = Side { operand: right, value: right_value };
        match operator {
            Operator::Equal => self.is_equal(&left, &right).map(Truth::of),
            Operator::Unequal => self.is_equal(&left, &right).map(|is_equal| Truth::of(!is_equal)),
            Operator::Contains if BinaryEnvelope::of(&left.value).is_some() => {
                Err("`contains` reads bytes that are not UTF-8 text; convert them first, as with `iconv`".to_owned())
            }
            Operator::Contains => Ok(Truth::of(self.contains(&left, &right))),
            Operator::Order(order) => match (self.number_in(&left)?, self.number_in(&right)?) {
                (Some(left), Some(right)) => Ok(Truth::of(order.holds(left, right))),
                _ => Ok(Truth::Unknown),
            },
        }
    }

    fn is_equal(&mut self, left: &Side, right: &Side) -> Result<bool, String> {
        let right_text = right.value.text();
        let wanted = Wanted::new(right.operand, &right_text);
        if right.operand.is_decision() && left.value.raw().starts_with(['{', '[']) {
            let name = left.name();
            return Err(format!(
                "{name} holds several values; name one, or ask whether a list `contains {}`",
                wanted.text
            ));
        }
        let is_equal = wanted.equals(&left.value);
        if !is_equal && wanted.nearly_equals(&left.value) {
            self.note_near_miss(left, &wanted);
        }
        Ok(is_equal)
    }

    /// A list contains each of its items. Any other value contains each part of its text.
    fn contains(&mut self, left: &Side, right: &Side) -> bool {
        let right_text = right.value.text();
        let wanted = Wanted::new(right.operand, &right_text);
        let is_near_miss = if let Ok(items) = serde_json::from_str::<Vec<Json>>(left.value.raw()) {
            if items.iter().any(|item| wanted.equals(item)) {
                return true;
            }
            items.iter().any(|item| wanted.nearly_equals(item))
        } else {
            let text = left.value.text();
            if text.contains(wanted.text) {
                return true;
            }
            text.to_lowercase().contains(&wanted.text.to_lowercase())
        };
        if is_near_miss {
            self.note_near_miss(left, &wanted);
        }
        false
    }

    fn note_near_miss(&mut self, left: &Side, wanted: &Wanted) {
        let name = left.name();
        let found = (self.quote)(&left.value.text());
        let wanted = (self.quote)(wanted.text);
        self.near_misses.push(format!("{name} is `{found}`, which is near to `{wanted}` but does not match it"));
    }

    /// `None` if an optional reference is null. Any other value that is no number is an error.
    fn number_in(&self, side: &Side) -> Result<Option<f64>, String> {
        let is_optional = side.operand.reference().is_some_and(|reference| reference.is_optional);
        if side.value.is_null() && is_optional {
            return Ok(None);
        }
        let text = side.value.text();
        if let Some(number) = as_number(&text) {
            return Ok(Some(number));
        }
        let name = side.name();
        let found = if side.value.is_null() { "null".to_owned() } else { (self.quote)(&text) };
        Err(format!("{name} is `{found}`, which is no number; have it be a number alone, as with `output_schema`"))
    }
}

/// One side of a comparison, with its value.
struct Side<'a> {
    operand: &'a Operand,
    value: Json,
}

impl Side<'_> {
    /// What messages call this side.
    fn name(&self) -> &str {
        match self.operand.reference() {
            Some(reference) => &reference.typed,
            None => "the variable",
        }
    }
}

/// The text that `==`, `!=` or `contains` looks for.
struct Wanted<'a> {
    text: &'a str,
    is_quoted: bool,
}

impl<'a> Wanted<'a> {
    /// `text` is the operand's value. White space around a node's output does not count.
    fn new(operand: &Operand, text: &'a str) -> Self {
        let text = if operand.reference().is_some() { text.trim() } else { text };
        Self { text, is_quoted: matches!(operand, Operand::Quoted(_)) }
    }

    fn equals(&self, value: &Json) -> bool {
        let wanted = self.text;
        let text = value.text();
        let text = text.trim();
        if text == wanted {
            return true;
        }
        let is_same_number = !self.is_quoted && are_equal_numbers(text, wanted);
        let is_same_flag = as_flag(wanted).is_some() && as_flag(text) == as_flag(wanted);
        let are_both_null = value.is_null() && matches!(wanted, "null" | "None");
        is_same_number || is_same_flag || are_both_null
    }

    /// `Yes.`, `**yes**` and `Yes, because…` are all near to `yes`, and `80%` is near to `80`.
    fn nearly_equals(&self, value: &Json) -> bool {
        /// Room for the punctuation that may come before the word.
        const MAX_LEADING_BYTES: usize = 16;
        let text = value.text();
        if let Some(wanted) = as_number(self.text) {
            let without_suffix = text.trim().strip_suffix(['.', '%']);
            return without_suffix.and_then(as_number) == Some(wanted);
        }
        let start = &text[..text.ceil_char_boundary(2 * self.text.len() + MAX_LEADING_BYTES)];
        let start = trim_punctuation(start).to_lowercase();
        let wanted = trim_punctuation(self.text).to_lowercase();
        let Some(rest) = start.strip_prefix(&wanted) else { return false };
        let is_whole_phrase = rest.is_empty() || rest.starts_with(['.', ',', ':', ';', '!', '*', '"', '\n']);
        !wanted.is_empty() && is_whole_phrase
    }
}

/// Only what JSON takes for a number counts, so `007` is not 7. Two whole numbers are equal only as text, since long
/// ones may round to the same float.
fn are_equal_numbers(one: &str, other: &str) -> bool {
    let Ok(one_number) = serde_json::from_str::<f64>(one) else { return false };
    let Ok(other_number) = serde_json::from_str::<f64>(other) else { return false };
    let is_whole = |text: &str| !text.contains(['.', 'e', 'E']);
    let are_both_whole = is_whole(one) && is_whole(other);
    one_number == other_number && !are_both_whole
}

/// Whether the first or the last line of a reply is one of the words.
fn says(reply: &str, words: &[String]) -> bool {
    let mut lines = reply.lines().map(trim_punctuation).filter(|line| !line.is_empty());
    let first = lines.next();
    let last = lines.next_back();
    first.is_some_and(|line| line_says(line, words)) || last.is_some_and(|line| line_says(line, words))
}

/// Letter case does not count, and nor does a `NEXT:` before the word.
fn line_says(line: &str, words: &[String]) -> bool {
    const DONE: &str = "DONE";
    let said = without_next_label(line).trim_start_matches(is_punctuation);
    // `DONE: all is well` counts, and `Done well, but` does not.
    let opens_with_done = said.split(is_punctuation).next() == Some(DONE);
    let said = said.to_lowercase();
    words.iter().any(|word| word.to_lowercase() == said || (opens_with_done && word == DONE))
}

fn without_next_label(line: &str) -> &str {
    const LABEL: &str = "next:";
    match line.split_at_checked(LABEL.len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(LABEL) => rest,
        _ => line,
    }
}

fn trim_punctuation(text: &str) -> &str {
    text.trim_matches(is_punctuation)
}

/// White space and Markdown's symbols count too.
fn is_punctuation(character: char) -> bool {
    !character.is_alphanumeric()
}
