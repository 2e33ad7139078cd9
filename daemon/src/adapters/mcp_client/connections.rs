//! A run's connections. Each is made on first use, shared within the run, and ends with it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::handshake::{connect_to_program, connect_to_url};
use super::listing::{McpTool, list_tools};
use super::program::Program;
use super::remote::Remote;
use super::result::questions_in;
use super::session::Session;
use super::{sse, streamable};
use crate::adapters::tool_output::ToolOutput;
use crate::blocking::blocking;
use crate::http::Clients;
use crate::model::{Failure, FailureKind};
use crate::project::{Environment, Project};
use crate::workflow::McpServer;

/// The limit for connecting to a server and listing its tools.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a call is made while its server asks for it again, and the pause before each repeat.
const MAX_ROUNDS: usize = 20;
const ROUND_PAUSE: Duration = Duration::from_millis(100);

/// The last try to connect to one server. The lock is held during a try, so that concurrent calls share its outcome.
type Slot = Arc<tokio::sync::Mutex<Option<Tried>>>;

enum Tried {
    Connected(Arc<Connection>),
    Failed { at: Instant, failure: Failure },
}

/// By the name of the server.
#[derive(Default)]
pub(in crate::adapters) struct McpConnections(Mutex<HashMap<String, Slot>>);

/// What a connection takes from its run.
pub(in crate::adapters) struct Surroundings<'a> {
    pub(in crate::adapters) project: &'a Project,
    pub(in crate::adapters) env: &'a Environment,
    pub(in crate::adapters) http: &'a Clients,
    /// The limit on one message, and on the whole list of tools.
    pub(in crate::adapters) max_bytes: usize,
}

pub(in crate::adapters) struct Connection {
    pub(in crate::adapters) tools: Vec<McpTool>,
    session: Arc<Session>,
}

impl McpConnections {
    pub(in crate::adapters) fn is_empty(&self) -> bool {
        crate::lock(&self.0).is_empty()
    }

    /// A server that has gone away is connected to again.
    pub(in crate::adapters) async fn connect(
        &self,
        name: &str,
        server: &McpServer,
        run: Surroundings<'_>,
    ) -> Result<Arc<Connection>, Failure> {
        let slot = crate::lock(&self.0).entry(name.to_owned()).or_default().clone();
        let asked_at = Instant::now();
        let mut slot = slot.lock().await;
        match &*slot {
            Some(Tried::Connected(connection)) if !connection.session.has_ended() => return Ok(connection.clone()),
            // Otherwise the calls that wait for a silent server would run out of time one after the other.
            Some(Tried::Failed { at, failure }) if *at > asked_at => return Err(failure.clone()),
            Some(_) | None => *slot = None,
        }
        let opened = match tokio::time::timeout(CONNECT_TIMEOUT, Connection::open(server, run)).await {
            Ok(opened) => opened,
            Err(_) => Err(format!("no answer within {} s", CONNECT_TIMEOUT.as_secs())),
        };
        let outcome = opened.map(Arc::new).map_err(|cause| {
            Failure::new(FailureKind::Connection, format!("cannot connect to the MCP server `{name}`: {cause}"))
        });
        *slot = Some(match outcome.clone() {
            Ok(connection) => Tried::Connected(connection),
            Err(failure) => Tried::Failed { at: Instant::now(), failure },
        });
        outcome
    }
}

impl Connection {
    /// An error is text for the model to read. Dropping the future cancels the call at the server.
    pub(in crate::adapters) async fn call(
        &self,
        tool: &str,
        arguments: &Value,
        on_progress: impl Fn(),
    ) -> Result<ToolOutput, String> {
        let mut params = json!({"name": tool, "arguments": arguments});
        for _ in 0..MAX_ROUNDS {
            let mut result = self.session.long_request("tools/call", params.clone(), &on_progress).await?;
            match result["resultType"].as_str() {
                None | Some("complete") => return blocking(move || ToolOutput::of_mcp_result(&result)).await,
                Some("input_required") => {}
                Some(other) => {
                    return Err(format!("the server gave a result of the type `{other}`, which is not supported"));
                }
            }
            let questions = questions_in(&result);
            if !questions.is_empty() || !result["requestState"].is_string() {
                return Err(format!("the server needs input that cannot be given here: {}", questions.join("; ")));
            }
            // The server is not done, and has only handed over its state.
            params["requestState"] = result["requestState"].take();
            on_progress();
            tokio::time::sleep(ROUND_PAUSE).await;
        }
        Err(format!("the server had no result after asking for the call {MAX_ROUNDS} times"))
    }

    async fn open(server: &McpServer, run: Surroundings<'_>) -> Result<Self, String> {
        let Surroundings { project, env: run_env, http, max_bytes } = run;
        let session = match server {
            McpServer::Stdio { command, args, env } => {
                connect_to_program(&Program { command, args, env, project, run_env, max_bytes }).await?
            }
            McpServer::Http { url, headers } => {
                let client = http.for_url(url, run_env).map_err(|failure| failure.message)?;
                connect_over_http(Remote::new(client, url, headers, max_bytes)?).await?
            }
        };
        Ok(Self { tools: list_tools(&session, max_bytes).await?, session: Arc::new(session) })
    }
}

async fn connect_over_http(remote: Remote) -> Result<Session, String> {
    let problem = match connect_to_url(|| async { Ok(streamable::open(&remote)) }).await {
        Ok(session) => return Ok(session),
        Err(problem) => problem,
    };
    match connect_to_url(|| sse::open(&remote)).await {
        Ok(session) => Ok(session),
        Err(over_sse) if over_sse == problem => Err(problem),
        Err(over_sse) => Err(format!("{problem}; over SSE: {over_sse}")),
    }
}

#[tokio::test]
async fn calls_that_wait_together_share_a_failure_and_a_later_one_tries_again() {
    let folder = tempfile::tempdir().unwrap();
    let (project, env, http) = (Project::around(folder.path()), Environment::default(), Clients::default());
    let args = vec!["-c".to_owned(), "echo >> starts".to_owned()];
    let server = McpServer::Stdio { command: "/bin/sh".into(), args, env: std::collections::BTreeMap::new() };
    let connections = McpConnections::default();
    let fails = async || {
        let run = Surroundings { project: &project, env: &env, http: &http, max_bytes: 1000 };
        assert!(connections.connect("s", &server, run).await.is_err());
    };
    let starts = || std::fs::read(folder.path().join("starts")).unwrap().len();

    fails().await;
    let starts_of_one_try = starts();
    futures_util::future::join_all((0..8).map(|_| fails())).await;
    assert_eq!(starts(), 2 * starts_of_one_try);
}
