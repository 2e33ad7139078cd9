//! Cron expressions, in the dialect of croniter, for which users wrote them.
//!
//! croner finds the ticks. It lacks some of croniter's forms, so each field is first rewritten: a range or a step
//! becomes a plain list. That also settles what happens when clocks change. An expression with no `*` in its time of
//! day names fixed times, each of which fires once a day. Any other is an interval, and follows the clock.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Second,
    Minute,
    Hour,
    Day,
    Month,
    Weekday,
}

const MONTHS: &[&str] = &["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const WEEKDAYS: &[&str] = &["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/// The error says why the text is no cron expression.
pub(super) fn parse(written: &str) -> Result<Cron, String> {
    let written = written.to_uppercase();
    let fields: Vec<_> = written.split_whitespace().collect();
    let pattern = match fields[..] {
        [name] => name.to_owned(),
        [minute, hour, day, month, weekday, ref rest @ ..] if rest.len() <= 2 => [
            // Seconds are sixth in croniter, and first in croner.
            Field::Second.rewrite(rest.first().unwrap_or(&"0")),
            Field::Minute.rewrite(minute),
            Field::Hour.rewrite(hour),
            Field::Day.rewrite(day),
            Field::Month.rewrite(month),
            Field::Weekday.rewrite(weekday),
            rest.get(1).unwrap_or(&"*").to_string(),
        ]
        .join(" "),
        _ => return Err(format!("it has {} fields", fields.len())),
    };
    let parser = CronParser::builder().sloppy_ranges(true).fixed_time_rule(FixedTimeRule::NoWildcard).build();
    parser.parse(&pattern).map_err(|cause| cause.to_string())
}

impl Field {
    /// What is not understood here stays as it is, for croner to accept or refuse.
    fn rewrite(self, field: &str) -> String {
        let items: Vec<_> = field.split(',').map(|item| self.rewrite_item(item).unwrap_or(item.to_owned())).collect();
        items.join(",")
    }

    fn rewrite_item(self, item: &str) -> Option<String> {
        if self == Self::Weekday
            && let Some(weekday) = item.strip_prefix('L')
        {
            return Some(format!("{}L", self.value_of(weekday)?));
        }
        if self == Self::Day
            && let Some(day) = item.strip_prefix('W')
        {
            return Some(format!("{}W", self.value_of(day)?));
        }
        let values: Vec<_> = self.values_in_range(item)?.iter().map(usize::to_string).collect();
        Some(values.join(","))
    }

    /// Of `A-B`, `A-B/STEP` or `A/STEP`. A range that ends before it starts goes round, as `22-2` and `FRI-MON` do.
    fn values_in_range(self, item: &str) -> Option<Vec<usize>> {
        let (first, last) = self.bounds();
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse::<std::num::NonZeroUsize>().ok()?.get())),
            None => (item, None),
        };
        let (start, end) = match (range.split_once('-'), step) {
            (Some((start, "L")), _) if self == Self::Day => (self.value_of(start)?, last),
            (Some((start, end)), _) => (self.value_of(start)?, self.value_of(end)?),
            (None, Some(_)) => (self.value_of(range)?, last),
            (None, None) => return None,
        };
        let size = last - first + 1;
        let length = if start <= end { end - start } else { end + size - start };
        Some((0..=length).step_by(step.unwrap_or(1)).map(|offset| first + (start - first + offset) % size).collect())
    }

    fn value_of(self, word: &str) -> Option<usize> {
        let (first, last) = self.bounds();
        let (names, highest) = match self {
            Self::Month => (MONTHS, last),
            // Sunday is 0, and 7 too.
            Self::Weekday => (WEEKDAYS, 7),
            Self::Second | Self::Minute | Self::Hour | Self::Day => (&[][..], last),
        };
        match names.iter().position(|name| *name == word) {
            Some(position) => Some(first + position),
            None => word.parse().ok().filter(|value| (first..=highest).contains(value)),
        }
    }

    fn bounds(self) -> (usize, usize) {
        match self {
            Self::Second | Self::Minute => (0, 59),
            Self::Hour => (0, 23),
            Self::Day => (1, 31),
            Self::Month => (1, 12),
            Self::Weekday => (0, 6),
        }
    }
}
