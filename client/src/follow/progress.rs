//! A line for each node as it moves on, streamed text, and at a terminal a spinner for what is in flight.
//!
//! Without a terminal, streamed text is written as it comes. At a terminal it is written in whole lines, because
//! parallel nodes stream at once, and the spinner shows each node's unfinished line. While the person types an answer,
//! the spinner is gone and all lines are held back.

use std::collections::{BTreeMap, HashSet};
use std::io::IsTerminal;
use std::time::Duration;

use binex_proto::{FanOut, NodeStatus, NodeSummary, name_of};
use console::style;
use indicatif::{ProgressBar, ProgressStyle};

use super::flags::FollowFlags;
use super::folding::{Folding, Shown};
use crate::print::{self, note, safe, write_err};
use crate::session::Session;

const NODES_IN_SPINNER: usize = 6;
const SPINNER_TICK: Duration = Duration::from_millis(80);

pub(super) struct Progress {
    /// With `--json`, nodes get no lines, and only what a person must see is shown.
    is_quiet: bool,
    is_terminal: bool,
    spinner: Option<ProgressBar>,
    /// The nodes in flight, each with the unfinished line of its streamed text.
    running: BTreeMap<String, String>,
    /// Without a terminal, the node whose streamed text was written last, with no line break after it.
    streaming_node: Option<String>,
    /// The lines held back while the person is typing, or `None` at other times.
    held_lines: Option<Vec<String>>,
    /// The nodes that have waited for an answer, and have not yet completed.
    waiting_nodes: HashSet<String>,
    /// This is `None` when every node is to be shown.
    folding: Option<Folding>,
}

impl Progress {
    pub(super) fn new(session: &Session, flags: FollowFlags) -> Self {
        let is_quiet = session.wants_json() || flags.quiet;
        Self {
            is_quiet,
            is_terminal: std::io::stderr().is_terminal() && !is_quiet,
            spinner: None,
            running: BTreeMap::new(),
            streaming_node: None,
            held_lines: None,
            waiting_nodes: HashSet::new(),
            folding: if flags.verbose { None } else { Some(Folding::default()) },
        }
    }

    pub(super) fn node_changed(&mut self, node: &NodeSummary, fan_out: Option<&FanOut>) {
        if let Some(unfinished_line) = self.running.remove(&node.node_id)
            && !unfinished_line.is_empty()
        {
            self.streamed_line(&node.node_id, &unfinished_line);
        }
        let detail = self.record_change(node);
        let shown = match (&mut self.folding, fan_out) {
            (Some(folding), Some(fan_out)) => folding.count(node, fan_out),
            _ => Shown::OWN_LINE,
        };
        if shown.has_own_line
            && let Some(detail) = detail
        {
            self.node_line(node.status(), &node.node_id, &detail);
        }
        if let Some(summary) = shown.summary {
            self.node_line(summary.status, summary.foreach_node, &summary.text);
        }
        self.refresh_spinner();
    }

    /// Keeps track of which nodes run and wait. Returns what to say of the change, if it deserves a line.
    fn record_change(&mut self, node: &NodeSummary) -> Option<String> {
        match node.status() {
            NodeStatus::Waiting => {
                // A node with a reason waits for no person.
                if node.reason.is_none() {
                    self.waiting_nodes.insert(node.node_id.clone());
                }
                None
            }
            NodeStatus::Running => {
                if let Some(error) = &node.error {
                    return Some(format!("will be tried again: {error}"));
                }
                self.running.insert(node.node_id.clone(), String::new());
                self.describe_start(node)
            }
            NodeStatus::Requested => Some("was interrupted, and will run again".to_owned()),
            NodeStatus::Completed if node.reused => Some("reused".to_owned()),
            NodeStatus::Completed if node.reason.is_some() => node.reason.clone(),
            NodeStatus::Completed => {
                let has_waited = self.waiting_nodes.remove(&node.node_id);
                Some(if has_waited { "answered".to_owned() } else { time_and_cost(node) })
            }
            NodeStatus::Interrupted
            | NodeStatus::Failed
            | NodeStatus::TimedOut
            | NodeStatus::Cancelled
            | NodeStatus::Skipped
            | NodeStatus::Blocked => Some(status_and_reason(node)),
        }
    }

    fn describe_start(&self, node: &NodeSummary) -> Option<String> {
        if node.iteration > 1 {
            Some(format!("pass {}", node.iteration))
        } else if node.attempts > 1 {
            Some(format!("attempt {}", node.attempts))
        } else if self.is_terminal {
            // The spinner shows that the node has started.
            None
        } else {
            Some("started".to_owned())
        }
    }

    fn node_line(&mut self, status: NodeStatus, node: &str, detail: &str) {
        if !self.is_quiet {
            let mark = print::node_style(status).for_stderr().apply_to(print::node_mark(status));
            self.line(format!("{mark} {}  {}", safe(node), safe(detail)));
        }
    }

    /// `node` is empty for a notice about the whole run.
    pub(super) fn notice(&mut self, node: &str, text: &str) {
        let prefix = if node.is_empty() { String::new() } else { format!("{}: ", safe(node)) };
        self.line(format!("{} {prefix}{}", style("!").for_stderr().yellow(), safe(text)));
    }

