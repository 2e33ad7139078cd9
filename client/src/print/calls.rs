//! How calls to models are shown, and the differences between two runs' calls.

use binex_proto::figures::{call_facts, call_outcome, tool_request};
use binex_proto::{Call, CallDiff, CallMessage};
use console::style;

use super::streams::out;
use super::text::{coloured_diff_line, heading, safe};

const LINE_WIDTH: usize = 100;

/// Up to three lines: its model and figures, the start of its last message, and the start of its reply.
pub(crate) fn call_in_brief(call: &Call) -> String {
    let judge = if call.judge { "judge, " } else { "" };
    let mut lines = vec![format!("{}  {judge}{}", call.model, call_facts(call))];
    lines.extend(call.asked.iter().map(|asked| format!("> {}", on_one_line(asked))));
    if call.recorded {
        lines.push(format!("< {}", on_one_line(&call_outcome(call))));
    }
    lines.join("\n")
}

fn on_one_line(text: &str) -> String {
    let words = Vec::from_iter(text.split_whitespace().take(LINE_WIDTH));
    console::truncate_str(&safe(&words.join(" ")), LINE_WIDTH, "…").into_owned()
}

pub(crate) fn whole_call(node: &str, call: &Call) {
    let title = format!("Call {} of {node}", call.number);
    out!("{}  {}  {}", style(safe(&title)).bold(), safe(&call.model), call_facts(call));
    if !call.recorded {
        out!("Its framework reported it, but it did not pass through Binex, so its messages are not known.");
        return;
    }
    if let Some(url) = &call.url {
        out!("{}", safe(url));
    }
    if let Some(settings) = call.settings.as_ref().filter(|settings| settings.text != "{}") {
        out!("Settings: {}", safe(&settings.text));
    }
    if !call.tools.is_empty() {
        let lines = call.tools.iter().map(|tool| format!("{}: {}", tool.name, on_one_line(&tool.description)));
        section("tools", &Vec::from_iter(lines).join("\n"));
    }
    for CallMessage { role, content, tool_calls, name } in &call.messages {
        let lines = std::iter::once(content.clone()).chain(tool_calls.iter().map(tool_request));
        let title = name.as_ref().map_or(role.clone(), |name| format!("{role} {name}"));
        section(title.trim_end(), Vec::from_iter(lines).join("\n").trim_start_matches('\n'));
    }
    if let Some(thinking) = &call.thinking {
        section("thinking", thinking);
    }
    section(
        &call.stop_reason.as_ref().map_or("reply".to_owned(), |reason| format!("reply ({reason})")),
        &call_outcome(call),
    );
}

fn section(title: &str, text: &str) {
    out!("\n{}\n{}", style(heading(title)).bold(), safe(text.trim_end()));
}

pub(crate) fn call_diff(diff: &CallDiff) {
    let what = match (diff.call_a, diff.call_b) {
        (Some(a), None) => format!("Call {a} is not made any more."),
        (None, b) => format!("Call {} is new.", b.unwrap_or_default()),
        (Some(a), Some(b)) => {
            let name = if a == b { format!("Call {b}") } else { format!("Call {b}, which was call {a},") };
            format!("{name} {}.", if diff.request_changed { "asks something else" } else { "got another reply" })
        }
    };
    out!("{what}");
    let mut lines = Vec::from_iter(diff.request_diff.iter().flat_map(|text| text.lines()).map(String::from));
    if diff.reply_changed {
        lines.extend(diff.reply_a.iter().map(|reply| format!("- reply: {}", on_one_line(reply))));
        lines.extend(diff.reply_b.iter().map(|reply| format!("+ reply: {}", on_one_line(reply))));
    }
    for line in lines {
        out!("  {}", coloured_diff_line(&line));
    }
}
