//! A request without what differs between two equal runs of a program, so that it can be known again.
//!
//! The exact form lacks only what no model reads. The loose form also hides what a program makes anew each time: the ids of
//! tool calls, and the date on which it runs. The loosest hides the time after that date too, if it was read off the clock.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use regex::{Captures, Regex};
use serde_json::Value;

use crate::json::{Json, parse_keeping_digits};

const UNREAD_KEYS: [&str; 6] =
    ["client_metadata", "metadata", "prompt_cache_key", "safety_identifier", "stream_options", "user"];
const ID_KEYS: [&str; 4] = ["id", "call_id", "tool_call_id", "tool_use_id"];
/// Below these keys, an `id` is the data of a tool or of a schema.
const DATA_KEYS: [&str; 4] = ["args", "arguments", "input", "response"];
const CONVERSATION_KEYS: [&str; 3] = ["messages", "input", "contents"];
const DATE_FORMATS: [&str; 14] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%m/%d/%Y",
    "%-m/%-d/%Y",
    "%d/%m/%Y",
    "%d.%m.%Y",
    "%B %d, %Y",
    "%B %-d, %Y",
    "%b %d, %Y",
    "%b %-d, %Y",
    "%b %d %Y",
    "%d %B %Y",
    "%-d %B %Y",
    "%d %b %Y",
];
const TODAY: &str = "<today>";
const MAX_LINES_SHOWN: usize = 12;
const CONTEXT_CHARS: usize = 60;
const MAX_SHOWN_CHARS: usize = 240;

/// How long before a call its prompt may have been written.
const MAX_PROMPT_AGE_MINUTES: i64 = 5;

const TIME: &str = r"(?:T|,? |,? at )(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})(?::[0-9]{2}(?:\.[0-9]+)?)?(?: ?(?<half>[AP])M)?(?:Z|[+-][0-9]{2}:?[0-9]{2})?";
const WEEKDAY: &str = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*";

/// Today's date with its time, and the day of the week before or after them.
static WITH_WEEKDAY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?:{WEEKDAY},? )?(?<when>{TODAY}(?:{TIME})?)(?: \({WEEKDAY}\))?")).expect("a valid pattern")
});
static WITH_TIME: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!("{TODAY}{TIME}")).expect("a valid pattern"));
/// The lines that Codex puts before the output of each command.
static TOOL_NOISE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^(Chunk ID|Wall time): .*$").expect("a valid pattern"));

#[derive(Clone, PartialEq)]
pub(crate) struct NormalForm(Value);

impl NormalForm {
    /// `name` stands for what is asked and is not in the body, such as the model in a path.
    pub(crate) fn of(name: &str, body: &Json) -> Self {
        let mut value =
            parse_keeping_digits(body.without_half_pairs().as_bytes()).unwrap_or_else(|_| body.raw().into());
        if let Value::Object(members) = &mut value {
            members.retain(|key, _| !UNREAD_KEYS.contains(&key.as_str()));
            members.insert("model".into(), name.into());
        }
        put_in_order(&mut value);
        Self(value)
    }

    pub(crate) fn hash(&self) -> blake3::Hash {
        blake3::hash(self.0.to_string().as_bytes())
    }

    pub(crate) fn without_streaming(mut self) -> Self {
        if let Value::Object(members) = &mut self.0 {
            members.shift_remove("stream");
        }
        self
    }

    pub(crate) fn loose(&self, days: &[Date]) -> Self {
        let mut value = self.0.clone();
        let mut ids = HashMap::new();
        for key in CONVERSATION_KEYS {
            if let Some(conversation) = value.get_mut(key) {
                number_ids(conversation, &mut ids);
            }
        }
        let dates = days.iter().flat_map(|day| DATE_FORMATS.map(|format| day.strftime(format).to_string()));
        let pattern = Vec::from_iter(dates.map(|date| regex::escape(&date))).join("|");
        let dates = if days.is_empty() { None } else { Regex::new(&format!(r"(^|[^0-9])(?:{pattern})")).ok() };
        for_each_text(&mut value, &mut |text| {
            if let Some(dates) = &dates
                && dates.is_match(text)
            {
                let marked = dates.replace_all(text, format!("${{1}}{TODAY}"));
                *text = WITH_WEEKDAY.replace_all(&marked, "$when").into_owned();
            }
            if TOOL_NOISE.is_match(text) {
                *text = TOOL_NOISE.replace_all(text, "$1").into_owned();
            }
        });
        Self(value)
    }

    /// For a loose form. `clock` has the minutes in which the program made calls. Any other time is data, and stays.
    pub(crate) fn without_clock_readings(mut self, clock: &BTreeSet<Time>) -> Self {
        let hide_if_read = |found: &Captures| match time_in(found) {
            Some(time) if is_shortly_before(time, clock) => format!("{TODAY} <now>"),
            Some(_) | None => found[0].to_owned(),
        };
        for_each_text(&mut self.0, &mut |text| {
            if WITH_TIME.is_match(text) {
                *text = WITH_TIME.replace_all(text, hide_if_read).into_owned();
            }
        });
        self
    }

