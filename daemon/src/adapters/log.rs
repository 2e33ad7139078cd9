//! An agent's own output, which holds its log and its trace events.

use serde_json::Value;

use super::Host;
use crate::model::{Json, Note};

pub(super) fn note_line(host: &dyn Host, line: &str) {
    // An event may follow text that was printed without a line break.
    let start = line.find(r#"{"_binex_trace""#).unwrap_or(0);
    let event = line.contains("_binex_trace").then(|| serde_json::from_str::<Value>(&line[start..]).ok()).flatten();
    let Some(event) = event.filter(|event| event["_binex_trace"] == true) else {
        return host.note(Note::Log(host.hide(line)));
    };
    if start > 0 {
        host.note(Note::Log(host.hide(&line[..start])));
    }
    if event["type"] == "progress" {
        host.progress();
    }
    host.note(Note::Trace(host.seal(&Json::of(&event))));
}
