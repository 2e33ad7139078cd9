//! `binex debug`: shows every node of a run, with its inputs, prompt, attempts, output and error.

use std::collections::BTreeMap;

use binex_proto::{Attempt, DebugNode, DebugReport, DebugRequest, FanOut, Result, name_of};
use console::style;

use crate::exit::Exit;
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
    /// Show all of this one of its calls to models, from 1
    #[arg(long, value_name = "K", conflicts_with = "errors")]
    call: Option<u32>,
    /// Only nodes that failed or timed out
    #[arg(long)]
    errors: bool,
    /// Show every worker of a large fan-out
    #[arg(long)]
    all: bool,
}

/// How much is shown of a large fan-out's workers, and of a long list of artifacts.
#[derive(Clone, Copy)]
enum Extent {
    Whole,
    Samples,
}

impl Extent {
    /// The start of a list of artifacts that is to be shown.
    fn shown<T>(self, artifacts: &[T]) -> &[T] {
        match self {
            Self::Samples if artifacts.len() > WORKERS_SHOWN => &artifacts[..SAMPLES],
            Self::Samples | Self::Whole => artifacts,
        }
    }
}

pub(crate) async fn execute(session: &Session, Args { run, node, call, errors, all }: Args) -> Result<Exit> {
    let extent = if all || node.is_some() { Extent::Whole } else { Extent::Samples };
    let request = DebugRequest { run: Some(session.run_ref(&run)), node, errors, call };
    let report = session.daemon().await?.debug(request).await?.into_inner();
    session.show(&report, |report| match (call, &report.nodes[..]) {
        (Some(_), [DebugNode { node_id, calls, .. }]) if !calls.is_empty() => print::whole_call(node_id, &calls[0]),
        _ => print_report(report, extent),
    });
    Ok(Exit::Success)
}

fn print_report(report: &DebugReport, extent: Extent) {
    if let Some(run) = &report.run {
        print::run(run);
    }
    out!("Duration: {}", print::duration(report.duration_ms));
    match extent {
        Extent::Whole => {
            for node in &report.nodes {
                print_node(node, Extent::Whole);
            }
        }
        Extent::Samples => print_nodes_with_samples(&report.nodes),
    }
}

/// The samples of a large fan-out are printed together, in the place of its first worker.
fn print_nodes_with_samples(nodes: &[DebugNode]) {
    let mut unprinted_workers = BTreeMap::<&str, Vec<&DebugNode>>::new();
    for node in nodes {
        if let Some(fan_out) = large_fan_out(node) {
            unprinted_workers.entry(&fan_out.node).or_default().push(node);
        }
    }
    for node in nodes {
        let Some(fan_out) = large_fan_out(node) else {
            print_node(node, Extent::Samples);
            continue;
        };
        if let Some(workers) = unprinted_workers.remove(fan_out.node.as_str()) {
            print_sample_workers(&fan_out.node, workers);
        }
    }
}

/// The fan-out of which a node is a worker, if that is a large one.
fn large_fan_out(node: &DebugNode) -> Option<&FanOut> {
    node.fan_out.as_ref().filter(|fan_out| print::is_large(fan_out))
}

/// Prints the first workers without an error and the first with one, and counts the rest by status.
fn print_sample_workers(foreach_node: &str, workers: Vec<&DebugNode>) {
    let (failed, others): (Vec<_>, Vec<_>) = workers.into_iter().partition(|worker| worker.error.is_some());
    let mut hidden_by_status = BTreeMap::<String, usize>::new();
    for (workers, limit) in [(others, SAMPLES), (failed, FAILURES_SHOWN as usize)] {
        for worker in workers.iter().take(limit) {
            print_node(worker, Extent::Samples);
        }
        for worker in workers.iter().skip(limit) {
            *hidden_by_status.entry(name_of(worker.status())).or_default() += 1;
        }
    }
    if !hidden_by_status.is_empty() {
        let counts: Vec<_> = hidden_by_status.iter().map(|(status, count)| format!("{count} {status}")).collect();
        out!("\n… more workers of {}: {}. --all shows them.", safe(foreach_node), counts.join(", "));
    }
}

