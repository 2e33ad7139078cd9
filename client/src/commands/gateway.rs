//! `binex gateway`: has the daemon serve the project's gateway, or shows the health of a gateway's agents.

use binex_proto::{Client, GatewayAgent, GatewayRequest, GatewayServer, GatewayStatus, Result, ServeGatewayRequest};
use serde_json::json;

use crate::exit::Exit;
use crate::follow::Reconnector;
use crate::print::{self, brief, note, out, safe};
use crate::session::Session;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Args)]
struct ServerFlags {
    /// The file to serve [default: the project's gateway.yaml]
    #[arg(long, value_name = "FILE")]
    config: Option<String>,
    /// The address to listen on [default: the file's, else 127.0.0.1]
    #[arg(long)]
    host: Option<String>,
    /// The port to listen on [default: the file's, else 8420]
    #[arg(long)]
    port: Option<u16>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Have the daemon keep the gateway running, also after a restart
    Start(ServerFlags),
    /// Stop a gateway that the daemon keeps running
    Stop {
        /// Its file [default: the project's gateway.yaml]
        #[arg(long, value_name = "FILE")]
        config: Option<String>,
    },
    /// Show how many agents are up
    Status(GatewayChoice),
    /// List the agents and their health
    Agents(GatewayChoice),
}

#[derive(clap::Args)]
struct GatewayChoice {
    /// Ask this gateway, not the project's own
    #[arg(long, value_name = "URL")]
    gateway: Option<String>,
}

pub(crate) async fn execute(session: &Session, Args { command, server }: Args) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    let caller = Some(session.caller.clone());
    let request_of = |ServerFlags { config, host, port }, keep| ServeGatewayRequest {
        caller: caller.clone(),
        config,
        host,
        port: port.map(u32::from),
        keep,
    };
    match command {
        None => serve(session, daemon, request_of(server, false)).await?,
        Some(Command::Start(server)) => {
            let mut replies = daemon.serve_gateway(request_of(server, true)).await?.into_inner();
            announce(session, &replies.message().await?.unwrap_or_default());
            note!("The daemon keeps it running. `binex gateway stop` stops it.");
        }
        Some(Command::Stop { config }) => {
            let stopped = daemon.stop_gateway(ServeGatewayRequest { caller, config, ..Default::default() }).await?;
            session.show(stopped.get_ref(), |_| out!("The gateway is stopped."));
        }
        Some(Command::Status(choice)) => {
            let request = GatewayRequest { caller, url: choice.gateway, with_agents: false };
            let mut status = daemon.get_gateway(request).await?.into_inner();
            status.agents.clear();
            session.show(&status, print_status);
        }
        Some(Command::Agents(choice)) => {
            let request = GatewayRequest { caller, url: choice.gateway, with_agents: true };
            let agents = daemon.get_gateway(request).await?.into_inner().agents;
            session.show(&json!({"agents": agents}), |_| print_agents(&agents));
        }
    }
    Ok(Exit::Success)
}

fn print_status(status: &GatewayStatus) {
    out!("Gateway: {}\nStatus: {}", safe(&status.gateway), safe(&status.status));
    out!("Agents: {} alive, {} degraded, {} down", status.agents_alive, status.agents_degraded, status.agents_down);
}

fn print_agents(agents: &[GatewayAgent]) {
    let header = ["NAME", "HEALTH", "PRIORITY", "LATENCY", "PROTOCOL", "ENDPOINT", "CAPABILITIES", ""];
    print::table(&header, agents.iter().map(row));
}

fn row(agent: &GatewayAgent) -> Vec<String> {
    let cells = [
        agent.name.clone(),
        agent.health.clone(),
        agent.priority.to_string(),
        agent.last_latency_ms.map(print::duration).unwrap_or_default(),
        agent.protocol.clone().unwrap_or_default(),
        agent.endpoint.clone(),
        agent.capabilities.join(", "),
        agent.problem.clone().unwrap_or_default(),
    ];
    cells.iter().map(|cell| brief(cell, 80)).collect()
}

/// The daemon serves the gateway for as long as the call stays open. If the daemon dies, the call is made again.
async fn serve(session: &Session, mut daemon: Client, request: ServeGatewayRequest) -> Result<()> {
    let mut is_announced = false;
    loop {
        let mut replies = daemon.serve_gateway(request.clone()).await?.into_inner();
        let failure = loop {
            match replies.message().await {
                Ok(Some(server)) => {
                    if !is_announced {
                        announce(session, &server);
                        note!("Ctrl-C stops it.");
                        is_announced = true;
                    }
                }
                Ok(None) => return Ok(()),
                Err(status) => break status,
            }
        };
        daemon = Reconnector::default().reconnect(session, failure, "start it again with `binex gateway`").await?;
    }
}

fn announce(session: &Session, server: &GatewayServer) {
    print::diagnostics(&server.warnings);
    session.show(server, print_server);
}

fn print_server(server: &GatewayServer) {
    out!("The gateway is listening on {}, with {} agents.", server.url, server.agents);
    for url in &server.workflows {
        out!("Published: {url}");
    }
    for url in &server.webhooks {
        out!("Webhook: {url}");
    }
}
