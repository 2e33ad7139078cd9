//! The flags of every command that starts a run: `run`, `replay` and `resume`.

use std::io::IsTerminal;

use binex_proto::{Client, Result, StartRunRequest, StartedRun};

use super::vars::{GivenVars, Vars, parse_pair};
use crate::exit::Exit;
use crate::follow::{FollowFlags, Follower};
use crate::session::Session;
use crate::{print, terminal};

#[derive(clap::Args)]
pub(super) struct RunFlags {
    #[command(flatten)]
    pub(super) vars: Vars,
    /// Stop before this node, show its request, and ask whether to go on
    #[arg(long = "break", value_name = "NODE")]
    breakpoints: Vec<String>,
    /// Answer a human node in advance
    #[arg(long = "answer", value_name = "NODE=TEXT", value_parser = parse_pair)]
    answers: Vec<(String, String)>,
    /// Start the run and return at once
    #[arg(short, long)]
    detach: bool,
    #[command(flatten)]
    follow_flags: FollowFlags,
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

impl RunFlags {
    /// A request with these flags, and no workflow.
    pub(super) fn request(&self, session: &Session, vars: &GivenVars) -> StartRunRequest {
        let streams_by_default = !session.wants_json() && !self.follow_flags.quiet && std::io::stdout().is_terminal();
        StartRunRequest {
            vars: vars.values.clone(),
            breakpoints: self.breakpoints.clone(),
            answers: self.answers.iter().cloned().collect(),
            stream: self.stream || (streams_by_default && !self.no_stream),
            no_fallback: self.no_fallback,
            cache: self.cache,
            offline: self.offline,
            attended: !self.detach && std::io::stdin().is_terminal(),
            gateway: self.gateway.clone(),
            ..session.start_request()
        }
    }

    /// For a replay or a resume of this run, perhaps with another workflow's file.
    pub(super) async fn vars_of_rerun(&self, session: &Session, run: &str, file: Option<&str>) -> Result<GivenVars> {
        let mut path = file.map(String::from);
        if path.is_none() && self.vars.may_read_stdin() {
            path = session.daemon().await?.get_run(session.run_ref(run)).await?.into_inner().workflow_path;
        }
        self.vars.for_workflow(session, &path.unwrap_or_default()).await
    }

    /// Whether a recorded command would run here, and not in the daemon.
    pub(super) fn offers_terminal(&self) -> bool {
        !self.detach
    }

    /// Call this before starting the run, so that an early Ctrl-C also detaches and prints the run's id.
    pub(super) fn follower<'a>(&self, session: &'a Session) -> Result<Follower<'a>> {
        Follower::new(session, self.follow_flags)
    }

    pub(super) async fn follow_or_detach(
        &self,
        follower: Follower<'_>,
        daemon: Client,
        started: StartedRun,
    ) -> Result<Exit> {
        print::diagnostics(&started.warnings);
        let run = started.run.unwrap_or_default();
        if started.awaits_terminal {
            return terminal::serve(follower.session, daemon, &run.run_id).await;
        }
        if self.detach {
            if self.follow_flags.quiet {
                follower.session.show(&run, |run| print::write_out(format!("{}\n", run.run_id)));
                return Ok(Exit::Success);
            }
            follower.session.show(&run, print::run);
            print::next_steps(&run);
            return Ok(Exit::Success);
        }
        follower.follow(daemon, &run.run_id).await
    }
}
