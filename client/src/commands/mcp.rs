//! `binex mcp`: runs the MCP server, or registers it with a host.

use binex_mcp_bridge::{Host, Options};
use binex_proto::Result;
use serde_json::json;

use crate::exit::Exit;
use crate::print::{self, out, safe};
use crate::session::Session;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Speak MCP on stdin and stdout; hosts run this
    Serve(Options),
    /// Register the server with a host, keeping the rest of its settings
    Install {
        host: Host,
        /// Print the entry, and change nothing
        #[arg(long)]
        print: bool,
        #[command(flatten)]
        options: Options,
    },
}

pub(crate) async fn execute(session: &Session, command: Command) -> Result<Exit> {
    match command {
        Command::Serve(options) => binex_mcp_bridge::serve(options).await,
        Command::Install { print: true, options, .. } => {
            print::json(&json!({"mcpServers": {"binex": options.entry()?}}));
        }
        Command::Install { print: false, host, options } => {
            let path = host.register(options.entry()?)?;
            // A host starts the bridge with a bare PATH, so the daemon keeps this shell's for the bridge's runs.
            session.daemon().await?.set_base_environment(session.caller.clone()).await?;
            session.show(&json!({"config": path}), |_| {
                out!("Registered in {}. Restart {} to see the tools.", safe(&path.to_string_lossy()), host.title());
            });
        }
    }
    Ok(Exit::Success)
}
