//! What Python Binex has and this Binex does not. Each gets a message that says what to use instead.

use binex_proto::{Error, ErrorKind};

struct AbsentFeature {
    command: &'static str,
    /// Set if the command exists, and only this subcommand of it is absent.
    part: Option<&'static str>,
    remedy: &'static str,
}

const ABSENT_FEATURES: &[AbsentFeature] = &[
    AbsentFeature { command: "dev", part: None, remedy: "no containers are needed: `binex hello` starts the daemon" },
    AbsentFeature {
        command: "explore",
        part: None,
        remedy: "`binex ui` shows runs in the browser, and `binex runs` lists them",
    },
    AbsentFeature {
        command: "observe",
        part: None,
        remedy: "`binex record -- COMMAND` records any program's calls to models as a run",
    },
    AbsentFeature { command: "observe-demo", part: None, remedy: "`binex hello` stores a run to look at" },
    AbsentFeature {
        command: "bisect",
        part: Some("history"),
        remedy: "`git bisect run binex eval golden FILE --baseline RUN` finds the commit",
    },
    AbsentFeature {
        command: "trace",
        part: Some("subtasks"),
        remedy: "`binex trace node RUN NODE --json` has a node's trace events",
    },
];

/// The error for a command line that asks for an absent feature. This is checked before parsing, which would fail on
/// such a line, or take it for another command.
pub(crate) fn refusal(arguments: &[String]) -> Option<Error> {
    let without_values = arguments.iter().map(|word| word.split('=').next().unwrap_or(word));
    let words: Vec<_> = without_values.skip_while(|word| word.starts_with('-')).collect();
    let feature = ABSENT_FEATURES.iter().find(|feature| feature.is_asked_for(&words))?;
    let name = match feature.part {
        Some(part) => format!("{} {part}", feature.command),
        None => feature.command.to_owned(),
    };
    let message = format!("`binex {name}` is a feature of Python Binex that this Binex does not have");
    Some(Error::new(ErrorKind::Unsupported, message).with_hint(feature.remedy))
}

impl AbsentFeature {
    /// `words` is the command line from the command's name on.
    fn is_asked_for(&self, words: &[&str]) -> bool {
        if words.first() != Some(&self.command) {
            return false;
        }
        match self.part {
            None => true,
            Some(subcommand) => words.get(1) == Some(&subcommand),
        }
    }
}
