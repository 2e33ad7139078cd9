//! Terminal output. Text that came from a workflow, an agent or a person passes through `safe` on its way here.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{ErrorKind, Write};

pub(crate) use binex_proto::figures::{cost, dollars, duration, local_time};
use binex_proto::{
    Diagnostic, Error, FanOut, NodeStatus, NodeSummary, Question, QuestionKind, Run, RunStatus, Severity, name_of,
};
use console::{Style, style};
use serde::Serialize;

/// The type of a `foreach` node's artifacts, each of which is the input of one worker.
pub(crate) const ITEM: &str = "foreach_item";
/// A fan-out with more workers is folded.
pub(crate) const WORKERS_SHOWN: usize = 20;
/// How many of a folded fan-out's failed workers are still shown.
pub(crate) const FAILURES_SHOWN: u32 = 10;

/// Prints a line on stdout.
macro_rules! out {
    ($($format:tt)*) => { $crate::print::write_out(format_args!("{}\n", format_args!($($format)*))) };
}

/// Prints a line on stderr, which may be gone with its terminal.
macro_rules! note {
    ($($format:tt)*) => { $crate::print::write_err(format_args!("{}\n", format_args!($($format)*))) };
}

pub(crate) use {note, out};

pub(crate) fn write_out(text: impl Display) {
    match std::io::stdout().write_all(text.to_string().as_bytes()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            note!("Error: cannot write the output: {cause}");
            std::process::exit(1);
        }
        _ => {}
    }
}

pub(crate) fn write_err(text: impl Display) {
    let _ = std::io::stderr().write_all(text.to_string().as_bytes());
}

pub(crate) fn json(value: &impl Serialize) {
    match serde_json::to_string_pretty(value) {
        Ok(text) => out!("{text}"),
        Err(cause) => note!("Error: the reply is not JSON: {cause}"),
    }
}

/// Shows control characters instead of letting the terminal obey them.
pub(crate) fn safe(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() && !matches!(c, '\n' | '\t') || matches!(c, '\u{202d}' | '\u{202e}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let escape = |c: char| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() };
    text.replace("\r\n", "\n").chars().map(escape).collect::<String>().into()
}

/// The start of a text, on one line.
pub(crate) fn brief(text: &str, width: usize) -> String {
    console::truncate_str(&safe(text.lines().next().unwrap_or("")), width, "…").into_owned()
}

pub(crate) fn error(error: &Error) {
    diagnostics(&error.diagnostics);
    note!("{} {}", style("Error:").for_stderr().red().bold(), safe(&error.message));
    if let Some(hint) = &error.hint {
        note!("{} {}", style("hint:").for_stderr().cyan(), safe(hint));
    }
}

pub(crate) fn diagnostics(found: &[Diagnostic]) {
    for diagnostic in found {
        let rendered = safe(&diagnostic.rendered);
        let (title, snippet) = rendered.split_at(rendered.find('\n').unwrap_or(rendered.len()));
        let colour = if diagnostic.severity() == Severity::Error { Style::new().red() } else { Style::new().yellow() };
        note!("{}{snippet}\n", colour.for_stderr().bold().apply_to(title));
    }
}

pub(crate) fn heading(title: &str) -> String {
    format!("── {} ──", safe(title))
}

pub(crate) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    out!("{}", table.trim_fmt());
}

pub(crate) fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

pub(crate) fn tool_call(call: &binex_proto::Json, limit: usize) -> String {
    let call: serde_json::Value = serde_json::from_str(&call.text).unwrap_or_default();
    let text = |key: &str| console::truncate_str(call[key].as_str().unwrap_or_default(), limit, "…").into_owned();
    format!("{} {}\n→ {}", text("name"), call["arguments"], text("result"))
}

pub(crate) fn node_cost(node: &NodeSummary) -> Option<String> {
    (node.cost.is_some() || node.unpriced_calls > 0).then(|| cost(node.cost.unwrap_or(0.0), node.unpriced_calls))
}

