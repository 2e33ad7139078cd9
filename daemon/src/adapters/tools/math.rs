//! The calculator's values, operators and functions, which behave as Python's do.

use std::cmp::Ordering;
use std::f64::consts;
use std::fmt;

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{FromPrimitive, Signed, ToPrimitive, Zero};

use super::outcome::Outcome;

/// About 4,300 digits, the most that Python prints.
const MAX_BITS: u64 = 14_300;
const TOO_LARGE: &str = "the result is too large";

#[derive(Clone)]
pub(super) enum Value {
    Bool(bool),
    Int(BigInt),
    Float(f64),
    List(Vec<Value>),
}

impl Value {
    pub(super) fn is_true(&self) -> bool {
        match self {
            Self::List(items) => !items.is_empty(),
            number => number.float() != Ok(0.0),
        }
    }

    fn int(&self) -> Outcome<BigInt> {
        match self {
            Self::Bool(flag) => Ok(u8::from(*flag).into()),
            Self::Int(number) => Ok(number.clone()),
            other => Err(format!("{other} is not a whole number")),
        }
    }

    fn float(&self) -> Outcome<f64> {
        match self {
            Self::Float(number) => Ok(*number),
            Self::List(_) => Err("a list is not a number".into()),
            whole => whole.int()?.to_f64().filter(|number| number.is_finite()).ok_or(TOO_LARGE.into()),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => f.write_str(if *flag { "True" } else { "False" }),
            Self::Int(number) => number.fmt(f),
            Self::Float(number) => f.write_str(&crate::model::python_float(*number)),
            Self::List(items) => write!(f, "[{}]", Vec::from_iter(items.iter().map(Self::to_string)).join(", ")),
        }
    }
}

fn bounded(number: BigInt) -> Outcome<BigInt> {
    if number.bits() <= MAX_BITS { Ok(number) } else { Err(TOO_LARGE.into()) }
}

/// Finite input must give a finite result.
fn real(result: f64, inputs: &[f64]) -> Outcome<Value> {
    let is_sound = result.is_finite() || inputs.iter().any(|input| !input.is_finite());
    is_sound.then_some(Value::Float(result)).ok_or("the result is undefined or too large".into())
}

fn whole(number: f64) -> Outcome<Value> {
    BigInt::from_f64(number).map(Value::Int).ok_or(format!("{number} has no whole value"))
}

fn order(left: &Value, right: &Value) -> Outcome<Option<Ordering>> {
    Ok(match (left.int(), right.int()) {
        (Ok(left), Ok(right)) => Some(left.cmp(&right)),
        _ => left.float()?.partial_cmp(&right.float()?),
    })
}

pub(super) fn compare(operator: &str, left: &Value, right: &Value) -> Outcome<bool> {
    let holding: &[&str] = match order(left, right)? {
        Some(Ordering::Less) => &["<", "<=", "!="],
        Some(Ordering::Equal) => &["==", "<=", ">="],
        Some(Ordering::Greater) => &[">", ">=", "!="],
        None => &["!="],
    };
    Ok(holding.contains(&operator))
}

pub(super) fn apply(operator: &str, left: &Value, right: &Value) -> Outcome<Value> {
    if matches!(operator, "/" | "//" | "%") && !right.is_true() {
        return Err("division by zero".into());
    }
    if let (Ok(a), Ok(b)) = (left.int(), right.int())
        && operator != "/"
        && !(operator == "**" && b.is_negative())
    {
        let result = match operator {
            "+" => a + b,
            "-" => a - b,
            "*" => a * b,
            "//" => a.div_floor(&b),
            "%" => a.mod_floor(&b),
            _ => a.pow(
                b.to_u32()
                    .filter(|&power| a.bits().saturating_sub(1) * u64::from(power) <= MAX_BITS)
                    .ok_or(TOO_LARGE)?,
            ),
        };
        return bounded(result).map(Value::Int);
    }
    let (a, b) = (left.float()?, right.float()?);
    let remainder = || if a % b != 0.0 && (a < 0.0) != (b < 0.0) { a % b + b } else { a % b };
    let result = match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "//" => ((a - remainder()) / b).round(),
        "%" => remainder(),
        _ => a.powf(b),
    };
    real(result, &[a, b])
}

