//! The tools that a model may call. A finished call is committed, and never made again.

mod built_in;
mod calculator;
mod files;
mod hiding;
mod math;
mod mcp;
mod shell;
mod trusted;
mod web;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt};
use genai::chat::{Tool, ToolCall as Wish, ToolResponse};
use indexmap::IndexMap;
use serde_json::{Value, json};

pub(super) use self::mcp::McpConnections;
use super::Call;
use super::python::{PythonAdapter, while_beating};
use crate::http::Clients;
use crate::model::{Answer, Continuation, Failure, FailureKind, Json, Note, Question, QuestionKind, ToolCall};
use crate::workflow::{Access, BuiltIn, LlmSettings, ToolKind, ToolUse};

const CALLS_AT_ONCE: usize = 16;
/// The longest name that OpenAI takes.
const MAX_NAME: usize = 64;

/// An error is text for the model to read.
type Outcome<T = String> = Result<T, String>;

pub(super) struct Tools {
    pub(super) http: Clients,
    pub(super) python: Arc<PythonAdapter>,
    pub(super) home: PathBuf,
}

/// The tools of one attempt, by the names that the model knows.
pub(super) struct Toolbox<'a> {
    tools: &'a Tools,
    call: &'a Call,
    offers: IndexMap<String, Offer<'a>>,
    /// What earlier attempts have done, by round and position.
    finished: HashMap<(usize, usize), ToolCall>,
    /// Calls that touch files take their turns in the order in which the model gave them.
    files: tokio::sync::Mutex<()>,
    hidden: std::sync::Mutex<hiding::HiddenValues>,
}

struct Offer<'a> {
    description: String,
    parameters: Value,
    handler: Handler<'a>,
    needs_approval: bool,
}

enum Handler<'a> {
    BuiltIn(BuiltIn),
    Python(&'a str),
    Mcp { server: &'a str, tool: String },
    None,
}

pub(super) enum Round {
    Done(Vec<ToolResponse>),
    Asks(Question),
}

impl Tools {
    pub(super) async fn open<'a>(&'a self, call: &'a Call, settings: &'a LlmSettings) -> Result<Toolbox<'a>, Failure> {
        let mut toolbox = Toolbox {
            tools: self,
            call,
            offers: IndexMap::new(),
            finished: HashMap::new(),
            files: Default::default(),
            hidden: Default::default(),
        };
        if settings.max_tool_rounds == 0 {
            return Ok(toolbox);
        }
        for tool in &settings.tools {
            toolbox.add(tool).await?;
        }
        if let Some(access) = call.node().workspace {
            for tool in [BuiltIn::ReadFile, BuiltIn::ListFiles, BuiltIn::WriteFile] {
                toolbox.offers.entry(binex_proto::name_of(tool)).or_insert_with(|| built_in::offer(tool));
            }
            toolbox.offers.retain(|_, offer| {
                access == Access::Write || !matches!(offer.handler, Handler::BuiltIn(BuiltIn::WriteFile))
            });
        }
        let mut changes = None;
        for note in &call.context.saved {
            if let Note::Tool(stored) = note {
                let done: ToolCall =
                    serde_json::from_str(call.host.fetch(stored.clone()).await?.raw()).map_err(|cause| {
                        Failure::new(FailureKind::Internal, format!("a stored tool call cannot be read: {cause}"))
                    })?;
                changes = done.workspace.clone();
                toolbox.finished.insert((done.round, done.position), done);
            }
        }
        // A workspace is rolled back whenever its writer stops short.
        if let Some(saved) = changes.filter(|_| call.workspace.is_some()) {
            call.scope.workspace.restore(&saved).await?;
        }
        Ok(toolbox)
    }
}

