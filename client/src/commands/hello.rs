use binex_proto::{Caller, ReportRequest, Result, StartRunRequest, name_of};

use crate::print::{self, out, safe};
use crate::session::Session;

pub(crate) async fn execute(session: &Session) -> Result<u8> {
    let mut daemon = session.daemon().await?;
    let Caller { cwd, env } = session.caller.clone();
    let request = StartRunRequest { hello: true, wait: true, cwd, env, ..StartRunRequest::default() };
    let run = daemon.start_run(request).await?.into_inner().run.unwrap_or_default();
    let request = ReportRequest {
        run: Some(session.run_ref(&run.run_id)),
        with_output: true,
        with_artifacts: true,
        with_final_artifacts: false,
    };
    session.show(&daemon.get_report(request).await?.into_inner(), |report| {
        for artifact in &report.artifacts {
            out!("{}: {}", artifact.node, safe(&artifact.content.clone().unwrap_or_default().readable()));
        }
        out!("\nRun {} ({}/{} nodes)", name_of(run.status()), run.completed_nodes, run.total_nodes);
        out!("Run ID: {}", run.run_id);
        out!("\nNext: `binex trace node latest responder`, or `binex run FILE` for a workflow of your own.");
    });
    Ok(print::exit_code(&run))
}
