//! `binex runs`: lists recent runs, or finds those that hold a text.

use std::collections::HashMap;

use binex_proto::{Found, ListRunsRequest, Result, Run, name_of};
use console::style;

use crate::exit::Exit;
use crate::print::{self, brief, out, safe};
use crate::session::Session;

const NAME_WIDTH: usize = 40;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Cover every project, not only the one around the current folder
    #[arg(short, long)]
    all: bool,
    /// Show at most this many
    #[arg(short = 'n', long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Only runs with this text in a prompt, output, tool call, error or variable, in any case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Only runs that started within this span, such as 7d, or since this date
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Only runs that started before this, which is written like --since
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
    /// Only runs with this status
    #[arg(long)]
    status: Option<String>,
    /// Only runs of the workflow with this name
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Only runs from this source: manual, schedule, eval, record, otel or python-binex
    #[arg(long)]
    source: Option<String>,
    /// Also list the runs of workflow:// nodes, each under its parent
    #[arg(long)]
    children: bool,
}

pub(crate) async fn execute(session: &Session, arguments: Args) -> Result<Exit> {
    let Args { all, limit, grep, since, until, status, workflow, source, children } = arguments;
    let is_filtered = [&grep, &since, &until, &status, &workflow, &source].iter().any(|filter| filter.is_some());
    let request = ListRunsRequest {
        cwd: session.caller.cwd.clone(),
        all,
        limit,
        grep,
        since,
        until,
        status,
        workflow,
        source,
        with_children: children,
        ..Default::default()
    };
    let runs = session.daemon().await?.list_runs(request).await?.into_inner().runs;
    session.show(&runs, |runs| {
        let none = if is_filtered { "No runs fit." } else { "No runs." };
        if !runs.is_empty() {
            print_runs(runs);
        } else if all {
            out!("{none}");
        } else {
            out!("{none} `binex runs --all` covers every project.");
        }
    });
    Ok(Exit::Success)
}

fn print_runs(runs: &[Run]) {
    let depths = depths_of(runs);
    let rows = runs.iter().map(|run| row(run, depths[run.run_id.as_str()]));
    let table = print::table_text(&["RUN", "WORKFLOW", "STATUS", "NODES", "COST", "STARTED"], rows);
    let mut lines = table.lines();
    out!("{}", lines.next().unwrap_or_default());
    for (line, run) in lines.zip(runs) {
        out!("{line}");
        if let Some(found) = &run.found {
            out!("{}{}", "  ".repeat(depths[run.run_id.as_str()] + 2), found_line(found));
        }
    }
}

/// For each run, how many of the runs above it are listed. A parent comes before its nested runs.
fn depths_of(runs: &[Run]) -> HashMap<&str, usize> {
    let mut depths = HashMap::new();
    for run in runs {
        let parent_depth = run.parent_run_id.as_deref().and_then(|parent| depths.get(parent));
        depths.insert(run.run_id.as_str(), parent_depth.map_or(0, |depth| depth + 1));
    }
    depths
}

fn row(run: &Run, depth: usize) -> Vec<String> {
    let branch = if depth == 0 { String::new() } else { format!("{}└ ", "  ".repeat(depth - 1)) };
    vec![
        format!("{branch}{}", run.run_id),
        brief(&run.workflow_name, NAME_WIDTH),
        name_of(run.status()),
        format!("{}/{}", run.completed_nodes, run.total_nodes),
        print::cost(run.total_cost, run.unpriced_calls),
        print::local_time(run.started_at.unwrap_or_default()),
    ]
}

fn found_line(found: &Found) -> String {
    let place = style(format!("{}:", brief(&found.place(), NAME_WIDTH * 2))).dim();
    format!("{place} {}{}{}", safe(&found.before), style(safe(&found.text)).bold().red(), safe(&found.after))
}
