//! The card on a run's page that shows all that is known of the chosen node.

use binex_proto::{self as api, NodeStatus, Result, figures};
use maud::{Markup, html};

use super::components::{badge, facts, last_items, optional_run_link, with_code};
use super::content::{self, preformatted};
use super::replay_form::replay_form;
use super::request::PageRequest;
use crate::model::{Message, ToolCall};
use crate::service::NodeDetails;

const MAX_ARTIFACTS: usize = 20;
const MAX_ATTEMPTS: usize = 20;
const MAX_CALLS: usize = 100;
const LINEAGE_DEPTH: usize = 4;

pub(super) async fn card(request: &PageRequest, run: &api::Run, details: NodeDetails) -> Result<Markup> {
    let NodeDetails { record, lineage } = details;
    let messages = messages_of(&record);
    let replay = if run.status().is_final() { Some(replay_form(request, &record, &messages).await?) } else { None };
    let inputs_start = if record.prompt.is_none() { Starts::Open } else { Starts::Closed };
    let log_starts = if record.error.is_some() { Starts::Open } else { Starts::Closed };
    Ok(html! {
        section.card.node id=(record.id) aria-label="The chosen node" {
            header { h2 { (record.task_id) } (badge(record.status())) }
            (node_facts(request, &record))
            @if let Some(error) = &record.error {
                (collapsible("Error", Starts::Open, html! { div.wrong { (preformatted(error)) } }))
            }
            @if record.status() == NodeStatus::Running {
                @let streamed_text = html! { pre #stream data-node=(record.task_id) data-kept {} };
                (collapsible("Output so far", Starts::Open, streamed_text))
            }
            @if !record.outputs.is_empty() {
                (collapsible("Output", Starts::Open, artifacts(&record.outputs, Direction::Output)))
            }
            @if let Some(prompt) = &record.prompt {
                (collapsible("Prompt", Starts::Open, conversation(&messages, prompt)))
            }
            @if record.calls.len() > usize::from(record.model.is_some()) {
                (collapsible("Calls", Starts::Open, calls(&record.calls)))
            }
            @if let Some(thinking) = &record.thinking {
                (collapsible("Thinking", Starts::Closed, html! { pre { (thinking) } }))
            }
            @if !record.tool_calls.is_empty() { (collapsible("Tool calls", Starts::Open, tool_calls(&record))) }
            @if !record.inputs.is_empty() {
                (collapsible("Inputs", inputs_start, artifacts(&record.inputs, Direction::Input)))
            }
            @if has_log(&record) { (collapsible("Log", log_starts, log(&record))) }
            @if let Some(tree) = &lineage {
                (collapsible("Lineage", Starts::Closed, ancestors(request, tree, LINEAGE_DEPTH)))
            }
            @if let Some(form) = replay { (collapsible("Replay", Starts::Closed, form)) }
        }
    })
}

/// How a collapsible part of the card is shown at first.
#[derive(PartialEq)]
enum Starts {
    Open,
    Closed,
}

fn collapsible(title: &str, starts: Starts, body: Markup) -> Markup {
    html! { details id=(title.replace(' ', "-")) open[starts == Starts::Open] { summary { (title) } (body) } }
}

fn node_facts(request: &PageRequest, record: &api::Record) -> Markup {
    let has_run = record.status().is_final() && !record.attempts.is_empty();
    let unpriced_calls = record.costs.iter().filter(|cost| cost.cost.is_none()).count() as u32;
    let cost = figures::cost(record.cost.unwrap_or(0.0), unpriced_calls);
    let tokens_in: u64 = record.costs.iter().filter_map(|cost| cost.prompt_tokens).sum();
    let tokens_out: u64 = record.costs.iter().filter_map(|cost| cost.completion_tokens).sum();
    facts(&[
        ("Agent", html! { (record.agent_id) }),
        ("Answered by", html! { (answered_by(record).unwrap_or("")) }),
        ("Took", html! { @if has_run { (figures::duration(record.latency_ms)) } }),
        ("Cost", html! { @if !record.costs.is_empty() { (cost) } }),
        ("Tokens", html! { @if tokens_in > 0 { (tokens_in) " in, " (tokens_out) " out" } }),
        ("Pass", html! { @if record.iteration > 1 { (record.iteration) } }),
        ("Reused from", optional_run_link(request, record.reused_from.as_deref())),
        ("Cached from", optional_run_link(request, record.cached_from.as_deref())),
        ("Its run", optional_run_link(request, record.child_run_id.as_deref())),
        ("Reason", with_code(record.reason.as_deref().unwrap_or(""))),
    ])
}

/// A model other than the requested one, the agent that a gateway picked, or whoever answered the last question.
fn answered_by(record: &api::Record) -> Option<&str> {
    if let Some(model) = &record.actual_model
        && record.actual_model != record.requested_model
    {
        return Some(model);
    }
    if let Some(agent) = &record.routed_to {
        return Some(agent);
    }
    record.answers.last().map(|answer| answer.by.as_str())
}

/// The messages that the node sent to a model. Empty if there are none, or if they cannot be read.
fn messages_of(record: &api::Record) -> Vec<Message> {
    let Some(json) = &record.messages else { return Vec::new() };
    serde_json::from_str(&json.text).unwrap_or_default()
}

/// Each message under its role or, if there are no messages, the prompt as one text.
fn conversation(messages: &[Message], prompt: &str) -> Markup {
    if messages.is_empty() {
        return preformatted(prompt);
    }
    html! { @for message in messages { h3 { (message.role) } (preformatted(&message.content)) } }
}

fn calls(calls: &[api::Call]) -> Markup {
    html! {
        @for call in last_items(calls, MAX_CALLS) {
            h3 { (call.number) " · " (call.model) span.muted { " " (figures::call_facts(call)) } }
            @if let Some(asked) = &call.asked { div.muted { (preformatted(asked)) } }
            div.wrong[call.error.is_some()] { (preformatted(&figures::call_outcome(call))) }
        }
    }
}

fn tool_calls(record: &api::Record) -> Markup {
    let calls = record.tool_calls.iter().filter_map(|call| serde_json::from_str::<ToolCall>(&call.text).ok());
    html! {
        @for call in calls {
            h3 { (call.name) span.muted { " round " (call.round) ", " (figures::duration(call.latency_ms)) } }
            (preformatted(call.arguments.raw()))
            div.wrong[call.is_error] { (preformatted(&call.result)) }
        }
    }
}

#[derive(PartialEq)]
enum Direction {
    /// An input's heading also names the node that produced it.
    Input,
    Output,
}

fn artifacts(artifacts: &[api::Artifact], direction: Direction) -> Markup {
    html! {
        @for artifact in artifacts.iter().take(MAX_ARTIFACTS) {
            h3 {
                @if direction == Direction::Input {
                    @if let Some(lineage) = &artifact.lineage { (lineage.produced_by) " · " }
                }
                (artifact.r#type)
                @if artifact.status == "partial" { " " (badge("partial")) }
                a.id href=(content::download_address(artifact)) download { (artifact.id) }
            }
            (content::render(artifact))
        }
        @if artifacts.len() > MAX_ARTIFACTS {
            p.muted {
                "And " (artifacts.len() - MAX_ARTIFACTS) " more, which " code { "binex artifacts list" } " shows."
            }
        }
    }
}

/// Whether the log would say anything that the rest of the card does not.
fn has_log(record: &api::Record) -> bool {
    let was_repeated = record.attempts.len() > 1;
    was_repeated || record.attempts.iter().any(|attempt| !attempt.log.is_empty() || !attempt.tries.is_empty())
}

fn log(record: &api::Record) -> Markup {
    html! {
        @for attempt in last_items(&record.attempts, MAX_ATTEMPTS) {
            h3 {
                "Attempt " (attempt.number)
                @if record.iteration > 1 { ", pass " (attempt.iteration) }
                " " (badge(attempt.status()))
            }
            @let lines = log_lines(attempt);
            @if !lines.is_empty() { (preformatted(&lines.join("\n"))) }
        }
    }
}

/// The agents that a gateway tried, then what the attempt logged, then its error.
fn log_lines(attempt: &api::Attempt) -> Vec<String> {
    let mut lines = Vec::new();
    for tried in &attempt.tries {
        lines.push(format!("{}: {}", tried.agent, tried.error.as_deref().unwrap_or("served it")));
    }
    lines.extend_from_slice(&attempt.log);
    if let Some(error) = &attempt.error {
        lines.push(error.clone());
    }
    lines
}

/// What an artifact was made from, as nested lists. Each level shows fewer parents, and the last shows none.
fn ancestors(request: &PageRequest, tree: &api::LineageTree, levels_left: usize) -> Markup {
    let max_parents = 2 * levels_left;
    html! {
        ul.tree {
            @for parent in tree.parents.iter().take(max_parents) {
                li {
                    a href=(request.link_with(&[("node", &parent.produced_by)])) { (parent.produced_by) }
                    " " span.muted { (parent.r#type) }
                    (ancestors(request, parent, levels_left - 1))
                }
            }
            @if tree.parents.len() > max_parents { li.muted { (tree.parents.len() - max_parents) " more" } }
        }
    }
}
