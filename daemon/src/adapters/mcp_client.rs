//! Connections to a workflow's `mcp_servers`. Each is made on first use, shared within the run, and ends with it.
//!
//! A server is either a program that speaks over stdin and stdout, or a URL. A URL is tried with streamable HTTP first,
//! and then with the older transport of server-sent events.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Read, Seek};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{StreamExt, sink};
use reqwest::header::HeaderMap;
use rmcp::model::{CallToolRequestParams, ClientJsonRpcMessage, ServerJsonRpcMessage, Tool};
use rmcp::service::{RoleClient, RunningService, serve_client};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};

use crate::http::{Clients, root_cause};
use crate::model::{Failure, FailureKind};
use crate::project::{Environment, ProcessGroup, Project, Umask, require_folder};
use crate::workflow::McpServer;

/// The limit for connecting to a server and listing its tools.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How much of a program's stderr is quoted when it cannot be connected to.
const MAX_STDERR_BYTES: u64 = 4000;

type Session = RunningService<RoleClient, ()>;
type ConnectError = Box<dyn std::error::Error + Send + Sync>;
/// One server's connection. The lock is held while connecting, so that concurrent calls share one connection.
type Slot = Arc<tokio::sync::Mutex<Option<Arc<Connection>>>>;

/// A run's connections, by the name of the server.
#[derive(Default)]
pub(super) struct McpConnections(Mutex<HashMap<String, Slot>>);

pub(super) struct Connection {
    pub(super) tools: Vec<Tool>,
    session: Session,
    /// The server's program, which is killed when this is dropped.
    _process: Option<ProcessGroup>,
}

impl McpConnections {
    /// A server that has gone away is connected to again.
    pub(super) async fn connect(
        &self,
        name: &str,
        server: &McpServer,
        project: &Project,
        run_env: &Environment,
        http: &Clients,
    ) -> Result<Arc<Connection>, Failure> {
        let slot = crate::lock(&self.0).entry(name.to_owned()).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some(connection) = slot.as_ref()
            && !connection.session.is_transport_closed()
        {
            return Ok(connection.clone());
        }
        let opened = match tokio::time::timeout(CONNECT_TIMEOUT, Connection::open(server, project, run_env, http)).await
        {
            Ok(opened) => opened,
            Err(_) => Err(format!("no answer within {} s", CONNECT_TIMEOUT.as_secs()).into()),
        };
        let connection = opened.map_err(|cause| {
            Failure::new(FailureKind::Connection, format!("cannot connect to the MCP server `{name}`: {cause}"))
        })?;
        Ok(slot.insert(Arc::new(connection)).clone())
    }
}

impl Connection {
    /// An error is text for the model to read.
    pub(super) async fn call(&self, tool: &str, arguments: &Value) -> Result<String, String> {
        let request = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        let result = json!(self.session.call_tool(request).await.map_err(|cause| cause.to_string())?);
        let text = text_of_result(&result);
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    async fn open(
        server: &McpServer,
        project: &Project,
        run_env: &Environment,
        http: &Clients,
    ) -> Result<Self, ConnectError> {
        let (session, process) = match server {
            McpServer::Stdio { command, args, env } => {
                let (session, process) = start_program(project, run_env, command, args, env).await?;
                (session, Some(process))
            }
            McpServer::Http { url, headers } => {
                let client = http.for_url(url, run_env).map_err(|failure| failure.message)?;
                let headers: HashMap<_, _> = headers.clone().into_iter().collect();
                (connect_over_http(client, url, HeaderMap::try_from(&headers)?).await?, None)
            }
        };
        let tools = session.list_all_tools().await?;
        Ok(Self { tools, session, _process: process })
    }
}

/// The program gets the variables that the workflow names for it, and of the run's own only the basic ones.
async fn start_program(
    project: &Project,
    run_env: &Environment,
    program: &str,
    args: &[String],
    env: &BTreeMap<String, String>,
) -> Result<(Session, ProcessGroup), ConnectError> {
    require_folder(&project.folder)?;
    let mut variables = run_env.0.clone();
    variables.retain(|name, value| binex_proto::is_base_variable(name, value));
    variables.extend(env.clone());
    let mut command = Umask::of(run_env).command(program, variables);
    let stderr = tempfile::tempfile()?;
    command.args(args).current_dir(&project.folder);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.try_clone()?);
    let mut process = ProcessGroup::spawn(&mut command).map_err(|cause| format!("cannot run `{program}`: {cause}"))?;
    let stdout = process.child.stdout.take().ok_or("it has no pipes")?;
    let stdin = process.child.stdin.take().ok_or("it has no pipes")?;
    match serve_client((), (stdout, stdin)).await {
        Ok(session) => Ok((session, process)),
        Err(cause) => Err(format!("{cause}\n{}", start_of(stderr)).trim_end().into()),
    }
}

