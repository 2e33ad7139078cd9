//! `binex hello`: runs the built-in demonstration.

use binex_proto::{ReportRequest, Result, Run, RunReport, StartRunRequest, name_of};

use crate::exit::Exit;
use crate::print::{out, safe};
use crate::session::Session;

pub(crate) async fn execute(session: &Session) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    let request = StartRunRequest { hello: true, wait: true, ..session.start_request() };
    let run = daemon.start_run(request).await?.into_inner().run.unwrap_or_default();
    let request = ReportRequest {
        run: Some(session.run_ref(&run.run_id)),
        with_output: true,
        with_artifacts: true,
        with_final_artifacts: false,
        with_result: false,
    };
    let report = daemon.get_report(request).await?.into_inner();
    session.show(&report, |report| print_report(&run, report));
    Ok(Exit::for_run(&run))
}

fn print_report(run: &Run, report: &RunReport) {
    for artifact in &report.artifacts {
        let content = artifact.content.as_ref().map(|content| content.readable()).unwrap_or_default();
        out!("{}: {}", artifact.node, safe(&content));
    }
    out!("\nRun {} ({}/{} nodes)", name_of(run.status()), run.completed_nodes, run.total_nodes);
    out!("Run ID: {}", run.run_id);
    out!("\nNext: `binex trace node latest responder`, or `binex run FILE` for a workflow of your own.");
}
