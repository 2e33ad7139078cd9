//! What the daemon keeps going by itself: gateways and schedules.

use binex_proto::{self as api, ErrorKind, Result, figures};
use maud::html;

use super::Visit;
use super::frame::{Page, badge, empty, run_link, table, time, with_code};

pub(super) async fn gateway(visit: &Visit) -> Result<Page> {
    let all = visit.service.runs.list_projects(api::Empty {}).await?.projects;
    let mut found = Vec::new();
    for cwd in visit.given("project").map_or(all, |project| vec![project]) {
        let request =
            api::GatewayRequest { caller: Some(api::Caller { cwd, ..Default::default() }), ..Default::default() };
        found.push(visit.service.gateways.get_gateway(request).await);
    }
    found.retain(|gateway| !gateway.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound));
    let row = |agent: &api::GatewayAgent| {
        vec![
            html! { strong { (agent.name) } @if let Some(problem) = &agent.problem { div.muted.wraps { (problem) } } },
            badge(&agent.health),
            html! { @for capability in &agent.capabilities { span.tag { (capability) } " " } },
            html! { span.id { (agent.endpoint) } },
            html! { (agent.priority) },
            html! { (agent.last_latency_ms.map(figures::duration).unwrap_or_default()) },
        ]
    };
    let body = html! {
        div.heading { h1 { "Gateway" } }
        @if found.is_empty() { (empty("There is no gateway here", with_code("List remote agents in the project's `gateway.yaml`, and their health shows here."))) }
        div.stack data-polls { @for gateway in &found { @match gateway {
            Ok(gateway) => {
                p { (badge(&gateway.status)) " " span.id { (gateway.gateway) } }
                (table(&["Agent", "Health", "Capabilities", "~Endpoint", ">~Priority", ">~Last probe"], gateway.agents.iter().map(row)))
            }
            Err(error) => { (super::frame::failure(error).body) }
        } } }
    };
    Ok(Page::new("Gateway", body))
}

pub(super) async fn schedules(visit: &Visit) -> Result<Page> {
    let schedules = visit
        .service
        .schedules
        .list_schedules(api::ScheduleRequest { path: visit.get("project").into(), ..Default::default() })
        .await?
        .schedules;
    let row = |it: &api::ScheduledWorkflow| {
        vec![
            html! {
                a.name href=(visit.link("workflow", &[("path", &it.path)])) { (if it.name.is_empty() { &it.path } else { &it.name }) }
                @if let Some(problem) = &it.problem { div.muted.wraps { (with_code(problem)) } }
                @if let Some(run) = &it.blocked_by { p.problem data-status="warning" { "Ticks are skipped until " (run_link(visit, run)) " ends." } }
            },
            html! { code { (it.schedule) } " " span.muted { (it.timezone) } },
            html! { @if it.active { (time(it.next_run)) } @else { span.muted { "Not until " code { "binex scheduler add" } } } },
            html! { @if let Some(run) = &it.last_run_id { (run_link(visit, run)) } },
            html! { (it.skipped_ticks) },
        ]
    };
    let body = html! {
        div.heading { h1 { "Schedules" } }
        @if schedules.is_empty() { (empty("Nothing is scheduled", with_code("Give a workflow a `schedule`, and run `binex scheduler add FILE`."))) }
        @else { (table(&["Workflow", "Schedule", "Next", "~Last run", ">~Skipped ticks"], schedules.iter().map(row))) }
    };
    Ok(Page::new("Schedules", body))
}
