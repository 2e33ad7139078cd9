use std::path::PathBuf;

use binex_proto::{
    AddCaseRequest, Baselines, BlessRequest, Error, EvalRequest, GoldenRequest, Result, StartRunRequest, SuiteRef,
};

use super::{Vars, eval_report};
use crate::print::{self, brief, note, out, safe};
use crate::session::Session;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    golden: Option<Golden>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run a suite's cases; exit 1 if any fails
    Run(Run),
    /// Make each case's newest run its baseline, in files beside the suite
    Bless {
        suite: String,
        /// Only this case
        #[arg(long)]
        case: Option<String>,
        /// Bless this run instead
        #[arg(long)]
        run: Option<String>,
        /// Accept a run that was not made for the case
        #[arg(long)]
        force: bool,
    },
    /// List a suite's baselines
    Baselines { suite: String },
    /// Turn a run into a case of a suite, which is made if need be
    Add {
        run: String,
        #[arg(long, value_name = "FILE")]
        suite: String,
        /// The case's id [default: from the run's id]
        #[arg(long)]
        case: Option<String>,
    },
    /// Run a workflow once, and hold it against a baseline
    Golden(Golden),
}

#[derive(clap::Args)]
struct Run {
    suite: String,
    /// How many cases run at once
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    parallel: u32,
    /// Run each case this many times, past the cache, and report those that are flaky
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Answer model and agent calls from the baselines, with no key and no spend
    #[arg(long, conflicts_with = "repeat")]
    offline: bool,
    /// `github` adds annotations for GitHub Actions
    #[arg(long, default_value = "default", value_parser = ["default", "github"])]
    format: String,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Count a case without a baseline as a failure
    #[arg(long)]
    strict_baseline: bool,
}

#[derive(clap::Args)]
struct Golden {
    /// A workflow
    file: String,
    /// Fill in ${user.NAME}
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = super::pair)]
    vars: Vec<(String, String)>,
    /// A run, or SUITE:CASE
    #[arg(long)]
    baseline: Option<String>,
    /// [default: 1]
    #[arg(long)]
    min_similarity: Option<f64>,
    #[arg(long)]
    max_latency_delta_ms: Option<u32>,
    #[arg(long)]
    max_cost_delta: Option<f64>,
    #[arg(long, value_name = "URL")]
    gateway: Option<String>,
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<u8> {
    let command = args.command.or(args.golden.map(Command::Golden));
    let command = command
        .ok_or_else(|| Error::invalid("say what to evaluate").with_hint("`binex eval --help` lists the ways"))?;
    let suite_ref = |path| Some(SuiteRef { caller: Some(session.caller.clone()), path });
    let mut daemon = session.daemon().await?;
    match command {
        Command::Run(args) => return run(session, args).await,
        Command::Golden(args) => return golden(session, args).await,
        Command::Baselines { suite } => {
            session.show(&daemon.list_baselines(suite_ref(suite).unwrap_or_default()).await?.into_inner(), baselines)
        }
        Command::Bless { suite, case, run, force } => {
            session.show(
                &daemon.bless(BlessRequest { suite: suite_ref(suite), case, run, force }).await?.into_inner(),
                baselines,
            );
            note!("Commit these files with the suite.");
        }
        Command::Add { run, suite, case } => {
            let added = daemon
                .add_case(AddCaseRequest { suite: suite_ref(suite), run: Some(session.run_ref(&run)), case })
                .await?;
            session.show(&added.into_inner(), |added| {
                added.baselines.iter().for_each(|it| out!("Added the case `{}`.", safe(&it.case_id)))
            });
            note!("`binex eval bless SUITE` makes this run its baseline.");
        }
    }
    Ok(0)
}

fn baselines(found: &Baselines) {
    let row = |it: &binex_proto::Baseline| match &it.run_id {
        Some(run) => vec![brief(&it.case_id, 60), brief(run, 60), brief(&it.path, 300)],
        None => vec![brief(&it.case_id, 60), "none".into()],
    };
    print::table(&["CASE", "BASELINE", "FILE"], found.baselines.iter().map(row));
}

async fn run(session: &Session, args: Run) -> Result<u8> {
    let suite = Some(SuiteRef { caller: Some(session.caller.clone()), path: args.suite.clone() });
    let request =
        EvalRequest { suite, parallel: args.parallel, repeat: args.repeat, offline: args.offline, detached: false };
    let mut events = session.daemon().await?.run_eval(request).await?.into_inner();
    let result = loop {
        let event =
            events.message().await?.ok_or_else(|| Error::unavailable("the evaluation ended without a result"))?;
        if let Some(case) = event.case {
            note!("[{}/{}] {}: {}", event.done, event.total, safe(&case.case_id), case.verdict);
        }
        if let Some(result) = event.result {
            break result;
        }
    };
    session.show(&result, eval_report::show);
    if args.format == "github" {
        eval_report::annotations(&result, &args.suite)
            .for_each(|line| if session.json { note!("{line}") } else { out!("{line}") });
    }
    args.junit.iter().try_for_each(|path| eval_report::write_junit(&result, path))?;
    Ok((result.failed > 0 || args.strict_baseline && result.no_baseline > 0).into())
}

async fn golden(session: &Session, args: Golden) -> Result<u8> {
    let Golden { file, vars, baseline, min_similarity, max_latency_delta_ms, max_cost_delta, gateway } = args;
    let (cwd, env, vars) = (session.caller.cwd.clone(), session.caller.env.clone(), Vars { pairs: vars }.into_map());
    let start = Some(StartRunRequest { path: file, vars, cwd, env, gateway, ..Default::default() });
    let request = GoldenRequest { start, baseline, min_similarity, max_cost_delta, max_latency_delta_ms };
    let result = session.daemon().await?.golden(request).await?.into_inner();
    session.show(&result, |result| {
        out!("{}: {} ({})", if result.passed { "Passed" } else { "Failed" }, result.run_id, result.run_status);
        result.node_errors.iter().for_each(|it| out!("  `{}`: {}", safe(&it.node), safe(&it.error)));
        result.divergences.iter().for_each(|divergence| out!("  {}", safe(divergence)));
    });
    Ok((!result.passed).into())
}
