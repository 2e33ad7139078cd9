use binex_proto::{Client, GatewayAgent, GatewayRequest, GatewayServer, GatewayStatus, Result, ServeGatewayRequest};
use serde_json::json;

use crate::follow::Reconnects;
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
    Status(Which),
    /// List the agents and their health
    Agents(Which),
}

#[derive(clap::Args)]
struct Which {
    /// Ask this gateway, not the project's own
    #[arg(long, value_name = "URL")]
    gateway: Option<String>,
}

pub(crate) async fn execute(session: &Session, Args { command, config, host, port }: Args) -> Result<u8> {
    let (mut daemon, caller) = (session.daemon().await?, Some(session.caller.clone()));
    let (url, with_agents) = match command {
        None => {
            return serve(session, daemon, ServeGatewayRequest { caller, config, host, port: port.map(Into::into) })
                .await;
        }
        Some(Command::Status(which)) => (which.gateway, false),
        Some(Command::Agents(which)) => (which.gateway, true),
    };
    let status = daemon.get_gateway(GatewayRequest { caller, url, with_agents }).await?.into_inner();
    if with_agents {
        let header = ["NAME", "HEALTH", "PRIORITY", "LATENCY", "PROTOCOL", "ENDPOINT", "CAPABILITIES", ""];
        session.show(&json!({"agents": status.agents}), |_| print::table(&header, status.agents.iter().map(row)));
    } else {
        session.show(&GatewayStatus { agents: Vec::new(), ..status }, |status| {
            out!("Gateway: {}\nStatus: {}", safe(&status.gateway), safe(&status.status));
            out!(
                "Agents: {} alive, {} degraded, {} down",
                status.agents_alive,
                status.agents_degraded,
                status.agents_down
            );
        });
    }
    Ok(0)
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

/// The daemon serves for as long as this call stays open.
async fn serve(session: &Session, mut daemon: Client, request: ServeGatewayRequest) -> Result<u8> {
    let mut announcement = Some(|server: &GatewayServer| {
        print::diagnostics(&server.warnings);
        session.show(server, |server| {
            out!("The gateway is listening on {}, with {} agents.", server.url, server.agents);
            server.workflows.iter().for_each(|url| out!("Published: {url}"));
        });
        note!("Ctrl-C stops it.");
    });
    loop {
        let mut call = daemon.serve_gateway(request.clone()).await?.into_inner();
        let lost = loop {
            match call.message().await {
                Ok(Some(server)) => announcement.take().into_iter().for_each(|announce| announce(&server)),
                Ok(None) => return Ok(0),
                Err(status) => break status,
            }
        };
        daemon = Reconnects::default().after(lost, session, "start it again with `binex gateway`").await?;
    }
}
