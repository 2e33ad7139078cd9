use binex_mcp_bridge::{Host, Options};
use binex_proto::Result;
use serde_json::json;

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

pub(crate) async fn execute(session: &Session, command: Command) -> Result<u8> {
    match command {
        Command::Serve(options) => binex_mcp_bridge::serve(options).await,
        Command::Install { print: true, options, .. } => {
            print::json(&json!({"mcpServers": {"binex": options.entry()?}}))
        }
        Command::Install { host, options, .. } => {
            let path = host.register(options.entry()?)?;
            // A host has a bare PATH, which this shell's extends.
            session.daemon().await?.set_base_environment(session.caller.clone()).await?;
            session.show(&json!({"config": path}), |_| {
                out!("Registered in {}. Restart {} to see the tools.", safe(&path.to_string_lossy()), host.title())
            });
        }
    }
    Ok(0)
}
