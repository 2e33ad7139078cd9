//! `calculator`: Python's expressions over numbers and lists, and nothing else of Python.
//!
//! It evaluates as it parses. A failed computation is a value, so a branch that is not taken cannot fail the whole.

use super::math::{self, Value};
use super::outcome::Outcome;

const MAX_BYTES: usize = 2000;
const MAX_DEPTH: usize = 50;
const COMPARISONS: [&str; 6] = ["==", "!=", "<=", ">=", "<", ">"];

type Computed = Outcome<Value>;
/// The outer error is one of syntax.
type Parsed<T = Computed> = Outcome<T>;

pub(super) fn evaluate(expression: &str) -> Outcome {
    if expression.len() > MAX_BYTES {
        return Err(format!("the expression is over {MAX_BYTES} characters"));
    }
    let mut parser = Parser { rest: expression, depth: 0 };
    let value = parser.conditional()?;
    if parser.rest.trim().is_empty() { Ok(value?.to_string()) } else { Err(parser.unexpected()) }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

impl<'a> Parser<'a> {
    fn take(&mut self, token: &str) -> bool {
        let rest = self.rest.trim_start().strip_prefix(token);
        let rest = rest.filter(|rest| !(token.ends_with(is_in_word) && rest.starts_with(is_in_word)));
        rest.map(|rest| self.rest = rest).is_some()
    }

    fn take_any(&mut self, tokens: &[&'static str]) -> Option<&'static str> {
        tokens.iter().copied().find(|token| self.take(token))
    }

    fn unexpected(&self) -> String {
        match self.rest.trim() {
            "" => "the expression ends too soon".into(),
            rest if rest.starts_with('^') => "write a power with **".into(),
            rest => format!("cannot read the expression from `{}`", crate::model::excerpt(rest, 20)),
        }
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        self.depth += 1;
        let value =
            if self.depth > MAX_DEPTH { Err("the expression is nested too deeply".into()) } else { parse(self) };
        self.depth -= 1;
        value
    }

    fn conditional(&mut self) -> Parsed {
        let value = self.either()?;
        if !self.take("if") {
            return Ok(value);
        }
        let test = self.either()?;
        let otherwise = if self.take("else") { self.nested(Self::conditional)? } else { return Err(self.unexpected()) };
        Ok(test.and_then(|test| if test.is_true() { value } else { otherwise }))
    }

    fn either(&mut self) -> Parsed {
        self.chain(&["or"], |parser| parser.chain(&["and"], Self::negation))
    }

    fn negation(&mut self) -> Parsed {
        if self.take("not") {
            return Ok(self.nested(Self::negation)?.map(|value| Value::Bool(!value.is_true())));
        }
        let (mut left, mut holds) = (self.sum()?, None);
        while let Some(operator) = self.take_any(&COMPARISONS) {
            let right = self.sum()?;
            if holds.as_ref().is_none_or(|holds| *holds == Ok(true)) {
                holds = Some(left.and_then(|left| math::compare(operator, &left, &right.clone()?)));
            }
            left = right;
        }
        Ok(holds.map_or(left, |holds| holds.map(Value::Bool)))
    }

    fn sum(&mut self) -> Parsed {
        self.chain(&["+", "-"], |parser| parser.chain(&["*", "//", "/", "%"], Self::signed))
    }

    fn chain(&mut self, operators: &[&'static str], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut value = operand(self)?;
        while let Some(operator) = self.take_any(operators) {
            let right = operand(self)?;
            value = value.and_then(|left| match operator {
                "and" | "or" if left.is_true() == (operator == "or") => Ok(left),
                "and" | "or" => right,
                _ => math::apply(operator, &left, &right?),
            });
        }
        Ok(value)
    }

    fn signed(&mut self) -> Parsed {
        if let Some(sign) = self.take_any(&["+", "-"]) {
            let factor = Value::Int(if sign == "-" { -1 } else { 1 }.into());
            return Ok(self.nested(Self::signed)?.and_then(|value| math::apply("*", &factor, &value)));
        }
        let base = self.atom()?;
        if !self.take("**") {
            return Ok(base);
        }
        let exponent = self.nested(Self::signed)?;
        Ok(base.and_then(|base| math::apply("**", &base, &exponent?)))
    }

    fn atom(&mut self) -> Parsed {
        if self.take("[") {
            return Ok(self.items("]")?.map(Value::List));
        }
        if self.take("(") {
            let items = self.items(")")?;
            return Ok(items.map(|items| <[_; 1]>::try_from(items).map_or_else(Value::List, |[only]| only)));
        }
        match self.word() {
            "" => Err(self.unexpected()),
            word if word.starts_with(|first: char| first.is_ascii_digit() || first == '.') => {
                let digits = word.replace('_', "");
                let number = digits.parse().map(Value::Int).or_else(|_| digits.parse().map(Value::Float));
                number.map(Ok).map_err(|_| format!("`{word}` is not a number"))
            }
            word => {
                let name = word.strip_prefix("math.").unwrap_or(word);
                if self.take("(") {
                    Ok(self.items(")")?.and_then(|arguments| math::call(name, &arguments)))
                } else {
                    Ok(math::constant(name))
                }
            }
        }
    }

    /// A name or a number.
    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let is_number = text.starts_with(|first: char| first.is_ascii_digit() || first == '.');
        let belongs = |at: usize, it: char| {
            is_in_word(it) || it == '.' || is_number && "+-".contains(it) && text[..at].ends_with(['e', 'E'])
        };
        let word;
        (word, self.rest) =
            text.split_at(text.char_indices().find(|&(at, it)| !belongs(at, it)).map_or(text.len(), |(at, _)| at));
        word
    }

    fn items(&mut self, end: &str) -> Parsed<Outcome<Vec<Value>>> {
        let mut items = Vec::new();
        while !self.take(end) {
            items.push(self.nested(Self::conditional)?);
            if !self.take(",") && !self.rest.trim_start().starts_with(end) {
                return Err(self.unexpected());
            }
        }
        Ok(items.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_results_are_pythons() {
        let cases = "sqrt(16) → 4.0; 2**100 → 1267650600228229401496703205376; -2**2 → -4; 2**-1 → 0.5; -7//2 → -4; -7%3 → 2; \
            7/2 → 3.5; 7.5//2 → 3.0; 1//0.1 → 9.0; -7.5%2 → 0.5; 1<2<3 → True; 3>2>2 → False; 1 if 1 else 1/0 → 1; 0 or 5 → 5; not 0 and 2 → 2; \
            round(2.5) → 2; round(2.675, 2) → 2.67; round(1250, -2) → 1200; max([1, 2.5]) → 2.5; min(3, 1) → 1; factorial(20) → 2432902008176640000; \
            comb(52, 5) → 2598960; gcd(12, 18) → 6; log(8, 2) → 3.0; math.floor(-1.5) → -2; 1e3 → 1000.0; 1e-5 → 1e-05; 1_000+True → 1001; \
            [1, 2*pi] → [1, 6.283185307179586]; fsum([0.1, 0.2, 0.3]) → 0.6; isqrt(99) → 9; hypot(3, 4) → 5.0; 10**20+1 > 10**20 → True";
        for (expression, result) in cases.split(';').map(|case| case.split_once('→').unwrap()) {
            assert_eq!(evaluate(expression).as_deref(), Ok(result.trim()), "{expression}");
        }
    }

    #[test]
    fn nothing_else_is_computed() {
        let deep = "(".repeat(900);
        for expression in [
            "().__class__",
            "pi.real",
            "open('x')",
            "9**9**9",
            "factorial(10**9)",
            "1/0",
            "sqrt(-1)",
            "2^3",
            "[1]*9",
            "",
            &deep,
        ] {
            assert!(evaluate(expression).is_err(), "{expression}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2000))]
        #[test]
        fn fuzz_calculator(text in r"([-+*/%<>(),\[\] .eé]|\*\*|//|[0-9]{1,5}|if|else|and|not|inf|nan|(round|comb|perm|ldexp|log|isqrt|floor|lcm|dist|max)\(){0,14}") {
            prop_assert!(evaluate(&text).map_or_else(|problem| !problem.is_empty(), |result| !result.is_empty()));
        }
    }
}
