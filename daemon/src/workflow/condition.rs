//! A parsed `when`. `condition_syntax.rs` builds it, and `evaluate.rs` decides whether it holds.

use super::reference::{Reference, Source};
use crate::model::SpecIndex;

#[derive(Debug, Clone)]
pub(crate) enum Condition {
    Always(bool),
    Compare(Comparison),
    Not(Box<Condition>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    /// `otherwise`, with the conditions of the node's siblings. It reads no decision, so a rejection stops its node.
    NoneOf(Vec<Condition>),
    /// For patterns: whether there is such a value.
    Exists(Reference),
    /// For patterns: whether a reply's first or last line is one of these words.
    Says(Reference, Vec<String>),
}

#[derive(Debug, Clone)]
pub(crate) struct Comparison {
    pub(super) left: Operand,
    pub(super) operator: Operator,
    pub(super) right: Operand,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Equal,
    Unequal,
    Order(Order),
    Contains,
}

/// The operators that work on numbers only.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Debug, Clone)]
pub(crate) enum Operand {
    Literal(String),
    /// A literal in quotes, which is text even if it looks like a number.
    Quoted(String),
    /// The value of an `${env.*}` or a `${user.*}`.
    Variable(String),
    Reference(Reference),
}

impl Condition {
    /// Every reference in the condition, from left to right.
    pub(crate) fn subjects(&self) -> Vec<&Reference> {
        match self {
            Self::Always(_) => Vec::new(),
            Self::Compare(comparison) => comparison.references().map(|(reference, _)| reference).collect(),
            Self::Exists(subject) | Self::Says(subject, _) => vec![subject],
            Self::Not(inner) => inner.subjects(),
            Self::All(parts) | Self::Any(parts) | Self::NoneOf(parts) => {
                parts.iter().flat_map(Self::subjects).collect()
            }
        }
    }

    /// The references that the condition compares with `approved` or `rejected`. Only a `when` that reads a person's
    /// decision in this way lets its node run after a rejection.
    pub(crate) fn decisions_read(&self) -> Vec<&Reference> {
        let mut decisions = Vec::new();
        for comparison in self.comparisons() {
            for (reference, other_side) in comparison.references() {
                if other_side.is_decision() && reference.source == Source::Output && !reference.names_feedback() {
                    decisions.push(reference);
                }
            }
        }
        decisions
    }

    /// Each comparison, at any depth.
    pub(super) fn comparisons(&self) -> Vec<&Comparison> {
        match self {
            Self::Always(_) | Self::Exists(_) | Self::Says(..) | Self::NoneOf(_) => Vec::new(),
            Self::Compare(comparison) => vec![comparison],
            Self::Not(inner) => inner.comparisons(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::comparisons).collect(),
        }
    }

    /// Has a condition on the items of one `foreach` read those of another.
    pub(super) fn move_to_items_of(&mut self, from: SpecIndex, to: SpecIndex) {
        match self {
            Self::Compare(Comparison { left, right, .. }) => {
                for side in [left, right] {
                    if let Operand::Reference(reference) = side
                        && reference.reads_output_of(from)
                    {
                        reference.node = to;
                    }
                }
            }
            Self::Not(inner) => inner.move_to_items_of(from, to),
            Self::All(parts) | Self::Any(parts) | Self::NoneOf(parts) => {
                for part in parts {
                    part.move_to_items_of(from, to);
                }
            }
            Self::Always(_) | Self::Exists(_) | Self::Says(..) => {}
        }
    }

    pub(super) fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    /// The condition as text for fingerprints. Those are stored, so this text must never change.
    pub(super) fn describe(&self, name_of: &impl Fn(&Reference) -> String) -> String {
        match self {
            Self::Always(holds) => holds.to_string(),
            Self::Compare(Comparison { left, operator, right }) => {
                format!("{} {} {}", left.describe(name_of), operator.symbol(), right.describe(name_of))
            }
            Self::Not(inner) => format!("not {}", inner.describe(name_of)),
            Self::All(parts) => describe_joined(parts, " and ", name_of),
            Self::Any(parts) => describe_joined(parts, " or ", name_of),
            Self::NoneOf(parts) => format!("none of {}", describe_joined(parts, ", ", name_of)),
            Self::Exists(subject) => name_of(subject),
            Self::Says(subject, words) => format!("{} says {words:?}", name_of(subject)),
        }
    }
}

fn describe_joined(parts: &[Condition], separator: &str, name_of: &impl Fn(&Reference) -> String) -> String {
    let parts: Vec<_> = parts.iter().map(|part| part.describe(name_of)).collect();
    format!("({})", parts.join(separator))
}

impl Comparison {
    /// Each side that is a reference, the left one first, with the operand on the other side.
    pub(super) fn references(&self) -> impl Iterator<Item = (&Reference, &Operand)> {
        let sides = [(&self.left, &self.right), (&self.right, &self.left)];
        sides.into_iter().filter_map(|(side, other_side)| Some((side.reference()?, other_side)))
    }
}

impl Operator {
    pub(super) fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "==",
            Self::Unequal => "!=",
            Self::Order(Order::Less) => "<",
            Self::Order(Order::LessOrEqual) => "<=",
            Self::Order(Order::Greater) => ">",
            Self::Order(Order::GreaterOrEqual) => ">=",
            Self::Contains => "contains",
        }
    }

    pub(super) fn needs_numbers(self) -> bool {
        matches!(self, Self::Order(_))
    }
}

impl Order {
    pub(super) fn holds(self, left: f64, right: f64) -> bool {
        match self {
            Self::Less => left < right,
            Self::LessOrEqual => left <= right,
            Self::Greater => left > right,
            Self::GreaterOrEqual => left >= right,
        }
    }
}

impl Operand {
    pub(super) fn reference(&self) -> Option<&Reference> {
        match self {
            Self::Reference(reference) => Some(reference),
            Self::Literal(_) | Self::Quoted(_) | Self::Variable(_) => None,
        }
    }

    /// The operand's value, if that is known before the run.
    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::Literal(text) | Self::Quoted(text) | Self::Variable(text) => Some(text),
            Self::Reference(_) => None,
        }
    }

    /// Whether this is one of the two values that an approval can have.
    pub(super) fn is_decision(&self) -> bool {
        matches!(self.text(), Some("approved" | "rejected"))
    }

    fn describe(&self, name_of: &impl Fn(&Reference) -> String) -> String {
        match self {
            Self::Literal(text) | Self::Quoted(text) | Self::Variable(text) => format!("{text:?}"),
            Self::Reference(reference) => name_of(reference),
        }
    }
}

/// The number that a text stands for in a condition.
pub(super) fn as_number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// The truth value that a text stands for in a condition, in JSON's spelling or in Python's.
pub(super) fn as_flag(text: &str) -> Option<bool> {
    match text {
        "true" | "True" => Some(true),
        "false" | "False" => Some(false),
        _ => None,
    }
}
