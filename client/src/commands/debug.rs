use std::collections::BTreeMap;

use binex_proto::{DebugNode, DebugRequest, Result, name_of};

use crate::print::{self, FAILURES_SHOWN, WORKERS_SHOWN, out, safe};
use crate::session::Session;

/// How many workers, items and results stand for those of a large fan-out.
const SAMPLES: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
    /// Only this node
    #[arg(long)]
    node: Option<String>,
    /// Only nodes that failed or timed out
    #[arg(long)]
    errors: bool,
    /// Show every worker of a large fan-out
    #[arg(long)]
    all: bool,
}

pub(crate) async fn execute(session: &Session, Args { run, node, errors, all }: Args) -> Result<u8> {
    let folds = !all && node.is_none();
    let request = DebugRequest { run: Some(session.run_ref(&run)), node, errors };
    session.show(&session.daemon().await?.debug(request).await?.into_inner(), |report| {
        report.run.iter().for_each(print::run);
        out!("Duration: {}", print::duration(report.duration_ms));
        if folds {
            show_folded(&report.nodes);
        } else {
            report.nodes.iter().for_each(|node| show(node, usize::MAX));
        }
    });
    Ok(0)
}

/// Of a large fan-out, only the first workers and the first that failed.
fn show_folded(nodes: &[DebugNode]) {
    let mut fan_outs = BTreeMap::<&str, Vec<&DebugNode>>::new();
    for node in nodes {
        if let Some(fan_out) = node.fan_out.as_ref().filter(|fan_out| print::is_large(fan_out)) {
            fan_outs.entry(&fan_out.node).or_default().push(node);
        }
    }
    for node in nodes {
        match node.fan_out.as_ref().filter(|fan_out| print::is_large(fan_out)) {
            None => show(node, WORKERS_SHOWN),
            Some(fan_out) => {
                if let Some(workers) = fan_outs.remove(fan_out.node.as_str()) {
                    show_workers(&fan_out.node, workers);
                }
            }
        }
    }
}

fn show_workers(fan_out: &str, workers: Vec<&DebugNode>) {
    let (failed, others): (Vec<_>, Vec<_>) = workers.into_iter().partition(|worker| worker.error.is_some());
    let mut hidden = BTreeMap::<_, usize>::new();
    for (workers, limit) in [(others, SAMPLES), (failed, FAILURES_SHOWN as usize)] {
        for (place, worker) in workers.into_iter().enumerate() {
            if place < limit {
                show(worker, WORKERS_SHOWN);
            } else {
                *hidden.entry(name_of(worker.status())).or_default() += 1;
            }
        }
    }
    if !hidden.is_empty() {
        let counts: Vec<_> = hidden.iter().map(|(status, count)| format!("{count} {status}")).collect();
        out!("\n… more workers of {}: {}. --all shows them.", safe(fan_out), counts.join(", "));
    }
}

/// A list of artifacts that is longer than `longest_list` is cut to its first few.
fn show(node: &DebugNode, longest_list: usize) {
    let shown_of = |count: usize| if count > longest_list { SAMPLES } else { count };
    let (mark, colour) = print::node_mark(node.status());
    let mut facts = vec![name_of(node.status())];
    match &node.reused_from {
        Some(run) => facts.push(format!("reused from {run}")),
        None => facts.extend((!node.attempts.is_empty()).then(|| print::duration(node.latency_ms))),
    }
    facts.extend(
        (node.cost > Some(0.0) || node.unpriced_calls > 0)
            .then(|| print::cost(node.cost.unwrap_or(0.0), node.unpriced_calls)),
    );
    out!(
        "\n{} {}  {}  {}",
        colour.apply_to(mark),
        console::style(safe(&node.node_id)).bold(),
        safe(&node.agent_id),
        facts.join(", ")
    );
    let field = |label: &str, text: &str| {
        out!("  {:<10}{}", console::style(label).dim(), safe(text.trim_end()).replace('\n', "\n            "))
    };
    match (&node.blocked_by[..], &node.reason) {
        ([], reason) => reason.iter().for_each(|reason| field("reason", reason)),
        (blockers, _) => field("needs", &blockers.join(", ")),
    }
    if !node.input_artifacts.is_empty() {
        let (shown, hidden) = node.input_artifacts.split_at(shown_of(node.input_artifacts.len()));
        let more = if hidden.is_empty() { String::new() } else { format!(" and {} more", hidden.len()) };
        field("inputs", &(shown.join(", ") + &more));
    }
    node.prompt.iter().for_each(|prompt| field("prompt", prompt));
    node.cached_from.iter().for_each(|run| field("cached", &format!("from {run}")));
    node.child_run_id.iter().for_each(|run| field("run", run));
    node.tool_calls.iter().for_each(|call| field("tool", &print::tool_call(call, 500)));
    for attempt in &node.attempts {
        if node.attempts.len() > 1 {
            field(
                &if node.attempts.iter().any(|it| it.iteration > 1) {
                    format!("pass {}", attempt.iteration)
                } else {
                    format!("attempt {}", attempt.number)
                },
                &format!("{} {}", name_of(attempt.status()), attempt.error.as_deref().unwrap_or("")),
            );
        }
        attempt.tries.iter().for_each(|tried| {
            field("tried", &format!("{}: {}", tried.agent, tried.error.as_deref().unwrap_or("served it")))
        });
        attempt.log.iter().for_each(|line| field("log", line));
    }
    let (shown, hidden) = node.output_artifacts.split_at(shown_of(node.output_artifacts.len()));
    for artifact in shown {
        let label = if artifact.r#type == print::ITEM { "item" } else { "output" };
        field(label, &format!("{} ({})\n{}", artifact.id, artifact.r#type, artifact.content));
    }
    if !hidden.is_empty() {
        field("", &format!("and {} more", hidden.len()));
    }
    node.error.iter().for_each(|error| field("error", error));
}
