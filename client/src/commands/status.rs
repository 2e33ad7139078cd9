//! `binex status`: shows a run, its nodes and its open questions.

use binex_proto::{NodeSummary, ReportRequest, Result, Run, name_of};

use crate::exit::Exit;
use crate::print::{self, brief, out, safe};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
}

#[derive(serde::Serialize)]
struct StatusJson<'a> {
    #[serde(flatten)]
    run: &'a Run,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    let request = ReportRequest { run: Some(session.run_ref(&args.run)), ..ReportRequest::default() };
    let report = daemon.get_report(request).await?.into_inner();
    let run = report.run.unwrap_or_default();
    let status = StatusJson { run: &run, warnings: &report.warnings };
    session.show(&status, |_| print_status(&run, &report.nodes, &report.warnings));
    Ok(Exit::Success)
}

fn print_status(run: &Run, nodes: &[NodeSummary], warnings: &[String]) {
    print::run(run);
    print::warnings(warnings);
    out!("");
    print::table(&["NODE", "STATUS", "TIME", "COST", "AGENT", ""], nodes.iter().map(row));
    for shown in run.questions.iter().flat_map(|question| &question.context) {
        out!("\n{}\n{}", print::heading(&shown.title), safe(&shown.text));
    }
    print::next_steps(run);
}

fn row(node: &NodeSummary) -> Vec<String> {
    let has_taken_time = node.attempts > 0 && node.status().is_final();
    vec![
        brief(&node.node_id, 200),
        name_of(node.status()),
        if has_taken_time { print::duration(node.latency_ms) } else { String::new() },
        print::node_cost(node).unwrap_or_default(),
        brief(&node.agent_id, 50),
        brief(print::error_or_reason(node).unwrap_or(""), 120),
    ]
}
