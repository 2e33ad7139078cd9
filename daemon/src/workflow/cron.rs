//! Cron expressions, in the dialect of Python's croniter library, for which users wrote them.
//!
//! The croner crate finds the ticks. It lacks some of croniter's forms, so each field is first rewritten: a range or a
//! step becomes a plain list. That also settles what happens when clocks change. An expression with no `*` in its time
//! of day names fixed times, each of which fires once a day. Any other is an interval, and follows the clock.

use std::num::NonZeroUsize;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};

const MONTHS: &[&str] = &["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const WEEKDAYS: &[&str] = &["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

/// An error says why the text is no cron expression.
pub(super) fn parse(written: &str) -> Result<Cron, String> {
    let pattern = to_croner_dialect(&written.to_uppercase())?;
    let parser = CronParser::builder().sloppy_ranges(true).fixed_time_rule(FixedTimeRule::NoWildcard).build();
    parser.parse(&pattern).map_err(|cause| cause.to_string())
}

fn to_croner_dialect(expression: &str) -> Result<String, String> {
    let fields: Vec<_> = expression.split_whitespace().collect();
    match fields[..] {
        // Such as `@DAILY`.
        [nickname] => Ok(nickname.to_owned()),
        [minute, hour, day, month, weekday, ref optional @ ..] if optional.len() <= 2 => {
            // Seconds are sixth in croniter, and first in croner.
            let second = optional.first().unwrap_or(&"0");
            let year = optional.get(1).unwrap_or(&"*");
            let rewritten = [
                Field::Second.rewrite(second),
                Field::Minute.rewrite(minute),
                Field::Hour.rewrite(hour),
                Field::Day.rewrite(day),
                Field::Month.rewrite(month),
                Field::Weekday.rewrite(weekday),
                year.to_string(),
            ];
            Ok(rewritten.join(" "))
        }
        _ => Err(format!("it has {} fields", fields.len())),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Second,
    Minute,
    Hour,
    Day,
    Month,
    Weekday,
}

impl Field {
    /// What is not understood here stays as it is, for croner to accept or refuse.
    fn rewrite(self, field: &str) -> String {
        let items: Vec<_> = field.split(',').map(|item| self.rewrite_item(item).unwrap_or(item.to_owned())).collect();
        items.join(",")
    }

    fn rewrite_item(self, item: &str) -> Option<String> {
        // The last such weekday of the month.
        if self == Self::Weekday
            && let Some(weekday) = item.strip_prefix('L')
        {
            return Some(format!("{}L", self.value_of(weekday)?));
        }
        // The working day that is nearest to a day of the month.
        if self == Self::Day
            && let Some(day) = item.strip_prefix('W')
        {
            return Some(format!("{}W", self.value_of(day)?));
        }
        let values: Vec<_> = self.values_in_range(item)?.iter().map(usize::to_string).collect();
        Some(values.join(","))
    }

    /// The values of `A-B`, `A-B/STEP` or `A/STEP`.
    fn values_in_range(self, item: &str) -> Option<Vec<usize>> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, step.parse::<NonZeroUsize>().ok()?.get()),
            None if item.contains('-') => (item, 1),
            None => return None,
        };
        match range.split_once('-') {
            Some((start, "L")) if self == Self::Day => {
                Some(self.values_between(self.value_of(start)?, self.last(), step))
            }
            Some((start, end)) => Some(self.values_between(self.value_of(start)?, self.value_of(end)?, step)),
            None => Some(self.values_between(self.value_of(range)?, self.last(), step)),
        }
    }

    /// A range that ends before it starts wraps around, as `22-2` and `FRI-MON` do.
    fn values_between(self, start: usize, end: usize, step: usize) -> Vec<usize> {
        let first = self.first();
        let value_count = self.last() - first + 1;
        let length = if start <= end { end - start } else { end + value_count - start };
        (0..=length).step_by(step).map(|offset| first + (start - first + offset) % value_count).collect()
    }

    /// Reads a number, or the name of a month or a weekday.
    fn value_of(self, word: &str) -> Option<usize> {
        if let Some(position) = self.names().iter().position(|name| *name == word) {
            return Some(self.first() + position);
        }
        // Sunday is 0, and 7 too.
        let highest = if self == Self::Weekday { 7 } else { self.last() };
        word.parse().ok().filter(|value| (self.first()..=highest).contains(value))
    }

    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Month => MONTHS,
            Self::Weekday => WEEKDAYS,
            Self::Second | Self::Minute | Self::Hour | Self::Day => &[],
        }
    }

    fn first(self) -> usize {
        match self {
            Self::Second | Self::Minute | Self::Hour | Self::Weekday => 0,
            Self::Day | Self::Month => 1,
        }
    }

    fn last(self) -> usize {
        match self {
            Self::Second | Self::Minute => 59,
            Self::Hour => 23,
            Self::Day => 31,
            Self::Month => 12,
            Self::Weekday => 6,
        }
    }
}
