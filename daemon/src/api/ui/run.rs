//! One run: its questions, its diagnosis, its graph and timeline, and the chosen node.

use binex_proto::{self as api, QuestionKind, Result, RunStatus, figures};
use maud::{Markup, html};

use super::components::{
    action_form, badge, error_card, facts, file_name, optional_run_link, run_duration, time, with_code,
};
use super::content::preformatted;
use super::frame::Page;
use super::graph::{self, Subject};
use super::request::{PageRequest, run_ref};
use super::{node, timeline};
use crate::model::excerpt;
use crate::service::RunOverview;

/// The most questions, causes or recommendations that are shown.
const MAX_NOTICES: usize = 5;

pub(super) async fn page(request: &PageRequest) -> Result<Page> {
    let RunOverview { run, graph, timeline, diagnosis, chosen, details } =
        request.service.debugging.get_overview(run_ref(request.field("id")), request.optional_field("node")).await?;
    let node_card = match details {
        Ok(details) => node::card(request, &run, details).await,
        Err(error) => Err(error),
    };
    let node_card = node_card.unwrap_or_else(|error| error_card(&error));
    let body = html! {
        (heading(request, &run))
        (run_facts(request, &run))
        div #notices {
            @for question in run.questions.iter().take(MAX_NOTICES) { (question_card(request, &run.run_id, question)) }
            @if let Some(diagnosis) = &diagnosis { (diagnosis_card(request, diagnosis)) }
        }
        div #panes .panes {
            div.stack {
                (graph::card(request, &graph, Subject::Run { chosen_node: &chosen }))
                (timeline::card(request, &timeline, &chosen))
            }
            (node_card)
        }
    };
    Ok(Page::new(&run.workflow_name, body).following(&run))
}

fn heading(request: &PageRequest, run: &api::Run) -> Markup {
    let comparison = request.link_to("compare", &[("a", earlier_run(run).unwrap_or("")), ("b", &run.run_id)]);
    let this_run = [("run", run.run_id.as_str())];
    html! {
        div.heading {
            h1 { (run.workflow_name) " " (badge(run.status())) }
            a.button href=(comparison) { "Compare" }
            @if can_be_resumed(run) {
                (action_form(request, "resume", &this_run, html! { button.primary { "Resume" } }))
            }
            @if !run.status().is_final() {
                (action_form(request, "cancel", &this_run, html! { button.danger { "Cancel run" } }))
            }
        }
    }
}

/// The run that this one replays or resumes.
fn earlier_run(run: &api::Run) -> Option<&str> {
    run.forked_from.as_deref().or(run.resumed_from.as_deref())
}

fn can_be_resumed(run: &api::Run) -> bool {
    let has_stopped_short = !matches!(run.status(), RunStatus::Running | RunStatus::Waiting | RunStatus::Completed);
    has_stopped_short && run.resumed_by.is_none()
}

fn run_facts(request: &PageRequest, run: &api::Run) -> Markup {
    let file = html! {
        @if let Some(path) = &run.workflow_path {
            a href=(request.link_to("workflow", &[("path", path)])) title=(path) { (file_name(path)) }
        }
    };
    let cost = html! {
        (figures::cost(run.total_cost, run.unpriced_calls))
        @if let Some(budget) = run.budget { " of " (figures::dollars(budget)) }
    };
    facts(&[
        ("Run", html! { span.id { (run.run_id) } }),
        ("File", file),
        ("Started", time(run.started_at)),
        ("Took", html! { (run_duration(run)) }),
        ("Nodes", html! { (run.completed_nodes) " of " (run.total_nodes) " completed" }),
        ("Cost", cost),
        ("Continues", optional_run_link(request, earlier_run(run))),
        ("Resumed as", optional_run_link(request, run.resumed_by.as_deref())),
        ("Part of", optional_run_link(request, run.parent_run_id.as_deref())),
        ("Note", with_code(run.reason.as_deref().unwrap_or(""))),
    ])
}

fn question_card(request: &PageRequest, run_id: &str, question: &api::Question) -> Markup {
    let controls = html! {
        @if question.kind() == QuestionKind::Approval {
            textarea name="feedback" rows="2" placeholder="Feedback, if you reject it" aria-label="Feedback" {}
            div.buttons {
                button.primary name="decision" value="yes" { "Approve" }
                button.danger name="decision" value="no" { "Reject" }
            }
        } @else {
            textarea name="text" rows="3" required aria-label="Your answer" {}
            div.buttons { button.primary { "Answer" } }
        }
    };
    html! {
        section.card.attention.padded id=(question.id) {
            h2 { span.tag { (question.node) } " " (question.text) }
            // A person decides on exactly this context, so none of it is cut off or rendered as Markdown.
            @for context in &question.context { h3 { (context.title) } pre tabindex="0" { (context.text) } }
            (action_form(request, "answer", &[("run", run_id), ("question", &question.id)], controls))
        }
    }
}

fn diagnosis_card(request: &PageRequest, diagnosis: &api::Diagnosis) -> Markup {
    html! {
        section #diagnosis .card.trouble.padded {
            h2 { "What went wrong" }
            @for cause in diagnosis.root_causes.iter().take(MAX_NOTICES) {
                p {
                    a.name href=(request.link_with(&[("node", &cause.node_id)])) { (cause.node_id) }
                    " " span.tag { (cause.kind.replace('_', " ")) }
                    @if !cause.blocked.is_empty() {
                        span.muted { " held up " (excerpt(&cause.blocked.join(", "), 200)) }
                    }
                }
                (preformatted(cause.error_message.lines().next().unwrap_or_default()))
            }
            ul {
                @for advice in diagnosis.recommendations.iter().take(MAX_NOTICES) { li { (with_code(advice)) } }
            }
        }
    }
}
