//! What a condition comes to, given the output that it reads.
//!
//! A comparison with a skipped node is neither true nor false, and nor is its opposite. One that cannot be made, such as
//! an ordering of words, is an error, unless another part of an `and` or an `or` decides the whole.

use super::condition::{Condition, Operand, Operator, as_flag, number};
use super::decisions::is_decision;
use super::template::Reference;
use crate::model::{Json, Subject};

pub(crate) struct Evaluation {
    /// An error says why the condition cannot be judged, and what to do.
    pub(crate) holds: Result<bool, String>,
    /// The comparisons that would have gone the other way but for case or punctuation.
    pub(crate) near_misses: Vec<String>,
}

type Truth = Result<Option<bool>, String>;

struct Evaluator<'a> {
    subjects: std::slice::Iter<'a, Subject<Json>>,
    /// Makes the start of a text fit for a message.
    quote: &'a dyn Fn(&str) -> String,
    near_misses: Vec<String>,
}

impl Condition {
    /// `subjects` has what was found for each of `Condition::subjects`, in order.
    pub(crate) fn evaluate(&self, subjects: &[Subject<Json>], quote: &dyn Fn(&str) -> String) -> Evaluation {
        let mut evaluator = Evaluator { subjects: subjects.iter(), quote, near_misses: Vec::new() };
        let holds = evaluator.truth_of(self).map(|truth| truth == Some(true));
        Evaluation { holds, near_misses: evaluator.near_misses }
    }
}

impl Evaluator<'_> {
    fn truth_of(&mut self, condition: &Condition) -> Truth {
        match condition {
            Condition::Always(holds) => Ok(Some(*holds)),
            Condition::Exists(subject) => Ok(Some(self.next(subject)?.is_some())),
            Condition::Says(subject, words) => {
                Ok(Some(self.next(subject)?.is_some_and(|reply| says(&reply.text(), words))))
            }
            Condition::Compare(left, operator, right) => self.compare(left, *operator, right),
            Condition::Not(inner) => Ok(self.truth_of(inner)?.map(|holds| !holds)),
            Condition::All(parts) => self.join(parts, false),
            Condition::Any(parts) => self.join(parts, true),
        }
    }

    /// One part with the `decisive` value settles the whole. All are evaluated, since each has its own subjects.
    fn join(&mut self, parts: &[Condition], decisive: bool) -> Truth {
        let truths: Vec<_> = parts.iter().map(|part| self.truth_of(part)).collect();
        if truths.contains(&Ok(Some(decisive))) {
            return Ok(Some(decisive));
        }
        let truths = truths.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(if truths.contains(&None) { None } else { Some(!decisive) })
    }

    fn next(&mut self, reference: &Reference) -> Result<Option<Json>, String> {
        reference.value_in(self.subjects.next().unwrap_or(&Subject::Absent))
    }

    fn value_of(&mut self, operand: &Operand) -> Result<Option<Json>, String> {
        match operand {
            Operand::Literal(text) | Operand::Quoted(text) | Operand::Variable(text) => Ok(Some(Json::of(text))),
            Operand::Reference(reference) => self.next(reference),
        }
    }

    fn compare(&mut self, left: &Operand, operator: Operator, right: &Operand) -> Truth {
        let values = (self.value_of(left), self.value_of(right));
        let (Some(value), Some(other)) = (values.0?, values.1?) else { return Ok(None) };
        let (text, wanted) = (value.text(), other.text());
        let wanted = if right.reference().is_some() { wanted.trim() } else { &wanted };
        let is_equal = |value: &Json| equals(value, wanted, matches!(right, Operand::Quoted(_)));
        let (is_found, is_near) = match operator {
            Operator::Order(holds, _) => {
                let (Some(a), Some(b)) = (self.number_in(left, &value)?, self.number_in(right, &other)?) else {
                    return Ok(None);
                };
                return Ok(a.partial_cmp(&b).map(holds));
            }
            Operator::Equal | Operator::Unequal if is_decision(right) && value.raw().starts_with(['{', '[']) => {
                let name = name_of(left);
                return Err(format!(
                    "{name} holds several values; name one, or ask whether a list `contains {wanted}`"
                ));
            }
            Operator::Equal | Operator::Unequal => (is_equal(&value), nearly_equals(&text, wanted)),
            Operator::Contains => match serde_json::from_str::<Vec<Json>>(value.raw()) {
                Ok(items) => (items.iter().any(is_equal), items.iter().any(|item| nearly_equals(&item.text(), wanted))),
                Err(_) if text.contains(wanted) => (true, true),
                Err(_) => (false, text.to_lowercase().contains(&wanted.to_lowercase())),
            },
        };
        if is_near && !is_found {
            let (name, text, wanted) = (name_of(left), (self.quote)(&text), (self.quote)(wanted));
            self.near_misses.push(format!("{name} is `{text}`, which is near to `{wanted}` but does not match it"));
        }
        Ok(Some(is_found != matches!(operator, Operator::Unequal)))
    }

    fn number_in(&self, operand: &Operand, value: &Json) -> Result<Option<f64>, String> {
        if value.is_null() && operand.reference().is_some_and(|reference| reference.is_optional) {
            return Ok(None);
        }
        match number(&value.text()) {
            Some(number) => Ok(Some(number)),
            None => Err(format!(
                "{} is `{}`, which is no number; have it be a number alone, as with `output_schema`",
                name_of(operand),
                if value.is_null() { "null".to_owned() } else { (self.quote)(&value.text()) }
            )),
        }
    }
}

