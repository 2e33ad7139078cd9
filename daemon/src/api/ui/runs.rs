//! The list of runs, with those that wait for a person on top.

use binex_proto::{self as api, Result, figures};
use maud::{Markup, html};

use super::Visit;
use super::frame::{Page, badge, empty, file_name, run_link, table, time};

const PAGE: u32 = 50;
const WAITING_SHOWN: u32 = 10;
const STATUSES: [&str; 7] = ["running", "waiting", "interrupted", "completed", "failed", "over_budget", "cancelled"];

pub(super) async fn page(visit: &Visit) -> Result<Page> {
    let whole = api::ListRunsRequest { cwd: visit.caller().cwd, ..Default::default() };
    let (status, workflow, text, page_token) =
        (visit.given("status"), visit.given("workflow"), visit.given("text"), visit.given("page"));
    let is_filtered = [&status, &workflow, &text, &page_token].iter().any(|filter| filter.is_some());
    let list = visit
        .service
        .runs
        .list_runs(api::ListRunsRequest { limit: PAGE, status, workflow, text, page_token, ..whole.clone() })
        .await?;
    let stopped = visit
        .service
        .runs
        .list_runs(api::ListRunsRequest { limit: WAITING_SHOWN, status: Some("waiting".into()), ..whole })
        .await?;
    let mut waiting = Vec::new();
    for run in stopped.runs.iter().filter(|run| run.parent_run_id.is_none()) {
        waiting.push(visit.service.runs.get_run(super::run_ref(&run.run_id)).await?);
    }
    let names: std::collections::BTreeSet<_> = list.runs.iter().map(|run| run.workflow_name.as_str()).collect();
    let body = html! {
        div.heading { h1 { "Runs" } a.button.primary href=(visit.link("workflows", &[])) { "Start a run" } }
        @if !waiting.is_empty() {
            section #waiting .card.attention {
                h2 { "Waiting for you" }
                @for run in &waiting {
                    a.waiting href=(visit.link("run", &[("id", &run.run_id)])) {
                        strong { (run.workflow_name) }
                        span { @if let Some(question) = run.questions.first() { (question.node) ": " (question.text) } }
                        (time(run.started_at))
                    }
                }
                @if stopped.next_page_token.is_some() { a.waiting href=(visit.link("runs", &[("status", "waiting")])) { "All that wait" } }
            }
        }
        form #filters .filters role="search" {
            input type="hidden" name="project" value=(visit.get("project"));
            input type="search" name="text" value=(visit.get("text")) placeholder="Search by id or name" aria-label="Search";
            input name="workflow" list="names" value=(visit.get("workflow")) placeholder="Any workflow" aria-label="Workflow";
            datalist #names { @for name in names { option value=(name) {} } }
            select name="status" aria-label="Status" {
                option value="" { "Any status" }
                @for status in STATUSES { option value=(status) selected[status == visit.get("status")] { (status.replace('_', " ")) } }
            }
            button { "Filter" }
        }
        div #list {
            @if !list.runs.is_empty() {
                (table(&["Workflow", "Status", "~Run", "~Nodes", ">Time", ">Cost", ">~Started"], list.runs.iter().map(|run| row(visit, run))))
            } @else if is_filtered {
                (empty("No run fits", html! { a href=(visit.link("runs", &[])) { "Clear the filters" } }))
            } @else {
                (empty("No runs yet", html! { "Start one from " a href=(visit.link("workflows", &[])) { "Workflows" } ", or run " code { "binex hello" } ". It shows here at once." }))
            }
            nav.pages aria-label="Pages" {
                @if visit.given("page").is_some() { a.button href=(visit.with(&[("page", "")])) { "Newest" } }
                @if let Some(token) = &list.next_page_token { a.button href=(visit.with(&[("page", token)])) { "Older" } }
            }
        }
    };
    Ok(Page::new("Runs", body))
}

fn row(visit: &Visit, run: &api::Run) -> Vec<Markup> {
    let origins = [
        (&run.forked_from, "replay"),
        (&run.resumed_from, "resumed"),
        (&run.eval_case_id, "eval"),
        (&run.parent_run_id, "nested"),
    ];
    let origin = origins.iter().find_map(|(field, name)| field.as_ref().map(|_| *name)).or(run.source.as_deref());
    vec![
        html! {
            a.name href=(visit.link("run", &[("id", &run.run_id)])) { (run.workflow_name) }
            @if let Some(origin) = origin { " " span.tag { (origin) } }
            @if visit.given("project").is_none() { " " span.muted.minor { (file_name(&run.project)) } }
        },
        badge(run.status()),
        run_link(visit, &run.run_id),
        html! { progress max=(run.total_nodes) value=(run.completed_nodes + run.skipped_nodes) {} " " (run.completed_nodes) "/" (run.total_nodes) },
        html! { (duration_of(run)) },
        html! { (figures::cost(run.total_cost, run.unpriced_calls)) },
        time(run.started_at),
    ]
}

/// Empty until the run has ended.
pub(super) fn duration_of(run: &api::Run) -> String {
    let span = run.started_at.zip(run.completed_at);
    span.map(|(start, end)| figures::duration((end.unix_micros - start.unix_micros).max(0) as u64 / 1000))
        .unwrap_or_default()
}
