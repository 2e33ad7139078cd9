//! All that is known of the chosen node, and the form that replays it.

use binex_proto::{self as api, NodeStatus, Result, figures};
use maud::{Markup, html};

use super::frame::{action, badge, facts, run_link, with_code};
use super::{Visit, content, run_ref};
use crate::model::{Message, ToolCall};
use crate::secrets::markers_in;
use crate::service::NodeDetails;

const SHOWN: usize = 20;
const LINEAGE_DEPTH: usize = 4;

pub(super) async fn card(visit: &Visit, run: &api::Run, details: NodeDetails) -> Result<Markup> {
    let NodeDetails { record, lineage } = details;
    let messages: Vec<Message> =
        record.messages.as_ref().and_then(|json| serde_json::from_str(&json.text).ok()).unwrap_or_default();
    let calls = record.tool_calls.iter().filter_map(|call| serde_json::from_str::<ToolCall>(&call.text).ok());
    let tokens = |count: fn(&api::Cost) -> Option<u64>| record.costs.iter().filter_map(count).sum::<u64>();
    let (read, written) = (tokens(|cost| cost.prompt_tokens), tokens(|cost| cost.completion_tokens));
    let unpriced = record.costs.iter().filter(|cost| cost.cost.is_none()).count() as u32;
    let other_run = |id: &Option<String>| html! { @if let Some(id) = id { (run_link(visit, id)) } };
    let has_log = record.attempts.len() > 1
        || record.attempts.iter().any(|attempt| !attempt.log.is_empty() || !attempt.tries.is_empty());
    let replay = if run.status().is_final() { Some(replay_form(visit, &record, &messages).await?) } else { None };
    Ok(html! {
        section.card.node id=(record.id) aria-label="The chosen node" {
            header { h2 { (record.task_id) } (badge(record.status())) }
            (facts(&[
                ("Agent", html! { (record.agent_id) }),
                ("Answered by", html! { (record.actual_model.as_ref().filter(|_| record.actual_model != record.requested_model).or(record.routed_to.as_ref()).or(record.answers.last().map(|it| &it.by)).map_or("", String::as_str)) }),
                ("Took", html! { @if record.status().is_final() && !record.attempts.is_empty() { (figures::duration(record.latency_ms)) } }),
                ("Cost", html! { @if !record.costs.is_empty() { (figures::cost(record.cost.unwrap_or(0.0), unpriced)) } }),
                ("Tokens", html! { @if read > 0 { (read) " in, " (written) " out" } }),
                ("Pass", html! { @if record.iteration > 1 { (record.iteration) } }),
                ("Reused from", other_run(&record.reused_from)),
                ("Cached from", other_run(&record.cached_from)),
                ("Its run", other_run(&record.child_run_id)),
                ("Reason", with_code(record.reason.as_deref().unwrap_or(""))),
            ]))
            @if let Some(error) = &record.error { (part("Error", true, html! { div.wrong { (content::plain(error)) } })) }
            @if record.status() == NodeStatus::Running {
                (part("Output so far", true, html! { pre #stream data-node=(record.task_id) data-kept {} }))
            }
            @if !record.outputs.is_empty() { (part("Output", true, artifacts(&record.outputs, false))) }
            @if let Some(prompt) = &record.prompt {
                (part("Prompt", true, html! {
                    @for message in &messages { h3 { (message.role) } (content::plain(&message.content)) }
                    @if messages.is_empty() { (content::plain(prompt)) }
                }))
            }
            @if !record.tool_calls.is_empty() {
                (part("Tool calls", true, html! { @for call in calls {
                    h3 { (call.name) span.muted { " round " (call.round) ", " (figures::duration(call.latency_ms)) } }
                    (content::plain(&call.arguments.to_string()))
                    div.wrong[call.is_error] { (content::plain(&call.result)) }
                } }))
            }
            @if !record.inputs.is_empty() { (part("Inputs", record.prompt.is_none(), artifacts(&record.inputs, true))) }
            @if has_log { (part("Log", record.error.is_some(), log(&record))) }
            @if let Some(tree) = &lineage { (part("Lineage", false, ancestors(visit, tree, LINEAGE_DEPTH))) }
            @if let Some(form) = replay { (part("Replay", false, form)) }
        }
    })
}

fn part(title: &str, is_open: bool, body: Markup) -> Markup {
    html! { details id=(title.replace(' ', "-")) open[is_open] { summary { (title) } (body) } }
}

fn artifacts(all: &[api::Artifact], names_producer: bool) -> Markup {
    html! {
        @for artifact in all.iter().take(SHOWN) {
            h3 {
                @if let Some(lineage) = artifact.lineage.as_ref().filter(|_| names_producer) { (lineage.produced_by) " · " }
                (artifact.r#type) @if artifact.status == "partial" { " " (badge("partial")) }
                a.id href={ "content?id=" (artifact.id) } download { (artifact.id) }
            }
            (content::of(artifact))
        }
        @if all.len() > SHOWN { p.muted { "And " (all.len() - SHOWN) " more, which " code { "binex artifacts list" } " shows." } }
    }
}

fn log(record: &api::Record) -> Markup {
    html! { @for attempt in &record.attempts[record.attempts.len().saturating_sub(SHOWN)..] {
        h3 { "Attempt " (attempt.number) @if record.iteration > 1 { ", pass " (attempt.iteration) } " " (badge(attempt.status())) }
        @let tries = attempt.tries.iter().map(|tried| format!("{}: {}", tried.agent, tried.error.as_deref().unwrap_or("served it")));
        @let lines = Vec::from_iter(tries.chain(attempt.log.iter().chain(&attempt.error).cloned()));
        @if !lines.is_empty() { (content::plain(&lines.join("\n"))) }
    } }
}

fn ancestors(visit: &Visit, tree: &api::LineageTree, depth: usize) -> Markup {
    html! { ul.tree {
        @for parent in tree.parents.iter().take(2 * depth) {
            li { a href=(visit.with(&[("node", &parent.produced_by)])) { (parent.produced_by) } " " span.muted { (parent.r#type) } (ancestors(visit, parent, depth - 1)) }
        }
        @if tree.parents.len() > 2 * depth { li.muted { (tree.parents.len() - 2 * depth) " more" } }
    } }
}

async fn replay_form(visit: &Visit, record: &api::Record, messages: &[Message]) -> Result<Markup> {
    // Only a model's node takes a model and a prompt, and a worker shares those with the others.
    let model = record.agent_id.strip_prefix("llm://").filter(|_| !record.task_id.contains("::"));
    let mut prompt = None;
    if model.is_some() {
        let written = visit.service.runs.written_prompt(run_ref(&record.run_id), record.task_id.clone()).await?;
        prompt = written.or_else(|| sent_prompt(messages)).map(|prompt| with_references(&prompt));
    }
    let controls = html! {
        @if let Some(model) = model { label #model { "Model" input name="model" value=(model) required; } }
        @if let Some(prompt) = prompt { label #prompt { "System prompt" textarea name="prompt" rows="6" { "\n" (prompt) } } }
        label.choice { input type="checkbox" name="onward"; "Also run the nodes after it" }
        div.buttons {
            button.primary { "Replay and compare" }
            @if model.is_some() { span.muted { "Uses what is shown here, even if the file has changed." } }
        }
    };
    Ok(action(visit, "replay", &[("run", &record.run_id), ("node", &record.task_id)], controls))
}

/// The system prompt that the model got, written so that it would get the same again.
fn sent_prompt(messages: &[Message]) -> Option<String> {
    let system = &messages.iter().find(|message| message.role == "system")?.content;
    let prompt = system.split_once(Message::SCHEMA_LEAD).map_or(system.as_str(), |(prompt, _)| prompt.trim_end());
    Some(prompt.replace("${", "$${"))
}

/// A hidden text as a workflow would write it, with a reference for each secret that is a variable.
fn with_references(text: &str) -> String {
    let mut written = text.to_owned();
    for (range, name) in markers_in(text).into_iter().rev() {
        let is_name =
            |name: &str| name.chars().all(|character| character.is_alphanumeric() || "_-".contains(character));
        match name.strip_prefix("user.") {
            Some(var) if is_name(var) => written.replace_range(range, &format!("${{{name}}}")),
            None if is_name(name) && name.contains(char::is_uppercase) => {
                written.replace_range(range, &format!("${{env.{name}}}"));
            }
            _ => {}
        }
    }
    written
}
