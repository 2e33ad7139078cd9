//! Reading a judge's reply. A verdict comes from a JSON object or from a word that stands alone, and a reply that
//! could be taken either way is no pass.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

const PASSING: [&str; 3] = ["pass", "passed", "passes"];
const FAILING: [&str; 3] = ["fail", "failed", "fails"];
const DENIALS: [&str; 4] = ["no", "not", "false", "never"];
/// After one of these, `PASS` is what the sentence is about, and not its verdict.
const HEDGES: [&str; 12] =
    ["or", "if", "only", "unless", "is", "was", "would", "could", "might", "cannot", "denied", "requires"];
const LABELS: [&str; 3] = ["verdict", "result", "answer"];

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
struct Structured {
    pass: bool,
    reason: Option<String>,
}

/// The verdict, and the judge's reason for it.
pub(crate) fn read_verdict(reply: &str) -> (Verdict, String) {
    let objects = objects_in(reply);
    if !objects.iter().any(|object| reply[object.clone()].contains("\"pass\"")) {
        return (verdict_in_words(reply), reply.trim().to_owned());
    }
    let Some(Structured { pass, reason }) = read_object(reply) else {
        return (Verdict::Unclear, reply.trim().to_owned());
    };
    let around = format!("{}\n{}", &reply[..objects[0].start], &reply[objects[0].end..]);
    match (pass, says_fail(&around)) {
        (true, true) => (Verdict::Unclear, reply.trim().to_owned()),
        (true, false) => (Verdict::Pass, reason.unwrap_or_default()),
        (false, _) => (Verdict::Fail, reason.unwrap_or_default()),
    }
}

/// The reply's only JSON object. One in the middle of a sentence may be quoted from what was judged, so it is not taken.
pub(crate) fn read_object<T: DeserializeOwned>(reply: &str) -> Option<T> {
    let [object] = &objects_in(reply)[..] else { return None };
    let rest_of_line = reply[object.end..].lines().next().unwrap_or("");
    if object.start > 0 && rest_of_line.contains(char::is_alphanumeric) {
        return None;
    }
    serde_json::from_str(&reply[object.clone()]).ok()
}

/// Where the outermost JSON objects of a text stand.
fn objects_in(text: &str) -> Vec<std::ops::Range<usize>> {
    let (mut objects, mut searched) = (Vec::new(), 0);
    while let Some(offset) = text[searched..].find('{') {
        let start = searched + offset;
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<IgnoredAny>();
        match values.next() {
            Some(Ok(_)) => {
                searched = start + values.byte_offset();
                objects.push(start..searched);
            }
            // What lies inside an object that was cut off must not stand for the whole.
            Some(Err(cause)) if cause.is_eof() => break,
            _ => searched = start + 1,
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

/// The words between punctuation marks, without Markdown's emphasis. A hyphen, a slash or a question mark stays part
/// of its word, so that `pass-through`, `pass/fail` and `Pass?` are other words than `pass`.
fn clauses(text: &str) -> Vec<Vec<&str>> {
    let is_decoration = |c: char| !c.is_alphanumeric() && c != '?';
    let mut clauses = Vec::new();
    for clause in text.split(['.', ',', ':', ';', '!', '(', ')', '\n', '–', '—']).flat_map(|part| part.split(" - "))
    {
        let words: Vec<_> = clause
            .split_whitespace()
            .map(|word| word.trim_matches(is_decoration))
            .filter(|it| !it.is_empty())
            .collect();
        if !words.is_empty() {
            clauses.push(words);
        }
    }
    clauses
}

fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}

/// A pass opens the reply, follows a label such as `Verdict:`, or is the reply's last sentence.
fn says_pass(text: &str) -> bool {
    let is_pass = |clause: &[&str]| match clause {
        [word] => is_among(word, &PASSING),
        ["PASS", next, ..] => !is_among(next, &HEDGES) && !is_among(next, &DENIALS),
        _ => false,
    };
    let is_label = |clause: &[&str]| clause.last().is_some_and(|word| is_among(word, &LABELS));
    let last_sentence = text.rsplit(['.', '!', '\n']).find(|sentence| sentence.contains(char::is_alphanumeric));
    let all = clauses(text);
    all.first().is_some_and(|first| is_pass(first))
        || all.windows(2).any(|pair| is_label(&pair[0]) && is_pass(&pair[1]))
        || matches!(&clauses(last_sentence.unwrap_or(""))[..], [only] if only.len() == 1 && is_pass(only))
}

/// A reason may speak of "the failed payment" or say that the text "does not fail", and neither is a verdict.
fn says_fail(text: &str) -> bool {
    for clause in clauses(text) {
        let is_denied = clause.iter().any(|word| is_among(word, &DENIALS) || word.ends_with("n't"));
        let is_shouted = |word: &&str| is_among(word, &FAILING) && !word.contains(char::is_lowercase);
        let is_failing = match clause[..] {
            [only] => is_among(only, &FAILING) || is_among(only, &DENIALS),
            [.., last] if is_among(last, &PASSING) => is_denied,
            [.., last] => is_among(last, &FAILING) && !is_denied,
            [] => false,
        };
        if is_failing || clause.iter().any(is_shouted) {
            return true;
        }
    }
    false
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
