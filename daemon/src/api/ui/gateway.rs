//! The agents of a project's gateway, or of every project's, with their health.

use binex_proto::{self as api, ErrorKind, Result, figures};
use maud::{Markup, html};

use super::components::{badge, empty_card, error_card, with_code};
use super::frame::Page;
use super::request::PageRequest;
use super::table::{Column, table};

pub(super) async fn page(request: &PageRequest) -> Result<Page> {
    let gateways = find_gateways(request).await?;
    let body = html! {
        div.heading { h1 { "Gateway" } }
        @if gateways.is_empty() {
            @let advice = "List remote agents in the project's `gateway.yaml`, and their health shows here.";
            (empty_card("There is no gateway here", with_code(advice)))
        }
        div.stack data-polls {
            @for gateway in &gateways {
                @match gateway {
                    Ok(gateway) => {
                        p { (badge(&gateway.status)) " " span.id { (gateway.gateway) } }
                        (agents_table(&gateway.agents))
                    }
                    Err(error) => { (error_card(error)) }
                }
            }
        }
    };
    Ok(Page::new("Gateway", body))
}

/// Each project's gateway, or the reason why it cannot be read. Projects that have no gateway are left out.
async fn find_gateways(request: &PageRequest) -> Result<Vec<Result<api::GatewayStatus>>> {
    let all_projects = request.service.runs.list_projects(api::Empty {}).await?.projects;
    let projects = match request.optional_field("project") {
        Some(chosen) => vec![chosen],
        None => all_projects,
    };
    let mut gateways = Vec::new();
    for cwd in projects {
        let caller = Some(api::Caller { cwd, ..Default::default() });
        let gateway = request.service.gateways.get_gateway(api::GatewayRequest { caller, ..Default::default() }).await;
        let is_absent = gateway.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        if !is_absent {
            gateways.push(gateway);
        }
    }
    Ok(gateways)
}

fn agents_table(agents: &[api::GatewayAgent]) -> Markup {
    let columns = [
        Column::text("Agent"),
        Column::text("Health"),
        Column::text("Capabilities"),
        Column::text("Endpoint").minor(),
        Column::number("Priority").minor(),
        Column::number("Last probe").minor(),
    ];
    table(columns, agents.iter().map(row))
}

fn row(agent: &api::GatewayAgent) -> [Markup; 6] {
    [
        html! {
            strong { (agent.name) }
            @if let Some(problem) = &agent.problem { div.muted.wraps { (problem) } }
        },
        badge(&agent.health),
        html! { @for capability in &agent.capabilities { span.tag { (capability) } " " } },
        html! { span.id { (agent.endpoint) } },
        html! { (agent.priority) },
        html! { @if let Some(latency) = agent.last_latency_ms { (figures::duration(latency)) } },
    ]
}
