//! The tool calls of one attempt, round by round.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::built_in::BuiltIns;
use super::hiding::HiddenValues;
use super::offers::{Handler, Offers, Tools};
use super::outcome::Outcome;
use crate::adapters::Call;
use crate::adapters::tool_output::{OutputFile, ToolOutput};
use crate::model::{
    Answer, Continuation, Failure, FailureKind, Json, Note, Question, QuestionKind, ToolCall, ToolFile,
};
use crate::wires::{File, Tool, ToolResult, ToolUse};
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
    /// Set when the recorder has refused a Python tool its call to a model, which fails the node.
    refusal: Mutex<Option<Failure>>,
}

/// Where a call stands in the conversation. A call's id will not do, since some providers repeat ids or give none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    round: usize,
    position: usize,
}

pub(in crate::adapters) enum Round {
    Done(Vec<ToolResult>),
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
            refusal: Mutex::default(),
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

    pub(in crate::adapters) fn descriptions(&self) -> Vec<Tool> {
        let mut tools = Vec::new();
        for (name, offer) in &self.offers {
            tools.push(Tool {
                name: name.clone(),
                description: offer.description.clone(),
                parameters: offer.parameters.clone(),
            });
        }
        tools
    }

    /// Whether the model has repeated a marker, in the belief that it is the value.
    pub(in crate::adapters) fn has_marker_in(&self, reply: &str) -> bool {
        crate::lock(&self.hidden).is_repeated_in(reply)
    }

