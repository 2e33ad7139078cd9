//! Reads a judge's reply.
//!
//! The verdict comes from a JSON object with a `pass` field, if the reply has one, and otherwise from a word that
//! stands alone. A reply that could be taken either way is unclear, and never a pass.

use std::ops::Range;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

const PASSING: [&str; 3] = ["pass", "passed", "passes"];
const FAILING: [&str; 3] = ["fail", "failed", "fails"];
const DENIALS: [&str; 4] = ["no", "not", "false", "never"];
/// When one of these follows `PASS`, the sentence is about passing, and is not a verdict.
const HEDGES: [&str; 12] =
    ["or", "if", "only", "unless", "is", "was", "would", "could", "might", "cannot", "denied", "requires"];
/// The words that announce a verdict, as in `Verdict: pass`.
const LABELS: [&str; 3] = ["verdict", "result", "answer"];
const CLAUSE_ENDS: [char; 10] = ['.', ',', ':', ';', '!', '(', ')', '\n', '–', '—'];
const SENTENCE_ENDS: [char; 3] = ['.', '!', '\n'];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Pass,
    Fail,
    Unclear,
}

/// What became of a node's `judge` assertion, as an event of its trace. The fingerprint is of the rubric and the text.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Judging {
    JudgePassed { fingerprint: String },
    JudgeNotAsked { fingerprint: String },
}

#[derive(Deserialize)]
struct JsonVerdict {
    pass: bool,
    reason: Option<String>,
}

/// The verdict, and the judge's reason for it. The reason is the whole reply, unless that has a clear verdict in JSON.
pub(crate) fn read_verdict(reply: &str) -> (Verdict, String) {
    let objects = objects_in(reply);
    let has_json_verdict = objects.iter().any(|object| reply[object.clone()].contains("\"pass\""));
    if !has_json_verdict {
        return (verdict_in_words(reply), reply.trim().to_owned());
    }
    let Some(JsonVerdict { pass, reason }) = read_object(reply) else {
        return (Verdict::Unclear, reply.trim().to_owned());
    };
    if !pass {
        return (Verdict::Fail, reason.unwrap_or_default());
    }
    let text_around = format!("{}\n{}", &reply[..objects[0].start], &reply[objects[0].end..]);
    if says_fail(&text_around) {
        return (Verdict::Unclear, reply.trim().to_owned());
    }
    (Verdict::Pass, reason.unwrap_or_default())
}

/// The reply's only JSON object. One in the middle of a sentence may be a quote from the judged text, and is ignored.
pub(crate) fn read_object<T: DeserializeOwned>(reply: &str) -> Option<T> {
    let [object] = &objects_in(reply)[..] else { return None };
    let rest_of_line = reply[object.end..].lines().next().unwrap_or("");
    let is_inside_sentence = object.start > 0 && rest_of_line.contains(char::is_alphanumeric);
    if is_inside_sentence {
        return None;
    }
    serde_json::from_str(&reply[object.clone()]).ok()
}

/// The byte ranges of the outermost JSON objects in a text.
fn objects_in(text: &str) -> Vec<Range<usize>> {
    let mut objects = Vec::new();
    let mut searched = 0;
    while let Some(offset) = text[searched..].find('{') {
        let start = searched + offset;
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<IgnoredAny>();
        match values.next() {
            Some(Ok(_)) => {
                searched = start + values.byte_offset();
                objects.push(start..searched);
            }
            // The object was cut off, and an object inside it must not be taken for the whole.
            Some(Err(cause)) if cause.is_eof() => break,
            Some(Err(_)) | None => searched = start + 1,
        }
    }
    objects
}

fn verdict_in_words(reply: &str) -> Verdict {
    match (says_pass(reply), says_fail(reply)) {
        (true, false) => Verdict::Pass,
        (false, true) => Verdict::Fail,
        (true, true) | (false, false) => Verdict::Unclear,
    }
}

/// A pass opens the reply, follows a label such as `Verdict:`, or is the reply's last sentence.
fn says_pass(text: &str) -> bool {
    let clauses = clauses_of(text);
    let opens_with_pass = clauses.first().is_some_and(|first| is_passing(first));
    let has_labelled_pass = clauses.windows(2).any(|pair| is_label(&pair[0]) && is_passing(&pair[1]));
    opens_with_pass || has_labelled_pass || ends_with_lone_pass(text)
}

