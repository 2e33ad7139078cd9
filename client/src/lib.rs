//! `binex`. Each command sends a request to the daemon and prints the reply; the rules live there.

mod commands;
mod follow;
mod print;
mod session;

use std::process::ExitCode;

use binex_proto::{Error, Result};
use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::*;
use crate::session::Session;

/// A debuggable, durable runtime for AI agent workflows.
///
/// Wherever a command takes a RUN, give its id, a unique prefix of the id, or `latest`.
#[derive(Parser)]
#[command(name = "binex", version, arg_required_else_help = true)]
struct Cli {
    /// Print exactly one JSON document on stdout
    #[arg(long, global = true, alias = "json-output", display_order = 900)]
    json: bool,
    /// Print no colours (as does NO_COLOR)
    #[arg(long, global = true, alias = "no-rich", display_order = 901)]
    no_color: bool,
    /// Python Binex needed this for colours.
    #[arg(long, global = true, hide = true)]
    rich: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a built-in two-node workflow
    Hello,
    /// Write a small project that runs
    #[command(alias = "init")]
    Start(scaffold::Start),
    /// List the workflow files under the current folder
    List,
    /// Check a workflow without running it
    Validate(validate::Args),
    /// Run a workflow
    Run(run::Args),
    /// List recent runs
    Runs(runs::Args),
    /// Open the runs in a browser
    Ui(ui::Args),
    /// Show a run and its nodes
    Status(status::Args),
    /// Follow a run, and answer its questions
    Attach(attach::Args),
    /// Wait until a run ends or needs a person
    Wait(wait::Args),
    /// Answer a question of a run
    Answer(answer::Args),
    /// Stop a run
    Cancel(cancel::Args),
    /// Finish a run that failed, was cancelled or is interrupted
    Resume(resume::Args),
    /// Run part of an earlier run again
    Replay(replay::Args),
    /// Show every node's inputs, prompt, attempts, output and error
    Debug(debug::Args),
    /// Say why a run went wrong, and what to do
    Diagnose(diagnose::Args),
    /// Draw a run's timeline, its graph or one node
    Trace(trace::Args),
    /// List and show artifacts
    #[command(subcommand)]
    Artifacts(artifacts::Command),
    /// Show and estimate costs
    #[command(subcommand)]
    Cost(cost::Command),
    /// Compare two runs
    Diff(diff::Args),
    /// Find the first node at which two runs part
    Bisect(diff::BisectArgs),
    /// Test a workflow against a suite of cases
    Eval(eval::Args),
    /// Write runs to CSV or JSON files
    Export(export::Args),
    /// Look at workflow files
    #[command(subcommand)]
    Workflow(workflow::Command),
    /// Bring in runs from elsewhere
    #[command(subcommand)]
    Import(import::Command),
    /// Receive OpenTelemetry traces, and store them as runs
    Collect(collect::Args),
    /// Serve Binex to AI chats over MCP
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// List and check Python plugins
    #[command(subcommand)]
    Plugins(plugins::Command),
    /// Serve the project's gateway to other programs, or look at one
    Gateway(gateway::Args),
    /// Write files to start from
    #[command(subcommand)]
    Scaffold(scaffold::Command),
    /// Print the JSON Schema of a workflow file, for editors
    Schema,
    /// Write a lockfile of a workflow's prompts, settings and models
    Freeze(freeze::Args),
    /// Run workflows at set times
    #[command(subcommand)]
    Scheduler(scheduler::Command),
    /// Start, stop or install the daemon
    #[command(subcommand)]
    Daemon(daemon::Command),
    /// Check the installation; exit 1 if Binex cannot work
    Doctor,
    /// Delete old runs, unused content, the cache or workspaces
    Clean(clean::Args),
    /// Write all runs, baselines and schedules to one file, while the daemon runs
    Backup {
        /// [default: binex-DATE-TIME.tar]
        file: Option<String>,
    },
    /// Put a backup in place of the store, which is itself backed up first
    Restore { file: String },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let wants_json = words.iter().any(|word| word == "--json");
    if let Some(error) = absent::refusal(&words) {
        return fail(&error, wants_json);
    }
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        if error.use_stderr() && wants_json {
            print::json(&Error::invalid(error.to_string().trim_start_matches("error: ").trim_end()));
        }
        error.exit()
    });
    if cli.no_color {
        console::set_colors_enabled(false);
        console::set_colors_enabled_stderr(false);
    }
    let outcome = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|cause| Error::internal(cause.to_string()))
        .and_then(|tokio| tokio.block_on(dispatch(cli.command, cli.json)));
    outcome.map_or_else(|error| fail(&error, cli.json), ExitCode::from)
}

fn fail(error: &Error, json: bool) -> ExitCode {
    print::error(error);
    if json {
        print::json(error);
    }
    error.kind().exit_code().into()
}

/// Returns the exit code.
async fn dispatch(command: Command, json: bool) -> Result<u8> {
    let session = &Session::new(json)?;
    match command {
        Command::Hello => hello::execute(session).await,
        Command::Start(args) => scaffold::start(session, args),
        Command::Freeze(args) => freeze::execute(session, args).await,
        Command::Scheduler(command) => scheduler::execute(session, command).await,
        Command::Doctor => doctor::execute(session).await,
        Command::Clean(args) => clean::execute(session, args).await,
        Command::Backup { file } => backup::back_up(session, file).await,
        Command::Restore { file } => backup::restore(session, file).await,
        Command::Schema => {
            print::out!("{}", session.daemon().await?.get_schema(binex_proto::Empty {}).await?.into_inner().readable());
            Ok(0)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "binex", &mut script);
            print::write_out(String::from_utf8_lossy(&script));
            Ok(0)
        }
        Command::Ui(args) => ui::execute(session, args).await,
        Command::List => list::execute(session).await,
        Command::Validate(args) => validate::execute(session, args).await,
        Command::Run(args) => run::execute(session, args).await,
        Command::Runs(args) => runs::execute(session, args).await,
        Command::Status(args) => status::execute(session, args).await,
        Command::Attach(args) => attach::execute(session, args).await,
        Command::Wait(args) => wait::execute(session, args).await,
        Command::Answer(args) => answer::execute(session, args).await,
        Command::Cancel(args) => cancel::execute(session, args).await,
        Command::Resume(args) => resume::execute(session, args).await,
        Command::Replay(args) => replay::execute(session, args).await,
        Command::Debug(args) => debug::execute(session, args).await,
        Command::Diagnose(args) => diagnose::execute(session, args).await,
        Command::Trace(args) => trace::execute(session, args).await,
        Command::Artifacts(args) => artifacts::execute(session, args).await,
        Command::Cost(args) => cost::execute(session, args).await,
        Command::Diff(args) => diff::execute(session, args).await,
        Command::Eval(args) => eval::execute(session, args).await,
        Command::Export(args) => export::execute(session, args).await,
        Command::Workflow(args) => workflow::execute(session, args).await,
        Command::Bisect(args) => diff::bisect(session, args).await,
        Command::Import(args) => import::execute(session, args).await,
        Command::Collect(args) => collect::execute(session, args).await,
        Command::Mcp(command) => mcp::execute(session, command).await,
        Command::Plugins(command) => plugins::execute(session, command).await,
        Command::Gateway(args) => gateway::execute(session, args).await,
        Command::Scaffold(command) => scaffold::execute(session, command),
        Command::Daemon(command) => daemon::execute(session, command).await,
    }
}
