//! Python's arithmetic and comparisons.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Signed, ToPrimitive};

use super::value::{MAX_BITS, TOO_LARGE, Value, bounded};
use crate::adapters::tools::outcome::Outcome;

#[derive(Clone, Copy)]
pub(in crate::adapters::tools) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
    Power,
}

#[derive(Clone, Copy)]
pub(in crate::adapters::tools) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Operator {
    pub(in crate::adapters::tools) fn apply(self, left: &Value, right: &Value) -> Outcome<Value> {
        let is_division = matches!(self, Self::Divide | Self::FloorDivide | Self::Modulo);
        if is_division && !right.is_true() {
            return Err("division by zero".into());
        }
        let (Ok(a), Ok(b)) = (left.to_int(), right.to_int()) else { return self.apply_to_floats(left, right) };
        let result = match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::FloorDivide => a.div_floor(&b),
            Self::Modulo => a.mod_floor(&b),
            Self::Power if !b.is_negative() => whole_power(&a, &b)?,
            Self::Divide | Self::Power => return self.apply_to_floats(left, right),
        };
        bounded(result).map(Value::Int)
    }

    fn apply_to_floats(self, left: &Value, right: &Value) -> Outcome<Value> {
        let a = left.to_float()?;
        let b = right.to_float()?;
        let result = match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::FloorDivide => ((a - modulo(a, b)) / b).round(),
            Self::Modulo => modulo(a, b),
            Self::Power => a.powf(b),
        };
        Value::checked_float(result, &[a, b])
    }
}

impl Comparison {
    pub(in crate::adapters::tools) fn holds(self, left: &Value, right: &Value) -> Outcome<bool> {
        let Some(order) = order_of(left, right)? else { return Ok(matches!(self, Self::NotEqual)) };
        Ok(match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        })
    }
}

/// `None` if either value is NaN.
fn order_of(left: &Value, right: &Value) -> Outcome<Option<Ordering>> {
    if let (Ok(left), Ok(right)) = (left.to_int(), right.to_int()) {
        return Ok(Some(left.cmp(&right)));
    }
    Ok(left.to_float()?.partial_cmp(&right.to_float()?))
}

/// A power that is sure to be too large is refused before it is computed.
fn whole_power(base: &BigInt, exponent: &BigInt) -> Outcome<BigInt> {
    let exponent = exponent.to_u32().ok_or(TOO_LARGE)?;
    let least_bits = base.bits().saturating_sub(1) * u64::from(exponent);
    if least_bits > MAX_BITS {
        return Err(TOO_LARGE.into());
    }
    Ok(base.pow(exponent))
}

/// Python's remainder has the sign of the divisor, where Rust's has that of the dividend.
fn modulo(dividend: f64, divisor: f64) -> f64 {
    let remainder = dividend % divisor;
    let signs_differ = (dividend < 0.0) != (divisor < 0.0);
    if remainder != 0.0 && signs_differ { remainder + divisor } else { remainder }
}
