//! Reads `schedule`, which starts a workflow, and `webhook`, which a run reports to.

use jiff::tz::TimeZone;

use super::loader::{Loader, START_OF_FILE};
use super::placeholder::Namespace;
use crate::document::{Item, Read};
use crate::workflow::format::{self, keys_of};
use crate::workflow::{Schedule, WEBHOOK_SECRET, WEBHOOK_URL};

const MAX_URL_BYTES: usize = 2000;

impl Loader<'_> {
    /// A schedule is a cron expression in UTC, or a mapping with an expression and a time zone.
    pub(super) fn schedule(&mut self, item: &Item) -> Option<Schedule> {
        if item.as_map().is_none() {
            return self.cron_schedule(item, TimeZone::UTC);
        }
        let fields = self.fields(item, &keys_of::<format::Schedule>())?;
        let zone = match fields.get("timezone") {
            Some(item) => self.scalar(item, "a time zone, such as Europe/Paris", |name| TimeZone::get(name).ok()),
            None => Some(TimeZone::UTC),
        };
        let cron = self.required(fields, "cron")?;
        let written = self.entries(fields.get("vars"));
        let vars = written.iter().map(|(name, entry)| (name.clone(), self.plain_json(&entry.item).text().into_owned()));
        let vars = vars.collect();
        let mut schedule = self.cron_schedule(cron, zone?)?;
        schedule.vars = vars;
        Some(schedule)
    }

    fn cron_schedule(&mut self, cron: &Item, zone: TimeZone) -> Option<Schedule> {
        match Schedule::parse(cron.as_written().unwrap_or_default(), zone) {
            Ok(schedule) => Some(schedule),
            Err(reason) => {
                self.findings
                    .error(&cron.span, format!("this is not a cron schedule: {reason}"))
                    .hint("write minute, hour, day, month and weekday, as in \"0 9 * * MON-FRI\"");
                None
            }
        }
    }

    /// The webhook's URL. If the file has no `webhook`, the environment may give one.
    pub(super) fn webhook(&mut self, item: Option<&Item>) -> Option<String> {
        let url = match item {
            Some(item) => {
                let fields = self.fields(item, &keys_of::<format::Webhook>())?;
                let url = self.required(fields, "url")?;
                self.exact_url(url)?
            }
            None => self.setting(WEBHOOK_URL, Read::exact_url)?,
        };
        if url.len() > MAX_URL_BYTES {
            let span = item.map_or(&START_OF_FILE, |item| &item.span);
            self.findings.error(span, format!("a webhook's URL has at most {MAX_URL_BYTES} bytes"));
        }
        // The secret signs the webhook's requests, so it is among the variables that a run needs.
        self.use_variable(Namespace::Env, WEBHOOK_SECRET);
        Some(url)
    }
}
