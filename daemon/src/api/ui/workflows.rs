//! Workflow files: the list, and one with its graph, its source and the form that starts it.

use binex_proto::{self as api, Result, name_of};
use maud::{Markup, html};

use super::components::{action_form, badge, empty_card, file_name, with_code};
use super::frame::Page;
use super::graph::{self, Subject};
use super::request::PageRequest;
use super::table::{Column, table};
use crate::model::{excerpt, short_hash};

const MAX_LINES: usize = 2000;
const MAX_LINE_CHARS: usize = 2000;

pub(super) async fn list(request: &PageRequest) -> Result<Page> {
    let found = request.service.workflows.list_workflows(request.caller()).await?;
    let workflows: Vec<_> = found.local.iter().chain(&found.examples).collect();
    let columns = [
        Column::text("Name"),
        Column::text("Description"),
        Column::number("Nodes").minor(),
        Column::text("File").minor(),
    ];
    let body = html! {
        div.heading { h1 { "Workflows" } }
        @if workflows.is_empty() {
            @let advice = "Run `binex ui` in a project's folder, or make a project with `binex start`.";
            (empty_card("No workflow files here", with_code(advice)))
        } @else {
            (table(columns, workflows.iter().map(|workflow| row(request, workflow))))
        }
    };
    Ok(Page::new("Workflows", body))
}

fn row(request: &PageRequest, workflow: &api::WorkflowEntry) -> [Markup; 4] {
    [
        html! { a.name href=(request.link_to("workflow", &[("path", &workflow.path)])) { (workflow.name) } },
        html! { span.wraps { (workflow.description) } },
        html! { (workflow.nodes) },
        html! { span.id { (path_within_project(request, &workflow.path)) } },
    ]
}

/// A path without the chosen project's folder, if it is inside that folder.
fn path_within_project<'a>(request: &PageRequest, path: &'a str) -> &'a str {
    if !request.has("project") {
        return path;
    }
    path.strip_prefix(&format!("{}/", request.field("project"))).unwrap_or(path)
}

pub(super) async fn page(request: &PageRequest) -> Result<Page> {
    let path = request.field("path");
    let query = api::ValidateRequest { path: path.into(), ..Default::default() };
    let file = request.service.workflows.get_workflow_for_form(query).await?;
    let validation = file.validation.unwrap_or_default();
    let name = if validation.valid { &validation.name } else { file_name(path) };
    let body = html! {
        div.heading {
            h1 { (name) @if !validation.valid { " " (badge("invalid")) } }
            a.button href=(request.link_to("runs", &[("workflow", name)])) { "Its runs" }
        }
        p.muted { (file.description) " " span.id { (path) } }
        div.panes {
            div.stack {
                @if validation.valid {
                    (graph::card(request, &file.graph.unwrap_or_default(), Subject::Workflow))
                    (start_card(request, path, &file.inputs, &file.vars))
                } @else {
                    @let advice = html! { "Mend the marked lines in your editor, and come back to this page." };
                    (empty_card("It cannot run yet", advice))
                }
            }
            (source_card(path, &file.source, &validation.diagnostics))
        }
    };
    Ok(Page::new(name, body))
}

fn start_card(request: &PageRequest, path: &str, inputs: &[api::Input], variables: &[String]) -> Markup {
    let controls = html! {
        @for input in inputs { (input_control(input)) }
        @for name in variables.iter().filter(|&name| !inputs.iter().any(|input| input.name == *name)) {
            // The id keeps a typed value with its variable when the file gains or loses another.
            label id={ "var-" (short_hash(name)) } { (name) textarea name={ "var." (name) } rows="1" required {} }
        }
        div.buttons {
            button.primary { "Start" }
            span.muted { "Keys come from the project's " code { ".env" } "." }
        }
    };
    html! {
        section.card.padded {
            h2 { "Start a run" }
            (action_form(request, "start", &[("path", path)], controls))
        }
    }
}

/// An empty field is not sent, so that the input has its default.
fn input_control(input: &api::Input) -> Markup {
    let field = format!("var.{}", input.name);
    let flags = ["true".to_owned(), "false".to_owned()];
    let choices = if input.r#type == "boolean" { &flags[..] } else { &input.choices };
    let is_path = matches!(input.r#type.as_str(), "file" | "files" | "table");
    let hint = input.default.as_deref().unwrap_or(if is_path { "A path, from the workflow's folder" } else { "" });
    html! {
        label id={ "var-" (short_hash(&input.name)) } {
            (input.name)
            @if !input.description.is_empty() { " " span.muted { (input.description) } }
            @if !choices.is_empty() {
                select name=(field) required[input.required] {
                    @if input.default.is_none() { option value="" {} }
                    @for choice in choices { option selected[input.default.as_ref() == Some(choice)] { (choice) } }
                }
            } @else if input.r#type == "number" {
                input type="number" step="any" name=(field) placeholder=(hint) required[input.required];
            } @else {
                textarea name=(field) rows="1" placeholder=(hint) required[input.required] {}
            }
        }
    }
}

/// The source, with each problem under its line. Problems whose line is not shown come above the source.
fn source_card(path: &str, source: &str, diagnostics: &[api::Diagnostic]) -> Markup {
    let line_count = source.lines().take(MAX_LINES).count();
    let shown_lines = 1..=line_count as u32;
    let (on_shown_lines, elsewhere): (Vec<_>, Vec<_>) = diagnostics
        .iter()
        .partition(|diagnostic| shown_lines.contains(&diagnostic.line) && is_in_file(diagnostic, path));
    html! {
        section.card {
            header {
                h2 { "Source" }
                @if line_count == MAX_LINES { span.muted { "The first " (MAX_LINES) " lines" } }
            }
            @for diagnostic in elsewhere { (problem(diagnostic, path)) }
            ol.source {
                @for (number, line) in shown_lines.zip(source.lines()) {
                    li id={ "L" (number) } {
                        code { (excerpt(line, MAX_LINE_CHARS)) }
                        @for diagnostic in &on_shown_lines {
                            @if diagnostic.line == number { (problem(diagnostic, path)) }
                        }
                    }
                }
            }
        }
    }
}

fn problem(diagnostic: &api::Diagnostic, shown_path: &str) -> Markup {
    html! {
        p.problem data-status=(name_of(diagnostic.severity())) {
            @if !is_in_file(diagnostic, shown_path) { (file_name(&diagnostic.file)) ":" (diagnostic.line) ": " }
            (with_code(&diagnostic.message))
            @if let Some(hint) = &diagnostic.hint { ": " (with_code(hint)) }
        }
    }
}

fn is_in_file(diagnostic: &api::Diagnostic, path: &str) -> bool {
    file_name(&diagnostic.file) == file_name(path)
}
