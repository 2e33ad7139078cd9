//! The calculator's values, operators and functions, which behave as Python's do.
//!
//! Whole numbers are exact, and bounded so that no short expression takes long. An operation on whole numbers gives a
//! whole number wherever Python's would, and otherwise works on floats. A result that Python would refuse with an
//! exception is an error.

mod functions;
mod operators;
mod value;

pub(super) use functions::{call, constant};
pub(super) use operators::{Comparison, Operator};
pub(super) use value::Value;
