//! Times and money as people read them, at a terminal and in the browser alike.

pub fn duration(milliseconds: u64) -> String {
    match milliseconds {
        0..1000 => format!("{milliseconds} ms"),
        1000..120_000 => format!("{:.1} s", milliseconds as f64 / 1000.0),
        _ => format!("{} min", milliseconds / 60_000),
    }
}

pub fn local_time(at: crate::Timestamp) -> String {
    at.instant().to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

pub fn dollars(amount: f64) -> String {
    let decimals = if amount > 0.0 && amount < 0.001 { 6 } else { 4 };
    format!("${amount:.decimals$}")
}

/// The sum of the known costs, marked if there are calls without a price. An unknown price is never shown as zero.
pub fn cost(known: f64, unpriced_calls: u32) -> String {
    if unpriced_calls == 0 {
        dollars(known)
    } else if known > 0.0 {
        format!("{} + unknown", dollars(known))
    } else {
        "unknown".to_owned()
    }
}

/// An evaluation's counts and cost on one line. A case whose asserts hold counts as passed, even without a baseline.
pub fn eval_summary(result: &crate::EvalResult) -> String {
    let by_asserts = result.passed_without_baseline;
    let mut summary = format!("{} passed", result.passed + by_asserts);
    if by_asserts > 0 {
        summary += &format!(" ({by_asserts} on asserts alone, without a baseline)");
    }
    summary += &format!(", {} failed", result.failed);
    if result.flaky > 0 {
        summary += &format!(" ({} flaky)", result.flaky);
    }
    if result.no_baseline > by_asserts {
        summary += &format!(", {} with no assert and no baseline", result.no_baseline - by_asserts);
    }
    format!("{summary}; cost {}", cost(result.total_cost, result.unpriced_calls))
}
