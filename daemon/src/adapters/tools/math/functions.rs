//! The constants and functions of Python's `math`, and its built-in functions on numbers.

use std::f64::consts;

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Signed, ToPrimitive};

use super::operators::{Comparison, Operator};
use super::value::{TOO_LARGE, Value, bounded};
use crate::adapters::tools::outcome::Outcome;

pub(in crate::adapters::tools) fn constant(name: &str) -> Outcome<Value> {
    match name {
        "True" => Ok(Value::Bool(true)),
        "False" => Ok(Value::Bool(false)),
        "pi" => Ok(Value::Float(consts::PI)),
        "e" => Ok(Value::Float(consts::E)),
        "tau" => Ok(Value::Float(consts::TAU)),
        "inf" => Ok(Value::Float(f64::INFINITY)),
        "nan" => Ok(Value::Float(f64::NAN)),
        _ => Err(format!("there is no constant `{name}`")),
    }
}

pub(in crate::adapters::tools) fn call(name: &str, arguments: &[Value]) -> Outcome<Value> {
    match (name, arguments) {
        ("min" | "max", [Value::List(items)]) => call(name, items),
        ("min", [first, rest @ ..]) => extreme(Comparison::Less, first, rest),
        ("max", [first, rest @ ..]) => extreme(Comparison::Greater, first, rest),
        ("sum", [Value::List(items)]) => accumulate(Operator::Add, 0, items),
        ("prod", [Value::List(items)]) => accumulate(Operator::Multiply, 1, items),
        ("fsum", [Value::List(items)]) => call_with_floats(name, items),
        ("sumprod", [Value::List(a), Value::List(b)]) if a.len() == b.len() => {
            accumulate(Operator::Add, 0, &pairwise(Operator::Multiply, a, b)?)
        }
        ("dist", [Value::List(a), Value::List(b)]) if a.len() == b.len() => {
            call_with_floats("hypot", &pairwise(Operator::Subtract, a, b)?)
        }
        ("abs", [Value::Int(number)]) => Ok(Value::Int(number.abs())),
        ("round" | "floor" | "ceil" | "trunc", [Value::Int(number)]) => Ok(Value::Int(number.clone())),
        ("round", [number, digits]) => round(number, digits),
        ("gcd" | "lcm" | "isqrt" | "factorial" | "perm" | "comb", _) => call_with_ints(name, arguments).map(Value::Int),
        _ => call_with_floats(name, arguments),
    }
}

/// The least or the greatest of some values. Of equal ones, it is the first.
fn extreme(is_better: Comparison, first: &Value, rest: &[Value]) -> Outcome<Value> {
    let mut best = first;
    for item in rest {
        if is_better.holds(item, best)? {
            best = item;
        }
    }
    Ok(best.clone())
}

fn accumulate(operator: Operator, start: u8, items: &[Value]) -> Outcome<Value> {
    let mut total = Value::Int(start.into());
    for item in items {
        total = operator.apply(&total, item)?;
    }
    Ok(total)
}

fn pairwise(operator: Operator, lefts: &[Value], rights: &[Value]) -> Outcome<Vec<Value>> {
    lefts.iter().zip(rights).map(|(left, right)| operator.apply(left, right)).collect()
}

/// Negative `digits` round to tens, hundreds and so on. A tie goes to the even neighbour.
fn round(number: &Value, digits: &Value) -> Outcome<Value> {
    let digits = digits.to_int()?.to_i32().filter(|digits| digits.unsigned_abs() < 300).ok_or(TOO_LARGE)?;
    if let Value::Float(number) = number {
        return Value::checked_float(round_float(*number, digits), &[*number]);
    }
    bounded(round_int(number.to_int()?, digits)).map(Value::Int)
}

fn round_float(number: f64, digits: i32) -> f64 {
    if let Ok(decimals) = usize::try_from(digits) {
        // Formatting rounds the exact value, as Python does. Scaling by a power of ten would add an error.
        return format!("{number:.decimals$}").parse().unwrap_or(number);
    }
    let unit = 10_f64.powi(-digits);
    (number / unit).round_ties_even() * unit
}

fn round_int(number: BigInt, digits: i32) -> BigInt {
    if digits >= 0 {
        return number;
    }
    let unit = BigInt::from(10).pow(digits.unsigned_abs());
    let (mut units, rest) = number.div_mod_floor(&unit);
    let half_unit = &unit / 2;
    if rest > half_unit || (rest == half_unit && units.is_odd()) {
        units += 1;
    }
    units * unit
}

fn call_with_ints(name: &str, arguments: &[Value]) -> Outcome<BigInt> {
    let numbers = arguments.iter().map(Value::to_int).collect::<Outcome<Vec<_>>>()?;
    match (name, &numbers[..]) {
        ("gcd", all) => Ok(greatest_common_divisor(all)),
        ("lcm", all) => least_common_multiple(all),
        (_, all) if all.iter().any(Signed::is_negative) => Err(format!("`{name}` takes no negative number")),
        ("isqrt", [n]) => Ok(n.sqrt()),
        ("factorial" | "perm", [n]) => permutations(n, n),
        ("perm" | "comb", [n, k]) if k > n => Ok(BigInt::ZERO),
        ("perm", [n, k]) => permutations(n, k),
        ("comb", [n, k]) => combinations(n, k),
        _ => Err(format!("`{name}` does not take {} arguments", numbers.len())),
    }
}

