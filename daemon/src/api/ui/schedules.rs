//! The scheduled workflows, with their next and last runs.

use binex_proto::{self as api, Result};
use maud::{Markup, html};

use super::components::{empty_card, optional_run_link, run_link, time, with_code};
use super::frame::Page;
use super::request::PageRequest;
use super::table::{Column, table};

pub(super) async fn page(request: &PageRequest) -> Result<Page> {
    let query = api::ScheduleRequest { path: request.field("project").into(), ..Default::default() };
    let schedules = request.service.schedules.list_schedules(query).await?.schedules;
    let columns = [
        Column::text("Workflow"),
        Column::text("Schedule"),
        Column::text("Next"),
        Column::text("Last run").minor(),
        Column::number("Skipped ticks").minor(),
    ];
    let body = html! {
        div.heading { h1 { "Schedules" } }
        @if schedules.is_empty() {
            @let advice = "Give a workflow a `schedule`, and run `binex scheduler add FILE`.";
            (empty_card("Nothing is scheduled", with_code(advice)))
        } @else {
            (table(columns, schedules.iter().map(|workflow| row(request, workflow))))
        }
    };
    Ok(Page::new("Schedules", body))
}

fn row(request: &PageRequest, workflow: &api::ScheduledWorkflow) -> [Markup; 5] {
    let name = if workflow.name.is_empty() { &workflow.path } else { &workflow.name };
    [
        html! {
            a.name href=(request.link_to("workflow", &[("path", &workflow.path)])) { (name) }
            @if let Some(problem) = &workflow.problem { div.muted.wraps { (with_code(problem)) } }
            @if let Some(run_id) = &workflow.blocked_by {
                p.problem data-status="warning" { "Ticks are skipped until " (run_link(request, run_id)) " ends." }
            }
        },
        html! { code { (workflow.schedule) } " " span.muted { (workflow.timezone) } },
        html! {
            @if workflow.active {
                (time(workflow.next_run))
            } @else {
                span.muted { "Not until " code { "binex scheduler add" } }
            }
        },
        optional_run_link(request, workflow.last_run_id.as_deref()),
        html! { (workflow.skipped_ticks) },
    ]
}
