//! A line for each node as it moves on, streamed text, and at a terminal a spinner for what is in flight.

use std::collections::{BTreeMap, HashSet};
use std::io::IsTerminal;
use std::time::Duration;

use binex_proto::{FanOut, NodeStatus, NodeSummary, name_of};
use console::style;
use indicatif::{ProgressBar, ProgressStyle};

use super::folding::{Folding, Shown};
use crate::print::{self, note, safe, write_err};

pub(super) struct Progress {
    /// Under `--json`, only what a person must see.
    is_quiet: bool,
    is_terminal: bool,
    spinner: Option<ProgressBar>,
    /// The nodes in flight, each with the line that it is in the middle of streaming.
    running: BTreeMap<String, String>,
    /// Without a terminal, the node whose streamed text the cursor stands in.
    streaming: Option<String>,
    /// Lines kept back while the person is typing.
    held: Option<Vec<String>>,
    asking: HashSet<String>,
    /// `None` when every node is to be shown.
    folding: Option<Folding>,
}

impl Progress {
    pub(super) fn new(is_quiet: bool, is_verbose: bool) -> Self {
        let is_terminal = std::io::stderr().is_terminal() && !is_quiet;
        let (running, asking) = Default::default();
        let folding = if is_verbose { None } else { Some(Folding::default()) };
        Self { is_quiet, is_terminal, spinner: None, running, streaming: None, held: None, asking, folding }
    }

    pub(super) fn node(&mut self, node: &NodeSummary, fan_out: Option<&FanOut>) {
        let (id, status) = (&node.node_id, node.status());
        if let Some(rest) = self.running.remove(id).filter(|rest| !rest.is_empty()) {
            self.streamed_line(id, &rest);
        }
        let detail = match (status, &node.error) {
            (NodeStatus::Waiting, _) => {
                self.asking.insert(id.clone());
                None
            }
            (NodeStatus::Running, None) => {
                self.running.insert(id.clone(), String::new());
                let again = (node.attempts > 1).then(|| format!("attempt {}", node.attempts));
                let again = (node.iteration > 1).then(|| format!("pass {}", node.iteration)).or(again);
                again.or((!self.is_terminal).then(|| "started".to_owned()))
            }
            (NodeStatus::Running, Some(error)) => Some(format!("will be tried again: {error}")),
            (NodeStatus::Requested, _) => Some("was interrupted, and will run again".to_owned()),
            (NodeStatus::Completed, _) if node.reused => Some("reused".to_owned()),
            (NodeStatus::Completed, _) if self.asking.remove(id) => Some("answered".to_owned()),
            (NodeStatus::Completed, _) => {
                let cost = print::node_cost(node).map_or(String::new(), |cost| format!(", cost {cost}"));
                Some(format!("{}{cost}", print::duration(node.latency_ms)))
            }
            (_, error) => {
                let why = error.as_ref().or(node.reason.as_ref()).map_or(String::new(), |why| format!(": {why}"));
                Some(format!("{}{why}", name_of(status)))
            }
        };
        let shown = match (&mut self.folding, fan_out) {
            (Some(folding), Some(fan_out)) => folding.count(node, fan_out),
            _ => Shown { has_own_line: true, summary: None },
        };
        if let Some(detail) = detail
            && shown.has_own_line
        {
            self.node_line(status, id, &detail);
        }
        if let (Some((status, summary)), Some(fan_out)) = (shown.summary, fan_out) {
            self.node_line(status, &fan_out.node, &summary);
        }
        self.refresh();
    }

    fn node_line(&mut self, status: NodeStatus, id: &str, detail: &str) {
        if !self.is_quiet {
            let (mark, colour) = print::node_mark(status);
            self.line(format!("{} {}  {}", colour.for_stderr().apply_to(mark), safe(id), safe(detail)));
        }
    }

    pub(super) fn notice(&mut self, node: &str, text: &str) {
        let about = if node.is_empty() { String::new() } else { format!("{}: ", safe(node)) };
        self.line(format!("{} {about}{}", style("!").for_stderr().yellow(), safe(text)));
    }

    pub(super) fn token(&mut self, node: &str, text: &str) {
        if self.folding.as_ref().is_some_and(|folding| folding.hides(node)) {
            return;
        }
        if !self.is_terminal && self.held.is_none() {
            if self.streaming.as_deref() != Some(node) {
                self.end_stream();
                write_err(format_args!("{} │ ", safe(node)));
                self.streaming = Some(node.to_owned());
            }
            return write_err(safe(text));
        }
        // Parallel nodes stream at once, so each shows whole lines, and the spinner shows the rest.
        let mut pending = self.running.remove(node).unwrap_or_default() + text;
        let width = usize::from(console::Term::stderr().size().1).saturating_sub(node.len() + 4).max(20);
        while let Some(end) = line_end(&pending, width) {
            let rest = pending.split_off(end);
            self.streamed_line(node, std::mem::replace(&mut pending, rest).trim_end());
        }
        self.running.insert(node.to_owned(), pending);
        self.refresh();
    }

    fn streamed_line(&mut self, node: &str, text: &str) {
        self.line(format!("{} {}", style(format!("{} │", safe(node))).for_stderr().dim(), safe(text)));
    }

    pub(super) fn line(&mut self, line: String) {
        self.end_stream();
        match (&mut self.held, &self.spinner) {
            (Some(held), _) => held.push(line),
            (None, Some(spinner)) => spinner.suspend(|| note!("{line}")),
            (None, None) => note!("{line}"),
        }
    }

    pub(super) fn hold(&mut self, hold: bool) {
        if hold != self.held.is_some() {
            std::mem::replace(&mut self.held, hold.then(Vec::new))
                .into_iter()
                .flatten()
                .for_each(|line| self.line(line));
            self.refresh();
        }
    }

    pub(super) fn finish(&mut self) {
        self.running.clear();
        self.hold(false);
        self.end_stream();
        self.refresh();
    }

    fn end_stream(&mut self) {
        if self.streaming.take().is_some() {
            note!("");
        }
    }

    fn refresh(&mut self) {
        const SHOWN: usize = 6;
        if !self.is_terminal || self.running.is_empty() || self.held.is_some() {
            return self.spinner.take().into_iter().for_each(|spinner| spinner.finish_and_clear());
        }
        let width = usize::from(console::Term::stderr().size().1).saturating_sub(3);
        let describe = |(node, text): (&String, &String)| match text.is_empty() {
            true => print::brief(node, width),
            false => print::brief(&format!("{node} │ {text}"), width),
        };
        let more = self.running.len().checked_sub(SHOWN + 1).map(|more| format!("and {} more", more + 1));
        let lines: Vec<_> = self.running.iter().take(SHOWN).map(describe).chain(more).collect();
        let spinner = self.spinner.get_or_insert_with(|| {
            let spinner = ProgressBar::new_spinner().with_style(ProgressStyle::default_spinner());
            spinner.enable_steady_tick(Duration::from_millis(80));
            spinner
        });
        spinner.set_message(lines.join("\n  "));
    }
}

/// Where the first full line of a text ends: at a line break, or at the last space that fits.
fn line_end(text: &str, width: usize) -> Option<usize> {
    let limit = text.char_indices().nth(width).map(|(limit, _)| limit);
    let fitting = &text[..limit.unwrap_or(text.len())];
    fitting
        .find('\n')
        .map(|end| end + 1)
        .or_else(|| limit.map(|limit| fitting.rfind(' ').map_or(limit, |space| space + 1)))
}
