//! The tool calls of one attempt, round by round.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt};
use genai::chat::{Tool, ToolCall as ToolRequest, ToolResponse};
use serde_json::{Value, json};

use super::built_in::BuiltIns;
use super::hiding::HiddenValues;
use super::offers::{Handler, Offers, Tools};
use super::outcome::Outcome;
use crate::adapters::Call;
use crate::model::{Answer, Continuation, Failure, FailureKind, Json, Note, Question, QuestionKind, ToolCall};
use crate::workflow::{Access, BuiltIn, LlmSettings};

const CALLS_AT_ONCE: usize = 16;

pub(in crate::adapters) struct Toolbox<'a> {
    tools: &'a Tools,
    call: &'a Call,
    offers: Offers<'a>,
    /// The calls that earlier attempts have made.
    finished: HashMap<Place, ToolCall>,
    /// Calls that touch files take this, and so run in the order in which the model gave them.
    files_lock: tokio::sync::Mutex<()>,
    hidden: Mutex<HiddenValues>,
}

/// Where a call stands in the conversation. A call's id will not do, since some providers repeat ids or give none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    round: usize,
    position: usize,
}

pub(in crate::adapters) enum Round {
    Done(Vec<ToolResponse>),
    Asks(Question),
}

impl Tools {
    pub(in crate::adapters) async fn open<'a>(
        &'a self,
        call: &'a Call,
        settings: &'a LlmSettings,
    ) -> Result<Toolbox<'a>, Failure> {
        let mut toolbox = Toolbox {
            tools: self,
            call,
            offers: Offers::new(),
            finished: HashMap::new(),
            files_lock: tokio::sync::Mutex::default(),
            hidden: Mutex::default(),
        };
        if settings.max_tool_rounds > 0 {
            toolbox.offers = self.offers(call, settings).await?;
            toolbox.take_over_finished_calls().await?;
        }
        Ok(toolbox)
    }
}

