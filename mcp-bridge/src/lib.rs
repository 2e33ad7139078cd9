//! The MCP server. Each tool sends requests to `binexd` and shapes the replies for a model; the rules live there.
//!
//! `server` speaks the protocol, and `catalog` maps a tool's name to its function in `reading` or `running`. Those
//! functions build a report in `reports`, which `fit` cuts to the size of a model's context. When a run asks a
//! question, `asking` puts it to the person through the host.

mod arguments;
mod asking;
mod authoring;
mod bridge;
mod call;
mod catalog;
mod fit;
mod hints;
mod hosts;
mod options;
mod reading;
mod report_name;
mod reports;
mod running;
mod server;

use clap::Parser;

pub use crate::hosts::Host;
pub use crate::options::Options;

/// The MCP server of Binex, on stdin and stdout. It is the same as `binex mcp serve`.
#[derive(Parser)]
#[command(name = "binex-mcp", version)]
struct Arguments {
    #[command(flatten)]
    options: Options,
}

pub fn main() {
    let options = Arguments::parse().options;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("a runtime without threads starts").block_on(serve(options));
}

/// Serves until the host hangs up. It then ends the process, because a pending read of stdin cannot be cancelled.
pub async fn serve(options: Options) {
    match server::serve(options).await {
        Ok(()) => std::process::exit(0),
        Err(error) => {
            eprintln!("Error: {error}");
            std::process::exit(error.kind().exit_code().into())
        }
    }
}
