//! Workflow files: the list, and one with its graph, its source and the form that starts it.

use binex_proto::{self as api, Result};
use maud::html;

use super::frame::{Page, action, badge, empty, file_name, table, with_code};
use super::{Visit, graph};

const MAX_LINES: usize = 2000;

pub(super) async fn list(visit: &Visit) -> Result<Page> {
    let found = visit.service.workflows.list_workflows(visit.caller()).await?;
    let all: Vec<_> = found.local.iter().chain(&found.examples).collect();
    let row = |entry: &&api::WorkflowEntry| {
        let path =
            entry.path.strip_prefix(&format!("{}/", visit.get("project"))).filter(|_| visit.given("project").is_some());
        vec![
            html! { a.name href=(visit.link("workflow", &[("path", &entry.path)])) { (entry.name) } },
            html! { span.wraps { (entry.description) } },
            html! { (entry.nodes) },
            html! { span.id { (path.unwrap_or(&entry.path)) } },
        ]
    };
    let body = html! {
        div.heading { h1 { "Workflows" } }
        @if all.is_empty() { (empty("No workflow files here", with_code("Run `binex ui` in a project's folder, or make a project with `binex start`."))) }
        @else { (table(&["Name", "Description", ">~Nodes", "~File"], all.iter().map(row))) }
    };
    Ok(Page::new("Workflows", body))
}

pub(super) async fn page(visit: &Visit) -> Result<Page> {
    let path = visit.get("path");
    let file = visit
        .service
        .workflows
        .get_workflow_for_form(api::ValidateRequest { path: path.into(), ..Default::default() })
        .await?;
    let validation = file.validation.unwrap_or_default();
    let name = if validation.valid { &validation.name } else { file_name(path) };
    let problem = |found: &api::Diagnostic| {
        html! {
            p.problem data-status=(api::name_of(found.severity())) { @if file_name(&found.file) != file_name(path) { (file_name(&found.file)) ":" (found.line) ": " } (with_code(&found.message)) @if let Some(hint) = &found.hint { ": " (with_code(hint)) } }
        }
    };
    let last = file.source.lines().take(MAX_LINES).count() as u32;
    let is_in_sight =
        |found: &api::Diagnostic| (1..=last).contains(&found.line) && file_name(&found.file) == file_name(path);
    let body = html! {
        div.heading {
            h1 { (name) @if !validation.valid { " " (badge("invalid")) } }
            a.button href=(visit.link("runs", &[("workflow", name)])) { "Its runs" }
        }
        p.muted { (file.description) " " span.id { (path) } }
        div.panes {
            div.stack {
                @if validation.valid {
                    (graph::card(visit, &file.graph.unwrap_or_default(), None))
                    section.card.padded {
                        h2 { "Start a run" }
                        (action(visit, "start", &[("path", path)], html! {
                            // The id keeps a typed value with its variable when the file gains or loses another.
                            @for name in &file.vars { label id={ "var-" (crate::model::short_hash(name)) } { (name) textarea name={ "var." (name) } rows="1" required {} } }
                            div.buttons { button.primary { "Start" } span.muted { "Keys come from the project's " code { ".env" } "." } }
                        }))
                    }
                } @else {
                    (empty("It cannot run yet", html! { "Mend the marked lines in your editor, and come back to this page." }))
                }
            }
            section.card {
                header { h2 { "Source" } @if last as usize == MAX_LINES { span.muted { "The first " (MAX_LINES) " lines" } } }
                @for found in validation.diagnostics.iter().filter(|found| !is_in_sight(found)) { (problem(found)) }
                ol.source { @for (number, line) in (1..=last).zip(file.source.lines()) {
                    li id={ "L" (number) } {
                        code { (crate::model::excerpt(line, 2000)) }
                        @for found in validation.diagnostics.iter().filter(|found| found.line == number && is_in_sight(found)) { (problem(found)) }
                    }
                } }
            }
        }
    };
    Ok(Page::new(name, body))
}
