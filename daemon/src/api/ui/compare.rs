//! Two runs side by side.

use std::collections::HashMap;

use binex_proto::{self as api, Result, figures};
use maud::{Markup, html};
use similar::{DiffTag, TextDiff};

use super::frame::{Page, badge, empty, facts, run_link};
use super::{Visit, content, run_ref};

const SHOWN: usize = 100;
/// After this, the marking of a text is coarser.
const PATIENCE: std::time::Duration = std::time::Duration::from_millis(10);

pub(super) async fn page(visit: &Visit) -> Result<Page> {
    let recent = visit
        .service
        .runs
        .list_runs(api::ListRunsRequest { cwd: visit.caller().cwd, limit: 50, ..Default::default() })
        .await?;
    let (mut follows, mut body) =
        (None, empty("Pick two runs", html! { "The first node at which they part is marked." }));
    if visit.given("a").is_some() && visit.given("b").is_some() {
        let newer = visit.service.runs.get_run(run_ref(visit.get("b"))).await?;
        (follows, body) = ((!newer.status().is_final()).then_some(newer.run_id), comparison(visit).await?);
    }
    let body = html! {
        div.heading { h1 { "Compare" } }
        form.filters {
            input type="hidden" name="project" value=(visit.get("project"));
            @for (name, label) in [("a", "Before"), ("b", "After")] { input.id name=(name) list="recent" value=(visit.get(name)) placeholder=(label) aria-label=(label); }
            datalist #recent { @for run in &recent.runs { option value=(run.run_id) { (run.workflow_name) } } }
            button { "Compare" }
        }
        div #comparison .stack { (body) }
    };
    Ok(Page { title: "Compare".into(), follows, body })
}

async fn comparison(visit: &Visit) -> Result<Markup> {
    let request = api::DiffRequest {
        a: Some(run_ref(visit.get("a"))),
        b: Some(run_ref(visit.get("b"))),
        threshold: Some(1.0),
        semantic: None,
    };
    let (diff, bisection) =
        tokio::join!(visit.service.comparisons.diff_runs(request.clone()), visit.service.comparisons.bisect(request));
    // Runs of different workflows have a diff, and no first divergence.
    let (mut diff, bisection) = (diff?, bisection.unwrap_or_default());
    let places: HashMap<_, _> = bisection.node_map.iter().map(|node| &node.node_id).zip(0..).collect();
    diff.steps.sort_by_key(|step| places.get(&step.task_id).copied());
    let first = bisection.divergence.as_ref().map(|divergence| &divergence.node_id);
    let is_left_out =
        |step: &api::DiffStep| visit.given("only").is_some() && step.status_b.as_deref() == Some("skipped");
    let is_changed = |step: &&api::DiffStep| {
        (step.status_changed || step.artifacts_changed) && !is_left_out(step) || step.task_id == visit.get("node")
    };
    let (changed, same): (Vec<_>, Vec<_>) = diff.steps.iter().partition(is_changed);
    let mut prompts = Vec::new();
    for run in [&diff.run_a, &diff.run_b].into_iter().filter(|_| visit.given("node").is_some()) {
        let wanted = api::NodeRef { run: Some(run_ref(run)), node: visit.get("node").into(), with_inputs: false };
        prompts.push(visit.service.runs.get_record(wanted).await.ok().and_then(|record| record.prompt));
    }
    let summary = diff.summary.unwrap_or_default();
    let (before, after) = tokio::try_join!(
        visit.service.runs.get_run(run_ref(&diff.run_a)),
        visit.service.runs.get_run(run_ref(&diff.run_b))
    )?;
    let cost_change = if before.unpriced_calls > 0 || after.unpriced_calls > 0 {
        "unknown".to_owned()
    } else {
        format!("{}{}", if summary.cost_delta < 0.0 { "−" } else { "+" }, figures::dollars(summary.cost_delta.abs()))
    };
    Ok(html! {
        (facts(&[
            ("Before", html! { (run_link(visit, &diff.run_a)) " " (badge(&diff.status_a)) }),
            ("After", html! { (run_link(visit, &diff.run_b)) " " (badge(&diff.status_b)) }),
            ("Changed", html! { (changed.iter().filter(|step| step.status_changed || step.artifacts_changed).count()) " of " (summary.total_nodes) " nodes" }),
            ("Cost", html! { (cost_change) }),
        ]))
        @if changed.is_empty() { (empty("These runs are alike", html! { "Every node has the same status and output." })) }
        @for step in changed.iter().take(SHOWN) {
            section.card.attention[first == Some(&step.task_id)] {
                header {
                    h2 { (step.task_id) }
                    @if first == Some(&step.task_id) { span.badge data-status="waiting" { "first divergence" } }
                    span.muted { (format!("{:.0}% alike", (step.content_similarity * 100.0).floor())) }
                }
                div.sides { @for (side, run) in [&diff.run_a, &diff.run_b].into_iter().enumerate() {
                    (one_side(visit, step, run, side, prompts.get(side).and_then(Option::as_ref).filter(|_| step.task_id == visit.get("node"))))
                } }
                @if let Some(fields) = step.artifact_diff.as_ref().filter(|_| step.field_changes.is_some()) { div.padded { h3 { "Fields" } (content::plain(fields)) } }
            }
        }
        @if changed.len() > SHOWN { p.muted { (changed.len() - SHOWN) " more have changed; " code { "binex diff" } " shows them all." } }
        @if !same.is_empty() { p.muted { "Alike, or not run again: " (crate::model::excerpt(&Vec::from_iter(same.iter().map(|step| step.task_id.as_str())).join(", "), 500)) } }
    })
}

fn one_side(visit: &Visit, step: &api::DiffStep, run: &str, side: usize, prompt: Option<&String>) -> Markup {
    let (status, agent) = ([&step.status_a, &step.status_b][side], [&step.agent_a, &step.agent_b][side]);
    let (text, error) = ([&step.content_a, &step.content_b][side], [&step.error_a, &step.error_b][side]);
    let is_comparable = step.field_changes.is_none() && step.content_a.is_some() && step.content_b.is_some();
    html! { div { h3 {
                a href=(visit.link("run", &[("id", run), ("node", &step.task_id)])) { (["Before", "After"][side]) } " "
                (badge(status.as_deref().unwrap_or("absent"))) " " span.muted { (agent.as_deref().unwrap_or("")) }
            }
            @if let Some(error) = error { div.wrong { (content::plain(error)) } }
            @if let Some(text) = text { @if is_comparable { (marked(step, side)) } @else { (content::plain(text)) } }
    @if let Some(prompt) = prompt { h3 { "Prompt" } (content::plain(prompt)) }
        } }
}

/// One side's text, with the words that the other side lacks marked.
fn marked(step: &api::DiffStep, side: usize) -> Markup {
    let [before, after] = [&step.content_a, &step.content_b]
        .map(|text| crate::model::excerpt(text.as_deref().unwrap_or(""), content::MAX_CHARS));
    let diff = TextDiff::configure().timeout(PATIENCE).diff_words(&before, &after);
    html! { pre tabindex="0" { @for change in diff.ops() {
    @let words = [&diff.old_slices()[change.old_range()], &diff.new_slices()[change.new_range()]][side].concat();
    @if change.tag() == DiffTag::Equal || words.is_empty() { (words) } @else if side == 0 { del { (words) } } @else { ins { (words) } }
    } } }
}
