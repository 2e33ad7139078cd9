//! The small parts that pages share.

use std::path::Path;

use binex_proto::{self as api, Error, NodeStatus, figures, name_of};
use maud::{Markup, html};

use super::request::PageRequest;
use crate::model::short_hash;

/// A form that changes something. `fixed_fields` are those that the person does not fill in.
pub(super) fn action_form(
    request: &PageRequest,
    action: &str,
    fixed_fields: &[(&str, &str)],
    controls: Markup,
) -> Markup {
    // The id keeps what was typed for one question from being carried over to the next.
    let id = short_hash(&format!("{action}{fixed_fields:?}"));
    html! {
        form.action id=(id) method="post" action=(action) {
            @for (name, value) in fixed_fields { input type="hidden" name=(name) value=(value); }
            (carried_field(request, "project"))
            (controls)
            output role="alert" {}
        }
    }
}

/// A hidden input, by which a form passes on a field of the current request.
pub(super) fn carried_field(request: &PageRequest, name: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(request.field(name)); }
}

/// Says that there is nothing to show, and what to do about it.
pub(super) fn empty_card(title: &str, advice: Markup) -> Markup {
    html! { div.card.empty { h2 { (with_code(title)) } p { (advice) } } }
}

pub(super) fn error_card(error: &Error) -> Markup {
    let advice = error.hint.as_deref().unwrap_or("Go back, or pick a page above.");
    empty_card(&error.message, with_code(advice))
}

/// Labelled values, without those that are empty.
pub(super) fn facts(entries: &[(&str, Markup)]) -> Markup {
    html! {
        dl.facts {
            @for (label, value) in entries {
                @if !value.0.is_empty() { div { dt { (label) } dd { (value) } } }
            }
        }
    }
}

/// A message in which the names and commands between backticks are set as code.
pub(super) fn with_code(message: &str) -> Markup {
    html! {
        @for (index, part) in message.split('`').enumerate() {
            @let is_between_backticks = index % 2 == 1;
            @if is_between_backticks { code { (part) } } @else { (part) }
        }
    }
}

pub(super) fn badge(status: impl serde::Serialize) -> Markup {
    let name = name_of(status);
    let label = name.replace("requested", "pending").replace('_', " ");
    html! { span.badge data-status=(name) { (label) } }
}

/// A symbol for a status, since colour alone must not carry it.
pub(super) fn status_symbol(status: NodeStatus) -> &'static str {
    match status {
        NodeStatus::Completed => "✓",
        NodeStatus::Failed | NodeStatus::TimedOut => "✕",
        NodeStatus::Waiting | NodeStatus::Interrupted => "?",
        NodeStatus::Running => "●",
        NodeStatus::Requested => "○",
        NodeStatus::Cancelled | NodeStatus::Skipped | NodeStatus::Blocked => "–",
    }
}

pub(super) fn run_link(request: &PageRequest, run_id: &str) -> Markup {
    html! { a.id href=(request.link_to_run(run_id)) { (run_id) } }
}

/// A link to a run, or nothing if there is no run.
pub(super) fn optional_run_link(request: &PageRequest, run_id: Option<&str>) -> Markup {
    html! { @if let Some(run_id) = run_id { (run_link(request, run_id)) } }
}

pub(super) fn time(at: Option<api::Timestamp>) -> Markup {
    html! { @if let Some(at) = at { time datetime=(at.instant()) { (figures::local_time(at)) } } }
}

/// How long a run took. Empty until it has ended.
pub(super) fn run_duration(run: &api::Run) -> String {
    let (Some(start), Some(end)) = (run.started_at, run.completed_at) else { return String::new() };
    let micros = (end.unix_micros - start.unix_micros).max(0) as u64;
    figures::duration(micros / 1000)
}

/// A similarity from 0 to 1 as a percentage. It is rounded down, so that only equal texts get 100%.
pub(super) fn percentage(similarity: f64) -> String {
    format!("{:.0}%", (similarity * 100.0).floor())
}

pub(super) fn file_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}

/// The last `count` items, or all of them if there are fewer.
pub(super) fn last_items<T>(items: &[T], count: usize) -> &[T] {
    &items[items.len().saturating_sub(count)..]
}
