//! One `${…}` in a workflow's text, and the kinds of place in which it can stand.

use crate::document::{Item, Span};

#[derive(Clone, Copy)]
pub(super) struct Placeholder<'a> {
    /// The whole `${…}`.
    pub(super) written: &'a str,
    /// The value in the file that holds the placeholder, or that names the prompt file which does.
    pub(super) item: &'a Item,
    pub(super) place: Place,
}

/// Where a text stands, which decides what its placeholders may be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// A setting. It takes only variables, and all of them must be set.
    Setting,
    /// Text for people, such as a description. It takes only variables.
    Label,
    /// Settings for user code. They take only variables.
    Config,
    /// A system prompt. A placeholder that names no node stays as it is.
    Prompt,
    Input,
    Condition,
}

/// The two kinds of variable.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Namespace {
    /// `${env.NAME}`, from the environment.
    Env,
    /// `${user.NAME}`, from `--var`.
    User,
}

impl<'a> Placeholder<'a> {
    /// The text between the braces.
    pub(super) fn inside(self) -> &'a str {
        self.written["${".len()..self.written.len() - "}".len()].trim()
    }

    /// The namespace and the name, if this is a variable.
    pub(super) fn variable(self) -> Option<(Namespace, &'a str)> {
        match self.inside().split_once('.')? {
            ("env", name) => Some((Namespace::Env, name)),
            ("user", name) => Some((Namespace::User, name)),
            _ => None,
        }
    }

    /// Where the placeholder stands in the source, or else where its value does.
    ///
    /// The span of a block of text is that of its key, so the placeholder is searched for from there. The search covers
    /// several times the value's length, which allows for indentation and escapes.
    pub(super) fn span_in(self, source: &str) -> Span {
        let start = self.item.span.start;
        let value_length = self.item.as_written().map_or(0, str::len);
        let end = source.floor_char_boundary(start + 4 * value_length + 200);
        match source[start..end].find(self.written) {
            Some(offset) => start + offset..start + offset + self.written.len(),
            None => self.item.span.clone(),
        }
    }
}

impl Place {
    pub(super) fn takes_references(self) -> bool {
        match self {
            Self::Prompt | Self::Input | Self::Condition => true,
            Self::Setting | Self::Label | Self::Config => false,
        }
    }

    pub(super) fn is_sent_to_agent(self) -> bool {
        matches!(self, Self::Prompt | Self::Input)
    }
}