fn print_node(node: &DebugNode, extent: Extent) {
    print_title(node);
    if !node.blocked_by.is_empty() {
        print_field("needs", &node.blocked_by.join(", "));
    } else if let Some(reason) = &node.reason {
        print_field("reason", reason);
    }
    print_inputs(node, extent);
    if let Some(prompt) = &node.prompt {
        print_field("prompt", prompt);
    }
    if let Some(run) = &node.cached_from {
        print_field("cached", &format!("from {run}"));
    }
    if let Some(run) = &node.child_run_id {
        print_field("run", run);
    }
    if let Some(thinking) = &node.thinking {
        print_field("thought", thinking);
    }
    for call in &node.tool_calls {
        print_field("tool", &print::tool_call(call, 500));
    }
    print_calls(node, extent);
    print_attempts(&node.attempts);
    print_outputs(node, extent);
    if let Some(error) = &node.error {
        print_field("error", error);
    }
}

fn print_title(node: &DebugNode) {
    let mut facts = vec![name_of(node.status())];
    if let Some(run) = &node.reused_from {
        facts.push(format!("reused from {run}"));
    } else if !node.attempts.is_empty() {
        facts.push(print::duration(node.latency_ms));
    }
    let known_cost = node.cost.unwrap_or(0.0);
    if known_cost > 0.0 || node.unpriced_calls > 0 {
        facts.push(print::cost(known_cost, node.unpriced_calls));
    }
    let mark = print::node_style(node.status()).apply_to(print::node_mark(node.status()));
    out!("\n{mark} {}  {}  {}", style(safe(&node.node_id)).bold(), safe(&node.agent_id), facts.join(", "));
}

fn print_inputs(node: &DebugNode, extent: Extent) {
    if node.input_artifacts.is_empty() {
        return;
    }
    let shown = extent.shown(&node.input_artifacts);
    let mut text = shown.join(", ");
    let hidden = node.input_artifacts.len() - shown.len();
    if hidden > 0 {
        text += &format!(" and {hidden} more");
    }
    print_field("inputs", &text);
}

fn print_calls(node: &DebugNode, extent: Extent) {
    // The one call of a model's node is its prompt and its output.
    if matches!(extent, Extent::Samples) && node.model.is_some() && node.calls.len() == 1 {
        return;
    }
    for call in &node.calls {
        print_field(&format!("call {}", call.number), &print::call_in_brief(call));
    }
}

fn print_attempts(attempts: &[Attempt]) {
    let is_in_loop = attempts.iter().any(|attempt| attempt.iteration > 1);
    for attempt in attempts {
        if attempts.len() > 1 {
            let label =
                if is_in_loop { format!("pass {}", attempt.iteration) } else { format!("attempt {}", attempt.number) };
            print_field(&label, &format!("{} {}", name_of(attempt.status()), attempt.error.as_deref().unwrap_or("")));
        }
        for tried in &attempt.tries {
            print_field("tried", &format!("{}: {}", tried.agent, print::try_outcome(tried)));
        }
        for line in &attempt.log {
            print_field("log", line);
        }
    }
}

fn print_outputs(node: &DebugNode, extent: Extent) {
    let shown = extent.shown(&node.output_artifacts);
    for artifact in shown {
        let label = print::artifact_label(&artifact.r#type);
        print_field(label, &format!("{} ({})\n{}", artifact.id, artifact.r#type, artifact.content));
    }
    let hidden = node.output_artifacts.len() - shown.len();
    if hidden > 0 {
        print_field("", &format!("and {hidden} more"));
    }
}

/// Prints a label, and in a column beside it a text of any number of lines.
fn print_field(label: &str, text: &str) {
    out!("  {:<10}{}", style(label).dim(), safe(text.trim_end()).replace('\n', "\n            "));
}
