//! The commands and the global flags. The doc comments in this file are the help text.

use clap::{Parser, Subcommand};

use crate::commands::{
    answer, artifacts, attach, bisect, cancel, clean, collect, cost, daemon, debug, diagnose, diff, eval, export,
    freeze, gateway, import, mcp, plugins, record, replay, resume, run, runs, scaffold, scheduler, signal, start,
    status, trace, ui, validate, wait, workflow,
};

/// A debuggable, durable runtime for AI agent workflows.
///
/// Wherever a command takes a RUN, give its id, a unique prefix of the id, or `latest`.
#[derive(Parser)]
#[command(name = "binex", version, arg_required_else_help = true)]
pub(crate) struct Cli {
    /// Print exactly one JSON document on stdout
    #[arg(long, global = true, alias = "json-output", display_order = 900)]
    pub(crate) json: bool,
    /// Print no colours (as does NO_COLOR)
    #[arg(long, global = true, alias = "no-rich", display_order = 901)]
    pub(crate) no_color: bool,
    /// Python Binex needed this for colours.
    #[arg(long, global = true, hide = true)]
    rich: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a built-in two-node workflow
    Hello,
    /// Write a small project that runs
    #[command(alias = "init")]
    Start(start::Args),
    /// List the workflow files under the current folder
    List,
    /// Check a workflow without running it
    Validate(validate::Args),
    /// Run a workflow
    Run(run::Args),
    /// Run any program, and record its calls to models as a run
    Record(record::Args),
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
    /// End the wait of a wait://event node
    Signal(signal::Args),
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
    Bisect(bisect::Args),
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
