//! `binex runs`: lists recent runs.

use binex_proto::{ListRunsRequest, Result, Run, name_of};

use crate::exit::Exit;
use crate::print::{self, brief, out};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Cover every project, not only the one around the current folder
    #[arg(short, long)]
    all: bool,
    /// Show at most this many
    #[arg(short = 'n', long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Only runs with this status
    #[arg(long)]
    status: Option<String>,
    /// Only runs of the workflow with this name
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Also list the runs of workflow:// nodes
    #[arg(long)]
    children: bool,
}

pub(crate) async fn execute(session: &Session, Args { all, limit, status, workflow, children }: Args) -> Result<Exit> {
    let request = ListRunsRequest {
        cwd: session.caller.cwd.clone(),
        all,
        limit,
        status,
        workflow,
        with_children: children,
        ..Default::default()
    };
    let runs = session.daemon().await?.list_runs(request).await?.into_inner().runs;
    session.show(&runs, |runs| {
        if !runs.is_empty() {
            print::table(&["RUN", "WORKFLOW", "STATUS", "NODES", "COST", "STARTED"], runs.iter().map(row));
        } else if all {
            out!("No runs.");
        } else {
            out!("No runs. `binex runs --all` covers every project.");
        }
    });
    Ok(Exit::Success)
}

fn row(run: &Run) -> Vec<String> {
    vec![
        run.run_id.clone(),
        brief(&run.workflow_name, 40),
        name_of(run.status()),
        format!("{}/{}", run.completed_nodes, run.total_nodes),
        print::cost(run.total_cost, run.unpriced_calls),
        print::local_time(run.started_at.unwrap_or_default()),
    ]
}
