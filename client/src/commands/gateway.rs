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

pub(crate) async fn execute(session: &Session, Args { command, config, host, port }: Args) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    let caller = Some(session.caller.clone());
    match command {
        None => {
            let request = ServeGatewayRequest { caller, config, host, port: port.map(u32::from) };
            serve(session, daemon, request).await?;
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
    note!("Ctrl-C stops it.");
}

fn print_server(server: &GatewayServer) {
    out!("The gateway is listening on {}, with {} agents.", server.url, server.agents);
    for url in &server.workflows {
        out!("Published: {url}");
    }
}
