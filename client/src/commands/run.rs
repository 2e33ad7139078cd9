use std::io::IsTerminal;

use binex_proto::{Caller, Client, Result, StartRunRequest, StartedRun};

use super::{Vars, pair};
use crate::follow::Follower;
use crate::print;
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    file: String,
    /// Refuse to run if the workflow differs from its lockfile
    #[arg(long)]
    frozen: bool,
    /// The lockfile for --frozen
    #[arg(long, default_value = "binex.lock")]
    lockfile: String,
    /// Then wait for edits, and run again only what each one changes
    #[arg(long, conflicts_with_all = ["detach", "frozen"])]
    watch: bool,
    #[command(flatten)]
    starting: Starting,
}

/// The flags of every command that starts a run.
#[derive(clap::Args)]
pub(super) struct Starting {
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
    pub(super) verbose: bool,
    /// Show model text as it arrives (the default at a terminal)
    #[arg(long, overrides_with = "no_stream")]
    stream: bool,
    /// Show model text only when it is complete
    #[arg(long)]
    no_stream: bool,
    /// Ignore each node's `fallbacks`
    #[arg(long)]
    no_fallback: bool,
    /// Reuse the output of every node whose request is unchanged
    #[arg(long)]
    cache: bool,
    /// The same, and fail a node that is not in the cache
    #[arg(long)]
    offline: bool,
    /// Send a2a:// nodes through this gateway, not the project's own
    #[arg(long, value_name = "URL")]
    gateway: Option<String>,
}

pub(crate) async fn execute(session: &Session, Args { file, frozen, lockfile, watch, starting }: Args) -> Result<u8> {
    if watch {
        return super::watch::execute(session, &file, &starting).await;
    }
    let mut daemon = session.daemon().await?;
    let follower = Follower::new(session, starting.verbose)?;
    let request = StartRunRequest { path: file, frozen: frozen.then_some(lockfile), ..starting.request(session) };
    let started = daemon.start_run(request).await?.into_inner();
    starting.follow(follower, daemon, started).await
}

impl Starting {
    pub(super) fn request(&self, session: &Session) -> StartRunRequest {
        let Caller { cwd, env } = session.caller.clone();
        StartRunRequest {
            vars: self.vars.clone().into_map(),
            answers: self.answers.iter().cloned().collect(),
            stream: self.stream || !self.no_stream && !session.json && std::io::stdout().is_terminal(),
            no_fallback: self.no_fallback,
            cache: self.cache,
            offline: self.offline,
            attended: !self.detach && std::io::stdin().is_terminal(),
            gateway: self.gateway.clone(),
            cwd,
            env,
            ..StartRunRequest::default()
        }
    }

    /// Follows the run unless told to detach, and returns the exit code.
    pub(super) async fn follow(&self, follower: Follower<'_>, daemon: Client, started: StartedRun) -> Result<u8> {
        print::diagnostics(&started.warnings);
        let run = started.run.unwrap_or_default();
        if !self.detach {
            return follower.follow(daemon, &run.run_id).await;
        }
        follower.session.show(&run, print::run);
        print::next_steps(&run);
        Ok(0)
    }
}
