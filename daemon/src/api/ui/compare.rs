//! Two runs side by side.
//!
//! The fields `a` and `b` name the runs. After a replay, `node` names the replayed node, which is shown with its prompts
//! even if it has not changed, and `only` says that the nodes after it were skipped on purpose.

use std::collections::HashMap;
use std::time::Duration;

use binex_proto::{self as api, Result, figures};
use maud::{Markup, html};
use similar::{DiffTag, TextDiff};

use super::components::{badge, carried_field, empty_card, facts, percentage, run_link};
use super::content::{MAX_CHARS, preformatted};
use super::frame::Page;
use super::request::{PageRequest, run_ref};
use crate::blocking::blocking;
use crate::model::excerpt;

const MAX_STEPS: usize = 100;
const MAX_SUGGESTED_RUNS: u32 = 50;
/// A diff of two texts that takes longer than this is finished more coarsely.
const DIFF_TIMEOUT: Duration = Duration::from_millis(10);

pub(super) async fn page(request: &PageRequest) -> Result<Page> {
    let runs = &request.service.runs;
    let query = api::ListRunsRequest { cwd: request.caller().cwd, limit: MAX_SUGGESTED_RUNS, ..Default::default() };
    let recent = runs.list_runs(query).await?.runs;
    if !request.has("a") || !request.has("b") {
        let advice = empty_card("Pick two runs", html! { "The first node at which they part is marked." });
        return Ok(page_with(request, &recent, advice));
    }
    let newer = runs.get_run(run_ref(request.field("b"))).await?;
    let comparison = Comparison::load(request).await?;
    // Marking the words that differ takes as long as the texts make it.
    let content = blocking(move || comparison.render()).await;
    Ok(page_with(request, &recent, content).following(&newer))
}

/// The form for picking two runs, with some content below it.
fn page_with(request: &PageRequest, suggested_runs: &[api::Run], content: Markup) -> Page {
    let body = html! {
        div.heading { h1 { "Compare" } }
        form.filters {
            (carried_field(request, "project"))
            @for (name, label) in [("a", "Before"), ("b", "After")] {
                input.id name=(name) list="recent" value=(request.field(name)) placeholder=(label) aria-label=(label);
            }
            datalist #recent { @for run in suggested_runs { option value=(run.run_id) { (run.workflow_name) } } }
            button { "Compare" }
        }
        div #comparison .stack { (content) }
    };
    Page::new("Compare", body)
}

struct Comparison {
    request: PageRequest,
    diff: api::Diff,
    /// The id of the first node at which the runs part.
    first_divergence: Option<String>,
    /// The replayed node's prompt in each run.
    prompt_before: Option<String>,
    prompt_after: Option<String>,
    has_unpriced_calls: bool,
}

#[derive(Clone, Copy)]
enum Side {
    Before,
    After,
}

impl Side {
    fn pick<T>(self, before: T, after: T) -> T {
        match self {
            Self::Before => before,
            Self::After => after,
        }
    }
}

impl Comparison {
    async fn load(request: &PageRequest) -> Result<Self> {
        let comparisons = &request.service.comparisons;
        let pair = api::DiffRequest {
            a: Some(run_ref(request.field("a"))),
            b: Some(run_ref(request.field("b"))),
            threshold: Some(1.0),
            semantic: None,
        };
        let (diff, bisection) = tokio::join!(comparisons.diff_runs(pair.clone()), comparisons.bisect(pair));
        let mut diff = diff?;
        // Runs of different workflows have a diff, but cannot be bisected.
        let bisection = bisection.unwrap_or_default();
        sort_like_bisection(&mut diff.steps, &bisection);

        let prompt_before = prompt_of_replayed_node(request, &diff.run_a).await;
        let prompt_after = prompt_of_replayed_node(request, &diff.run_b).await;
        let runs = &request.service.runs;
        let (before, after) = tokio::try_join!(runs.get_run(run_ref(&diff.run_a)), runs.get_run(run_ref(&diff.run_b)))?;
        Ok(Self {
            request: request.clone(),
            diff,
            first_divergence: bisection.divergence.map(|divergence| divergence.node_id),
            prompt_before,
            prompt_after,
            has_unpriced_calls: before.unpriced_calls > 0 || after.unpriced_calls > 0,
        })
    }

    fn render(&self) -> Markup {
        let Self { request, diff, .. } = self;
        let (shown, alike): (Vec<_>, Vec<_>) = diff.steps.iter().partition(|step| self.is_shown(step));
        let changed_count = shown.iter().filter(|step| has_changed(step)).count();
        let alike_ids: Vec<&str> = alike.iter().map(|step| step.task_id.as_str()).collect();
        let summary = diff.summary.unwrap_or_default();
        let cost_change =
            if self.has_unpriced_calls { "unknown".to_owned() } else { signed_dollars(summary.cost_delta) };
        html! {
            (facts(&[
                ("Before", html! { (run_link(request, &diff.run_a)) " " (badge(&diff.status_a)) }),
                ("After", html! { (run_link(request, &diff.run_b)) " " (badge(&diff.status_b)) }),
                ("Changed", html! { (changed_count) " of " (summary.total_nodes) " nodes" }),
                ("Cost", html! { (cost_change) }),
            ]))
            @if shown.is_empty() {
                (empty_card("These runs are alike", html! { "Every node has the same status and output." }))
            }
            @for step in shown.iter().take(MAX_STEPS) { (self.step_card(step)) }
            @if shown.len() > MAX_STEPS {
                p.muted { (shown.len() - MAX_STEPS) " more have changed; " code { "binex diff" } " shows them all." }
            }
            @if !alike_ids.is_empty() { p.muted { "Alike, or not run again: " (excerpt(&alike_ids.join(", "), 500)) } }
        }
    }

