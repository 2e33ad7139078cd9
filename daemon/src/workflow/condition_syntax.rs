//! The syntax of `when`.
//!
//! ```text
//! condition = "true" | "false" | any
//! any       = all { "or" all }
//! all       = term { "and" term }
//! term      = "not" term | "(" any ")" | (reference | variable) operator (literal | reference)
//! ```
//!
//! A literal needs no quotes. It runs to the end of the text, unless another reference follows it, so that
//! `== this and that` is one literal. The text between two references is therefore read from both ends: an operator
//! from its start, and keywords and brackets from its end. What is left in the middle is the literal.

use std::iter::Peekable;

use super::condition::{Comparison, Condition, Operand, Operator, Order, as_flag, as_number};
use super::template::{Segment, Template};

const MAX_DEPTH: usize = 64;
/// `<=` and `>=` come before `<` and `>`, so that the longer symbol is matched first.
const OPERATORS: [Operator; 7] = [
    Operator::Equal,
    Operator::Unequal,
    Operator::Order(Order::LessOrEqual),
    Operator::Order(Order::GreaterOrEqual),
    Operator::Order(Order::Less),
    Operator::Order(Order::Greater),
    Operator::Contains,
];

/// `None` if the template is no condition.
pub(super) fn parse_condition(template: &Template) -> Option<Condition> {
    if let [Segment::Text(text)] = &template.segments[..] {
        return as_flag(text.trim()).map(Condition::Always);
    }
    let mut parser = Parser { tokens: tokenize(&template.segments)?.into_iter().peekable() };
    let condition = parser.any(0)?;
    let is_at_end = parser.tokens.peek().is_none();
    if is_at_end { Some(condition) } else { None }
}

/// Whether a variable between these two texts of a condition is the left side of a comparison.
pub(super) fn is_left_side(before: &str, after: &str) -> bool {
    let mut before = before.trim_end();
    let openers = [Keyword::OpenBracket, Keyword::Not, Keyword::And, Keyword::Or];
    let starts_term = before.is_empty() || take_last_keyword(&mut before, &openers).is_some();
    starts_term && split_operator(after.trim_start()).is_some()
}

enum Token {
    Keyword(Keyword),
    Operator(Operator),
    Operand(Operand),
}

#[derive(Clone, Copy, PartialEq)]
enum Keyword {
    And,
    Or,
    Not,
    OpenBracket,
    CloseBracket,
}

struct Parser {
    tokens: Peekable<std::vec::IntoIter<Token>>,
}

/// One method for each rule of the grammar. `depth` counts the brackets and the `not`s around the current term.
impl Parser {
    fn any(&mut self, depth: usize) -> Option<Condition> {
        let mut parts = vec![self.all(depth)?];
        while self.skip(Keyword::Or) {
            parts.push(self.all(depth)?);
        }
        if parts.len() == 1 { parts.pop() } else { Some(Condition::Any(parts)) }
    }

    fn all(&mut self, depth: usize) -> Option<Condition> {
        let mut parts = vec![self.term(depth)?];
        while self.skip(Keyword::And) {
            parts.push(self.term(depth)?);
        }
        if parts.len() == 1 { parts.pop() } else { Some(Condition::All(parts)) }
    }

    fn term(&mut self, depth: usize) -> Option<Condition> {
        if depth >= MAX_DEPTH {
            return None;
        }
        if self.skip(Keyword::Not) {
            return Some(self.term(depth + 1)?.negated());
        }
        if self.skip(Keyword::OpenBracket) {
            let inner = self.any(depth + 1)?;
            return if self.skip(Keyword::CloseBracket) { Some(inner) } else { None };
        }
        self.comparison().map(Condition::Compare)
    }

    fn comparison(&mut self) -> Option<Comparison> {
        let Token::Operand(left @ (Operand::Reference(_) | Operand::Variable(_))) = self.tokens.next()? else {
            return None;
        };
        let Token::Operator(operator) = self.tokens.next()? else { return None };
        let Token::Operand(right) = self.tokens.next()? else { return None };
        if operator.needs_numbers() && right.text().is_some_and(|text| as_number(text).is_none()) {
            return None;
        }
        Some(Comparison { left, operator, right })
    }