pub(super) fn constant(name: &str) -> Outcome<Value> {
    Ok(Value::Float(match name {
        "True" | "False" => return Ok(Value::Bool(name == "True")),
        "pi" => consts::PI,
        "e" => consts::E,
        "tau" => consts::TAU,
        "inf" => f64::INFINITY,
        "nan" => f64::NAN,
        _ => return Err(format!("there is no constant `{name}`")),
    }))
}

pub(super) fn call(name: &str, arguments: &[Value]) -> Outcome<Value> {
    let fold = |operator, start: u8, items: &[Value]| {
        items.iter().try_fold(Value::Int(start.into()), |all, item| apply(operator, &all, item))
    };
    let pairwise = |operator, a: &[Value], b: &[Value]| {
        a.iter().zip(b).map(|(a, b)| apply(operator, a, b)).collect::<Outcome<Vec<_>>>()
    };
    match (name, arguments) {
        ("min" | "max", [Value::List(items)]) => call(name, items),
        ("min" | "max", [first, rest @ ..]) => {
            let better = if name == "min" { "<" } else { ">" };
            rest.iter()
                .try_fold(first, |best, item| Ok(if compare(better, item, best)? { item } else { best }))
                .cloned()
        }
        ("sum", [Value::List(items)]) => fold("+", 0, items),
        ("prod", [Value::List(items)]) => fold("*", 1, items),
        ("fsum", [Value::List(items)]) => of_floats(name, items),
        ("sumprod", [Value::List(a), Value::List(b)]) if a.len() == b.len() => fold("+", 0, &pairwise("*", a, b)?),
        ("dist", [Value::List(a), Value::List(b)]) if a.len() == b.len() => of_floats("hypot", &pairwise("-", a, b)?),
        ("abs", [Value::Int(number)]) => Ok(Value::Int(number.abs())),
        ("round" | "floor" | "ceil" | "trunc", [Value::Int(_)]) => Ok(arguments[0].clone()),
        ("round", [number, digits]) => {
            round(number, digits.int()?.to_i32().filter(|digits| digits.abs() < 300).ok_or(TOO_LARGE)?)
        }
        ("gcd" | "lcm" | "isqrt" | "factorial" | "perm" | "comb", _) => {
            of_integers(name, &arguments.iter().map(Value::int).collect::<Outcome<Vec<_>>>()?).map(Value::Int)
        }
        _ => of_floats(name, arguments),
    }
}

fn round(number: &Value, digits: i32) -> Outcome<Value> {
    let unit = 10_f64.powi(-digits);
    match (number, usize::try_from(digits)) {
        (Value::Float(number), Ok(digits)) => Ok(Value::Float(format!("{number:.digits$}").parse().unwrap_or(*number))),
        (Value::Float(number), Err(_)) => Ok(Value::Float((number / unit).round_ties_even() * unit)),
        (_, Ok(_)) => number.int().map(Value::Int),
        (_, Err(_)) => {
            let unit = BigInt::from(10).pow(digits.unsigned_abs());
            let (units, rest) = number.int()?.div_mod_floor(&unit);
            let goes_up = rest * 2 + u8::from(units.is_odd()) > unit;
            Ok(Value::Int((units + u8::from(goes_up)) * unit))
        }
    }
}

fn of_integers(name: &str, numbers: &[BigInt]) -> Outcome<BigInt> {
    match (name, numbers) {
        ("gcd", _) => Ok(numbers.iter().fold(BigInt::ZERO, |all, number| all.gcd(number))),
        ("lcm", _) => numbers.iter().try_fold(1.into(), |all: BigInt, number| bounded(all.lcm(number))),
        _ if numbers.iter().any(Signed::is_negative) => Err(format!("`{name}` takes no negative number")),
        ("isqrt", [n]) => Ok(n.sqrt()),
        ("factorial" | "perm", [n]) => of_integers("perm", &[n.clone(), n.clone()]),
        ("perm" | "comb", [n, k]) if k > n => Ok(BigInt::zero()),
        ("perm" | "comb", [n, k]) => {
            let steps = if name == "comb" { k.clone().min(n - k) } else { k.clone() };
            // The product at least doubles with each step, so the bound ends a long loop soon.
            (0..steps.to_u32().ok_or(TOO_LARGE)?).try_fold(1.into(), |all: BigInt, step| {
                bounded(all * (n - step) / if name == "comb" { step + 1 } else { 1 })
            })
        }
        _ => Err(format!("`{name}` does not take {} arguments", numbers.len())),
    }
}

