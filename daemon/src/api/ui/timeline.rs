//! The card on a run's page that shows when each node queued and ran, as one row of bars for each node.

use binex_proto::{self as api, figures, name_of};
use maud::{Markup, html};

use super::components::{carried_field, last_items, status_symbol};
use super::request::PageRequest;
use crate::model::Timestamp;

const ROWS_PER_PAGE: usize = 100;
const MAX_ATTEMPTS: usize = 100;
/// An attempt's bar takes at least this percentage of its row, so that it can be seen.
const MIN_ATTEMPT_PERCENT: f64 = 0.6;
/// The percentage of a row that stands for the whole run. The rest is room for a shortest bar at the very end.
const WHOLE_RUN_PERCENT: f64 = 99.4;

pub(super) fn card(request: &PageRequest, timeline: &api::Timeline, chosen_node: &str) -> Markup {
    let entries = &timeline.entries;
    let axis = TimeAxis::of(timeline);
    let page = page_to_show(request, entries, chosen_node);
    html! {
        section #timeline .card {
            header {
                h2 { "Timeline" }
                span.legend { i.queued {} "queued" i {} "attempt" i.critical {} "critical path" }
            }
            div.rows {
                @for entry in entries.iter().skip(page * ROWS_PER_PAGE).take(ROWS_PER_PAGE) {
                    (row(request, entry, &axis, chosen_node))
                }
            }
            @if entries.len() > ROWS_PER_PAGE { (pagination(request, page, entries.len())) }
        }
    }
}

/// The page of rows that was asked for, or else the one with the chosen node. The first page is 0.
fn page_to_show(request: &PageRequest, entries: &[api::TimelineEntry], chosen_node: &str) -> usize {
    let page = match request.field("rows").parse() {
        Ok(page) => page,
        Err(_) => entries.iter().position(|entry| entry.task_id == chosen_node).unwrap_or(0) / ROWS_PER_PAGE,
    };
    page.min(entries.len().saturating_sub(1) / ROWS_PER_PAGE)
}

fn row(request: &PageRequest, entry: &api::TimelineEntry, axis: &TimeAxis, chosen_node: &str) -> Markup {
    let status = entry.status();
    let current = if entry.task_id == chosen_node { Some("true") } else { None };
    let ended_without_starting = entry.started_at.is_none() && status.is_final();
    let attempt_class = if entry.critical { "critical" } else { "" };
    html! {
        a.row href=(request.link_with(&[("node", &entry.task_id)])) aria-current=[current] {
            span.label title=(name_of(status)) {
                span.mark data-status=(name_of(status)) { (status_symbol(status)) }
                (entry.task_id)
            }
            svg height="18" aria-hidden="true" {
                @if !ended_without_starting {
                    @let bar = axis.bar(entry.ready_at, entry.started_at);
                    rect class="queued" x=(css_percent(bar.left)) width=(css_percent(bar.width)) {}
                }
                @for attempt in last_items(&entry.attempts, MAX_ATTEMPTS) {
                    @let bar = axis.bar(attempt.started_at, attempt.ended_at);
                    rect class=(attempt_class) data-status=(name_of(attempt.status()))
                        x=(css_percent(bar.left)) width=(css_percent(bar.width.max(MIN_ATTEMPT_PERCENT))) {}
                }
            }
            span.number {
                @if status.is_final() && !entry.attempts.is_empty() { (figures::duration(entry.latency_ms)) }
            }
        }
    }
}

fn pagination(request: &PageRequest, page: usize, row_count: usize) -> Markup {
    let first_row = page * ROWS_PER_PAGE + 1;
    let last_row = row_count.min((page + 1) * ROWS_PER_PAGE);
    let link_to_page = |page: usize| request.link_with(&[("rows", &page.to_string())]);
    html! {
        nav.pages aria-label="Rows" {
            form.filters {
                (carried_field(request, "id"))
                (carried_field(request, "project"))
                input name="node" placeholder="Go to a node" aria-label="Go to a node";
            }
            span.muted { (first_row) " to " (last_row) " of " (row_count) }
            @if page > 0 { a.button href=(link_to_page(page - 1)) { "Earlier" } }
            @if last_row < row_count { a.button href=(link_to_page(page + 1)) { "Later" } }
        }
    }
}

/// The time from a run's start to its end, or to the present if it has not ended.
struct TimeAxis {
    start: api::Timestamp,
    end: api::Timestamp,
}

/// A bar's place, in percent of its row.
struct Bar {
    left: f64,
    width: f64,
}

impl TimeAxis {
    fn of(timeline: &api::Timeline) -> Self {
        let run = timeline.run.as_ref();
        Self {
            start: run.and_then(|run| run.started_at).unwrap_or_default(),
            end: run.and_then(|run| run.completed_at).unwrap_or_else(|| Timestamp::now().into()),
        }
    }

    /// A time that has not come yet counts as the end of the axis.
    fn bar(&self, from: Option<api::Timestamp>, to: Option<api::Timestamp>) -> Bar {
        let from = from.unwrap_or(self.end).unix_micros;
        let to = to.unwrap_or(self.end).unix_micros;
        Bar { left: self.percent(from - self.start.unix_micros), width: self.percent(to - from) }
    }

    fn percent(&self, micros: i64) -> f64 {
        let whole_run = (self.end.unix_micros - self.start.unix_micros).max(1);
        (micros as f64 / whole_run as f64 * WHOLE_RUN_PERCENT).clamp(0.0, WHOLE_RUN_PERCENT)
    }
}

fn css_percent(percent: f64) -> String {
    format!("{percent:.2}%")
}