fn greatest_common_divisor(numbers: &[BigInt]) -> BigInt {
    let mut divisor = BigInt::ZERO;
    for number in numbers {
        divisor = divisor.gcd(number);
    }
    divisor
}

fn least_common_multiple(numbers: &[BigInt]) -> Outcome<BigInt> {
    let mut multiple = BigInt::from(1);
    for number in numbers {
        multiple = bounded(multiple.lcm(number))?;
    }
    Ok(multiple)
}

/// Here and in `combinations` the product grows so fast that the bound soon ends a long loop.
fn permutations(n: &BigInt, k: &BigInt) -> Outcome<BigInt> {
    let mut product = BigInt::from(1);
    for step in 0..k.to_u32().ok_or(TOO_LARGE)? {
        product = bounded(product * (n - step))?;
    }
    Ok(product)
}

fn combinations(n: &BigInt, k: &BigInt) -> Outcome<BigInt> {
    let steps = k.clone().min(n - k);
    let mut product = BigInt::from(1);
    for step in 0..steps.to_u32().ok_or(TOO_LARGE)? {
        product = bounded(product * (n - step) / (step + 1))?;
    }
    Ok(product)
}

fn call_with_floats(name: &str, arguments: &[Value]) -> Outcome<Value> {
    let numbers = arguments.iter().map(Value::to_float).collect::<Outcome<Vec<_>>>()?;
    match (name, &numbers[..]) {
        ("floor", &[x]) => Value::int_from_float(x.floor()),
        ("ceil", &[x]) => Value::int_from_float(x.ceil()),
        ("trunc", &[x]) => Value::int_from_float(x.trunc()),
        ("round", &[x]) => Value::int_from_float(x.round_ties_even()),
        ("isnan", &[x]) => Ok(Value::Bool(x.is_nan())),
        ("isinf", &[x]) => Ok(Value::Bool(x.is_infinite())),
        ("isfinite", &[x]) => Ok(Value::Bool(x.is_finite())),
        ("isclose", &[x, y]) => Ok(Value::Bool(x == y || (x - y).abs() < 1e-9 * x.abs().max(y.abs()))),
        ("modf", &[x]) => Ok(Value::List(vec![Value::Float(x.fract()), Value::Float(x.trunc())])),
        ("frexp", &[x]) => {
            let (mantissa, exponent) = libm::frexp(x);
            Ok(Value::List(vec![Value::Float(mantissa), Value::Int(exponent.into())]))
        }
        _ => match float_function(name, &numbers) {
            Some(result) => Value::checked_float(result, &numbers),
            None => Err(format!("there is no function `{name}` of {} arguments", numbers.len())),
        },
    }
}

/// The functions that give a float. `None` if there is none of this name for so many numbers.
fn float_function(name: &str, numbers: &[f64]) -> Option<f64> {
    let result = match (name, numbers) {
        ("hypot", all) => euclidean_length(all),
        ("fsum", all) => compensated_sum(all),
        (_, &[x]) => unary_function(name, x)?,
        ("log", &[x, base]) => x.ln() / base.ln(),
        ("pow", &[x, y]) => x.powf(y),
        ("atan2", &[y, x]) => y.atan2(x),
        ("copysign", &[x, y]) => x.copysign(y),
        ("fmod", &[x, y]) => x % y,
        ("remainder", &[x, y]) => libm::remainder(x, y),
        ("nextafter", &[x, y]) => libm::nextafter(x, y),
        ("ldexp", &[x, power]) => libm::ldexp(x, power as i32),
        ("fma", &[x, y, z]) => x.mul_add(y, z),
        _ => return None,
    };
    Some(result)
}

fn unary_function(name: &str, x: f64) -> Option<f64> {
    let result = match name {
        "abs" | "fabs" => x.abs(),
        "sqrt" => x.sqrt(),
        "cbrt" => x.cbrt(),
        "exp" => x.exp(),
        "exp2" => x.exp2(),
        "expm1" => x.exp_m1(),
        "log" => x.ln(),
        "log2" => x.log2(),
        "log10" => x.log10(),
        "log1p" => x.ln_1p(),
        "sin" => x.sin(),
        "cos" => x.cos(),
        "tan" => x.tan(),
        "asin" => x.asin(),
        "acos" => x.acos(),
        "atan" => x.atan(),
        "sinh" => x.sinh(),
        "cosh" => x.cosh(),
        "tanh" => x.tanh(),
        "asinh" => x.asinh(),
        "acosh" => x.acosh(),
        "atanh" => x.atanh(),
        "degrees" => x.to_degrees(),
        "radians" => x.to_radians(),
        "ulp" => x.abs().next_up() - x.abs(),
        "erf" => libm::erf(x),
        "erfc" => libm::erfc(x),
        "gamma" => libm::tgamma(x),
        "lgamma" => libm::lgamma(x),
        _ => return None,
    };
    Some(result)
}

fn euclidean_length(coordinates: &[f64]) -> f64 {
    let mut length = 0.0_f64;
    for &coordinate in coordinates {
        length = length.hypot(coordinate);
    }
    length
}

/// Neumaier's sum, which carries the rounding errors along.
fn compensated_sum(numbers: &[f64]) -> f64 {
    let mut sum = 0.0_f64;
    let mut lost = 0.0;
    for &number in numbers {
        let next = sum + number;
        lost += if sum.abs() >= number.abs() { (sum - next) + number } else { (number - next) + sum };
        sum = next;
    }
    // With an infinite sum, what was lost comes out as not a number.
    if sum.is_finite() { sum + lost } else { sum }
}