    /// Makes the calls side by side, up to the first about which a person must be asked.
    pub(in crate::adapters) async fn run_round(&self, round: usize, requests: &[ToolUse]) -> Result<Round, Failure> {
        let mut calls = Vec::new();
        let mut unapproved = None;
        for (position, request) in requests.iter().enumerate() {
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
        let mut shown = Vec::new();
        for (request, done) in requests.iter().zip(&results) {
            shown.push(self.as_shown(request, done).await?);
        }
        Ok(Round::Done(shown))
    }

    fn needs_asking(&self, place: Place, request: &ToolUse) -> bool {
        let is_guarded = self.offers.get(&request.name).is_some_and(|offer| offer.needs_approval);
        is_guarded && !self.finished.contains_key(&place) && self.answer_about(place).is_none()
    }

    async fn question_about(&self, Place { round, position }: Place, request: &ToolUse) -> Result<Question, Failure> {
        let host = &self.call.host;
        Ok(Question {
            kind: QuestionKind::Approval,
            text: host.hide(&format!("May the model call `{}`?", request.name)),
            context: vec![("arguments".into(), host.content.keep(request.arguments.compact()).await?)],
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

    /// A result as the model gets it: with its secrets hidden, and cut to the limit if it is an MCP server's.
    async fn as_shown(&self, request: &ToolUse, done: &ToolCall) -> Result<ToolResult, Failure> {
        let host = &self.call.host;
        let offer = self.offers.get(&request.name);
        let is_a_file = offer.is_some_and(|offer| offer.is(BuiltIn::ReadFile));
        let mut text = crate::lock(&self.hidden).hide(&done.result, is_a_file, &host.resources.secrets);
        let max_bytes = host.resources.config.limits.tool_result_bytes;
        if text.len() > max_bytes && offer.is_some_and(|offer| matches!(offer.handler, Handler::Mcp { .. })) {
            let whole = text.len();
            text.truncate(text.floor_char_boundary(max_bytes));
            text += &format!("\n[The result is cut here, at {max_bytes} of {whole} bytes. Ask for less at a time.]");
            host.reporter.warn(&format!(
                "the model got only the first {} KiB of a result of `{}`; `limits.tool_result_kb` in config.yaml raises that",
                max_bytes >> 10,
                request.name
            ));
        }
        let files = self.files_to_show(done, &mut text).await?;
        Ok(ToolResult { call_id: request.id.clone(), name: request.name.clone(), text, is_error: done.is_error, files })
    }

    /// Those of a result's files that hold no secret and fit the limit together. `text` gets a remark on the others.
    async fn files_to_show(&self, done: &ToolCall, text: &mut String) -> Result<Vec<File>, Failure> {
        let host = &self.call.host;
        let mut bytes_left = host.resources.config.limits.tool_files_bytes;
        let mut files = Vec::new();
        let mut left_out = 0;
        for ToolFile { mime, sha256 } in &done.files {
            let bytes = host.content.read_file(sha256.clone()).await?;
            // All that follow are left out too, or the model could not tell which of the named files it has.
            if left_out > 0 || bytes.len() > bytes_left {
                left_out += 1;
            } else if host.resources.secrets.found_in(&bytes).is_some() {
                *text += &format!("\n[The file of type {mime} holds a secret, and is not shown to you.]");
            } else {
                bytes_left -= bytes.len();
                files.push(File { mime: File::plain_type(mime), name: None, base64: STANDARD.encode(bytes) });
            }
        }
        if left_out > 0 {
            let share = format!("the last {left_out} of {} files", done.files.len());
            *text += &format!("\n[You are not shown {share}, since they are too large. Ask for less at a time.]");
            host.reporter.warn(&format!(
                "the model did not get {share} of a result of `{}`; `limits.tool_files_mb` in config.yaml raises that",
                done.name
            ));
        }
        Ok(files)
    }

    /// The finished call, from an earlier attempt if one made it.
    async fn result_of(&self, place: Place, request: &ToolUse) -> Result<ToolCall, Failure> {
        let Some(done) = self.finished.get(&place) else { return self.make_call(place, request).await };
        let has_its_id = done.id == request.id || ToolUse::is_own_id(&request.id);
        if !has_its_id || done.name != request.name {
            let message = format!(
                "its stored result of `{}` is not for the model's call to `{}`; replay the node",
                done.name, request.name
            );
            return Err(Failure::new(FailureKind::Internal, message));
        }
        Ok(done.clone())
    }

    async fn make_call(&self, place: Place, request: &ToolUse) -> Result<ToolCall, Failure> {
        let host = &self.call.host;
        let name = &request.name;
        let arguments = request.arguments.compact();
        let started = Instant::now();
        let outcome = self.invoke_if_allowed(place, name, &arguments).await;
        if outcome.is_err()
            && let Some(refusal) = crate::lock(&self.refusal).clone()
        {
            return Err(refusal);
        }
        host.reporter.progress();
        match &outcome {
            Ok(_) => host.notice(&format!("called {name}")),
            Err(problem) => host.notice(&format!("called {name}, which failed: {}", host.resources.quote(problem))),
        }
        let is_error = outcome.is_err();
        let output = outcome.unwrap_or_else(|problem| format!("Error: {problem}").into());
        let mut done = ToolCall {
            round: place.round,
            position: place.position,
            id: request.id.clone(),
            name: name.clone(),
            arguments,
            is_error,
            result: output.text,
            files: Vec::new(),
            latency_ms: started.elapsed().as_millis() as u64,
            workspace: None,
        };
        for OutputFile { mime, bytes } in output.files {
            done.files.push(ToolFile { mime, sha256: host.content.write_file(bytes).await.sha256 });
        }
        // The lock is held until the commit, so that the last record has the last save.
        let mut _files_lock = None;
        if self.call.workspace.is_some() && self.call.request.node.workspace == Some(Access::Write) {
            _files_lock = Some(self.files_lock.lock().await);
            done.workspace = Some(host.resources.workspace.save().await?);
        }
        host.reporter.commit(Note::Tool(host.content.keep_to_be_repeated(Json::of(&done)).await?)).await;
        Ok(done)
    }

    async fn invoke_if_allowed(&self, place: Place, name: &str, arguments: &Json) -> Outcome<ToolOutput> {
        if !arguments.raw().starts_with('{') {
            return Err(format!("the arguments are not a JSON object: {}", arguments.raw()));
        }
        if let Some(answer) = self.answer_about(place)
            && !answer.is_approval()
        {
            let refusal = format!("the person refused this call. {}", answer.feedback().unwrap_or_default());
            return Err(refusal.trim_end().to_owned());
        }
        let limit = self.call.time_limit();
        match tokio::time::timeout(limit, self.invoke(place, name, arguments)).await {
            Ok(outcome) => outcome,
            Err(_) => Err(format!("no result within {} s", limit.as_secs())),
        }
    }

    async fn invoke(&self, place: Place, name: &str, exact: &Json) -> Outcome<ToolOutput> {
        let arguments: &Value =
            &serde_json::from_str(exact.raw()).map_err(|cause| format!("the arguments cannot be read: {cause}"))?;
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
                Ok(built_ins.run(*tool, arguments).await?.into())
            }
            Handler::Python(path) => {
                let place = format!("tool-{}-{}", place.round, place.position);
                match self.tools.python.call_tool(self.call, place, path, exact).await {
                    Ok(result) => Ok(result?.into()),
                    Err(refusal) => Err(crate::lock(&self.refusal).insert(refusal).message.clone()),
                }
            }
            Handler::Mcp { server, tool } => {
                refuse_long_integers(exact)?;
                let connection = self.tools.connect(server, self.call).await.map_err(|failure| failure.message)?;
                connection.call(tool, arguments, || self.call.host.reporter.progress()).await
            }
            Handler::None => Err(format!("`{name}` is only described, and has nothing to run")),
        }
    }
}

/// The MCP library would round such a number, and the tool would act on another than the one that was meant.
fn refuse_long_integers(arguments: &Json) -> Outcome<()> {
    let mut too_long = None;
    arguments.rewritten(|scalar| {
        if scalar.is_long_integer() {
            too_long = Some(scalar.text.to_owned());
        }
        None
    });
    match too_long {
        Some(number) => Err(format!("{number} is too long to be passed on as a number; give it as a string")),
        None => Ok(()),
    }
}
