//! `binex trace timeline`: a bar for each node, which shows when it ran and whether it is on the critical path.

use binex_proto::{NodeStatus, Timeline, TimelineEntry, name_of};
use console::Alignment;

use crate::print::{self, brief, out, safe};

const MAX_NAME_WIDTH: usize = 30;
/// The columns of a row that are kept for its mark, its borders and its duration.
const RESERVED_WIDTH: usize = 24;
const MIN_AXIS_WIDTH: usize = 10;
const MAX_AXIS_WIDTH: usize = 100;

pub(super) fn print_timeline(timeline: &Timeline) {
    let run = timeline.run.clone().unwrap_or_default();
    let longest_name = timeline.entries.iter().map(|entry| console::measure_text_width(&entry.task_id)).max();
    let name_width = longest_name.unwrap_or(0).min(MAX_NAME_WIDTH);
    let (_rows, columns) = console::Term::stdout().size();
    let axis = TimeAxis {
        start_micros: run.started_at.map_or(0, |time| time.unix_micros),
        end_micros: match run.completed_at {
            Some(time) => time.unix_micros,
            None => jiff::Timestamp::now().as_microsecond(),
        },
        width: usize::from(columns).saturating_sub(name_width + RESERVED_WIDTH).clamp(MIN_AXIS_WIDTH, MAX_AXIS_WIDTH),
    };
    let duration = print::duration(axis.length_micros().max(0) as u64 / 1000);
    out!("{}  {}  {}  {duration}\n", run.run_id, safe(&run.workflow_name), name_of(run.status()));
    for entry in &timeline.entries {
        print_row(entry, name_width, &axis);
    }
    let critical_entries = timeline.entries.iter().filter(|entry| entry.critical);
    let critical_path: Vec<_> = critical_entries.map(|entry| entry.task_id.as_str()).collect();
    out!("\nCritical path (█): {}", safe(&critical_path.join(" → ")));
}

fn print_row(entry: &TimelineEntry, name_width: usize, axis: &TimeAxis) {
    let status = entry.status();
    let colour = print::node_style(status);
    let mark = colour.apply_to(print::node_mark(status));
    let name = brief(&entry.task_id, name_width);
    let name = console::pad_str(&name, name_width, Alignment::Left, None);
    let bar = colour.apply_to(format!("{:width$}", axis.bar(entry), width = axis.width));
    let detail = if status == NodeStatus::Completed { print::duration(entry.latency_ms) } else { name_of(status) };
    out!("{mark} {name} │{bar}│ {detail}");
}

/// Maps the time of a run onto columns.
struct TimeAxis {
    start_micros: i64,
    end_micros: i64,
    width: usize,
}

impl TimeAxis {
    fn length_micros(&self) -> i64 {
        self.end_micros - self.start_micros
    }

    /// A node's bar, with the spaces before it. A node that has started gets at least one column.
    fn bar(&self, entry: &TimelineEntry) -> String {
        let Some(started_at) = entry.started_at else { return String::new() };
        let ended_micros = entry.timestamp.map_or(self.end_micros, |time| time.unix_micros);
        let first_column = self.column(started_at.unix_micros).min(self.width - 1);
        let length = self.column(ended_micros).saturating_sub(first_column).max(1);
        let block = if entry.critical { "█" } else { "░" };
        " ".repeat(first_column) + &block.repeat(length)
    }

    fn column(&self, micros: i64) -> usize {
        let fraction = (micros - self.start_micros).max(0) as f64 / self.length_micros().max(1) as f64;
        let width = self.width as f64;
        (fraction * width).min(width) as usize
    }
}
