//! What every page has around it, and the small parts that pages share.

use std::path::Path;

use axum::response::Html;
use binex_proto::{self as api, Error, name_of};
use maud::{DOCTYPE, Markup, html};

use super::{Visit, link};

const SECTIONS: [(&str, &str); 6] = [
    ("runs", "Runs"),
    ("workflows", "Workflows"),
    ("evals", "Evals"),
    ("costs", "Costs"),
    ("gateway", "Gateway"),
    ("schedules", "Schedules"),
];

pub(super) struct Page {
    pub(super) title: String,
    /// The run whose events refresh it. Any run's start or end refreshes every page.
    pub(super) follows: Option<String>,
    pub(super) body: Markup,
}

impl Page {
    pub(super) fn new(title: impl Into<String>, body: Markup) -> Self {
        Self { title: title.into(), follows: None, body }
    }
}

pub(super) async fn document(visit: &Visit, page: Page) -> Html<String> {
    let mut projects = visit.service.runs.list_projects(api::Empty {}).await.unwrap_or_default().projects;
    projects.extend(visit.given("project").filter(|chosen| !projects.contains(chosen)));
    let section = SECTIONS.iter().map(|&(name, _)| name).find(|name| name.starts_with(&visit.page)).unwrap_or("runs");
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) " · Binex" }
                link rel="icon" href="icon.svg";
                link rel="stylesheet" href="ui.css";
                script src="gestures.js" defer {}
                script src="ui.js" defer {}
            }
            body data-live=(link("live", page.follows.as_deref().map(|run| ("run", run)))) {
                a.skip href="#main" { "Skip to the content" }
                header.top {
                    a.brand href=(visit.link("runs", &[])) { img src="icon.svg" alt="" width="22" height="22"; "Binex" }
                    nav aria-label="Sections" {
                        @for (name, title) in SECTIONS {
                            a href=(visit.link(name, &[])) aria-current=[(name == section).then_some("page")] { (title) }
                        }
                    }
                    form.filters action=(section) {
                        select name="project" aria-label="Project" {
                            option value="" { "All projects" }
                            @for root in &projects {
                                option value=(root) title=(root) selected[root == visit.get("project")] { (file_name(root)) }
                            }
                        }
                    }
                }
                p #offline .offline role="status" hidden { "The daemon is not answering. This page carries on when it is back; any " code { "binex" } " command starts it." }
                main #main { (page.body) }
            }
        }
    };
    Html(markup.into_string())
}

pub(super) fn failure(error: &Error) -> Page {
    Page::new(
        "Error",
        empty(&error.message, html! { (with_code(error.hint.as_deref().unwrap_or("Go back, or pick a page above."))) }),
    )
}

/// Says that there is nothing to show, and what to do about it.
pub(super) fn empty(title: &str, advice: Markup) -> Markup {
    html! { div.card.empty { h2 { (with_code(title)) } p { (advice) } } }
}

/// Our messages put names and commands between backticks.
pub(super) fn with_code(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub(super) fn badge(status: impl serde::Serialize) -> Markup {
    let name = name_of(status);
    html! { span.badge data-status=(name) { (name.replace("requested", "pending").replace('_', " ")) } }
}

pub(super) fn file_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}

pub(super) fn time(at: Option<api::Timestamp>) -> Markup {
    html! { @if let Some(at) = at { time datetime=(at.instant()) { (api::figures::local_time(at)) } } }
}

pub(super) fn run_link(visit: &Visit, run: &str) -> Markup {
    html! { a.id href=(visit.link("run", &[("id", run)])) { (run) } }
}

/// Labelled values, without those that are empty.
pub(super) fn facts(entries: &[(&str, Markup)]) -> Markup {
    html! { dl.facts { @for (label, value) in entries.iter().filter(|(_, value)| !value.0.is_empty()) { div { dt { (label) } dd { (value) } } } } }
}

/// A heading that starts with `>` is for a column of numbers, and one with `~` is left out on a phone.
pub(super) fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<Markup>>) -> Markup {
    let class = |heading: &str| {
        [('>', "number"), ('~', "minor")]
            .into_iter()
            .filter(|(mark, _)| heading.contains(*mark))
            .map(|(_, class)| class)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let classes: Vec<_> = headings.iter().map(|heading| class(heading)).collect();
    html! {
        div.card.scrolls { table {
            thead { tr { @for (heading, class) in headings.iter().zip(&classes) { th class=(class) { (heading.trim_start_matches(['>', '~'])) } } } }
            tbody { @for row in rows { tr { @for (cell, class) in row.iter().zip(&classes) { td class=(class) { (cell) } } } } }
        } }
    }
}

/// A form that changes something. `fixed` are the fields that the person does not fill in.
pub(super) fn action(visit: &Visit, name: &str, fixed: &[(&str, &str)], controls: Markup) -> Markup {
    html! {
        // The id keeps what was typed for one question from being carried over to the next.
        form.action id=(crate::model::short_hash(&format!("{name}{fixed:?}"))) method="post" action=(name) {
            @for (name, value) in fixed.iter().chain(&[("project", visit.get("project"))]) { input type="hidden" name=(name) value=(value); }
            (controls)
            output role="alert" {}
        }
    }
}
