//! `binex eval`: tests a workflow against a suite of cases or one baseline, and keeps a suite's cases and baselines.
//!
//! The daemon runs the cases and writes the suite's files. `binex eval FILE` is short for `binex eval golden FILE`.

mod report;

use std::path::PathBuf;

use binex_proto::{
    AddCaseRequest, Baseline, Baselines, BlessRequest, Client, Error, EvalEvent, EvalRequest, EvalResult,
    GoldenRequest, GoldenResult, Result, StartRunRequest, SuiteRef,
};
use tonic::Streaming;

use super::vars::parse_pair;
use crate::exit::Exit;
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
        /// Also make the run the case's baseline
        #[arg(long)]
        bless: bool,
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
    #[arg(long, default_value = "default")]
    format: ReportFormat,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Count a case without a baseline as a failure
    #[arg(long)]
    strict_baseline: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum ReportFormat {
    Default,
    Github,
}

#[derive(clap::Args)]
struct Golden {
    /// A workflow
    file: String,
    /// Fill in ${user.NAME}
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = parse_pair)]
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

pub(crate) async fn execute(session: &Session, args: Args) -> Result<Exit> {
    let Some(command) = args.command.or(args.golden.map(Command::Golden)) else {
        return Err(Error::invalid("say what to evaluate").with_hint("`binex eval --help` lists the ways"));
    };
    let mut daemon = session.daemon().await?;
    match command {
        Command::Run(args) => return run_suite(session, &mut daemon, args).await,
        Command::Golden(args) => return run_golden(session, &mut daemon, args).await,
        Command::Baselines { suite } => {
            let baselines = daemon.list_baselines(suite_ref(session, suite)).await?.into_inner();
            session.show(&baselines, print_baselines);
        }
        Command::Bless { suite, case, run, force } => {
            let request = BlessRequest { suite: Some(suite_ref(session, suite)), case, run, force };
            let baselines = daemon.bless(request).await?.into_inner();
            session.show(&baselines, print_baselines);
            note!("Commit these files with the suite.");
        }
        Command::Add { run, suite, case, bless } => {
            let suite = Some(suite_ref(session, suite));
            let request = AddCaseRequest { suite: suite.clone(), run: Some(session.run_ref(&run)), case };
            let mut added = daemon.add_case(request).await?.into_inner();
            if bless {
                let case = added.baselines.pop().map(|baseline| baseline.case_id);
                added = daemon.bless(BlessRequest { suite, case, ..BlessRequest::default() }).await?.into_inner();
            }
            session.show(&added, print_added_cases);
            if !bless {
                note!("`binex eval bless SUITE` makes this run its baseline.");
            }
        }
    }
    Ok(Exit::Success)
}

fn suite_ref(session: &Session, path: String) -> SuiteRef {
    SuiteRef { caller: Some(session.caller.clone()), path }
}

fn print_baselines(baselines: &Baselines) {
    print::table(&["CASE", "BASELINE", "FILE"], baselines.baselines.iter().map(baseline_row));
}

fn baseline_row(baseline: &Baseline) -> Vec<String> {
    let case = brief(&baseline.case_id, 60);
    match &baseline.run_id {
        Some(run) => vec![case, brief(run, 60), brief(&baseline.path, 300)],
        None => vec![case, "none".into()],
    }
}

fn print_added_cases(added: &Baselines) {
    for baseline in &added.baselines {
        out!("Added the case `{}`.", safe(&baseline.case_id));
    }
}

async fn run_suite(session: &Session, daemon: &mut Client, args: Run) -> Result<Exit> {
    let request = EvalRequest {
        suite: Some(suite_ref(session, args.suite.clone())),
        parallel: args.parallel,
        repeat: args.repeat,
        offline: args.offline,
        detached: false,
    };
    let mut events = daemon.run_eval(request).await?.into_inner();
    let result = follow_evaluation(&mut events).await?;
    session.show(&result, report::print_text);
    if args.format == ReportFormat::Github {
        for annotation in report::github_annotations(&result, &args.suite) {
            // With `--json`, stdout holds nothing but the JSON document.
            if session.wants_json() {
                note!("{annotation}");
            } else {
                out!("{annotation}");
            }
        }
    }
    if let Some(path) = &args.junit {
        report::write_junit(&result, path)?;
    }
    let lacks_required_baseline = args.strict_baseline && result.no_baseline > 0;
    Ok(if result.failed > 0 || lacks_required_baseline { Exit::Failure } else { Exit::Success })
}

/// Prints a line for each case as it ends, and returns the result of the whole suite.
async fn follow_evaluation(events: &mut Streaming<EvalEvent>) -> Result<EvalResult> {
    while let Some(event) = events.message().await? {
        if let Some(case) = event.case {
            note!("[{}/{}] {}: {}", event.done, event.total, safe(&case.case_id), case.verdict);
        }
        if let Some(result) = event.result {
            return Ok(result);
        }
    }
    Err(Error::unavailable("the evaluation ended without a result"))
}

async fn run_golden(session: &Session, daemon: &mut Client, args: Golden) -> Result<Exit> {
    let Golden { file, vars, baseline, min_similarity, max_latency_delta_ms, max_cost_delta, gateway } = args;
    let start = StartRunRequest { path: file, vars: vars.into_iter().collect(), gateway, ..session.start_request() };
    let request = GoldenRequest { start: Some(start), baseline, min_similarity, max_cost_delta, max_latency_delta_ms };
    let result = daemon.golden(request).await?.into_inner();
    session.show(&result, print_golden_result);
    Ok(if result.passed { Exit::Success } else { Exit::Failure })
}

fn print_golden_result(result: &GoldenResult) {
    let verdict = if result.passed { "Passed" } else { "Failed" };
    out!("{verdict}: {} ({})", result.run_id, result.run_status);
    for failure in &result.node_errors {
        out!("  `{}`: {}", safe(&failure.node), safe(&failure.error));
    }
    for divergence in &result.divergences {
        out!("  {}", safe(divergence));
    }
}
