//! A node's whole exchange with its models: rounds of tool calls, repairs of its output, and changes of model.
//!
//! Each reply that needs another is committed before it is acted on. A later attempt goes through the committed
//! turns again without calling anything, and so arrives where the last one stopped.

use std::collections::VecDeque;

use genai::chat::{ChatMessage, ChatRequest, ContentPart, StopReason};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::exchange::Completion;
use super::request::{RESPONSE_FORMAT, Sampling};
use super::{LlmAdapter, prompt};
use crate::adapters::tools::Round;
use crate::adapters::{Call, Reply};
use crate::model::{Failure, FailureKind, Json, Model, Note, Output};
use crate::workflow::{LlmSettings, OutputSchema};

#[derive(Serialize, Deserialize)]
struct Turn {
    /// Its model's place among the node's own and the fallbacks.
    model: usize,
    reply: ChatMessage,
    sequel: Sequel,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sequel {
    Tools,
    Correction(String),
    /// The next model starts where this one's answers began.
    Escalation,
}

struct Conversation<'a> {
    adapter: &'a LlmAdapter,
    call: &'a Call,
    settings: &'a LlmSettings,
    request: ChatRequest,
    models: Vec<&'a Model>,
    model: usize,
    sampling: Sampling,
    rounds: usize,
    /// For each correction that this model has had, where the corrected answer stands in the messages.
    corrected: Vec<usize>,
    metadata: Map<String, Value>,
}

pub(super) async fn hold(adapter: &LlmAdapter, call: &Call, settings: &LlmSettings) -> Result<Reply, Failure> {
    let messages = prompt::messages(call);
    call.host.note(Note::Prompt(call.host.keep(Json::of(&messages)).await?));
    let mut request = prompt::request(call, messages).await?;
    let toolbox = adapter.tools.open(call, settings).await?;
    request.tools = toolbox.descriptions();
    let mut saved = VecDeque::new();
    for note in &call.context.saved {
        if let Note::Turn(turn) = note {
            let turn = serde_json::from_str::<Turn>(call.host.fetch(turn.clone()).await?.raw());
            saved.push_back(turn.map_err(|cause| {
                Failure::new(
                    FailureKind::Internal,
                    format!("a stored turn of the conversation cannot be read: {cause}"),
                )
            })?);
        }
    }
    let fallbacks = settings.fallbacks.iter().filter(|_| !call.scope.options.no_fallback);
    let models = [&settings.model].into_iter().chain(fallbacks).collect();
    let (sampling, rounds, corrected, metadata) = Default::default();
    let mut conversation =
        Conversation { adapter, call, settings, request, models, model: 0, sampling, rounds, corrected, metadata };
    conversation.turn_to(0);
    loop {
        let Turn { model, reply, sequel } = match saved.pop_front() {
            Some(turn) => turn,
            None => {
                let completion = conversation.complete().await?;
                let Some(turn) = conversation.turn_of(&completion)? else {
                    let has_marker = toolbox.has_marker_in(&completion.text);
                    return Ok(match conversation.conclude(completion) {
                        Reply::Outputs(outputs) if has_marker && is_passed_on(call) => {
                            let message = "its reply has a marker for a secret that was hidden from it, which the next \
                                           node would take for the value; have the model edit files with `write_file`, \
                                           or leave the secret out of its reply";
                            Reply::Refused(outputs, Failure::new(FailureKind::Rejected, message))
                        }
                        reply => reply,
                    });
                };
                call.host.commit(Note::Turn(call.host.keep(Json::of(&turn)).await?)).await;
                turn
            }
        };
        if model != conversation.model {
            conversation.turn_to(model);
        }
        match sequel {
            Sequel::Correction(text) => conversation.correct(reply, text),
            Sequel::Escalation => conversation.escalate(),
            Sequel::Tools => {
                conversation.rounds += 1;
                match toolbox.run_round(conversation.rounds, &reply.content.tool_calls()).await? {
                    Round::Asks(question) => return Ok(Reply::Ask(question)),
                    Round::Done(results) => {
                        conversation.request.messages.extend([with_sound_arguments(reply), results.into()])
                    }
                }
            }
        }
    }
}

