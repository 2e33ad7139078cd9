//! When each node queued and ran.

use binex_proto::{self as api, figures, name_of};
use maud::{Markup, html};

use super::Visit;
use super::graph::mark;

const PAGE: usize = 100;

pub(super) fn card(visit: &Visit, timeline: &api::Timeline, chosen: &str) -> Markup {
    let (run, all) = (timeline.run.clone().unwrap_or_default(), &timeline.entries);
    let now = crate::model::Timestamp::now().into();
    let (start, end) = (run.started_at.unwrap_or_default().unix_micros, run.completed_at.unwrap_or(now));
    let share = |micros: i64| (micros as f64 / (end.unix_micros - start).max(1) as f64 * 99.4).clamp(0.0, 99.4);
    let bar = |class: &str, status: Option<String>, from: Option<api::Timestamp>, to: Option<api::Timestamp>| {
        let (from, to) = (from.unwrap_or(end).unix_micros, to.unwrap_or(end).unix_micros);
        let least = if status.is_some() { 0.6 } else { 0.0 };
        html! { rect class=(class) data-status=[status] x=(format!("{:.2}%", share(from - start))) width=(format!("{:.2}%", share(to - from).max(least))) {} }
    };
    let page = visit
        .get("rows")
        .parse()
        .unwrap_or_else(|_| all.iter().position(|entry| entry.task_id == chosen).unwrap_or(0) / PAGE)
        .min(all.len() / PAGE);
    html! {
        section #timeline .card {
            header {
                h2 { "Timeline" }
                span.legend { i.queued {} "queued" i {} "attempt" i.critical {} "critical path" }
            }
            div.rows { @for entry in all.iter().skip(page * PAGE).take(PAGE) {
                a.row href=(visit.with(&[("node", &entry.task_id)])) aria-current=[(entry.task_id == chosen).then_some("true")] {
                    span.label title=(name_of(entry.status())) { span.mark data-status=(name_of(entry.status())) { (mark(entry.status())) } (entry.task_id) }
                    svg height="18" aria-hidden="true" {
                        @if entry.started_at.is_some() || !entry.status().is_final() { (bar("queued", None, entry.ready_at, entry.started_at)) }
                        @for attempt in &entry.attempts[entry.attempts.len().saturating_sub(PAGE)..] {
                            (bar(if entry.critical { "critical" } else { "" }, Some(name_of(attempt.status())), attempt.started_at, attempt.ended_at))
                        }
                    }
                    span.number { @if entry.status().is_final() && !entry.attempts.is_empty() { (figures::duration(entry.latency_ms)) } }
                }
            } }
            @if all.len() > PAGE {
                nav.pages aria-label="Rows" {
                    form.filters {
                        @for name in ["id", "project"] { input type="hidden" name=(name) value=(visit.get(name)); }
                        input name="node" placeholder="Go to a node" aria-label="Go to a node";
                    }
                    span.muted { (page * PAGE + 1) " to " (all.len().min((page + 1) * PAGE)) " of " (all.len()) }
                    @if page > 0 { a.button href=(visit.with(&[("rows", &(page - 1).to_string())])) { "Earlier" } }
                    @if (page + 1) * PAGE < all.len() { a.button href=(visit.with(&[("rows", &(page + 1).to_string())])) { "Later" } }
                }
            }
        }
    }
}
