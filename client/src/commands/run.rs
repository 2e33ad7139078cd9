use std::io::IsTerminal;

use binex_proto::{Caller, Result, StartRunRequest};

use super::{Vars, pair};
use crate::follow::Follower;
use crate::print;
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    file: String,
    #[command(flatten)]
    vars: Vars,
    /// Answer a human node in advance
    #[arg(long = "answer", value_name = "NODE=TEXT", value_parser = pair)]
    answers: Vec<(String, String)>,
    /// Start the run and return at once
    #[arg(short, long)]
    detach: bool,
    /// Show every node's output
    #[arg(short, long)]
    verbose: bool,
    /// Show model text as it arrives (the default at a terminal)
    #[arg(long, overrides_with = "no_stream")]
    stream: bool,
    /// Show model text only when it is complete
    #[arg(long)]
    no_stream: bool,
    /// Ignore each node's `fallbacks`
    #[arg(long)]
    no_fallback: bool,
    /// Send a2a:// nodes through this gateway, not the project's own
    #[arg(long, value_name = "URL")]
    gateway: Option<String>,
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<u8> {
    let mut daemon = session.daemon().await?;
    let follower = Follower::new(session, args.verbose)?;
    let Caller { cwd, env } = session.caller.clone();
    let request = StartRunRequest {
        path: args.file,
        vars: args.vars.into_map(),
        answers: args.answers.into_iter().collect(),
        stream: args.stream || !args.no_stream && !session.json && std::io::stdout().is_terminal(),
        no_fallback: args.no_fallback,
        gateway: args.gateway,
        cwd,
        env,
        ..StartRunRequest::default()
    };
    let started = daemon.start_run(request).await?.into_inner();
    print::diagnostics(&started.warnings);
    let run = started.run.unwrap_or_default();
    if !args.detach {
        return follower.follow(daemon, &run.run_id).await;
    }
    session.show(&run, print::run);
    print::next_steps(&run);
    Ok(0)
}
