//! The MCP server. Each tool sends requests to `binexd` and shapes the replies for a model; the rules live there.

mod asking;
mod call;
mod catalog;
mod fit;
mod hints;
mod hosts;
mod reading;
mod reports;
mod running;
mod server;

use std::path::PathBuf;

use clap::Parser;

pub use crate::hosts::Host;

const DEFAULT_WAIT: u32 = 50;

/// The MCP server of Binex, on stdin and stdout. It is the same as `binex mcp serve`.
#[derive(Parser)]
#[command(name = "binex-mcp", version)]
struct Arguments {
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct Options {
    /// Use this folder in place of the working directory
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// How long a call waits for its run before it returns `running`; 0 for no limit
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_WAIT)]
    wait: u32,
    /// Let the model approve and reject, without asking the person
    #[arg(long)]
    allow_approvals: bool,
}

impl Options {
    fn project(&self) -> binex_proto::Result<Option<String>> {
        let resolve = |folder: &PathBuf| {
            let found = folder.canonicalize().ok().filter(|found| found.is_dir());
            let missing = || binex_proto::Error::invalid(format!("--project {} is not a folder", folder.display()));
            Ok(found.ok_or_else(missing)?.to_string_lossy().into_owned())
        };
        self.project.as_ref().map(resolve).transpose()
    }
}

pub fn main() {
    let options = Arguments::parse().options;
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build();
    tokio.expect("a runtime without threads starts").block_on(serve(options));
}

/// Serves until the host hangs up, and ends the process: a read of stdin cannot be called off.
pub async fn serve(options: Options) {
    let Err(error) = server::serve(options).await else { std::process::exit(0) };
    eprintln!("Error: {error}");
    std::process::exit(error.kind().exit_code().into())
}