#[rustfmt::skip]
const UNARY: &[(&str, Unary)] = &[
    ("abs", f64::abs), ("fabs", f64::abs), ("sqrt", f64::sqrt), ("cbrt", f64::cbrt),
    ("exp", f64::exp), ("exp2", f64::exp2), ("expm1", f64::exp_m1),
    ("log", f64::ln), ("log2", f64::log2), ("log10", f64::log10), ("log1p", f64::ln_1p),
    ("sin", f64::sin), ("cos", f64::cos), ("tan", f64::tan), ("asin", f64::asin), ("acos", f64::acos), ("atan", f64::atan),
    ("sinh", f64::sinh), ("cosh", f64::cosh), ("tanh", f64::tanh),
    ("asinh", f64::asinh), ("acosh", f64::acosh), ("atanh", f64::atanh),
    ("degrees", f64::to_degrees), ("radians", f64::to_radians), ("ulp", |x| x.abs().next_up() - x.abs()),
    ("erf", libm::erf), ("erfc", libm::erfc), ("gamma", libm::tgamma), ("lgamma", libm::lgamma),
];

type Unary = fn(f64) -> f64;

fn of_floats(name: &str, arguments: &[Value]) -> Outcome<Value> {
    let numbers = arguments.iter().map(Value::float).collect::<Outcome<Vec<_>>>()?;
    let result = match (name, &numbers[..]) {
        (_, &[x]) if let Some((_, function)) = UNARY.iter().find(|(known, _)| *known == name) => function(x),
        ("floor", &[x]) => return whole(x.floor()),
        ("ceil", &[x]) => return whole(x.ceil()),
        ("trunc", &[x]) => return whole(x.trunc()),
        ("round", &[x]) => return whole(x.round_ties_even()),
        ("isnan", &[x]) => return Ok(Value::Bool(x.is_nan())),
        ("isinf", &[x]) => return Ok(Value::Bool(x.is_infinite())),
        ("isfinite", &[x]) => return Ok(Value::Bool(x.is_finite())),
        ("isclose", &[x, y]) => return Ok(Value::Bool(x == y || (x - y).abs() < 1e-9 * x.abs().max(y.abs()))),
        ("modf", &[x]) => return Ok(Value::List(vec![Value::Float(x.fract()), Value::Float(x.trunc())])),
        ("frexp", &[x]) => {
            return Ok(Value::List(vec![Value::Float(libm::frexp(x).0), Value::Int(libm::frexp(x).1.into())]));
        }
        ("log", &[x, base]) => x.ln() / base.ln(),
        ("pow", &[x, y]) => x.powf(y),
        ("atan2", &[y, x]) => y.atan2(x),
        ("copysign", &[x, y]) => x.copysign(y),
        ("fmod", &[x, y]) => x % y,
        ("remainder", &[x, y]) => libm::remainder(x, y),
        ("nextafter", &[x, y]) => libm::nextafter(x, y),
        ("ldexp", &[x, power]) => libm::ldexp(x, power as i32),
        ("fma", &[x, y, z]) => x.mul_add(y, z),
        ("hypot", all) => all.iter().fold(0.0, |length: f64, &x| length.hypot(x)),
        ("fsum", all) => {
            // Neumaier's sum, which carries the rounding errors along.
            let add = |(sum, lost): (f64, f64), &x: &f64| {
                (sum + x, lost + if sum.abs() >= x.abs() { sum - (sum + x) + x } else { x - (sum + x) + sum })
            };
            let (sum, lost) = all.iter().fold((0.0, 0.0), add);
            sum + lost
        }
        _ => return Err(format!("there is no function `{name}` of {} arguments", numbers.len())),
    };
    real(result, &numbers)
}
