//! The list of runs, with those that wait for a person on top.

use std::collections::BTreeSet;

use binex_proto::{self as api, Result, figures};
use maud::{Markup, html};

use super::components::{badge, carried_field, empty_card, file_name, run_duration, run_link, time};
use super::frame::Page;
use super::request::{PageRequest, run_ref};
use super::table::{Column, table};

const RUNS_PER_PAGE: u32 = 50;
const MAX_WAITING: u32 = 10;
const STATUSES: [&str; 7] = ["running", "waiting", "interrupted", "completed", "failed", "over_budget", "cancelled"];
const PERIODS: [(&str, &str); 4] =
    [("1h", "Last hour"), ("1d", "Last day"), ("7d", "Last week"), ("30d", "Last 30 days")];

pub(super) async fn page(request: &PageRequest) -> Result<Page> {
    let query = api::ListRunsRequest {
        cwd: request.caller().cwd,
        limit: RUNS_PER_PAGE,
        status: request.optional_field("status"),
        workflow: request.optional_field("workflow"),
        text: request.optional_field("text"),
        grep: request.optional_field("grep"),
        since: request.optional_field("since"),
        page_token: request.optional_field("page"),
        ..Default::default()
    };
    let list = request.service.runs.list_runs(query).await?;
    let waiting_card = waiting_card(request).await?;
    let body = html! {
        div.heading {
            h1 { "Runs" }
            a.button.primary href=(request.link_to("workflows", &[])) { "Start a run" }
        }
        (waiting_card)
        (filter_form(request, &list.runs))
        div #list {
            @if list.runs.is_empty() { (no_runs_card(request)) } @else { (runs_table(request, &list.runs)) }
            nav.pages aria-label="Pages" {
                @if request.has("page") { a.button href=(request.link_with(&[("page", "")])) { "Newest" } }
                @if let Some(token) = &list.next_page_token {
                    a.button href=(request.link_with(&[("page", token)])) { "Older" }
                }
            }
        }
    };
    Ok(Page::new("Runs", body))
}

/// The runs that wait for a person, without nested runs. Empty if there are none.
async fn waiting_card(request: &PageRequest) -> Result<Markup> {
    let query = api::ListRunsRequest {
        cwd: request.caller().cwd,
        limit: MAX_WAITING,
        status: Some("waiting".into()),
        ..Default::default()
    };
    let list = request.service.runs.list_runs(query).await?;
    let mut waiting = Vec::new();
    for run in list.runs.iter().filter(|run| run.parent_run_id.is_none()) {
        waiting.push(request.service.runs.get_run(run_ref(&run.run_id)).await?);
    }
    if waiting.is_empty() {
        return Ok(html! {});
    }
    Ok(html! {
        section #waiting .card.attention {
            h2 { "Waiting for you" }
            @for run in &waiting {
                a.waiting href=(request.link_to_run(&run.run_id)) {
                    strong { (run.workflow_name) }
                    span { @if let Some(question) = run.questions.first() { (question.node) ": " (question.text) } }
                    (time(run.started_at))
                }
            }
            @if list.next_page_token.is_some() {
                a.waiting href=(request.link_to("runs", &[("status", "waiting")])) { "All that wait" }
            }
        }
    })
}

fn filter_form(request: &PageRequest, listed_runs: &[api::Run]) -> Markup {
    let workflow_names: BTreeSet<_> = listed_runs.iter().map(|run| run.workflow_name.as_str()).collect();
    html! {
        form #filters .filters role="search" {
            (carried_field(request, "project"))
            input type="search" name="text" value=(request.field("text"))
                placeholder="Search by id or name" aria-label="Search";
            input type="search" name="grep" value=(request.field("grep"))
                placeholder="Text in a prompt, output or error" aria-label="Containing";
            input name="workflow" list="names" value=(request.field("workflow"))
                placeholder="Any workflow" aria-label="Workflow";
            datalist #names { @for name in workflow_names { option value=(name) {} } }
            select name="status" aria-label="Status" {
                option value="" { "Any status" }
                @for status in STATUSES {
                    option value=(status) selected[status == request.field("status")] { (status.replace('_', " ")) }
                }
            }
            select name="since" aria-label="Period" {
                option value="" { "Any time" }
                @for (span, label) in PERIODS {
                    option value=(span) selected[span == request.field("since")] { (label) }
                }
            }
            button { "Filter" }
        }
    }
}

fn no_runs_card(request: &PageRequest) -> Markup {
    let is_filtered = ["status", "workflow", "text", "grep", "since", "page"].iter().any(|filter| request.has(filter));
    if is_filtered {
        return empty_card("No run fits", html! { a href=(request.link_to("runs", &[])) { "Clear the filters" } });
    }
    let advice = html! {
        "Start one from " a href=(request.link_to("workflows", &[])) { "Workflows" }
        ", or run " code { "binex hello" } ". It shows here at once."
    };
    empty_card("No runs yet", advice)
}

fn runs_table(request: &PageRequest, runs: &[api::Run]) -> Markup {
    let columns = [
        Column::text("Workflow"),
        Column::text("Status"),
        Column::text("Run").minor(),
        Column::text("Nodes").minor(),
        Column::number("Time"),
        Column::number("Cost"),
        Column::number("Started").minor(),
    ];
    table(columns, runs.iter().map(|run| row(request, run)))
}

fn row(request: &PageRequest, run: &api::Run) -> [Markup; 7] {
    [
        html! {
            @if run.parent_run_id.is_some() { span.muted aria-hidden="true" { "└ " } }
            a.name href=(request.link_to_run(&run.run_id)) { (run.workflow_name) }
            @if let Some(origin) = origin_of(run) { " " span.tag { (origin) } }
            @if !request.has("project") { " " span.muted.minor { (file_name(&run.project)) } }
            @if let Some(found) = &run.found { (found_line(request, run, found)) }
        },
        badge(run.status()),
        run_link(request, &run.run_id),
        html! {
            progress max=(run.total_nodes) value=(run.completed_nodes + run.skipped_nodes) {}
            " " (run.completed_nodes) "/" (run.total_nodes)
        },
        html! { (run_duration(run)) },
        html! { (figures::cost(run.total_cost, run.unpriced_calls)) },
        time(run.started_at),
    ]
}

/// The line that a search has found. It leads to its node.
fn found_line(request: &PageRequest, run: &api::Run, found: &api::Found) -> Markup {
    let node = if found.is_in_variable() { "" } else { &found.node };
    html! {
        a.found href=(request.link_to("run", &[("id", &run.run_id), ("node", node)])) {
            span.muted { (found.place()) ": " }
            (found.before) mark { (found.text) } (found.after)
        }
    }
}

/// A word for how a run came about, unless it was started in the ordinary way.
fn origin_of(run: &api::Run) -> Option<&str> {
    if run.forked_from.is_some() {
        Some("replay")
    } else if run.resumed_from.is_some() {
        Some("resumed")
    } else if run.eval_case_id.is_some() {
        Some("eval")
    } else if run.parent_run_id.is_some() {
        Some("nested")
    } else {
        run.source.as_deref()
    }
}