    /// Shows a piece of a node's streamed text.
    /// What a command prints is shown at a terminal, and elsewhere only with `--verbose`.
    pub(super) fn log(&mut self, node: &str, line: &str) {
        if !self.is_quiet && (self.is_terminal || self.folding.is_none()) {
            self.streamed_line(node, line);
        }
    }

    pub(super) fn token(&mut self, node: &str, text: &str) {
        if self.folding.as_ref().is_some_and(|folding| folding.hides(node)) {
            return;
        }
        if self.is_terminal || self.held_lines.is_some() {
            self.stream_in_lines(node, text);
        } else {
            self.stream_directly(node, text);
        }
    }

    fn stream_directly(&mut self, node: &str, text: &str) {
        if self.streaming_node.as_deref() != Some(node) {
            self.end_direct_stream();
            write_err(format_args!("{} │ ", safe(node)));
            self.streaming_node = Some(node.to_owned());
        }
        write_err(safe(text));
    }

    fn end_direct_stream(&mut self) {
        if self.streaming_node.is_some() {
            self.streaming_node = None;
            note!("");
        }
    }

    fn stream_in_lines(&mut self, node: &str, text: &str) {
        let mut pending = self.running.remove(node).unwrap_or_default() + text;
        let width = terminal_width().saturating_sub(node.len() + 4).max(20);
        while let Some(end) = first_line_end(&pending, width) {
            self.streamed_line(node, pending[..end].trim_end());
            pending.drain(..end);
        }
        self.running.insert(node.to_owned(), pending);
        self.refresh_spinner();
    }

    fn streamed_line(&mut self, node: &str, text: &str) {
        let prefix = style(format!("{} │", safe(node))).for_stderr().dim();
        self.line(format!("{prefix} {}", safe(text)));
    }

    pub(super) fn line(&mut self, line: String) {
        self.end_direct_stream();
        if let Some(held_lines) = &mut self.held_lines {
            held_lines.push(line);
        } else if let Some(spinner) = &self.spinner {
            spinner.suspend(|| note!("{line}"));
        } else {
            note!("{line}");
        }
    }

    /// Takes the spinner away, and keeps lines back until `release_lines`.
    pub(super) fn hold_lines(&mut self) {
        if self.held_lines.is_none() {
            self.held_lines = Some(Vec::new());
            self.refresh_spinner();
        }
    }

    pub(super) fn release_lines(&mut self) {
        let Some(held_lines) = self.held_lines.take() else { return };
        for line in held_lines {
            self.line(line);
        }
        self.refresh_spinner();
    }

    /// Prints the lines that were held back, and takes the spinner away.
    pub(super) fn finish(&mut self) {
        self.running.clear();
        self.release_lines();
        self.end_direct_stream();
        self.refresh_spinner();
    }

    fn refresh_spinner(&mut self) {
        let needs_spinner = self.is_terminal && !self.running.is_empty() && self.held_lines.is_none();
        if needs_spinner {
            let message = self.spinner_message();
            self.spinner.get_or_insert_with(start_spinner).set_message(message);
        } else if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }

    fn spinner_message(&self) -> String {
        let width = terminal_width().saturating_sub(3);
        let mut lines = Vec::new();
        for (node, unfinished_line) in self.running.iter().take(NODES_IN_SPINNER) {
            if unfinished_line.is_empty() {
                lines.push(print::brief(node, width));
            } else {
                lines.push(print::brief(&format!("{node} │ {unfinished_line}"), width));
            }
        }
        if self.running.len() > NODES_IN_SPINNER {
            lines.push(format!("and {} more", self.running.len() - NODES_IN_SPINNER));
        }
        lines.join("\n  ")
    }
}

fn time_and_cost(node: &NodeSummary) -> String {
    let time = print::duration(node.latency_ms);
    match print::node_cost(node) {
        Some(cost) => format!("{time}, cost {cost}"),
        None => time,
    }
}

fn status_and_reason(node: &NodeSummary) -> String {
    let status = name_of(node.status());
    match print::error_or_reason(node) {
        Some(reason) => format!("{status}: {reason}"),
        None => status,
    }
}

fn start_spinner() -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_style(ProgressStyle::default_spinner());
    spinner.enable_steady_tick(SPINNER_TICK);
    spinner
}

fn terminal_width() -> usize {
    let (_rows, columns) = console::Term::stderr().size();
    usize::from(columns)
}

/// Where a text's first line ends: after a line break, or else after the last space that fits in `width` characters.
/// Returns `None` while the whole text fits on an unfinished line.
fn first_line_end(text: &str, width: usize) -> Option<usize> {
    let fitting_length = text.char_indices().nth(width).map_or(text.len(), |(position, _)| position);
    let fitting = &text[..fitting_length];
    if let Some(line_break) = fitting.find('\n') {
        return Some(line_break + 1);
    }
    if fitting_length == text.len() {
        return None;
    }
    Some(fitting.rfind(' ').map_or(fitting_length, |space| space + 1))
}
