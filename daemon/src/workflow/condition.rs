//! The syntax of `when`: comparisons of a reference or a variable with a literal or another reference, joined by `and`, `or`, `not` and brackets.
//!
//! A literal runs to the end of the text, unless another reference follows it. So `== this and that` is one literal.

use std::cmp::Ordering;
use std::iter::Peekable;

use super::template::{Reference, Segment, Template};

const MAX_DEPTH: usize = 64;
const OPERATORS: [(&str, Operator); 7] = [
    ("==", Operator::Equal),
    ("!=", Operator::Unequal),
    ("<=", Operator::Order(Ordering::is_le, "<=")),
    (">=", Operator::Order(Ordering::is_ge, ">=")),
    ("<", Operator::Order(Ordering::is_lt, "<")),
    (">", Operator::Order(Ordering::is_gt, ">")),
    ("contains", Operator::Contains),
];

#[derive(Debug, Clone)]
pub(crate) enum Condition {
    Always(bool),
    Compare(Operand, Operator, Operand),
    Not(Box<Condition>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    /// For patterns: whether there is such a value.
    Exists(Reference),
    /// For patterns: whether a reply's first or last line is one of these words.
    Says(Reference, Vec<String>),
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Operator {
    Equal,
    Unequal,
    Order(fn(Ordering) -> bool, &'static str),
    Contains,
}

#[derive(Debug, Clone)]
pub(crate) enum Operand {
    Literal(String),
    /// A literal in quotes, which is text even if it looks like a number.
    Quoted(String),
    Variable(String),
    Reference(Reference),
}

enum Token<'a> {
    /// `and`, `or`, `not` or a bracket.
    Word(&'a str),
    Operator(Operator),
    Operand(Operand),
}

impl Condition {
    pub(super) fn parse(template: &Template) -> Option<Self> {
        if let [Segment::Text(text)] = &template.0[..] {
            return as_flag(text.trim()).map(Self::Always);
        }
        let mut tokens = tokens(&template.0).into_iter().peekable();
        Self::parse_any(&mut tokens, 0).filter(|_| tokens.peek().is_none())
    }

    fn parse_any(tokens: &mut Tokens, depth: usize) -> Option<Self> {
        let all =
            |tokens: &mut Tokens| Self::parse_joined(tokens, "and", Self::All, |tokens| Self::parse_one(tokens, depth));
        Self::parse_joined(tokens, "or", Self::Any, all)
    }

    fn parse_joined(
        tokens: &mut Tokens,
        word: &str,
        join: fn(Vec<Self>) -> Self,
        part: impl Fn(&mut Tokens) -> Option<Self>,
    ) -> Option<Self> {
        let mut parts = vec![part(tokens)?];
        while tokens.next_if(|token| matches!(token, Token::Word(found) if *found == word)).is_some() {
            parts.push(part(tokens)?);
        }
        if parts.len() == 1 { parts.pop() } else { Some(join(parts)) }
    }

    fn parse_one(tokens: &mut Tokens, depth: usize) -> Option<Self> {
        match tokens.next().filter(|_| depth < MAX_DEPTH)? {
            Token::Word("not") => Some(Self::Not(Box::new(Self::parse_one(tokens, depth + 1)?))),
            Token::Word("(") => {
                Self::parse_any(tokens, depth + 1).filter(|_| matches!(tokens.next(), Some(Token::Word(")"))))
            }
            Token::Operand(subject @ (Operand::Reference(_) | Operand::Variable(_))) => {
                match (tokens.next()?, tokens.next()?) {
                    (Token::Operator(Operator::Order(..)), Token::Operand(operand))
                        if operand.text().is_some_and(|text| number(text).is_none()) =>
                    {
                        None
                    }
                    (Token::Operator(operator), Token::Operand(operand)) => {
                        Some(Self::Compare(subject, operator, operand))
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    pub(super) fn describe(&self, name_of: &impl Fn(&Reference) -> String) -> String {
        let all = |parts: &[Self]| Vec::from_iter(parts.iter().map(|part| part.describe(name_of)));
        match self {
            Self::Always(holds) => holds.to_string(),
            Self::Compare(subject, operator, operand) => {
                let operator = match operator {
                    Operator::Equal => "==",
                    Operator::Unequal => "!=",
                    Operator::Contains => "contains",
                    Operator::Order(_, name) => name,
                };
                let side = |operand: &Operand| match operand {
                    Operand::Literal(text) | Operand::Quoted(text) | Operand::Variable(text) => format!("{text:?}"),
                    Operand::Reference(reference) => name_of(reference),
                };
                format!("{} {operator} {}", side(subject), side(operand))
            }
            Self::Not(inner) => format!("not {}", inner.describe(name_of)),
            Self::All(parts) => format!("({})", all(parts).join(" and ")),
            Self::Any(parts) => format!("({})", all(parts).join(" or ")),
            Self::Exists(subject) => name_of(subject),
            Self::Says(subject, words) => format!("{} says {words:?}", name_of(subject)),
        }
    }

    pub(crate) fn subjects(&self) -> Vec<&Reference> {
        match self {
            Self::Always(_) => Vec::new(),
            Self::Compare(left, _, right) => left.reference().into_iter().chain(right.reference()).collect(),
            Self::Exists(subject) | Self::Says(subject, _) => vec![subject],
            Self::Not(inner) => inner.subjects(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::subjects).collect(),
        }
    }

    /// Each comparison, at any depth.
    pub(super) fn comparisons(&self) -> Vec<(&Operand, Operator, &Operand)> {
        match self {
            Self::Always(_) | Self::Exists(_) | Self::Says(..) => Vec::new(),
            Self::Compare(left, operator, right) => vec![(left, *operator, right)],
            Self::Not(inner) => inner.comparisons(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::comparisons).collect(),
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

    /// Its value, where that is known before the run.
    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::Literal(text) | Self::Quoted(text) | Self::Variable(text) => Some(text),
            Self::Reference(_) => None,
        }
    }
}

/// Whether a variable between these two texts of a condition is the left side of a comparison.
pub(super) fn is_compared(before: &str, after: &str) -> bool {
    let mut before = before.trim_end();
    let starts_comparison = before.is_empty() || take_last(&mut before, &["(", "not", "and", "or"]).is_some();
    starts_comparison && OPERATORS.iter().any(|(name, _)| after.trim_start().starts_with(name))
}

type Tokens<'a> = Peekable<std::vec::IntoIter<Token<'a>>>;

fn tokens(segments: &[Segment]) -> Vec<Token<'_>> {
    let (mut tokens, mut depth) = (Vec::new(), 0);
    for (index, segment) in segments.iter().enumerate() {
        let mut text = match segment {
            Segment::Text(text) => text.trim(),
            Segment::Reference(reference) => {
                tokens.push(Token::Operand(Operand::Reference(reference.clone())));
                continue;
            }
            Segment::Variable(value) => {
                tokens.push(Token::Operand(Operand::Variable(value.clone())));
                continue;
            }
        };
        if let Some((rest, operator)) =
            OPERATORS.iter().find_map(|&(name, operator)| Some((text.strip_prefix(name)?, operator)))
        {
            // Or `!== ok` would be a comparison with the text `= ok`.
            tokens.push(if rest.starts_with('=') { Token::Word("=") } else { Token::Operator(operator) });
            text = rest.trim_start();
        }
        // What stands between a literal and the next reference is read from the end.
        let mut words = Vec::new();
        if segments.get(index + 1).is_some() {
            words.extend(std::iter::from_fn(|| take_last(&mut text, &["(", "not"])));
            words.extend(take_last(&mut text, &["and", "or"]));
        }
        let opened = words.iter().filter(|&&word| word == "(").count();
        while depth > 0 && take_last(&mut text, &[")"]).is_some() {
            words.push(")");
            depth -= 1;
        }
        depth += opened;
        if !text.is_empty() {
            let unquoted = ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote));
            tokens.push(Token::Operand(match unquoted {
                Some(inside) => Operand::Quoted(inside.to_owned()),
                None => Operand::Literal(text.to_owned()),
            }));
        }
        tokens.extend(words.into_iter().rev().map(Token::Word));
    }
    tokens
}

fn take_last(text: &mut &str, words: &[&'static str]) -> Option<&'static str> {
    let stands_alone = |rest: &str, word: &str| {
        word.len() == 1 || rest.chars().next_back().is_none_or(|c| c.is_whitespace() || "()".contains(c))
    };
    let (rest, word) = words
        .iter()
        .find_map(|&word| Some((text.strip_suffix(word).filter(|rest| stands_alone(rest, word))?, word)))?;
    *text = rest.trim_end();
    Some(word)
}

pub(super) fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

pub(super) fn as_flag(text: &str) -> Option<bool> {
    match text {
        "true" | "True" => Some(true),
        "false" | "False" => Some(false),
        _ => None,
    }
}