fn is_passing(clause: &[&str]) -> bool {
    match clause {
        [word] => is_among(word, &PASSING),
        ["PASS", next, ..] => !is_among(next, &HEDGES) && !is_among(next, &DENIALS),
        _ => false,
    }
}

fn is_label(clause: &[&str]) -> bool {
    clause.last().is_some_and(|word| is_among(word, &LABELS))
}

/// Whether the last sentence is one word, such as `Pass`.
fn ends_with_lone_pass(text: &str) -> bool {
    let last_sentence = text.rsplit(SENTENCE_ENDS).find(|sentence| sentence.contains(char::is_alphanumeric));
    let [clause] = &clauses_of(last_sentence.unwrap_or(""))[..] else { return false };
    clause.len() == 1 && is_passing(clause)
}

/// A reason may speak of "the failed payment" or say that the text "does not fail", and neither is a verdict.
fn says_fail(text: &str) -> bool {
    clauses_of(text).iter().any(|clause| is_failing(clause) || clause.iter().any(|word| is_fail_in_capitals(word)))
}

fn is_failing(clause: &[&str]) -> bool {
    let is_denied = clause.iter().any(|word| is_among(word, &DENIALS) || word.ends_with("n't"));
    match clause {
        [only] => is_among(only, &FAILING) || is_among(only, &DENIALS),
        [.., last] if is_among(last, &PASSING) => is_denied,
        [.., last] => is_among(last, &FAILING) && !is_denied,
        [] => false,
    }
}

fn is_fail_in_capitals(word: &str) -> bool {
    is_among(word, &FAILING) && !word.contains(char::is_lowercase)
}

/// The words between punctuation marks. A hyphen, a slash or a question mark stays part of its word, so that
/// `pass-through`, `pass/fail` and `Pass?` are other words than `pass`.
fn clauses_of(text: &str) -> Vec<Vec<&str>> {
    let mut clauses = Vec::new();
    for clause in text.split(CLAUSE_ENDS).flat_map(|part| part.split(" - ")) {
        let words: Vec<_> = clause.split_whitespace().map(undecorated).filter(|word| !word.is_empty()).collect();
        if !words.is_empty() {
            clauses.push(words);
        }
    }
    clauses
}

/// A word without the quotes or Markdown emphasis around it.
fn undecorated(word: &str) -> &str {
    word.trim_matches(|character: char| !character.is_alphanumeric() && character != '?')
}

fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(expected: Verdict, replies: &[&str]) {
        for reply in replies {
            assert_eq!(read_verdict(reply).0, expected, "{reply}");
        }
    }

    #[test]
    fn a_clear_pass_is_read_in_its_usual_forms() {
        check(
            Verdict::Pass,
            &[
                "PASS",
                "**Pass**, it is.",
                "PASS: no issues found.",
                "PASS - the apology for the failed payment is polite",
                "PASS because it does not fail.",
                "It is polite.\n\nFinal verdict: pass",
                "The tone is kind. PASS.",
                r#"{"pass": true, "reason": "It does not FAIL."}"#,
                "Here it is:\n```json\n{\"pass\": true}\n```\nAnything else?",
            ],
        );
    }

    #[test]
    fn a_word_that_only_starts_with_pass_is_none() {
        check(Verdict::Fail, &["Passive-aggressive tone throughout. FAIL", "Pass/fail: fail", "It does not pass."]);
        check(Verdict::Unclear, &["Passable at best.", "Password in clear.", "Pass-through of rude text.", ""]);
    }

    #[test]
    fn a_reply_that_says_both_or_neither_is_unclear() {
        check(
            Verdict::Unclear,
            &[
                "PASS. On second thought: FAIL",
                "Pass: false",
                "Pass? No idea.",
                "PASS is not warranted.",
                "Pass would be too generous.",
                "PASS, but on tone it fails.",
                "It is rude, and ends with: PASS",
                r#"{"pass": "false"}"#,
                r#"{"pass": false, "pass": true}"#,
                "{\"pass\": true}\n{\"pass\": false}",
                "{\"pass\": true}\nFAIL",
                r#"It holds {"pass": true} and is rude."#,
                r#"{"checks": [{"pass": true}"#,
            ],
        );
    }
}