pub(crate) fn is_large(fan_out: &FanOut) -> bool {
    fan_out.items as usize > WORKERS_SHOWN
}

pub(crate) fn node_mark(status: NodeStatus) -> (&'static str, Style) {
    match status {
        NodeStatus::Completed => ("✓", Style::new().green()),
        NodeStatus::Failed | NodeStatus::TimedOut => ("✗", Style::new().red()),
        NodeStatus::Waiting | NodeStatus::Interrupted => ("?", Style::new().yellow()),
        NodeStatus::Running => ("▸", Style::new().cyan()),
        _ => ("-", Style::new().dim()),
    }
}

/// The lines that describe a run.
pub(crate) fn run(run: &Run) {
    let colour = match run.status() {
        RunStatus::Completed => Style::new().green(),
        RunStatus::Failed | RunStatus::OverBudget => Style::new().red(),
        _ => Style::new().yellow(),
    };
    let reason = run.reason.as_ref().map_or(String::new(), |reason| format!(" ({})", safe(reason)));
    let others = [
        (run.failed_nodes, "failed"),
        (run.blocked_nodes, "blocked"),
        (run.skipped_nodes, "skipped"),
        (run.cancelled_nodes, "cancelled"),
    ];
    let others: String =
        others.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!(", {n} {what}")).collect();
    let budget = run.budget.map_or(String::new(), |budget| format!(" of {}", dollars(budget)));
    let kind = run.forked_from.as_ref().map(|_| "Replay ").or(run.resumed_from.as_ref().map(|_| "Resume "));
    out!("{}Run ID: {}", kind.unwrap_or(""), run.run_id);
    out!("Workflow: {}", safe(&run.workflow_name));
    out!("Status: {}{reason}", colour.apply_to(name_of(run.status())));
    out!("Nodes: {}/{} completed{others}", run.completed_nodes, run.total_nodes);
    out!("Cost: {}{budget}", cost(run.total_cost, run.unpriced_calls));
    if let Some(successor) = &run.resumed_by {
        out!("Resumed by: {successor}");
    }
}

pub(crate) fn warnings(warnings: &[String]) {
    for warning in warnings.iter().take(20) {
        out!("Warning: {}", safe(warning));
    }
    if warnings.len() > 20 {
        out!("And {} more warnings; --json has them all.", warnings.len() - 20);
    }
}

/// Says on stderr how to get a run that has not ended to go on.
pub(crate) fn next_steps(run: &Run) {
    let id = &run.run_id;
    for question in run.questions.iter().take(20) {
        note!("`{}` asks: {}\n  {}", safe(&question.node), brief(&question.text, 200), answer_command(id, question));
    }
    if let Some(successor) = &run.resumed_by {
        return note!("It was resumed: `binex status {successor}` shows how that went.");
    }
    match run.status() {
        RunStatus::Failed | RunStatus::OverBudget => note!("`binex diagnose {id}` says why, and what to do."),
        RunStatus::Interrupted if run.source() == "python-binex" => {
            note!("`binex resume {id}` finishes it, as a new run.")
        }
        RunStatus::Interrupted => note!("Carry on with `binex resume {id}`, or stop with `binex cancel {id}`."),
        status if !status.is_final() => {
            note!("Follow it with `binex attach {id}`, or stop it with `binex cancel {id}`.")
        }
        _ => {}
    }
}

fn answer_command(run_id: &str, question: &Question) -> String {
    // A node id is the user's text, and could mean something to a shell.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let by_name = question.node.chars().all(is_plain) && !question.node.starts_with('-');
    let target = if by_name { &question.node } else { &question.id };
    let text = if question.kind() == QuestionKind::Approval { "yes    (or no, or 'no: feedback')" } else { "'TEXT'" };
    format!("binex answer {run_id} {target} {text}")
}

/// 0 for a completed run, 3 for one that needs a person, and 1 for any other end.
pub(crate) fn exit_code(run: &Run) -> u8 {
    match run.status() {
        RunStatus::Completed => 0,
        status if status.is_final() => 1,
        _ => 3,
    }
}
