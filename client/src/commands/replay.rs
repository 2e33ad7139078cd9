//! `binex replay`: runs part of an earlier run again, as a new run.

use std::path::PathBuf;

use binex_proto::{Error, ReplayRequest, ResendRequest, Result, StartRunRequest};

use super::run_flags::RunFlags;
use super::vars::{parse_pair, text_or_file};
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
    /// Go on from an output of your own: text, @FILE, or @- for stdin
    #[arg(long = "set", value_name = "NODE=TEXT", value_parser = parse_pair, conflicts_with = "call")]
    outputs: Vec<(String, String)>,
    /// Give a node another agent
    #[arg(long = "agent", value_name = "NODE=URI", value_parser = parse_pair)]
    agents: Vec<(String, String)>,
    /// Play back the node's calls to models before this one, from 1, and go live from there
    #[arg(long, value_name = "K", value_parser = parse_call, conflicts_with = "changed")]
    call: Option<CallName>,
    /// Give that call, or else all of the replayed node's, another model
    #[arg(long)]
    model: Option<String>,
    /// Give that call, or else all of the replayed node's, another system prompt
    #[arg(long)]
    prompt: Option<String>,
    /// Answer that call with this text
    #[arg(long, value_name = "TEXT", alias = "mock-response", requires = "call", allow_hyphen_values = true)]
    reply: Option<String>,
    /// Send only that call again, with this file as its user's last message
    #[arg(long, value_name = "FILE", requires = "call", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
    /// Use this file in place of the run's own
    #[arg(long, value_name = "FILE")]
    workflow: Option<String>,
    /// Reuse a node's old output even though it has been edited
    #[arg(long)]
    allow_drift: bool,
    #[command(flatten)]
    run_flags: RunFlags,
}

/// Each has the call's number, from 1.
#[derive(Clone, Copy)]
enum CallName {
    Number(u32),
    /// Python Binex's form, from `call_000`.
    Id(u32),
}

fn parse_call(text: &str) -> Result<CallName, &'static str> {
    let name = match text.strip_prefix("call_") {
        Some(index) => index.parse().ok().map(|index: u32| CallName::Id(index.saturating_add(1))),
        None => text.parse().ok().map(CallName::Number),
    };
    name.ok_or("give a call's number, as `binex debug RUN --node NODE` lists it")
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
    let from = args.from.or(only_node);
    let is_python_binex_form = matches!(args.call, Some(CallName::Id(_))) && from.is_none() && args.prompt.is_none();
    let call = args.call.map(|(CallName::Number(number) | CallName::Id(number))| number);
    if let Some(call) = call
        && (is_python_binex_form || args.prompt_file.is_some())
    {
        let run = Some(session.run_ref(&args.run));
        let request = ResendRequest { run, node: from, call, model: args.model, user_message: None, reply: args.reply };
        return super::resend::execute(session, request, args.prompt_file).await;
    }
    let mut daemon = session.daemon().await?;
    let vars = args.run_flags.vars_of_rerun(session, &args.run, args.workflow.as_deref()).await?;
    let outputs =
        args.outputs.into_iter().map(|(node, text)| Ok((node, text_or_file(text)?))).collect::<Result<_>>()?;
    let follower = args.run_flags.follower(session)?;
    let request = ReplayRequest {
        run: Some(session.run_ref(&args.run)),
        only: args.only.is_some(),
        from,
        outputs,
        call,
        reply: args.reply,
        terminal: args.run_flags.offers_terminal(),
        changed: args.changed,
        allow_drift: args.allow_drift,
        agents: args.agents.into_iter().collect(),
        model: args.model,
        prompt: args.prompt,
        start: Some(StartRunRequest {
            path: args.workflow.unwrap_or_default(),
            ..args.run_flags.request(session, &vars)
        }),
    };
    let started = daemon.replay(request).await?.into_inner();
    args.run_flags.follow_or_detach(follower, daemon, started).await
}