impl Toolbox<'_> {
    async fn take_over_finished_calls(&mut self) -> Result<(), Failure> {
        let host = &self.call.host;
        let mut last_changes = None;
        for note in &self.call.request.checkpoints {
            let Note::Tool(stored) = note else { continue };
            let done: ToolCall =
                serde_json::from_str(host.content.fetch(stored.clone()).await?.raw()).map_err(|cause| {
                    Failure::new(FailureKind::Internal, format!("a stored tool call cannot be read: {cause}"))
                })?;
            last_changes = done.workspace.clone();
            self.finished.insert(Place { round: done.round, position: done.position }, done);
        }
        // A workspace is rolled back whenever its writer stops short, so what those calls wrote must be put back.
        if let Some(commit) = last_changes
            && self.call.workspace.is_some()
        {
            host.resources.workspace.restore(&commit).await?;
        }
        Ok(())
    }

    pub(in crate::adapters) fn descriptions(&self) -> Option<Vec<Tool>> {
        let mut tools = Vec::new();
        for (name, offer) in &self.offers {
            tools.push(
                Tool::new(name.as_str()).with_description(&offer.description).with_schema(offer.parameters.clone()),
            );
        }
        if tools.is_empty() { None } else { Some(tools) }
    }

    /// Whether the model has repeated a marker, in the belief that it is the value.
    pub(in crate::adapters) fn has_marker_in(&self, reply: &str) -> bool {
        crate::lock(&self.hidden).is_repeated_in(reply)
    }

    /// Makes the calls side by side, up to the first about which a person must be asked.
    pub(in crate::adapters) async fn run_round(
        &self,
        round: usize,
        requests: &[&ToolRequest],
    ) -> Result<Round, Failure> {
        let mut calls = Vec::new();
        let mut unapproved = None;
        for (position, &request) in requests.iter().enumerate() {
            let place = Place { round, position };
            if self.needs_asking(place, request) {
                unapproved = Some((place, request));
                break;
            }
            calls.push(self.result_of(place, request));
        }
        let results: Vec<_> = futures_util::stream::iter(calls).buffered(CALLS_AT_ONCE).try_collect().await?;
        if let Some((place, request)) = unapproved {
            return Ok(Round::Asks(self.question_about(place, request).await?));
        }
        let responses = requests.iter().zip(results).map(|(request, result)| self.response_to(request, &result));
        Ok(Round::Done(responses.collect()))
    }

    fn needs_asking(&self, place: Place, request: &ToolRequest) -> bool {
        let is_guarded = self.offers.get(&request.fn_name).is_some_and(|offer| offer.needs_approval);
        is_guarded && !self.finished.contains_key(&place) && self.answer_about(place).is_none()
    }

    async fn question_about(
        &self,
        Place { round, position }: Place,
        request: &ToolRequest,
    ) -> Result<Question, Failure> {
        let host = &self.call.host;
        Ok(Question {
            kind: QuestionKind::Approval,
            text: host.hide(&format!("May the model call `{}`?", request.fn_name)),
            context: vec![("arguments".into(), host.content.keep(Json::of(&request.fn_arguments)).await?)],
            continuation: Some(Continuation::ToolApproval { round, position }),
        })
    }

    fn answer_about(&self, Place { round, position }: Place) -> Option<&Answer> {
        let request = &self.call.request;
        if request.continuation != Some(Continuation::ToolApproval { round, position }) {
            return None;
        }
        let answered = request.answered.as_ref()?;
        // An approved call may have been made before the restart, so a second one needs a second approval.
        if answered.may_have_been_used && answered.answer.is_approval() { None } else { Some(&answered.answer) }
    }

    fn response_to(&self, request: &ToolRequest, result: &str) -> ToolResponse {
        let is_a_file = self.offers.get(&request.fn_name).is_some_and(|offer| offer.is(BuiltIn::ReadFile));
        let shown = crate::lock(&self.hidden).hide(result, is_a_file, &self.call.host.resources.secrets);
        ToolResponse::from_tool_call(request, shown)
    }

    /// The call's result as the tool gave it, from an earlier attempt if one made the call.
    async fn result_of(&self, place: Place, request: &ToolRequest) -> Result<String, Failure> {
        let Some(done) = self.finished.get(&place) else { return self.make_call(place, request).await };
        if done.id != request.call_id || done.name != request.fn_name {
            let message = format!(
                "its stored result of `{}` is not for the model's call to `{}`; replay the node",
                done.name, request.fn_name
            );
            return Err(Failure::new(FailureKind::Internal, message));
        }
        Ok(done.result.clone())
    }

    async fn make_call(&self, place: Place, request: &ToolRequest) -> Result<String, Failure> {
        let host = &self.call.host;
        let name = &request.fn_name;
        let has_no_arguments = request.fn_arguments.is_null() || request.fn_arguments == "";
        let arguments = if has_no_arguments { json!({}) } else { request.fn_arguments.clone() };
        let started = Instant::now();
        let outcome = self.invoke_if_allowed(place, name, &arguments).await;
        host.reporter.progress();
        match &outcome {
            Ok(_) => host.notice(&format!("called {name}")),
            Err(problem) => host.notice(&format!("called {name}, which failed: {}", host.resources.quote(problem))),
        }
        let mut done = ToolCall {
            round: place.round,
            position: place.position,
            id: request.call_id.clone(),
            name: name.clone(),
            arguments,
            is_error: outcome.is_err(),
            result: outcome.unwrap_or_else(|problem| format!("Error: {problem}")),
            latency_ms: started.elapsed().as_millis() as u64,
            workspace: None,
        };
        // The lock is held until the commit, so that the last record has the last save.
        let mut _files_lock = None;
        if self.call.workspace.is_some() && self.call.request.node.workspace == Some(Access::Write) {
            _files_lock = Some(self.files_lock.lock().await);
            done.workspace = Some(host.resources.workspace.save().await?);
        }
        host.reporter.commit(Note::Tool(host.content.keep(Json::of(&done)).await?)).await;
        Ok(done.result)
    }

    async fn invoke_if_allowed(&self, place: Place, name: &str, arguments: &Value) -> Outcome {
        if !arguments.is_object() {
            return Err(format!("the arguments are not a JSON object: {arguments}"));
        }
        if let Some(answer) = self.answer_about(place)
            && !answer.is_approval()
        {
            let refusal = format!("the person refused this call. {}", answer.feedback().unwrap_or_default());
            return Err(refusal.trim_end().to_owned());
        }
        let limit = self.call.time_limit();
        match tokio::time::timeout(limit, self.invoke(name, arguments)).await {
            Ok(outcome) => outcome,
            Err(_) => Err(format!("no result within {} s", limit.as_secs())),
        }
    }

    async fn invoke(&self, name: &str, arguments: &Value) -> Outcome {
        let offer = self.offers.get(name).ok_or_else(|| format!("there is no tool `{name}`"))?;
        // `write_file` alone may have markers in its content, and puts the secrets back for them.
        let must_have_no_marker = if offer.is(BuiltIn::WriteFile) { &arguments["path"] } else { arguments };
        crate::lock(&self.hidden)
            .refuse_markers(&must_have_no_marker.to_string(), &self.call.host.resources.secrets)?;
        match &offer.handler {
            Handler::BuiltIn(tool) => {
                let built_ins = BuiltIns {
                    call: self.call,
                    http: &self.tools.http,
                    home: &self.tools.home,
                    files_lock: &self.files_lock,
                    hidden: &self.hidden,
                };
                built_ins.run(*tool, arguments).await
            }
            Handler::Python(path) => self.tools.python.call_tool(&self.call.host, path, arguments).await,
            Handler::Mcp { server, tool } => {
                let connection = self.tools.connect(server, self.call).await.map_err(|failure| failure.message)?;
                Ok(connection.call(tool, arguments, || self.call.host.reporter.progress()).await?.text)
            }
            Handler::None => Err(format!("`{name}` is only described, and has nothing to run")),
        }
    }
}
