use binex_proto::{DebugNode, DebugRequest, Result, name_of};

use crate::print::{self, out, safe};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
    /// Only this node
    #[arg(long)]
    node: Option<String>,
    /// Only nodes that failed or timed out
    #[arg(long)]
    errors: bool,
}

pub(crate) async fn execute(session: &Session, Args { run, node, errors }: Args) -> Result<u8> {
    let request = DebugRequest { run: Some(session.run_ref(&run)), node, errors };
    session.show(&session.daemon().await?.debug(request).await?.into_inner(), |report| {
        report.run.iter().for_each(print::run);
        out!("Duration: {}", print::duration(report.duration_ms));
        report.nodes.iter().for_each(show);
    });
    Ok(0)
}

fn show(node: &DebugNode) {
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
        field("inputs", &node.input_artifacts.join(", "));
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
    node.output_artifacts.iter().for_each(|it| field("output", &format!("{} ({})\n{}", it.id, it.r#type, it.content)));
    node.error.iter().for_each(|error| field("error", error));
}