    fn is_shown(&self, step: &api::DiffStep) -> bool {
        if self.is_replayed_node(step) {
            return true;
        }
        let was_skipped_on_purpose = self.request.has("only") && step.status_b.as_deref() == Some("skipped");
        has_changed(step) && !was_skipped_on_purpose
    }

    fn is_replayed_node(&self, step: &api::DiffStep) -> bool {
        step.task_id == self.request.field("node")
    }

    fn step_card(&self, step: &api::DiffStep) -> Markup {
        let is_first_divergence = self.first_divergence.as_ref() == Some(&step.task_id);
        html! {
            section.card.attention[is_first_divergence] {
                header {
                    h2 { (step.task_id) }
                    @if is_first_divergence { span.badge data-status="waiting" { "first divergence" } }
                    span.muted { (percentage(step.content_similarity)) " alike" }
                }
                div.sides {
                    (self.one_side(step, Side::Before))
                    (self.one_side(step, Side::After))
                }
                @if step.field_changes.is_some() {
                    @if let Some(fields) = &step.artifact_diff { div.padded { h3 { "Fields" } (preformatted(fields)) } }
                }
            }
        }
    }

    fn one_side(&self, step: &api::DiffStep, side: Side) -> Markup {
        let run_id = side.pick(&self.diff.run_a, &self.diff.run_b);
        let status = side.pick(&step.status_a, &step.status_b).as_deref().unwrap_or("absent");
        let agent = side.pick(&step.agent_a, &step.agent_b).as_deref().unwrap_or("");
        let error = side.pick(&step.error_a, &step.error_b);
        let text = side.pick(&step.content_a, &step.content_b);
        let prompt = side.pick(&self.prompt_before, &self.prompt_after);
        let address = self.request.link_to("run", &[("id", run_id), ("node", &step.task_id)]);
        let is_compared_by_words = step.field_changes.is_none() && step.content_a.is_some() && step.content_b.is_some();
        html! {
            div {
                h3 { a href=(address) { (side.pick("Before", "After")) } " " (badge(status)) " " span.muted { (agent) } }
                @if let Some(error) = error { div.wrong { (preformatted(error)) } }
                @if let Some(text) = text {
                    @if is_compared_by_words { (word_diff(step, side)) } @else { (preformatted(text)) }
                }
                @if self.is_replayed_node(step) {
                    @if let Some(prompt) = prompt { h3 { "Prompt" } (preformatted(prompt)) }
                }
            }
        }
    }
}

/// Puts the steps in the order of the bisection's nodes. Steps that it lacks come first.
fn sort_like_bisection(steps: &mut [api::DiffStep], bisection: &api::Bisection) {
    let positions: HashMap<&String, usize> =
        bisection.node_map.iter().enumerate().map(|(position, node)| (&node.node_id, position)).collect();
    steps.sort_by_key(|step| positions.get(&step.task_id).copied());
}

async fn prompt_of_replayed_node(request: &PageRequest, run_id: &str) -> Option<String> {
    if !request.has("node") {
        return None;
    }
    let node =
        api::NodeRef { run: Some(run_ref(run_id)), node: request.field("node").into(), with_inputs: false, call: None };
    request.service.runs.get_record(node).await.ok()?.prompt
}

fn has_changed(step: &api::DiffStep) -> bool {
    step.status_changed || step.artifacts_changed
}

fn signed_dollars(amount: f64) -> String {
    let sign = if amount < 0.0 { "−" } else { "+" };
    format!("{sign}{}", figures::dollars(amount.abs()))
}

/// One side's text, with the words that the other side lacks marked.
fn word_diff(step: &api::DiffStep, side: Side) -> Markup {
    let before = excerpt(step.content_a.as_deref().unwrap_or(""), MAX_CHARS);
    let after = excerpt(step.content_b.as_deref().unwrap_or(""), MAX_CHARS);
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_words(&before, &after);
    let all_words = side.pick(diff.old_slices(), diff.new_slices());
    html! {
        pre tabindex="0" {
            @for change in diff.ops() {
                @let words = all_words[side.pick(change.old_range(), change.new_range())].concat();
                @if change.tag() == DiffTag::Equal || words.is_empty() {
                    (words)
                } @else {
                    @match side {
                        Side::Before => { del { (words) } }
                        Side::After => { ins { (words) } }
                    }
                }
            }
        }
    }
}
