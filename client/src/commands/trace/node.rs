//! `binex trace node`: one node's facts, attempts, exact prompt, tool calls and outputs.

use binex_proto::{Attempt, Cost, Record, name_of};

use crate::print::{self, heading, out, safe};

pub(super) fn print_record(record: &Record) {
    print_facts(record);
    for attempt in &record.attempts {
        // A node's only attempt adds nothing to the facts, unless it has a log or tried several agents.
        if record.attempts.len() > 1 || attempt.tries.len() > 1 || !attempt.log.is_empty() {
            print_attempt(attempt);
        }
    }
    if let Some(prompt) = &record.prompt {
        print_section("prompt", prompt);
    }
    if let Some(thinking) = &record.thinking {
        print_section("thinking", thinking);
    }
    for call in &record.tool_calls {
        print_section("tool call", &print::tool_call(call, usize::MAX));
    }
    for artifact in &record.outputs {
        let label = print::artifact_label(&artifact.r#type);
        let title = format!("{label} {} ({}, {})", artifact.id, artifact.r#type, artifact.status);
        let content = artifact.content.as_ref().map(|content| content.readable()).unwrap_or_default();
        print_section(&title, &content);
    }
}

fn print_facts(record: &Record) {
    print_fact("Node", &record.task_id);
    print_fact("Agent", &record.agent_id);
    print_fact("Status", &name_of(record.status()));
    let optional_facts = [
        ("Reason", &record.reason),
        ("Reused from", &record.reused_from),
        ("Cached from", &record.cached_from),
        ("Run", &record.child_run_id),
        ("Commit", &record.workspace_commit),
        ("Model", &record.actual_model),
        ("Served by", &record.routed_to),
    ];
    for (label, value) in optional_facts {
        if let Some(value) = value {
            print_fact(label, value);
        }
    }
    print_fact("Latency", &print::duration(record.latency_ms));
    for call in &record.costs {
        print_fact("Cost", &cost_and_tokens(call));
    }
    if !record.input_artifact_refs.is_empty() {
        print_fact("Inputs", &record.input_artifact_refs.join(", "));
    }
    for answer in &record.answers {
        print_fact("Answered by", &format!("{} ({})", answer.by, answer.client));
    }
    if let Some(error) = &record.error {
        print_fact("Error", error);
    }
}

fn cost_and_tokens(call: &Cost) -> String {
    let mut text = print::call_cost(call);
    if let Some(tokens_in) = call.prompt_tokens
        && let Some(tokens_out) = call.completion_tokens
    {
        text += &format!(" ({tokens_in} tokens in, {tokens_out} out)");
    }
    text
}

fn print_attempt(attempt: &Attempt) {
    let title = format!("attempt {}: {}", attempt.number, name_of(attempt.status()));
    out!("\n{}", heading(&title));
    for tried in &attempt.tries {
        out!("{}: {}", safe(&tried.agent), safe(print::try_outcome(tried)));
    }
    for line in &attempt.log {
        out!("{}", safe(line));
    }
    if let Some(error) = &attempt.error {
        out!("{}", safe(error));
    }
}

fn print_fact(label: &str, value: &str) {
    out!("{label}: {}", safe(value));
}

fn print_section(title: &str, text: &str) {
    out!("\n{}\n{}", heading(title), safe(text));
}
