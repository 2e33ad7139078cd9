use binex_proto::{NodeRef, Record, Result, name_of};

use super::timeline;
use crate::print::{self, heading, out, safe};
use crate::session::Session;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Short for `timeline RUN`
    #[arg(required = true)]
    run: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Draw when each node ran, with the critical path
    Timeline { run: String },
    /// Show one node: its exact prompt, attempts, output and cost
    Node { run: String, node: String },
    /// Show which node depends on which
    Graph {
        run: String,
        /// As a Mermaid flowchart
        #[arg(long)]
        mermaid: bool,
    },
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<u8> {
    let mut daemon = session.daemon().await?;
    match args.command.unwrap_or(Command::Timeline { run: args.run.unwrap_or_default() }) {
        Command::Timeline { run } => {
            let found = daemon.get_timeline(session.run_ref(&run)).await?.into_inner();
            session.show(&found.entries, |_| timeline::draw(&found));
        }
        Command::Node { run, node } => {
            session.show(
                &daemon
                    .get_record(NodeRef { run: Some(session.run_ref(&run)), node, with_inputs: false })
                    .await?
                    .into_inner(),
                record,
            );
        }
        Command::Graph { run, mermaid } => {
            let graph = daemon.get_graph(session.run_ref(&run)).await?.into_inner();
            session.show(&graph, if mermaid { timeline::mermaid } else { timeline::list_graph });
        }
    }
    Ok(0)
}

fn record(record: &Record) {
    let line = |label: &str, value: Option<&str>| value.into_iter().for_each(|value| out!("{label}: {}", safe(value)));
    line("Node", Some(&record.task_id));
    line("Agent", Some(&record.agent_id));
    line("Status", Some(&name_of(record.status())));
    line("Reason", record.reason.as_deref());
    line("Reused from", record.reused_from.as_deref());
    line("Cached from", record.cached_from.as_deref());
    line("Run", record.child_run_id.as_deref());
    line("Commit", record.workspace_commit.as_deref());
    line("Model", record.actual_model.as_deref());
    line("Served by", record.routed_to.as_deref());
    line("Latency", Some(&print::duration(record.latency_ms)));
    for cost in &record.costs {
        let tokens = cost.prompt_tokens.zip(cost.completion_tokens);
        let tokens = tokens.map_or(String::new(), |(read, written)| format!(" ({read} tokens in, {written} out)"));
        out!("Cost: {}{tokens}", cost.cost.map_or("unknown".into(), print::dollars));
    }
    line("Inputs", Some(record.input_artifact_refs.join(", ")).filter(|ids| !ids.is_empty()).as_deref());
    for answer in &record.answers {
        line("Answered by", Some(&format!("{} ({})", answer.by, answer.client)));
    }
    line("Error", record.error.as_deref());
    for attempt in record
        .attempts
        .iter()
        .filter(|attempt| record.attempts.len() > 1 || attempt.tries.len() > 1 || !attempt.log.is_empty())
    {
        let title = format!("attempt {}: {}", attempt.number, name_of(attempt.status()));
        out!("\n{}", heading(&title));
        attempt
            .tries
            .iter()
            .for_each(|tried| out!("{}: {}", safe(&tried.agent), safe(tried.error.as_deref().unwrap_or("served it"))));
        attempt.log.iter().chain(&attempt.error).for_each(|entry| out!("{}", safe(entry)));
    }
    if let Some(prompt) = &record.prompt {
        out!("\n{}\n{}", heading("prompt"), safe(prompt));
    }
    record
        .tool_calls
        .iter()
        .for_each(|call| out!("\n{}\n{}", heading("tool call"), safe(&print::tool_call(call, usize::MAX))));
    for artifact in &record.outputs {
        let label = if artifact.r#type == print::ITEM { "item" } else { "output" };
        let title = format!("{label} {} ({}, {})", artifact.id, artifact.r#type, artifact.status);
        out!("\n{}\n{}", heading(&title), safe(&artifact.content.clone().unwrap_or_default().readable()));
    }
}
