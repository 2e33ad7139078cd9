//! One run: its questions, its diagnosis, its graph and timeline, and the chosen node.

use binex_proto::{self as api, QuestionKind, Result, RunStatus, figures};
use maud::{Markup, html};

use super::frame::{Page, action, badge, facts, file_name, run_link, time, with_code};
use super::{Visit, content, graph, node, run_ref, runs, timeline};
use crate::service::RunOverview;

const SHOWN: usize = 5;

pub(super) async fn page(visit: &Visit) -> Result<Page> {
    let RunOverview { run, graph, timeline, diagnosis, chosen, details } =
        visit.service.debugging.get_overview(run_ref(visit.get("id")), visit.given("node")).await?;
    let node_card = match details {
        Ok(details) => node::card(visit, &run, details).await,
        Err(error) => Err(error),
    };
    let earlier = run.forked_from.as_ref().or(run.resumed_from.as_ref());
    let body = html! {
        div.heading {
            h1 { (run.workflow_name) " " (badge(run.status())) }
            a.button href=(visit.link("compare", &[("a", earlier.map_or("", String::as_str)), ("b", &run.run_id)])) { "Compare" }
            @if run.resumed_by.is_none() && !matches!(run.status(), RunStatus::Running | RunStatus::Waiting | RunStatus::Completed) {
                (action(visit, "resume", &[("run", &run.run_id)], html! { button.primary { "Resume" } }))
            }
            @if !run.status().is_final() { (action(visit, "cancel", &[("run", &run.run_id)], html! { button.danger { "Cancel run" } })) }
        }
        (facts(&[
            ("Run", html! { span.id { (run.run_id) } }),
            ("File", html! { @if let Some(path) = &run.workflow_path { a href=(visit.link("workflow", &[("path", path)])) title=(path) { (file_name(path)) } } }),
            ("Started", time(run.started_at)),
            ("Took", html! { (runs::duration_of(&run)) }),
            ("Nodes", html! { (run.completed_nodes) " of " (run.total_nodes) " completed" }),
            ("Cost", html! { (figures::cost(run.total_cost, run.unpriced_calls)) @if let Some(budget) = run.budget { " of " (figures::dollars(budget)) } }),
            ("Continues", html! { @if let Some(earlier) = earlier { (run_link(visit, earlier)) } }),
            ("Resumed as", html! { @if let Some(successor) = &run.resumed_by { (run_link(visit, successor)) } }),
            ("Part of", html! { @if let Some(parent) = &run.parent_run_id { (run_link(visit, parent)) } }),
            ("Note", with_code(run.reason.as_deref().unwrap_or(""))),
        ]))
        div #notices {
            @for asked in run.questions.iter().take(SHOWN) { (question(visit, &run.run_id, asked)) }
            @if let Some(diagnosis) = &diagnosis { (diagnosis_of(visit, diagnosis)) }
        }
        div #panes .panes {
            div.stack {
                (graph::card(visit, &graph, Some(&chosen)))
                (timeline::card(visit, &timeline, &chosen))
            }
            (node_card.unwrap_or_else(|error| super::frame::failure(&error).body))
        }
    };
    Ok(Page { follows: (!run.status().is_final()).then_some(run.run_id), title: run.workflow_name, body })
}

fn question(visit: &Visit, run: &str, asked: &api::Question) -> Markup {
    let controls = html! {
        @if asked.kind() == QuestionKind::Approval {
            textarea name="feedback" rows="2" placeholder="Feedback, if you reject it" aria-label="Feedback" {}
            div.buttons { button.primary name="decision" value="yes" { "Approve" } button.danger name="decision" value="no" { "Reject" } }
        } @else {
            textarea name="text" rows="3" required aria-label="Your answer" {}
            div.buttons { button.primary { "Answer" } }
        }
    };
    html! {
        section.card.attention.padded id=(asked.id) {
            h2 { span.tag { (asked.node) } " " (asked.text) }
            // A person decides on exactly this, so none of it is hidden or rendered.
            @for shown in &asked.context { h3 { (shown.title) } pre tabindex="0" { (shown.text) } }
            (action(visit, "answer", &[("run", run), ("question", &asked.id)], controls))
        }
    }
}

fn diagnosis_of(visit: &Visit, diagnosis: &api::Diagnosis) -> Markup {
    html! {
        section #diagnosis .card.trouble.padded {
            h2 { "What went wrong" }
            @for cause in diagnosis.root_causes.iter().take(SHOWN) {
                p {
                    a.name href=(visit.with(&[("node", &cause.node_id)])) { (cause.node_id) } " " span.tag { (cause.kind.replace('_', " ")) }
                    @if !cause.blocked.is_empty() { span.muted { " held up " (crate::model::excerpt(&cause.blocked.join(", "), 200)) } }
                }
                (content::plain(cause.error_message.lines().next().unwrap_or_default()))
            }
            ul { @for advice in diagnosis.recommendations.iter().take(SHOWN) { li { (with_code(advice)) } } }
        }
    }
}
