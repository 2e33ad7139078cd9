//! One run: its questions, its diagnosis, its graph and timeline, and the chosen node.

use binex_proto::{self as api, NodeStatus, QuestionKind, Result, RunStatus, figures};
use maud::{Markup, html};

use super::frame::{Page, action, badge, facts, file_name, run_link, time, with_code};
use super::{Visit, content, graph, node, run_ref, runs, timeline};

const SHOWN: usize = 5;

pub(super) async fn page(visit: &Visit) -> Result<Page> {
    let service = &visit.service;
    let run = service.get_run(run_ref(visit.get("id"))).await?;
    let wanted = || run_ref(&run.run_id);
    let diagnose = async {
        let went_wrong = matches!(run.status(), RunStatus::Failed | RunStatus::OverBudget | RunStatus::Interrupted);
        if went_wrong { service.diagnose(wanted()).await.map(Some) } else { Ok(None) }
    };
    let (graph, timeline, diagnosis) =
        tokio::try_join!(service.get_graph(wanted()), service.get_timeline(wanted()), diagnose)?;
    let first_cause = diagnosis.as_ref().and_then(|diagnosis| Some(diagnosis.root_cause.as_ref()?.node_id.clone()));
    let last_with = |status| graph.nodes.iter().rfind(|node| node.status() == status).map(|node| node.id.clone());
    let usual = || [NodeStatus::Running, NodeStatus::Completed, NodeStatus::Waiting].into_iter().find_map(last_with);
    let chosen = visit
        .given("node")
        .or(first_cause)
        .or_else(usual)
        .or(graph.nodes.first().map(|node| node.id.clone()))
        .unwrap_or_default();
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
            (node::card(visit, &run, &chosen).await.unwrap_or_else(|error| super::frame::failure(&error).body))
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