impl<'a> Toolbox<'a> {
    async fn add(&mut self, tool: &'a ToolUse) -> Result<(), Failure> {
        let offer = |description: &str, parameters: &Value, handler| Offer {
            description: description.to_owned(),
            parameters: parameters.clone(),
            handler,
            needs_approval: false,
        };
        let (prefix, found) = match &tool.kind {
            ToolKind::BuiltIn(tool) => (String::new(), vec![(binex_proto::name_of(tool), built_in::offer(*tool))]),
            ToolKind::Inline { name, description, parameters } => {
                (String::new(), vec![(name.clone(), offer(description, parameters, Handler::None))])
            }
            ToolKind::Python(path) => {
                let found = while_beating(self.call, self.tools.python.describe_tool(&self.call.scope, path)).await?;
                let text = |key: &str| found[key].as_str().unwrap_or_default();
                (
                    String::new(),
                    vec![(
                        text("name").to_owned(),
                        offer(text("description"), &found["parameters"], Handler::Python(path)),
                    )],
                )
            }
            ToolKind::Mcp(server) => {
                let describe = |tool: &rmcp::model::Tool| {
                    let (name, description) =
                        (tool.name.to_string(), tool.description.as_deref().unwrap_or(&tool.name));
                    (name.clone(), offer(description, &json!(tool.input_schema), Handler::Mcp { server, tool: name }))
                };
                let connection =
                    while_beating(self.call, mcp::connect(&self.call.scope, server, &self.tools.http)).await?;
                (format!("{server}__"), connection.tools.iter().map(describe).collect())
            }
        };
        let refusal = |message| Err(Failure::new(FailureKind::Config, message));
        // A misspelt name would leave the tool that was meant unguarded.
        if let Some(name) = tool.named_for_approval().iter().find(|&name| found.iter().all(|(own, _)| own != name)) {
            let names = Vec::from_iter(found.iter().map(|(name, _)| name.as_str())).join(", ");
            return refusal(format!("`approve` names `{name}`, which is none of: {names}"));
        }
        for (own, offer) in found {
            let plain =
                |character: char| if character.is_ascii_alphanumeric() || character == '-' { character } else { '_' };
            let name: String = prefix.chars().chain(own.chars()).map(plain).take(MAX_NAME).collect();
            // genai would put the provider's own search, which no guard sees, in place of a tool of this name.
            let name = if name == "web_search" { "search_web".into() } else { name };
            if self.offers.insert(name.clone(), Offer { needs_approval: tool.needs_approval(&own), ..offer }).is_some()
            {
                return refusal(format!("there are two tools `{name}`; remove or rename one"));
            }
        }
        Ok(())
    }

    pub(super) fn descriptions(&self) -> Option<Vec<Tool>> {
        let describe = |(name, offer): (&String, &Offer)| {
            Tool::new(name.as_str()).with_description(&offer.description).with_schema(offer.parameters.clone())
        };
        (!self.offers.is_empty()).then(|| self.offers.iter().map(describe).collect())
    }

    /// Makes the calls side by side, up to the first about which the person must be asked.
    pub(super) async fn run_round(&self, round: usize, wishes: &[&Wish]) -> Result<Round, Failure> {
        let must_ask = |&position: &usize| {
            let is_guarded = self.offers.get(&wishes[position].fn_name).is_some_and(|offer| offer.needs_approval);
            is_guarded && !self.finished.contains_key(&(round, position)) && self.answer_for(round, position).is_none()
        };
        let next = (0..wishes.len()).find(must_ask).unwrap_or(wishes.len());
        let settling: Vec<_> = (0..next).map(|position| self.settle(round, position, wishes[position])).collect();
        let results: Vec<_> = futures_util::stream::iter(settling).buffered(CALLS_AT_ONCE).try_collect().await?;
        let Some(wish) = wishes.get(next) else {
            let responses = wishes.iter().zip(results).map(|(wish, result)| self.response_to(wish, &result));
            return Ok(Round::Done(responses.collect()));
        };
        Ok(Round::Asks(Question {
            kind: QuestionKind::Approval,
            text: self.call.host.hide(&format!("May the model call `{}`?", wish.fn_name)),
            context: vec![("arguments".into(), self.call.host.keep(Json::of(&wish.fn_arguments)).await?)],
            continuation: Some(Continuation::ToolApproval { round, position: next }),
        }))
    }

    /// Whether the model has repeated a marker, in the belief that it is the value.
    pub(super) fn has_marker_in(&self, reply: &str) -> bool {
        crate::lock(&self.hidden).is_repeated_in(reply)
    }

