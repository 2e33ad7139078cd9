//! `binex replay`: runs part of an earlier run again, as a new run.

use binex_proto::{Error, ReplayRequest, Result, StartRunRequest};

use super::run_flags::RunFlags;
use super::vars::parse_pair;
use crate::exit::Exit;
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    run: String,
    /// Run this node and all that depends on it, and reuse the rest
    #[arg(long, value_name = "NODE")]
    from: Option<String>,
    /// Run just one node: the one named here, or by --from
    #[arg(long, value_name = "NODE", num_args = 0..=1, action = clap::ArgAction::Set)]
    only: Option<Vec<String>>,
    /// Run just what was edited, and what depends on it
    #[arg(long)]
    changed: bool,
    /// Give a node another agent
    #[arg(long = "agent", value_name = "NODE=URI", value_parser = parse_pair)]
    agents: Vec<(String, String)>,
    /// Give the replayed node another model
    #[arg(long)]
    model: Option<String>,
    /// Give the replayed node another system prompt
    #[arg(long)]
    prompt: Option<String>,
    /// Use this file in place of the run's own
    #[arg(long, value_name = "FILE")]
    workflow: Option<String>,
    /// Reuse a node's old output even though it has been edited
    #[arg(long)]
    allow_drift: bool,
    #[command(flatten)]
    run_flags: RunFlags,
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<Exit> {
    // A bare `--only` gives an empty list.
    let only_node = args.only.as_ref().and_then(|nodes| nodes.first()).cloned();
    if let (Some(from), Some(only)) = (&args.from, &only_node)
        && from != only
    {
        return Err(
            Error::invalid(format!("--from names `{from}` and --only names `{only}`")).with_hint("name one node")
        );
    }
    let mut daemon = session.daemon().await?;
    let follower = args.run_flags.follower(session)?;
    let request = ReplayRequest {
        run: Some(session.run_ref(&args.run)),
        only: args.only.is_some(),
        from: args.from.or(only_node),
        changed: args.changed,
        allow_drift: args.allow_drift,
        agents: args.agents.into_iter().collect(),
        model: args.model,
        prompt: args.prompt,
        start: Some(StartRunRequest { path: args.workflow.unwrap_or_default(), ..args.run_flags.request(session) }),
    };
    let started = daemon.replay(request).await?.into_inner();
    args.run_flags.follow_or_detach(follower, daemon, started).await
}
