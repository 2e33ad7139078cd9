//! `calculator`: Python's expressions over numbers and lists, and nothing else of Python.
//!
//! The parser has one method for each level of Python's precedence, from `conditional` down to `atom`, and evaluates as
//! it goes. A syntax error ends the parse. A failed computation does not: it is passed along as a value is, so that a
//! branch that is not taken cannot fail the whole.

use super::math::{self, Comparison, Operator, Value};
use super::outcome::Outcome;
use crate::model::excerpt;

const MAX_BYTES: usize = 2000;
const MAX_DEPTH: usize = 50;

// In these tables a token stands before any shorter one that it starts with.
const COMPARISONS: &[(&str, Comparison)] = &[
    ("==", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("<=", Comparison::LessOrEqual),
    (">=", Comparison::GreaterOrEqual),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
];
const SUM_OPERATORS: &[(&str, Operator)] = &[("+", Operator::Add), ("-", Operator::Subtract)];
const PRODUCT_OPERATORS: &[(&str, Operator)] =
    &[("*", Operator::Multiply), ("//", Operator::FloorDivide), ("/", Operator::Divide), ("%", Operator::Modulo)];
const SIGNS: &[(&str, i8)] = &[("+", 1), ("-", -1)];

/// The value of a part of the expression, or why it has none.
type Computed = Outcome<Value>;
type Parsed = Result<Computed, SyntaxError>;

struct SyntaxError(String);

pub(super) fn evaluate(expression: &str) -> Outcome {
    if expression.len() > MAX_BYTES {
        return Err(format!("the expression is over {MAX_BYTES} characters"));
    }
    let mut parser = Parser { rest: expression, depth: 0 };
    match parser.whole_expression() {
        Ok(computed) => Ok(computed?.to_string()),
        Err(SyntaxError(message)) => Err(message),
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn whole_expression(&mut self) -> Parsed {
        let value = self.conditional()?;
        if !self.rest.trim().is_empty() {
            return Err(self.unexpected());
        }
        Ok(value)
    }

    /// `a if test else b`
    fn conditional(&mut self) -> Parsed {
        let value = self.disjunction()?;
        if !self.take("if") {
            return Ok(value);
        }
        let test = self.disjunction()?;
        if !self.take("else") {
            return Err(self.unexpected());
        }
        let otherwise = self.nested(Self::conditional)?;
        Ok(match test {
            Ok(test) if test.is_true() => value,
            Ok(_) => otherwise,
            Err(problem) => Err(problem),
        })
    }

    /// `a or b`
    fn disjunction(&mut self) -> Parsed {
        let mut value = self.conjunction()?;
        while self.take("or") {
            let right = self.conjunction()?;
            if value.as_ref().is_ok_and(|left| !left.is_true()) {
                value = right;
            }
        }
        Ok(value)
    }

    /// `a and b`
    fn conjunction(&mut self) -> Parsed {
        let mut value = self.negation()?;
        while self.take("and") {
            let right = self.negation()?;
            if value.as_ref().is_ok_and(Value::is_true) {
                value = right;
            }
        }
        Ok(value)
    }

    /// `not a`
    fn negation(&mut self) -> Parsed {
        if !self.take("not") {
            return self.comparison();
        }
        let operand = self.nested(Self::negation)?;
        Ok(operand.map(|operand| Value::Bool(!operand.is_true())))
    }

    /// `a < b <= c`, which means `a < b and b <= c`.
    fn comparison(&mut self) -> Parsed {
        let mut left = self.sum()?;
        let Some(first) = self.take_any(COMPARISONS) else { return Ok(left) };
        let mut right = self.sum()?;
        let mut holds = compare(first, left, right.clone());
        while let Some(next) = self.take_any(COMPARISONS) {
            left = right;
            right = self.sum()?;
            if holds == Ok(true) {
                holds = compare(next, left, right.clone());
            }
        }
        Ok(holds.map(Value::Bool))
    }

    /// `a + b`
    fn sum(&mut self) -> Parsed {
        self.left_to_right(SUM_OPERATORS, Self::product)
    }

    /// `a * b`
    fn product(&mut self) -> Parsed {
        self.left_to_right(PRODUCT_OPERATORS, Self::signed)
    }

    fn left_to_right(&mut self, operators: &[(&str, Operator)], parse_operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut value = parse_operand(self)?;
        while let Some(operator) = self.take_any(operators) {
            let right = parse_operand(self)?;
            value = apply(operator, value, right);
        }
        Ok(value)
    }

    /// `-a`
    fn signed(&mut self) -> Parsed {
        let Some(sign) = self.take_any(SIGNS) else { return self.power() };
        let operand = self.nested(Self::signed)?;
        Ok(apply(Operator::Multiply, Ok(Value::Int(sign.into())), operand))
    }

    /// `a ** b`
    fn power(&mut self) -> Parsed {
        let base = self.atom()?;
        if !self.take("**") {
            return Ok(base);
        }
        let exponent = self.nested(Self::signed)?;
        Ok(apply(Operator::Power, base, exponent))
    }

    /// A list, something in parentheses, a number, a call or a constant.
    fn atom(&mut self) -> Parsed {
        if self.take("[") {
            return Ok(self.items_until("]")?.map(Value::List));
        }
        if self.take("(") {
            return Ok(self.items_until(")")?.map(parenthesized));
        }
        let word = self.take_word();
        if word.is_empty() {
            return Err(self.unexpected());
        }
        if starts_as_number(word) {
            let number = parse_number(word)?;
            return Ok(Ok(number));
        }
        let name = word.strip_prefix("math.").unwrap_or(word);
        if self.take("(") {
            let arguments = self.items_until(")")?;
            return Ok(arguments.and_then(|arguments| math::call(name, &arguments)));
        }
        Ok(math::constant(name))
    }

    /// Expressions with commas between them, and the closing bracket.
    fn items_until(&mut self, bracket: &str) -> Result<Outcome<Vec<Value>>, SyntaxError> {
        let mut items = Vec::new();
        while !self.take(bracket) {
            items.push(self.nested(Self::conditional)?);
            if !self.take(",") && !self.rest.trim_start().starts_with(bracket) {
                return Err(self.unexpected());
            }
        }
        Ok(items.into_iter().collect())
    }

    /// Every recursion goes through here, so that no expression can overflow the stack.
    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        if self.depth == MAX_DEPTH {
            return Err(SyntaxError("the expression is nested too deeply".into()));
        }
        self.depth += 1;
        let value = parse(self);
        self.depth -= 1;
        value
    }

    /// Moves past a token if it comes next, and returns whether it did.
    fn take(&mut self, token: &str) -> bool {
        let Some(after) = self.rest.trim_start().strip_prefix(token) else { return false };
        let is_start_of_longer_word = token.ends_with(is_in_word) && after.starts_with(is_in_word);
        if is_start_of_longer_word {
            return false;
        }
        self.rest = after;
        true
    }

    /// Moves past the first token of a table that comes next, and returns its meaning.
    fn take_any<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        for &(token, meaning) in table {
            if self.take(token) {
                return Some(meaning);
            }
        }
        None
    }

    /// Moves past a name or a number. The word is empty if neither comes next.
    fn take_word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let (word, after) = text.split_at(word_length(text));
        self.rest = after;
        word
    }

    fn unexpected(&self) -> SyntaxError {
        SyntaxError(match self.rest.trim() {
            "" => "the expression ends too soon".into(),
            rest if rest.starts_with('^') => "write a power with **".into(),
            rest => format!("cannot read the expression from `{}`", excerpt(rest, 20)),
        })
    }
}