    /// One line for each value and for each line of a text, after its path.
    pub(crate) fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        add_lines(&self.0, "", &mut lines);
        lines
    }

    /// The first lines that differ, each cut to the part that does. Secrets must have been hidden in both.
    pub(crate) fn difference_from(&self, old: &Self) -> String {
        let (old, new) = (old.lines(), self.lines());
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(1);
        let mut shown = Vec::new();
        for change in similar::capture_diff_slices_deadline(similar::Algorithm::Myers, &old, &new, Some(deadline)) {
            if change.tag() == similar::DiffTag::Equal {
                continue;
            }
            let (removed, added) = (&old[change.old_range()], &new[change.new_range()]);
            for (sign, lines, others) in [('-', removed, added), ('+', added, removed)] {
                for (position, line) in lines.iter().enumerate() {
                    shown.push(format!("{sign} {}", from_first_difference(line, others.get(position))));
                }
            }
        }
        if shown.len() > MAX_LINES_SHOWN {
            let hidden = shown.len() - MAX_LINES_SHOWN;
            shown.truncate(MAX_LINES_SHOWN);
            shown.push(format!("and {hidden} more lines"));
        }
        shown.join("\n")
    }
}

fn time_in(found: &Captures) -> Option<Time> {
    let written: i8 = found["hour"].parse().ok()?;
    let hour = match found.name("half").map(|half| half.as_str()) {
        Some("A") => written % 12,
        Some(_) => written % 12 + 12,
        None => written,
    };
    Time::new(hour, found["minute"].parse().ok()?, 0, 0).ok()
}

fn is_shortly_before(time: Time, clock: &BTreeSet<Time>) -> bool {
    (0..=MAX_PROMPT_AGE_MINUTES)
        .any(|minutes| clock.contains(&time.wrapping_add(jiff::SignedDuration::from_mins(minutes))))
}

/// A schema's `required` is often made from a set, whose order differs between processes.
fn put_in_order(value: &mut Value) {
    if let Value::Object(members) = value {
        members.sort_keys();
        if let Some(Value::Array(names)) = members.get_mut("required") {
            names.sort_by(|one, other| one.as_str().cmp(&other.as_str()));
        }
    }
    for child in children_of(value) {
        put_in_order(child);
    }
}

/// Puts the order of its first appearance in place of each id.
fn number_ids(value: &mut Value, numbers: &mut HashMap<String, usize>) {
    // The id of a reference is all that it says.
    if value.get("type").is_some_and(|kind| kind == "item_reference") {
        return;
    }
    if let Value::Object(members) = value {
        for (key, member) in members {
            if let Value::String(id) = member
                && ID_KEYS.contains(&key.as_str())
            {
                let next = numbers.len();
                *member = (*numbers.entry(std::mem::take(id)).or_insert(next)).into();
            } else if !DATA_KEYS.contains(&key.as_str()) {
                number_ids(member, numbers);
            }
        }
    } else {
        for item in children_of(value) {
            number_ids(item, numbers);
        }
    }
}

fn for_each_text(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    if let Value::String(text) = value {
        change(text);
    }
    for child in children_of(value) {
        for_each_text(child, change);
    }
}

fn children_of(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(members) => members.values_mut().collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => Vec::new(),
    }
}

fn add_lines(value: &Value, path: &str, lines: &mut Vec<String>) {
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                add_lines(item, &format!("{path}[{position}]"), lines);
            }
        }
        Value::Object(members) if !members.is_empty() => {
            let dot = if path.is_empty() { "" } else { "." };
            for (key, member) in members {
                add_lines(member, &format!("{path}{dot}{key}"), lines);
            }
        }
        Value::String(text) => lines.extend(text.split('\n').map(|line| format!("{path}: {line}"))),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::Array(_) | Value::Object(_) => {
            lines.push(format!("{path}: {value}"));
        }
    }
}

/// A line with its path, from a little before the place at which it parts from the other.
fn from_first_difference(line: &str, other: Option<&String>) -> String {
    let (path, text) = line.split_once(": ").unwrap_or(("", line));
    let other_text = other.and_then(|other| other.split_once(": ")).map_or("", |(_, text)| text);
    let alike = text.chars().zip(other_text.chars()).take_while(|(one, other)| one == other).count();
    let skipped = alike.saturating_sub(CONTEXT_CHARS);
    let shown: String = text.chars().skip(skipped).take(MAX_SHOWN_CHARS).collect();
    let before = if skipped > 0 { "…" } else { "" };
    let after = if text.chars().count() > skipped + MAX_SHOWN_CHARS { "…" } else { "" };
    format!("{path}: {before}{shown}{after}")
}
