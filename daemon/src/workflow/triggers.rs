//! What starts a workflow, and whom it tells: `schedule` and `webhook`.

use croner::Cron;
use jiff::tz::TimeZone;

use super::load::Loader;
use crate::document::{Item, Read};
use crate::model::Timestamp;

pub(crate) const WEBHOOK_URL: &str = "BINEX_WEBHOOK_URL";
pub(crate) const WEBHOOK_SECRET: &str = "BINEX_WEBHOOK_SECRET";
const MAX_URL_BYTES: usize = 2000;

#[derive(Clone)]
pub(crate) struct Schedule {
    pub(crate) written: String,
    pub(crate) zone: TimeZone,
    cron: Cron,
}

impl Schedule {
    fn parse(written: &str, zone: TimeZone) -> Result<Self, String> {
        let mut fields: Vec<_> = written.split_whitespace().collect();
        match fields.len() {
            // Seconds come last here, and first in croner.
            6 => fields.rotate_right(1),
            1 | 5 => {}
            count => return Err(format!("it has {count} fields")),
        }
        let cron = fields.join(" ").replace("@midnight", "@daily").parse().map_err(|cause| format!("{cause}"))?;
        let schedule = Self { written: written.trim().to_owned(), zone, cron };
        schedule.next_after(Timestamp(0)).map(|_| schedule).ok_or("that time never comes".into())
    }

    pub(crate) fn next_after(&self, Timestamp(micros): Timestamp) -> Option<Timestamp> {
        let from =
            jiff::Timestamp::from_second(micros.div_euclid(1_000_000)).ok()?.to_zoned_datetime(self.zone.clone());
        Some(Timestamp(self.cron.find_next_occurrence(&from, false).ok()?.timestamp().as_microsecond()))
    }
}

impl Loader<'_> {
    pub(super) fn schedule(&mut self, item: &Item) -> Option<Schedule> {
        let (mut cron, mut zone) = (item, Some(TimeZone::UTC));
        if item.as_map().is_some() {
            let fields = self.fields(item, &["cron", "timezone"])?;
            if let Some(item) = fields.get("timezone") {
                zone = self.scalar(item, "a time zone, such as Europe/Paris", |name| TimeZone::get(name).ok());
            }
            cron = self.required(fields, "cron")?;
        }
        let report = |why| {
            let finding = self.findings.error(&cron.span, format!("this is not a cron schedule: {why}"));
            finding.hint("write minute, hour, day, month and weekday, as in \"0 9 * * MON-FRI\"");
        };
        Schedule::parse(cron.as_written().unwrap_or_default(), zone?).map_err(report).ok()
    }

    pub(super) fn webhook(&mut self, item: Option<&Item>) -> Option<String> {
        let url = match item {
            None => self.setting(WEBHOOK_URL, checked_url)?,
            Some(item) => {
                let fields = self.fields(item, &["url"])?;
                let item = self.required(fields, "url")?;
                checked_url(self, item)?
            }
        };
        if url.len() > MAX_URL_BYTES {
            self.findings.error(
                &item.map_or(0..0, |item| item.span.clone()),
                format!("a webhook's URL has at most {MAX_URL_BYTES} bytes"),
            );
        }
        self.variable("env", WEBHOOK_SECRET);
        Some(url)
    }
}

/// A receiver may care about a trailing slash, so it is kept.
pub(super) fn checked_url(reader: &mut impl Read, item: &Item) -> Option<String> {
    let written = reader.text(item)?;
    reader.url(item, &written).map(|_| written.trim().to_owned())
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

    #[test]
    fn a_time_that_comes_twice_or_not_at_all_fires_once() {
        assert_eq!(
            ticks("30 2 * * *", "Europe/Paris", "2026-10-24T12:00:00Z"),
            ["2026-10-25T00:30:00Z", "2026-10-26T01:30:00Z"]
        );
        assert_eq!(
            ticks("30 2 * * *", "Europe/Paris", "2026-03-28T12:00:00Z"),
            ["2026-03-29T01:00:00Z", "2026-03-30T00:30:00Z"]
        );
    }
}