fn start_of(mut stderr: File) -> String {
    let mut text = String::new();
    if stderr.rewind().is_ok() {
        let _ = stderr.take(MAX_STDERR_BYTES).read_to_string(&mut text);
    }
    text
}

async fn connect_over_http(client: reqwest::Client, url: &str, headers: HeaderMap) -> Result<Session, ConnectError> {
    let custom = headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
    let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(custom);
    let http_error = match serve_client((), StreamableHttpClientTransport::with_client(client.clone(), config)).await {
        Ok(session) => return Ok(session),
        Err(error) => error,
    };
    match connect_over_sse(client, url, headers).await {
        Ok(session) => Ok(session),
        Err(sse_error) => Err(format!("{}; over SSE: {}", root_cause(&http_error), root_cause(&*sse_error)).into()),
    }
}

/// The transport of 2024-11-05, which rmcp lacks. Replies come as events, and the first event says where to post
/// requests.
async fn connect_over_sse(client: reqwest::Client, url: &str, headers: HeaderMap) -> Result<Session, ConnectError> {
    let request = client.get(url).headers(headers.clone()).header("accept", "text/event-stream");
    let response = request.send().await?.error_for_status()?;
    let base = response.url().clone();
    // The stream ends at its first error.
    let events = SseStream::from_bytes_stream(response.bytes_stream()).scan((), |(), event| async { event.ok() });
    let mut events = Box::pin(events);
    let endpoint = events.next().await.and_then(endpoint_in).ok_or("it named no endpoint")?;
    let endpoint = base.join(&endpoint)?;
    // The headers may hold a key, which no other host must get.
    if endpoint.origin() != base.origin() {
        return Err("its endpoint is on another host".into());
    }
    let requests = sink::unfold((), move |(), message: ClientJsonRpcMessage| {
        post(client.post(endpoint.clone()).headers(headers.clone()).json(&message))
    });
    let replies = events.filter_map(|event| async { serde_json::from_str::<ServerJsonRpcMessage>(&event.data?).ok() });
    Ok(serve_client((), (Box::pin(requests), Box::pin(replies))).await?)
}

fn endpoint_in(event: Sse) -> Option<String> {
    if event.event.as_deref() == Some("endpoint") { event.data } else { None }
}

async fn post(request: reqwest::RequestBuilder) -> reqwest::Result<()> {
    request.send().await?.error_for_status()?;
    Ok(())
}

/// The parts of a tool's result, one to a line. A result that has no parts may have structured content.
fn text_of_result(result: &Value) -> String {
    let parts = result["content"].as_array().map(Vec::as_slice).unwrap_or_default();
    if parts.is_empty()
        && let Some(structured) = result.get("structuredContent")
    {
        return structured.to_string();
    }
    let texts: Vec<_> = parts.iter().map(text_of_part).collect();
    texts.join("\n")
}

/// A part without text, such as an image, is only named.
fn text_of_part(part: &Value) -> String {
    if let Some(text) = part["text"].as_str().or(part["resource"]["text"].as_str()) {
        return text.to_owned();
    }
    let name = ["uri", "mimeType", "type"].iter().find_map(|key| part[key].as_str());
    format!("[{}]", name.unwrap_or_default())
}
