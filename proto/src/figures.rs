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

/// An unknown price is never shown as zero.
pub fn cost(known: f64, unpriced_calls: u32) -> String {
    match (known > 0.0, unpriced_calls) {
        (_, 0) => dollars(known),
        (false, _) => "unknown".to_owned(),
        (true, _) => format!("{} + unknown", dollars(known)),
    }
}
