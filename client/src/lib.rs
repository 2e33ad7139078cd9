//! `binex`. Each command sends a request to the daemon and prints the reply; the rules live there.
//!
//! `cli` defines the command line, and this file hands each command to its file in `commands`. A command returns its
//! `Exit` or an error, which is printed here. Results go to stdout, as text or with `--json` as one JSON document.
//! Progress, questions and advice go to stderr.

mod cli;
mod commands;
mod exit;
mod files;
mod follow;
mod print;
mod prompt;
mod session;
mod terminal;

use std::process::ExitCode;

use binex_proto::{Error, Result};
use clap::{CommandFactory, Parser};

use crate::cli::{Cli, Command};
use crate::exit::Exit;
use crate::session::{Format, Session};

pub fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    // An error that comes before the command line is parsed is printed as JSON too.
    let early_format = if words.iter().take_while(|word| *word != "--").any(|word| word == "--json") {
        Format::Json
    } else {
        Format::Text
    };
    if let Some(error) = commands::absent::refusal(&words) {
        return fail(&error, early_format);
    }
    let cli = parse_or_exit(early_format);
    if cli.no_color {
        console::set_colors_enabled(false);
        console::set_colors_enabled_stderr(false);
    }
    let format = if cli.json { Format::Json } else { Format::Text };
    match run(cli.command, format) {
        Ok(exit) => exit.into(),
        Err(error) => fail(&error, format),
    }
}

fn parse_or_exit(format: Format) -> Cli {
    match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            // clap also returns `--help` and `--version` as errors, but prints those on stdout.
            if error.use_stderr() && format == Format::Json {
                print::json(&Error::invalid(error.to_string().trim_start_matches("error: ").trim_end()));
            }
            error.exit()
        }
    }
}

fn fail(error: &Error, format: Format) -> ExitCode {
    print::error(error);
    if format == Format::Json {
        print::json(error);
    }
    error.kind().exit_code().into()
}

fn run(command: Command, format: Format) -> Result<Exit> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| Error::internal(cause.to_string()))?;
    let session = Session::new(format)?;
    runtime.block_on(dispatch(&session, command))
}

async fn dispatch(session: &Session, command: Command) -> Result<Exit> {
    match command {
        Command::Hello => commands::hello::execute(session).await,
        Command::Start(args) => commands::start::execute(session, args),
        Command::List => commands::list::execute(session).await,
        Command::Validate(args) => commands::validate::execute(session, args).await,
        Command::Run(args) => commands::run::execute(session, args).await,
        Command::Record(args) => commands::record::execute(session, args).await,
        Command::Runs(args) => commands::runs::execute(session, args).await,
        Command::Ui(args) => commands::ui::execute(session, args).await,
        Command::Status(args) => commands::status::execute(session, args).await,
        Command::Attach(args) => commands::attach::execute(session, args).await,
        Command::Wait(args) => commands::wait::execute(session, args).await,
        Command::Answer(args) => commands::answer::execute(session, args).await,
        Command::Signal(args) => commands::signal::execute(session, args).await,
        Command::Cancel(args) => commands::cancel::execute(session, args).await,
        Command::Resume(args) => commands::resume::execute(session, args).await,
        Command::Replay(args) => commands::replay::execute(session, args).await,
        Command::Debug(args) => commands::debug::execute(session, args).await,
        Command::Diagnose(args) => commands::diagnose::execute(session, args).await,
        Command::Trace(args) => commands::trace::execute(session, args).await,
        Command::Artifacts(command) => commands::artifacts::execute(session, command).await,
        Command::Cost(command) => commands::cost::execute(session, command).await,
        Command::Diff(args) => commands::diff::execute(session, args).await,
        Command::Bisect(args) => commands::bisect::execute(session, args).await,
        Command::Eval(args) => commands::eval::execute(session, args).await,
        Command::Export(args) => commands::export::execute(session, args).await,
        Command::Workflow(command) => commands::workflow::execute(session, command).await,
        Command::Import(command) => commands::import::execute(session, command).await,
        Command::Collect(args) => commands::collect::execute(session, args).await,
        Command::Mcp(command) => commands::mcp::execute(session, command).await,
        Command::Plugins(command) => commands::plugins::execute(session, command).await,
        Command::Gateway(args) => commands::gateway::execute(session, args).await,
        Command::Scaffold(command) => commands::scaffold::execute(session, command),
        Command::Schema => commands::schema::execute(session).await,
        Command::Freeze(args) => commands::freeze::execute(session, args).await,
        Command::Scheduler(command) => commands::scheduler::execute(session, command).await,
        Command::Daemon(command) => commands::daemon::execute(session, command).await,
        Command::Doctor => commands::doctor::execute(session).await,
        Command::Clean(args) => commands::clean::execute(session, args).await,
        Command::Backup { file } => commands::backup::execute(session, file).await,
        Command::Restore { file } => commands::restore::execute(session, file).await,
        Command::Completions { shell } => {
            print_completions(shell);
            Ok(Exit::Success)
        }
    }
}

fn print_completions(shell: clap_complete::Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "binex", &mut script);
    print::write_out(String::from_utf8_lossy(&script));
}