impl Conversation<'_> {
    fn turn_to(&mut self, model: usize) {
        let model = model.min(self.models.len() - 1);
        if self.models[model].provider != self.models[self.model].provider {
            super::request::drop_signatures(&mut self.request);
        }
        (self.model, self.sampling) = (model, self.settings.sampling.clone());
        // Some servers would hold a tool call to the schema too, and OpenAI takes only objects.
        let schema =
            self.call.node().schema.as_ref().filter(|it| self.request.tools.is_none() && it.schema["type"] == "object");
        let format =
            schema.map(|it| json!({"type": "json_schema", "json_schema": {"name": "output", "schema": it.schema}}));
        self.sampling.extend(format.map(|format| (RESPONSE_FORMAT.to_owned(), format)));
    }

    /// The next reply, from the first model that gives one.
    async fn complete(&mut self) -> Result<Completion, Failure> {
        let call = self.call;
        // Tokens are the only progress that a model can report.
        let stream = call.scope.options.stream || call.node().heartbeat.is_some();
        loop {
            let model = self.models[self.model];
            call.host.note(Note::Model {
                requested: call.host.hide(&self.settings.model.written),
                actual: call.host.hide(&model.written),
            });
            let failure =
                match self.adapter.ask(call, self.settings, model, &mut self.request, &mut self.sampling, stream).await
                {
                    Ok(completion) => return Ok(completion),
                    Err(failure) => failure,
                };
            let Some((reason, next)) = fallback_reason(failure.kind).zip(self.models.get(self.model + 1)) else {
                return Err(failure);
            };
            call.host.may_spend()?;
            call.notice(format!("{}; falling back to {}", failure.message, next.written));
            let switches = self.metadata.entry("fallbacks").or_insert(json!([])).as_array_mut();
            switches
                .into_iter()
                .for_each(|all| all.push(json!({"from": model.written, "to": next.written, "reason": reason})));
            self.turn_to(self.model + 1);
        }
    }

    /// `None` if the reply is the last.
    fn turn_of(&self, completion: &Completion) -> Result<Option<Turn>, Failure> {
        let (model, limit) = (self.model, self.settings.max_tool_rounds as usize);
        if let Some(reply) = completion.tool_use.clone() {
            let message = format!("the model still calls tools after {limit} rounds; raise `config.max_tool_rounds`");
            let turn = (self.rounds < limit).then_some(Turn { model, reply, sequel: Sequel::Tools });
            return turn.map(Some).ok_or(Failure::new(FailureKind::Rejected, message));
        }
        let Some(schema) = &self.call.node().schema else { return Ok(None) };
        let Err(errors) = schema.check(&Json::of(&completion.text)) else { return Ok(None) };
        let (sequel, next) = match self.models.get(model + 1) {
            _ if self.corrected.len() < schema.repairs as usize => {
                (Sequel::Correction(OutputSchema::correction(&errors)), "it again")
            }
            Some(next) if schema.escalates => (Sequel::Escalation, next.written.as_str()),
            _ => return Ok(None),
        };
        self.call.host.note(Note::Log(self.call.host.hide(&format!("refused: {}", completion.text))));
        self.call.notice(format!("the reply does not fit `output_schema` ({}); asking {next}", errors.join("; ")));
        Ok(Some(Turn { model, reply: ChatMessage::assistant(completion.text.as_str()), sequel }))
    }

    fn correct(&mut self, reply: ChatMessage, text: String) {
        self.corrected.push(self.request.messages.len());
        self.request.messages.extend([reply, ChatMessage::user(text)]);
        let so_far = self.metadata.get("repair_attempts").and_then(Value::as_u64).unwrap_or(0);
        self.metadata
            .extend([("repair_attempts".into(), json!(so_far + 1)), ("repair_step".into(), json!("feedback"))]);
    }

    fn escalate(&mut self) {
        self.corrected.drain(..).rev().for_each(|at| drop(self.request.messages.drain(at..at + 2)));
        self.turn_to(self.model + 1);
        let to = json!(self.models[self.model].written);
        self.metadata.extend([("escalated".into(), json!("schema_repair_exhausted")), ("escalated_to".into(), to)]);
    }

    fn conclude(self, completion: Completion) -> Reply {
        let partial = completion.stop.as_ref().is_some_and(StopReason::is_max_tokens);
        let mut metadata = json!({
            "requested_model": self.settings.model.written,
            "actual_model": self.models[self.model].written,
            "finish_reason": completion.stop.as_ref().map(StopReason::raw),
        });
        self.metadata.into_iter().for_each(|(key, value)| metadata[key] = value);
        let output = Output::new("llm_response", Json::of(&completion.text));
        let outputs = vec![Output { partial, metadata: Some(Json::of(&metadata)), ..output }];
        // A server may have a lower limit of its own. Providers count in their own ways, hence the margin.
        let written = completion.usage.completion_tokens.filter(|&tokens| tokens > 0);
        let is_reached = |limit: u64| written.is_none_or(|tokens| tokens as u64 * 2 >= limit);
        if partial && !self.settings.token_limit().is_some_and(is_reached) {
            let message = "the reply was cut off at the model's token limit; ask for less, or set `config.max_tokens` \
                           to raise the limit or to accept a reply that stops there";
            return Reply::Refused(outputs, Failure::new(FailureKind::TokenLimit, message));
        }
        if partial {
            self.call.notice("the reply stopped at the node's token limit, and is marked partial");
        }
        Reply::Outputs(outputs)
    }
}

/// Whether a node receives its output, here or in the workflow above.
fn is_passed_on(call: &Call) -> bool {
    !call.scope.options.nesting.callers.is_empty() || call.node().has_readers
}

/// Providers refuse a history whose tool arguments are not objects.
fn with_sound_arguments(mut reply: ChatMessage) -> ChatMessage {
    for part in reply.content.iter_mut() {
        if let ContentPart::ToolCall(call) = part
            && !call.fn_arguments.is_object()
        {
            call.fn_arguments = json!({});
        }
    }
    reply
}

fn fallback_reason(kind: FailureKind) -> Option<&'static str> {
    match kind {
        FailureKind::RateLimit => Some("rate_limited"),
        FailureKind::Timeout => Some("timeout"),
        FailureKind::Connection => Some("connection_error"),
        FailureKind::Server | FailureKind::BadReply => Some("server_error"),
        FailureKind::NotFound => Some("model_not_found"),
        FailureKind::Auth => Some("auth_error"),
        _ => None,
    }
}