    fn response_to(&self, wish: &Wish, result: &str) -> ToolResponse {
        let handler = self.offers.get(&wish.fn_name).map(|offer| &offer.handler);
        let is_a_file = matches!(handler, Some(Handler::BuiltIn(BuiltIn::ReadFile)));
        ToolResponse::from_tool_call(wish, crate::lock(&self.hidden).hide(result, is_a_file, &self.call.scope.secrets))
    }

    fn answer_for(&self, round: usize, position: usize) -> Option<&Answer> {
        let answer = self.call.answer.as_ref()?;
        // An approved call may have been made before the restart, so a second one needs a second approval.
        let is_used = self.call.context.is_answer_carried && matches!(answer, Answer::Decision { approved: true, .. });
        let is_for_this = self.call.continuation == Some(Continuation::ToolApproval { round, position });
        (is_for_this && !is_used).then_some(answer)
    }

    /// The call's result as the tool gave it.
    async fn settle(&self, round: usize, position: usize, wish: &Wish) -> Result<String, Failure> {
        if let Some(done) = self.finished.get(&(round, position)) {
            return Ok(done.result.clone());
        }
        let (call, name, started) = (self.call, &wish.fn_name, Instant::now());
        let arguments =
            if wish.fn_arguments.is_null() || wish.fn_arguments == "" { json!({}) } else { wish.fn_arguments.clone() };
        let outcome = match self.answer_for(round, position) {
            _ if !arguments.is_object() => Err(format!("the arguments are not a JSON object: {arguments}")),
            None | Some(Answer::Decision { approved: true, .. }) => {
                let late = |_| Err(format!("no result within {} s", call.time_limit().as_secs()));
                tokio::time::timeout(call.time_limit(), self.invoke(name, &arguments)).await.unwrap_or_else(late)
            }
            Some(refusal) => {
                Err(format!("the person refused this call. {}", refusal.feedback().unwrap_or("")).trim_end().to_owned())
            }
        };
        call.host.progress();
        call.notice(format!(
            "called {name}{}",
            outcome
                .as_ref()
                .err()
                .map_or(String::new(), |problem| format!(", which failed: {}", call.scope.quote(problem)))
        ));
        let (is_error, latency_ms) = (outcome.is_err(), started.elapsed().as_millis() as u64);
        let result = outcome.unwrap_or_else(|problem| format!("Error: {problem}"));
        // The turn keeps a writer's saves in the order of their records.
        let (workspace, _turn) = match call.workspace.as_ref().filter(|_| call.node().workspace == Some(Access::Write))
        {
            Some(_) => {
                let turn = self.files.lock().await;
                (Some(call.scope.workspace.save().await?), Some(turn))
            }
            None => (None, None),
        };
        let done = ToolCall {
            round,
            position,
            id: wish.call_id.clone(),
            name: name.clone(),
            arguments,
            result,
            is_error,
            latency_ms,
            workspace,
        };
        call.host.commit(Note::Tool(call.host.keep(Json::of(&done)).await?)).await;
        Ok(done.result)
    }

    async fn invoke(&self, name: &str, arguments: &Value) -> Outcome {
        let handler = &self.offers.get(name).ok_or(format!("there is no tool `{name}`"))?.handler;
        let checked =
            if matches!(handler, Handler::BuiltIn(BuiltIn::WriteFile)) { &arguments["path"] } else { arguments };
        crate::lock(&self.hidden).refuse_markers(&checked.to_string(), &self.call.scope.secrets)?;
        match handler {
            Handler::BuiltIn(tool) => self.run_built_in(*tool, arguments).await,
            Handler::Python(path) => self.tools.python.call_tool(self.call, path, arguments).await,
            Handler::Mcp { server, tool } => {
                let connection = mcp::connect(&self.call.scope, server, &self.tools.http).await;
                connection.map_err(|failure| failure.message)?.call(tool, arguments).await
            }
            Handler::None => Err(format!("`{name}` is only described, and has nothing to run")),
        }
    }
}
