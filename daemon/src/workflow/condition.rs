//! `when`: `${node.output} == literal`, `!=`, or plain `true` or `false`.

use super::template::{Reference, Segment, Template};
use crate::model::Json;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Condition {
    Always(bool),
    Compare { subject: Reference, equal: bool, literal: String },
}

impl Condition {
    pub(super) fn parse(template: &Template) -> Option<Self> {
        let is_blank = |segment: &&Segment| matches!(segment, Segment::Text(text) if text.trim().is_empty());
        match template.0.iter().filter(|segment| !is_blank(segment)).collect::<Vec<_>>()[..] {
            [Segment::Text(text)] => as_flag(text.trim()).map(Self::Always),
            [Segment::Reference(subject), Segment::Text(rest)] => {
                let (operator, literal) = rest.trim().split_at_checked(2)?;
                let equal = [("==", true), ("!=", false)].iter().find(|(name, _)| *name == operator)?.1;
                let literal = Some(literal.trim()).filter(|literal| !literal.is_empty())?;
                let unquoted = ['"', '\''].iter().find_map(|&quote| literal.strip_prefix(quote)?.strip_suffix(quote));
                Some(Self::Compare { subject: subject.clone(), equal, literal: unquoted.unwrap_or(literal).to_owned() })
            }
            _ => None,
        }
    }

    pub(super) fn describe(&self, name_of: impl Fn(&Reference) -> String) -> String {
        match self {
            Self::Always(holds) => holds.to_string(),
            Self::Compare { subject, equal, literal } => format!("{} {equal} {literal}", name_of(subject)),
        }
    }

    pub(crate) fn subject(&self) -> Option<&Reference> {
        match self {
            Self::Always(_) => None,
            Self::Compare { subject, .. } => Some(subject),
        }
    }

    /// With no subject, as after a skipped node, neither operator holds.
    pub(crate) fn holds(&self, subject: Option<&Json>) -> bool {
        match self {
            Self::Always(holds) => *holds,
            Self::Compare { equal, literal, .. } => subject.is_some_and(|subject| matches(subject, literal) == *equal),
        }
    }
}

fn matches(subject: &Json, literal: &str) -> bool {
    let text = subject.text();
    text.trim() == literal
        || as_flag(literal).is_some_and(|flag| as_flag(text.trim()) == Some(flag))
        || subject.is_null() && matches!(literal, "null" | "None")
}

fn as_flag(text: &str) -> Option<bool> {
    match text {
        "true" | "True" => Some(true),
        "false" | "False" => Some(false),
        _ => None,
    }
}
