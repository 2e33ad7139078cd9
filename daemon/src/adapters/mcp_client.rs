//! Connections to a workflow's `mcp_servers`. Each is made on first use, shared within the run, and ends with it.

use std::collections::{BTreeMap, HashMap};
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

use crate::http::{Clients, root_cause};
use crate::model::{Failure, FailureKind};
use crate::project::{Environment, ProcessGroup, Project, Umask, require_folder};
use crate::workflow::McpServer;

const PATIENCE: Duration = Duration::from_secs(30);

type Session = RunningService<RoleClient, ()>;
type Opened<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
type Slot = Arc<tokio::sync::Mutex<Option<Arc<Connection>>>>;

#[derive(Default)]
pub(super) struct McpConnections(Mutex<HashMap<String, Slot>>);

pub(super) struct Connection {
    pub(super) tools: Vec<Tool>,
    session: Session,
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
        if let Some(connection) = slot.as_ref().filter(|connection| !connection.session.is_transport_closed()) {
            return Ok(connection.clone());
        }
        let open = async {
            let (session, _process) = match server {
                McpServer::Stdio { command, args, env } => start(project, run_env, command, args, env).await?,
                McpServer::Http { url, headers } => {
                    let client = http.for_url(url, run_env).map_err(|failure| failure.message)?;
                    (dial(client, url, HeaderMap::try_from(&HashMap::<_, _>::from_iter(headers.clone()))?).await?, None)
                }
            };
            Opened::Ok(Connection { tools: session.list_all_tools().await?, session, _process })
        };
        let opened = tokio::time::timeout(PATIENCE, open)
            .await
            .unwrap_or_else(|_| Err(format!("no answer within {} s", PATIENCE.as_secs()).into()));
        let connection = opened.map_err(|cause| {
            Failure::new(FailureKind::Connection, format!("cannot connect to the MCP server `{name}`: {cause}"))
        })?;
        Ok(slot.insert(Arc::new(connection)).clone())
    }
}

async fn start(
    project: &Project,
    run_env: &Environment,
    program: &str,
    args: &[String],
    env: &BTreeMap<String, String>,
) -> Opened<(Session, Option<ProcessGroup>)> {
    require_folder(&project.folder)?;
    let mut variables = run_env.0.clone();
    variables.retain(|name, value| binex_proto::is_base_variable(name, value));
    variables.extend(env.clone());
    let (mut command, mut log) = (Umask::of(run_env).command(program, variables), tempfile::tempfile()?);
    command.args(args).current_dir(&project.folder);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone()?);
    let mut process = ProcessGroup::spawn(&mut command).map_err(|cause| format!("cannot run `{program}`: {cause}"))?;
    let pipes = process.child.stdout.take().zip(process.child.stdin.take()).ok_or("it has no pipes")?;
    let session = serve_client((), pipes).await.map_err(|cause| {
        let mut said = String::new();
        let _ = log.rewind().and_then(|()| (&log).take(4000).read_to_string(&mut said));
        format!("{cause}\n{said}").trim_end().to_owned()
    });
    Ok((session?, Some(process)))
}

async fn dial(client: reqwest::Client, url: &str, headers: HeaderMap) -> Opened<Session> {
    let custom = headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
    let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(custom);
    match serve_client((), StreamableHttpClientTransport::with_client(client.clone(), config)).await {
        Ok(session) => Ok(session),
        Err(first) => dial_sse(client, url, headers)
            .await
            .map_err(|second| format!("{}; over SSE: {}", root_cause(&first), root_cause(&*second)).into()),
    }
}

/// The transport of 2024-11-05, which rmcp no longer has: replies come as events, the first of which says where to post.
async fn dial_sse(client: reqwest::Client, url: &str, headers: HeaderMap) -> Opened<Session> {
    let response = client
        .get(url)
        .headers(headers.clone())
        .header("accept", "text/event-stream")
        .send()
        .await?
        .error_for_status()?;
    let base = response.url().clone();
    let mut events = Box::pin(
        sse_stream::SseStream::from_bytes_stream(response.bytes_stream()).scan((), |(), event| async { event.ok() }),
    );
    let first = events.next().await.filter(|event| event.event.as_deref() == Some("endpoint"));
    let endpoint = base.join(&first.and_then(|event| event.data).ok_or("it named no endpoint")?)?;
    // The headers may hold a key.
    if endpoint.origin() != base.origin() {
        return Err("its endpoint is on another host".into());
    }
    let post = sink::unfold((), move |(), message: ClientJsonRpcMessage| {
        let sent = client.post(endpoint.clone()).headers(headers.clone()).json(&message).send();
        async { sent.await?.error_for_status().map(drop) }
    });
    let replies = events.filter_map(|event| async { serde_json::from_str::<ServerJsonRpcMessage>(&event.data?).ok() });
    Ok(serve_client((), (Box::pin(post), Box::pin(replies))).await?)
}

impl Connection {
    /// An error is text for the model to read.
    pub(super) async fn call(&self, tool: &str, arguments: &Value) -> Result<String, String> {
        let request = CallToolRequestParams::new(tool.to_owned())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        let result = json!(self.session.call_tool(request).await.map_err(|cause| cause.to_string())?);
        let text_of = |part: &Value| match part["text"].as_str().or(part["resource"]["text"].as_str()) {
            Some(text) => text.to_owned(),
            None => format!(
                "[{}]",
                ["uri", "mimeType", "type"].iter().find_map(|key| part[key].as_str()).unwrap_or_default()
            ),
        };
        let parts: Vec<_> = result["content"].as_array().into_iter().flatten().map(text_of).collect();
        let text =
            result.get("structuredContent").filter(|_| parts.is_empty()).map_or(parts.join("\n"), Value::to_string);
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }
}