    /// Passes over the next token if it is this keyword, and tells whether it was.
    fn skip(&mut self, keyword: Keyword) -> bool {
        self.tokens.next_if(|token| matches!(token, Token::Keyword(found) if *found == keyword)).is_some()
    }
}

/// `None` if the text has an operator that does not exist.
fn tokenize(segments: &[Segment]) -> Option<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut open_brackets = 0;
    for (index, segment) in segments.iter().enumerate() {
        match segment {
            Segment::Reference(reference) => tokens.push(Token::Operand(Operand::Reference(reference.clone()))),
            Segment::Variable(value) => tokens.push(Token::Operand(Operand::Variable(value.clone()))),
            Segment::Text(text) => {
                let mut text = text.trim();
                if let Some((operator, rest)) = split_operator(text) {
                    // Otherwise `!== ok` would be a comparison with the text `= ok`.
                    if rest.starts_with('=') {
                        return None;
                    }
                    tokens.push(Token::Operator(operator));
                    text = rest.trim_start();
                }
                let is_last = index + 1 == segments.len();
                let openers = if is_last { Vec::new() } else { take_openers(&mut text) };
                let closed = take_close_brackets(&mut text, open_brackets);
                open_brackets -= closed;
                open_brackets += openers.iter().filter(|&&keyword| keyword == Keyword::OpenBracket).count();

                if !text.is_empty() {
                    tokens.push(Token::Operand(literal(text)));
                }
                for _ in 0..closed {
                    tokens.push(Token::Keyword(Keyword::CloseBracket));
                }
                tokens.extend(openers.into_iter().map(Token::Keyword));
            }
        }
    }
    Some(tokens)
}

/// The operator that a text starts with, and the rest of the text.
fn split_operator(text: &str) -> Option<(Operator, &str)> {
    OPERATORS.into_iter().find_map(|operator| Some((operator, text.strip_prefix(operator.symbol())?)))
}

/// Takes from the end of a text the keywords that lead to the next comparison, as in `and not (`. They are returned in
/// the order in which they were written.
fn take_openers(text: &mut &str) -> Vec<Keyword> {
    let mut openers = Vec::new();
    while let Some(keyword) = take_last_keyword(text, &[Keyword::OpenBracket, Keyword::Not]) {
        openers.push(keyword);
    }
    if let Some(keyword) = take_last_keyword(text, &[Keyword::And, Keyword::Or]) {
        openers.push(keyword);
    }
    openers.reverse();
    openers
}

/// Takes closing brackets from the end of a text, and counts them. Any beyond those that are open are left as part of
/// the literal.
fn take_close_brackets(text: &mut &str, open_brackets: usize) -> usize {
    let mut closed = 0;
    while closed < open_brackets && take_last_keyword(text, &[Keyword::CloseBracket]).is_some() {
        closed += 1;
    }
    closed
}

/// If the text ends with one of the keywords, takes that off, along with the white space before it.
fn take_last_keyword(text: &mut &str, keywords: &[Keyword]) -> Option<Keyword> {
    for &keyword in keywords {
        if let Some(rest) = text.strip_suffix(keyword.spelling())
            && keyword.may_follow(rest)
        {
            *text = rest.trim_end();
            return Some(keyword);
        }
    }
    None
}

fn literal(text: &str) -> Operand {
    for quote in ['"', '\''] {
        if let Some(inside) = text.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote)) {
            return Operand::Quoted(inside.to_owned());
        }
    }
    Operand::Literal(text.to_owned())
}

impl Keyword {
    fn spelling(self) -> &'static str {
        match self {
            Self::And => "and",
            Self::Or => "or",
            Self::Not => "not",
            Self::OpenBracket => "(",
            Self::CloseBracket => ")",
        }
    }

    /// A word is a keyword only where it stands alone, so the end of `color` is no `or`.
    fn may_follow(self, text: &str) -> bool {
        match self {
            Self::OpenBracket | Self::CloseBracket => true,
            Self::And | Self::Or | Self::Not => {
                text.is_empty() || text.ends_with(|last: char| last.is_whitespace() || "()".contains(last))
            }
        }
    }
}
