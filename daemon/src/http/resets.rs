//! When a server says that a limit ends. Each provider has its own place and form for that.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use reqwest::header::HeaderMap;
use serde_json::Value;

/// A number above this is a time since 1970, and no number of seconds to wait.
const EPOCH_SECONDS: f64 = 1e9;
const EPOCH_MILLISECONDS: f64 = 1e12;

/// Reads `retry-after-ms`, or else `Retry-After`.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    if let Some(value) = header(headers, "retry-after-ms")
        && let Ok(milliseconds) = value.parse::<f64>()
    {
        return seconds(milliseconds / 1000.0);
    }
    wait_in(header(headers, "retry-after")?)
}

/// For a usage limit that came without `Retry-After`. What is said of this request comes before the headers, which are
/// about all the limits of the account.
pub(crate) fn end_of_limit(body: &Value, message: &str, headers: &HeaderMap) -> Option<Duration> {
    in_fields(body).or_else(|| in_message(message)).or_else(|| in_reset_headers(headers))
}

fn in_fields(body: &Value) -> Option<Duration> {
    let error = &body["error"];
    let mut fields = Vec::new();
    if let Some(details) = error["details"].as_array() {
        fields.extend(details.iter().map(|detail| &detail["retryDelay"]));
    }
    for holder in [error, &error["metadata"], body] {
        let names = ["resets_in_seconds", "retry_after", "retry_after_seconds", "resets_at", "reset_at"];
        fields.extend(names.map(|name| &holder[name]));
    }
    fields.push(&error["metadata"]["headers"]["X-RateLimit-Reset"]);
    fields.into_iter().find_map(|field| match field.as_str() {
        Some(text) => wait_in(text),
        None => of_number(field.as_f64()?),
    })
}

/// Reads `try again in 7m12.5s.`, `retry after 20 seconds` or `regain access on 2027-02-01 at 00:00 UTC`.
fn in_message(message: &str) -> Option<Duration> {
    let message = message.to_lowercase();
    if let Some((_, rest)) = message.split_once("regain access on ") {
        let (date, rest) = rest.split_once(" at ")?;
        let (time, _) = rest.split_once(" utc")?;
        return until(format!("{date}T{time}Z").parse().ok()?);
    }
    let leads = ["try again in ", "retry in ", "retry after "];
    let (_, rest) = leads.iter().find_map(|lead| message.split_once(lead))?;
    let words: Vec<_> = rest.split_whitespace().take(2).map(|word| word.trim_end_matches(['.', ','])).collect();
    of_duration(&words.join(" ")).or_else(|| of_duration(words.first()?))
}

/// The last reset among the limits that are used up. If none is said to be, the request was too large for what is left of
/// one, and the first reset is tried.
fn in_reset_headers(headers: &HeaderMap) -> Option<Duration> {
    let mut used_up = Vec::new();
    let mut others = Vec::new();
    for name in headers.keys().map(|name| name.as_str()) {
        let is_reset = name.contains("reset") && (name.contains("ratelimit") || name.contains("rate-limit"));
        if !is_reset {
            continue;
        }
        let Some(wait) = header(headers, name).and_then(wait_in) else { continue };
        if header(headers, &name.replace("reset", "remaining")) == Some("0") {
            used_up.push(wait);
        } else if !wait.is_zero() {
            others.push(wait);
        }
    }
    used_up.into_iter().max().or(others.into_iter().min())
}

/// Reads a number, a duration such as `6m0s`, or a time in the form of RFC 3339 or of HTTP.
fn wait_in(text: &str) -> Option<Duration> {
    if let Ok(number) = text.parse() {
        return of_number(number);
    }
    if let Some(wait) = of_duration(text) {
        return Some(wait);
    }
    let time = text.parse().or_else(|_| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text));
    until(time.ok()?)
}

fn of_number(number: f64) -> Option<Duration> {
    if number < EPOCH_SECONDS {
        return seconds(number);
    }
    let milliseconds = if number < EPOCH_MILLISECONDS { number * 1000.0 } else { number };
    until(Timestamp::from_millisecond(milliseconds as i64).ok()?)
}

fn of_duration(text: &str) -> Option<Duration> {
    seconds(text.parse::<SignedDuration>().ok()?.as_secs_f64())
}

fn until(time: Timestamp) -> Option<Duration> {
    seconds(time.duration_since(Timestamp::now()).as_secs_f64().ceil())
}

fn seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds.max(0.0)).ok()
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}
