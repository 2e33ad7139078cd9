//! A similarity is a ratio from 0, for nothing in common, to 1, for no difference. It is reported to four decimals.

pub(super) fn four_decimals(ratio: f64) -> f64 {
    (ratio * 1e4).round() / 1e4
}

/// Caps the ratio of two things that are known to differ, so that rounding cannot make them look the same.
pub(super) fn below_one(ratio: f64) -> f64 {
    ratio.min(0.9999)
}