fn name_of(operand: &Operand) -> &str {
    operand.reference().map_or("the variable", |reference| &reference.typed)
}

fn equals(value: &Json, wanted: &str, is_quoted: bool) -> bool {
    let text = value.text();
    let text = text.trim();
    text == wanted
        || !is_quoted && are_equal_numbers(text, wanted)
        || as_flag(wanted).is_some_and(|flag| as_flag(text) == Some(flag))
        || value.is_null() && matches!(wanted, "null" | "None")
}

/// Only what JSON takes for a number counts, so `007` is not 7. Two whole numbers are equal only as text, since long
/// ones may round to the same float.
fn are_equal_numbers(one: &str, other: &str) -> bool {
    let is_whole = |text: &str| !text.contains(['.', 'e', 'E']);
    match (serde_json::from_str::<f64>(one), serde_json::from_str::<f64>(other)) {
        (Ok(a), Ok(b)) => a == b && !(is_whole(one) && is_whole(other)),
        _ => false,
    }
}

/// `Yes.`, `**yes**` and `Yes, because…` are all near to `yes`.
fn nearly_equals(text: &str, wanted: &str) -> bool {
    const LONGEST_LEAD: usize = 16;
    if number(wanted).is_some() {
        return text.trim().strip_suffix(['.', '%']).is_some_and(|digits| number(digits) == number(wanted));
    }
    let plain = |text: &str| text.trim_matches(|character: char| !character.is_alphanumeric()).to_lowercase();
    let start = &text[..text.ceil_char_boundary(2 * wanted.len() + LONGEST_LEAD)];
    let (start, wanted) = (plain(start), plain(wanted));
    let ends_there = |rest: &str| rest.is_empty() || rest.starts_with(['.', ',', ':', ';', '!', '*', '"', '\n']);
    !wanted.is_empty() && start.strip_prefix(&wanted).is_some_and(ends_there)
}

fn says(reply: &str, words: &[String]) -> bool {
    let mut lines =
        reply.lines().map(|line| line.trim_matches(|c: char| !c.is_alphanumeric())).filter(|line| !line.is_empty());
    [lines.next(), lines.next_back()].into_iter().flatten().any(|line| {
        let named = line.get(..5).filter(|start| start.eq_ignore_ascii_case("next:")).map_or(line, |_| &line[5..]);
        let named = named.trim_start_matches(|c: char| !c.is_alphanumeric());
        // `DONE: all is well` counts, and `Done well, but` does not.
        let opening = named.split(|c: char| !c.is_alphanumeric()).next().filter(|word| *word == "DONE");
        words.iter().any(|word| word.to_lowercase() == named.to_lowercase() || Some(word.as_str()) == opening)
    })
}
