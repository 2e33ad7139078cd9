//! A workflow's `schedule`: the times at which the scheduler starts it.

use croner::Cron;
use jiff::tz::TimeZone;

use super::cron;
use crate::model::Timestamp;
use crate::project::Variables;

const MICROS_PER_SECOND: i64 = 1_000_000;

#[derive(Clone)]
pub(crate) struct Schedule {
    /// The cron expression.
    pub(crate) written: String,
    pub(crate) zone: TimeZone,
    /// The `--var`s of its runs.
    pub(crate) vars: Variables,
    cron: Cron,
}

impl Schedule {
    /// An error says why the text is no schedule.
    pub(super) fn parse(written: &str, zone: TimeZone) -> Result<Self, String> {
        let schedule =
            Self { written: written.trim().to_owned(), zone, vars: Variables::new(), cron: cron::parse(written)? };
        if schedule.next_after(Timestamp(0)).is_none() {
            return Err("that time never comes".into());
        }
        Ok(schedule)
    }

    pub(crate) fn next_after(&self, Timestamp(micros): Timestamp) -> Option<Timestamp> {
        let whole_second = jiff::Timestamp::from_second(micros.div_euclid(MICROS_PER_SECOND)).ok()?;
        let from = whole_second.to_zoned_datetime(self.zone.clone());
        let next = self.cron.find_next_occurrence(&from, false).ok()?;
        Some(Timestamp(next.timestamp().as_microsecond()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticks(cron: &str, zone: &str, from: &str) -> Vec<String> {
        let schedule = Schedule::parse(cron, TimeZone::get(zone).unwrap()).unwrap();
        let from = Timestamp(from.parse::<jiff::Timestamp>().unwrap().as_microsecond());
        let ticks = std::iter::successors(Some(from), |&tick| schedule.next_after(tick));
        ticks.skip(1).take(2).map(|tick| binex_proto::Timestamp::from(tick).instant().to_string()).collect()
    }

    #[test]
    fn the_sixth_field_is_seconds() {
        assert_eq!(
            ticks("5 * * * * 30", "UTC", "2026-01-01T00:00:00.5Z"),
            ["2026-01-01T00:05:30Z", "2026-01-01T01:05:30Z"]
        );
    }

    /// The ticks are croniter's. 1 January 2026 is a Thursday.
    #[test]
    fn the_forms_of_croniter_work() {
        for (cron, from, expected) in [
            ("0/15 * * * *", "01-01T00:40", ["01-01T00:45", "01-01T01:00"]),
            ("0 22-2 * * *", "01-01T01:30", ["01-01T02:00", "01-01T22:00"]),
            ("0 22-4/3 * * *", "01-01T22:30", ["01-02T01:00", "01-02T04:00"]),
            ("0 9 * * FRI-MON", "01-04T10:00", ["01-05T09:00", "01-09T09:00"]),
            ("0 9 * * sat-sun", "01-03T10:00", ["01-04T09:00", "01-10T09:00"]),
            ("0 9 * * 5-7", "01-03T10:00", ["01-04T09:00", "01-09T09:00"]),
            ("0 9 * * 1/2", "01-01T00:00", ["01-02T09:00", "01-05T09:00"]),
            ("0 0 1 nov-feb *", "01-15T00:00", ["02-01T00:00", "11-01T00:00"]),
            ("0 0 30-L * *", "01-30T12:00", ["01-31T00:00", "03-30T00:00"]),
            ("0 0 * * L5", "01-01T00:00", ["01-30T00:00", "02-27T00:00"]),
            ("0 0 W15 * *", "01-20T00:00", ["02-16T00:00", "03-16T00:00"]),
            ("0 0 1 * * 0 2026", "01-01T00:00", ["02-01T00:00", "03-01T00:00"]),
            ("@midnight", "01-01T00:00", ["01-02T00:00", "01-03T00:00"]),
        ] {
            let whole = |time| format!("2026-{time}:00Z");
            assert_eq!(ticks(cron, "UTC", &whole(from)), expected.map(whole), "{cron}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for cron in ["", "daily", "* * * *", "0/0 * * * *", "0 22-24 * * *", "0 0 0-5 * *", "0 0 * * 8-2", "0 0 30 2 *"]
        {
            assert!(Schedule::parse(cron, TimeZone::UTC).is_err(), "{cron}");
        }
    }

    /// The times in UTC at which it fires within a day, when it is asked each minute as the scheduler asks it.
    fn fired_in_paris(cron: &str, from: &str) -> Vec<String> {
        const MINUTE: i64 = 60_000_000;
        let schedule = Schedule::parse(cron, TimeZone::get("Europe/Paris").unwrap()).unwrap();
        let start = from.parse::<jiff::Timestamp>().unwrap().as_microsecond();
        let mut fired = Vec::new();
        for since in (0..24 * 60).map(|minutes| start + minutes * MINUTE) {
            let tick = schedule.next_after(Timestamp(since)).unwrap();
            if tick.0 <= since + MINUTE {
                fired.push(binex_proto::Timestamp::from(tick).instant().strftime("%H:%M").to_string());
            }
        }
        fired
    }

    #[test]
    fn a_time_that_comes_twice_or_not_at_all_fires_once() {
        let autumn = "2026-10-24T20:00:30Z";
        let spring = "2026-03-28T20:00:30Z";
        assert_eq!(fired_in_paris("30 2 * * *", autumn), ["00:30"]);
        assert_eq!(fired_in_paris("30 2 * * *", spring), ["01:00"]);
        for cron in ["30 2,14 * * *", "30 2-14/12 * * *", "30 2/12 * * *"] {
            assert_eq!(fired_in_paris(cron, autumn), ["00:30", "13:30"], "{cron}");
            assert_eq!(fired_in_paris(cron, spring), ["01:00", "12:30"], "{cron}");
        }
        for day in [autumn, spring] {
            assert_eq!(fired_in_paris("0/30 * * * *", day).len(), 48);
        }
    }
}
