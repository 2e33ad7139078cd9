//! What Python Binex has and this Binex does not. Each gets a message that says what to use instead.

use binex_proto::{Error, ErrorKind};

/// The first word of the command line, another that it must have, and the remedy.
const ABSENT: &[(&str, Option<&str>, &str)] = &[
    ("dev", None, "no containers are needed: `binex hello` starts the daemon"),
    ("explore", None, "`binex ui` shows runs in the browser, and `binex runs` lists them"),
    ("observe", None, "`binex collect` records another program's OpenTelemetry traces as runs"),
    ("observe-demo", None, "`binex hello` stores a run to look at"),
    ("replay", Some("--call"), "`binex replay RUN --only NODE` runs one node again"),
    ("bisect", Some("history"), "`git bisect run binex eval golden FILE --baseline RUN` finds the commit"),
    ("trace", Some("subtasks"), "`binex trace node RUN NODE --json` has a node's trace events"),
];

/// For a command line that could not be read, or could be taken for another command.
pub(crate) fn refusal(words: &[String]) -> Option<Error> {
    let words: Vec<_> = words
        .iter()
        .map(|word| word.split('=').next().unwrap_or(word))
        .skip_while(|word| word.starts_with('-'))
        .collect();
    let has = |word: &str| if word.starts_with('-') { words.contains(&word) } else { words.get(1) == Some(&word) };
    let (first, other, remedy) =
        ABSENT.iter().find(|(first, other, _)| words.first() == Some(first) && other.is_none_or(has))?;
    let name = other.map_or((*first).to_owned(), |other| format!("{first} {other}"));
    Some(
        Error::new(
            ErrorKind::Unsupported,
            format!("`binex {name}` is a feature of Python Binex that this Binex does not have"),
        )
        .with_hint(*remedy),
    )
}