fn apply(operator: Operator, left: Computed, right: Computed) -> Computed {
    operator.apply(&left?, &right?)
}

fn compare(comparison: Comparison, left: Computed, right: Computed) -> Outcome<bool> {
    comparison.holds(&left?, &right?)
}

/// Parentheses around one item only group it. Otherwise they make a tuple, which is treated as a list.
fn parenthesized(mut items: Vec<Value>) -> Value {
    if items.len() == 1 { items.remove(0) } else { Value::List(items) }
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn starts_as_number(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit() || first == '.')
}

/// The length of the name or number that a text starts with.
fn word_length(text: &str) -> usize {
    let is_number = starts_as_number(text);
    for (position, character) in text.char_indices() {
        let is_exponent_sign = is_number && matches!(character, '+' | '-') && text[..position].ends_with(['e', 'E']);
        let is_part_of_word = is_in_word(character) || character == '.' || is_exponent_sign;
        if !is_part_of_word {
            return position;
        }
    }
    text.len()
}

fn parse_number(word: &str) -> Result<Value, SyntaxError> {
    let digits = word.replace('_', "");
    if let Ok(whole) = digits.parse() {
        return Ok(Value::Int(whole));
    }
    digits.parse().map(Value::Float).map_err(|_| SyntaxError(format!("`{word}` is not a number")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_results_are_pythons() {
        let cases = [
            ("sqrt(16)", "4.0"),
            ("2**100", "1267650600228229401496703205376"),
            ("-2**2", "-4"),
            ("2**-1", "0.5"),
            ("-7//2", "-4"),
            ("-7%3", "2"),
            ("7/2", "3.5"),
            ("7.5//2", "3.0"),
            ("1//0.1", "9.0"),
            ("-7.5%2", "0.5"),
            ("1<2<3", "True"),
            ("3>2>2", "False"),
            ("1 if 1 else 1/0", "1"),
            ("0 or 5", "5"),
            ("not 0 and 2", "2"),
            ("round(2.5)", "2"),
            ("round(2.675, 2)", "2.67"),
            ("round(1250, -2)", "1200"),
            ("max([1, 2.5])", "2.5"),
            ("min(3, 1)", "1"),
            ("factorial(20)", "2432902008176640000"),
            ("comb(52, 5)", "2598960"),
            ("gcd(12, 18)", "6"),
            ("log(8, 2)", "3.0"),
            ("math.floor(-1.5)", "-2"),
            ("1e3", "1000.0"),
            ("1e-5", "1e-05"),
            ("1_000+True", "1001"),
            ("[1, 2*pi]", "[1, 6.283185307179586]"),
            ("fsum([0.1, 0.2, 0.3])", "0.6"),
            ("isqrt(99)", "9"),
            ("hypot(3, 4)", "5.0"),
            ("10**20+1 > 10**20", "True"),
        ];
        for (expression, result) in cases {
            assert_eq!(evaluate(expression).as_deref(), Ok(result), "{expression}");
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

    #[test]
    fn numbers_at_the_edges_of_machine_types_overflow_nothing() {
        assert!(evaluate("round(1, -2147483648)").is_err());
        assert!(evaluate("round(1.7976931348623157e308, -299)").is_err());
        let edges =
            ["1", "1.5", "-2**31", "2**31-1", "2**32-1", "2**32", "-2**63", "2**64", "1e308", "-1e308", "5e-324"];
        for a in edges {
            for function in ["round", "factorial", "isqrt", "frexp", "gamma", "lgamma", "ulp"] {
                let _ = evaluate(&format!("{function}({a})"));
            }
            for b in edges {
                let _ = evaluate(&format!("({a})**({b})"));
                for function in ["round", "ldexp", "perm", "comb", "remainder", "nextafter"] {
                    let _ = evaluate(&format!("{function}({a}, {b})"));
                }
            }
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2000))]
        #[test]
        fn fuzz_calculator(text in r"([-+*/%<>(),\[\] .eé]|\*\*|//|[0-9]{1,5}|if|else|and|not|inf|nan|(round|comb|perm|ldexp|log|isqrt|floor|lcm|dist|max)\(){0,14}") {
            let (Ok(message) | Err(message)) = evaluate(&text);
            prop_assert!(!message.is_empty());
        }
    }
}
