//! `binex trace`: draws a run's timeline or its graph, or shows all that is known of one node.
//!
//! This file fetches the data, and each of the three views has a file that prints it.

mod graph;
mod node;
mod timeline;

use binex_proto::{NodeRef, Result};

use crate::exit::Exit;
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

pub(crate) async fn execute(session: &Session, args: Args) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    let command = args.command.unwrap_or(Command::Timeline { run: args.run.unwrap_or_default() });
    match command {
        Command::Timeline { run } => {
            let timeline = daemon.get_timeline(session.run_ref(&run)).await?.into_inner();
            session.show(&timeline.entries, |_| timeline::print_timeline(&timeline));
        }
        Command::Node { run, node } => {
            let request = NodeRef { run: Some(session.run_ref(&run)), node, with_inputs: false, call: None };
            let record = daemon.get_record(request).await?.into_inner();
            session.show(&record, node::print_record);
        }
        Command::Graph { run, mermaid } => {
            let graph = daemon.get_graph(session.run_ref(&run)).await?.into_inner();
            session.show(&graph, if mermaid { graph::print_mermaid } else { graph::print_list });
        }
    }
    Ok(Exit::Success)
}
