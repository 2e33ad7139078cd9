//! The two kinds of `wait://` node, and how people write a length of time and a point in time.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, civil};
use serde::{Deserialize, Serialize};

use crate::model::Timestamp;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Wait {
    Time,
    Event,
}

/// What becomes of a node when nobody has answered or signalled it in time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum OnTimeout {
    #[default]
    Fail,
    Continue,
}

/// A bare number is seconds. An error is a message.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let of_span = || text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok();
    let duration = text.parse().map_or_else(|_| of_span(), |seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or_else(|| "is not a length of time, such as 90s, 15m, 2h or 3d".to_owned())
}

/// A time without an offset is in `zone`, and a time of day is the next such one after `now`. An error is a message.
pub(crate) fn parse_time(text: &str, zone: &TimeZone, now: Timestamp) -> Result<Timestamp, String> {
    let text = text.trim();
    let in_named_zone = || Some(text.parse::<jiff::ZonedDateTime>().ok()?.timestamp());
    let local = || zone.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let next_time_of_day = || {
        let time: civil::Time = if text.contains(':') { format!("{text:0>5}").parse().ok()? } else { return None };
        let now = jiff::Timestamp::from_microsecond(now.0).ok()?;
        let today = zone.to_datetime(now).date();
        let candidates = [today, today.tomorrow().ok()?].map(|day| zone.to_timestamp(day.to_datetime(time)).ok());
        candidates.into_iter().flatten().find(|&candidate| candidate > now)
    };
    match text.parse::<jiff::Timestamp>().ok().or_else(in_named_zone).or_else(local).or_else(next_time_of_day) {
        Some(time) => Ok(Timestamp(time.as_microsecond())),
        None => Err("is not a time, such as 2027-01-31T09:00:00Z or 09:00".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_and_points_of_time_are_read_as_people_write_them() {
        for (text, seconds) in [("90", 90), ("90s", 90), ("1h 30m", 5400), ("2 days", 172_800), ("PT5M", 300)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["", "-5", "5m ago", "soon", "1 month", "NaN"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let at = |text| parse_time(text, &zone, Timestamp(0)).map(|time| time.0 / 3_600_000_000);
        assert_eq!(["1970-01-02T00:00:00Z", "1970-01-02", "9:00", "01:00"].map(at), [Ok(24), Ok(22), Ok(7), Ok(23)]);
        assert!(at("12").is_err());
    }
}
