//! What an agent prints, which holds its log and its trace events.

use serde_json::Value;

use super::host::Host;
use crate::model::{Json, Note};

pub(super) fn note_line(host: &Host, line: &str) {
    let Some((before, event)) = trace_event_in(line) else {
        return host.reporter.note(Note::Log(host.hide(line)));
    };
    if !before.is_empty() {
        host.reporter.note(Note::Log(host.hide(before)));
    }
    if event["type"] == "progress" {
        host.reporter.progress();
    }
    host.reporter.note(Note::Trace(host.content.seal(&Json::of(&event))));
}

/// An event may follow text that was printed without a line break. This gives that text, and the event.
fn trace_event_in(line: &str) -> Option<(&str, Value)> {
    if !line.contains("_binex_trace") {
        return None;
    }
    let (before, rest) = line.split_at(line.find(r#"{"_binex_trace""#).unwrap_or(0));
    let event: Value = serde_json::from_str(rest).ok()?;
    if event["_binex_trace"] == true { Some((before, event)) } else { None }
}
