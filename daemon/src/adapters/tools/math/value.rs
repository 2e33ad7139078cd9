//! The values that the calculator works with, and the limits on them.

use std::fmt;

use num_bigint::BigInt;
use num_traits::{FromPrimitive, ToPrimitive};

use crate::adapters::tools::outcome::Outcome;
use crate::model::python_float;

/// About 4,300 digits, the most that Python prints.
pub(super) const MAX_BITS: u64 = 14_300;
pub(super) const TOO_LARGE: &str = "the result is too large";

#[derive(Clone)]
pub(in crate::adapters::tools) enum Value {
    Bool(bool),
    Int(BigInt),
    Float(f64),
    List(Vec<Value>),
}

impl Value {
    /// The result of a computation on floats. Finite inputs must give a finite result.
    pub(super) fn checked_float(result: f64, inputs: &[f64]) -> Outcome<Self> {
        if !result.is_finite() && inputs.iter().all(|input| input.is_finite()) {
            return Err("the result is undefined or too large".into());
        }
        Ok(Self::Float(result))
    }

    pub(super) fn int_from_float(number: f64) -> Outcome<Self> {
        BigInt::from_f64(number).map(Self::Int).ok_or_else(|| format!("{number} has no whole value"))
    }

    pub(in crate::adapters::tools) fn is_true(&self) -> bool {
        match self {
            Self::List(items) => !items.is_empty(),
            Self::Bool(_) | Self::Int(_) | Self::Float(_) => self.to_float() != Ok(0.0),
        }
    }

    pub(super) fn to_int(&self) -> Outcome<BigInt> {
        match self {
            Self::Bool(true) => Ok(1.into()),
            Self::Bool(false) => Ok(0.into()),
            Self::Int(number) => Ok(number.clone()),
            Self::Float(_) | Self::List(_) => Err(format!("{self} is not a whole number")),
        }
    }

    pub(super) fn to_float(&self) -> Outcome<f64> {
        match self {
            Self::Float(number) => Ok(*number),
            Self::Bool(_) | Self::Int(_) => match self.to_int()?.to_f64() {
                Some(number) if number.is_finite() => Ok(number),
                _ => Err(TOO_LARGE.into()),
            },
            Self::List(_) => Err("a list is not a number".into()),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(true) => f.write_str("True"),
            Self::Bool(false) => f.write_str("False"),
            Self::Int(number) => number.fmt(f),
            Self::Float(number) => f.write_str(&python_float(*number)),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
        }
    }
}

pub(super) fn bounded(number: BigInt) -> Outcome<BigInt> {
    if number.bits() <= MAX_BITS { Ok(number) } else { Err(TOO_LARGE.into()) }
}
