//! `binex diff`: compares two runs, node by node.

use binex_proto::{Diff, DiffSpan, DiffStep, FieldChange, Result};
use console::style;

use super::judging::{JudgeFlags, print_verdict};
use crate::exit::Exit;
use crate::print::{self, brief, out, safe};
use crate::session::Session;

const MAX_FIELDS_SHOWN: usize = 50;
const MAX_CALLS_SHOWN: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    run_a: String,
    run_b: String,
    #[command(flatten)]
    judge_flags: JudgeFlags,
}

pub(crate) async fn execute(session: &Session, Args { run_a, run_b, judge_flags }: Args) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    let request = judge_flags.request(session, &mut daemon, &run_a, &run_b).await?;
    let diff = daemon.diff_runs(request).await?.into_inner();
    session.show(&diff, print_diff);
    Ok(Exit::Success)
}

fn print_diff(diff: &Diff) {
    let summary = diff.summary.unwrap_or_default();
    out!("{} ({}) → {} ({})", diff.run_a, diff.status_a, diff.run_b, diff.status_b);
    out!(
        "{} of {} nodes changed; similarity {}",
        summary.changed_nodes,
        summary.total_nodes,
        summary.content_similarity
    );
    let cost = if summary.unpriced_calls == 0 { format!("{:+.6}", summary.cost_delta) } else { "unknown".into() };
    out!("Latency {:+} ms, cost {cost}", summary.latency_delta_ms);
    let has_changed = |step: &&DiffStep| {
        step.status_changed || step.artifacts_changed || step.agent_changed || !step.calls.is_empty()
    };
    for step in diff.steps.iter().filter(has_changed) {
        print_step(step);
        for verdict in diff.semantic.iter().filter(|verdict| verdict.node_id == step.task_id) {
            print_verdict(verdict);
        }
    }
}

fn print_step(step: &DiffStep) {
    let title = format!("{} (similarity {})", step.task_id, step.content_similarity);
    out!("\n{}", style(print::heading(&title)).bold());
    print_if_changed("status", step.status_a.as_deref(), step.status_b.as_deref());
    print_if_changed("agent", step.agent_a.as_deref(), step.agent_b.as_deref());
    print_if_changed("error", step.error_a.as_deref(), step.error_b.as_deref());
    if let Some(fields) = &step.field_changes {
        print_field_changes(&fields.changes);
    }
    if !step.words.is_empty() {
        let spans: Vec<_> = step.words.iter().map(marked_span).collect();
        out!("{}", spans.join(" "));
    }
    for call in step.calls.iter().take(MAX_CALLS_SHOWN) {
        print::call_diff(call);
    }
    if step.calls.len() > MAX_CALLS_SHOWN {
        out!("and {} more calls; --json has them all", step.calls.len() - MAX_CALLS_SHOWN);
    }
}

fn print_if_changed(label: &str, before: Option<&str>, after: Option<&str>) {
    if before != after {
        print_change(label, before.unwrap_or("none"), after.unwrap_or("none"));
    }
}

fn print_field_changes(changes: &[FieldChange]) {
    for change in changes.iter().take(MAX_FIELDS_SHOWN) {
        let before = change.before.as_ref().map_or("(absent)", |json| &json.text);
        let after = change.after.as_ref().map_or("(absent)", |json| &json.text);
        print_change(&change.path, before, after);
    }
    if changes.len() > MAX_FIELDS_SHOWN {
        out!("and {} more fields; --json has them all", changes.len() - MAX_FIELDS_SHOWN);
    }
}

fn print_change(label: &str, before: &str, after: &str) {
    out!("{}: {} → {}", safe(label), style(brief(before, 200)).red(), style(brief(after, 200)).green());
}

/// Removed and added words get brackets as well as colours, for output that has no colour.
fn marked_span(span: &DiffSpan) -> String {
    let text = safe(&span.text);
    match span.change.as_str() {
        "removed" => style(format!("[-{text}-]")).red().to_string(),
        "added" => style(format!("{{+{text}+}}")).green().to_string(),
        _ => text.into_owned(),
    }
}
