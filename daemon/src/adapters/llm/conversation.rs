//! A node's whole exchange with its models: rounds of tool calls, repairs of its output, and changes of model.
//!
//! Each reply that needs another is committed before it is acted on. A later attempt goes through the committed turns
//! again without calling anything, and so arrives where the last one stopped.

use std::ops::ControlFlow;

use serde_json::{Map, Value, json};

use super::changed_round;
use super::fallbacks::{AfterRefusal, Asked, Refusals, models_of, on_usage_limit};
use super::observer::CallObserver;
use super::saved_turn::{NextStep, SavedTurn};
use crate::adapters::tools::{Round, Toolbox};
use crate::adapters::{Call, Reply};
use crate::blocking::blocking;
use crate::model::{Caller, Failure, FailureKind, Json, Model, Note, Output, Payload, Question};
use crate::providers::{Concessions, ModelCall, ModelClient, Refusal, wire_of};
use crate::wires::{self, Caching, Message, Repeated, Request, Stop, Turn, Wire};
use crate::workflow::{LlmSettings, OutputSchema};

pub(super) struct Conversation<'a> {
    client: &'a ModelClient,
    call: &'a Call,
    settings: &'a LlmSettings,
    toolbox: Toolbox<'a>,
    request: Request,
    /// The node's own model, and then its fallbacks.
    models: Vec<&'a Model>,
    /// The position of the model that is being asked.
    current: usize,
    /// What the current model has refused.
    concessions: Concessions,
    /// How many replies have needed another.
    turns: usize,
    tool_rounds: usize,
    /// For each correction that the current model has had, where the corrected answer stands in the messages.
    corrected: Vec<usize>,
    /// What the output's metadata will say of fallbacks and repairs.
    metadata: Map<String, Value>,
}

impl<'a> Conversation<'a> {
    pub(super) fn new(
        client: &'a ModelClient,
        call: &'a Call,
        settings: &'a LlmSettings,
        messages: Vec<Message>,
        toolbox: Toolbox<'a>,
    ) -> Self {
        let mut request =
            Request { messages, tools: toolbox.descriptions(), settings: settings.sampling.clone(), schema: None };
        // Some servers would hold a tool call to the schema too, and OpenAI takes only objects.
        if let Some(schema) = &call.request.node.schema
            && request.tools.is_empty()
            && schema.schema["type"] == "object"
        {
            request.schema = Some(schema.schema.clone());
        }
        Self {
            client,
            call,
            settings,
            toolbox,
            request,
            models: models_of(settings, call),
            current: 0,
            concessions: Concessions::default(),
            turns: 0,
            tool_rounds: 0,
            corrected: Vec::new(),
            metadata: Map::new(),
        }
    }

    pub(super) async fn run(mut self) -> Result<Reply, Failure> {
        let host = &self.call.host;
        for note in &self.call.request.checkpoints {
            if let Note::Turn(stored) = note
                && let ControlFlow::Break(question) = self.act_on(self.read_turn(stored).await?).await?
            {
                return Ok(Reply::Ask(question));
            }
        }
        loop {
            let reply = match self.ask().await? {
                Asked::Answered(reply) => reply,
                Asked::Limited(wait, failure) => return Ok(Reply::Limited(wait, failure)),
            };
            let Some(next) = self.step_after(&reply.turn).await? else { return Ok(self.conclude(&reply)) };
            let turn = SavedTurn::new(self.current, reply.turn, next);
            host.reporter.commit(Note::Turn(host.content.keep_to_be_repeated(Json::of(&turn)).await?)).await;
            if let ControlFlow::Break(question) = self.act_on(turn).await? {
                return Ok(Reply::Ask(question));
            }
        }
    }

    async fn read_turn(&self, stored: &Payload) -> Result<SavedTurn, Failure> {
        let json = self.call.host.content.fetch(stored.clone()).await?;
        serde_json::from_str(json.raw()).map_err(|cause| {
            Failure::new(FailureKind::Internal, format!("a stored turn of the conversation cannot be read: {cause}"))
        })
    }

    /// Breaks off if a person must first approve a tool call.
    async fn act_on(&mut self, saved: SavedTurn) -> Result<ControlFlow<Question>, Failure> {
        self.turns += 1;
        if saved.model != self.current {
            self.switch_to(saved.model);
        }
        let next = saved.next.clone();
        let mut turn = saved.into_turn(wire_of(self.models[self.current], &self.request));
        match next {
            NextStep::Correction(text) => self.correct(turn, text),
            NextStep::Escalation => self.escalate(),
            NextStep::Tools => {
                self.tool_rounds += 1;
                turn.give_distinct_ids(self.tool_rounds);
                let results = match self.toolbox.run_round(self.tool_rounds, &turn.calls).await? {
                    Round::Done(results) => results,
                    Round::Asks(question) => return Ok(ControlFlow::Break(question)),
                };
                self.request.messages.extend([Message::Assistant(turn), Message::ToolResults(results)]);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn switch_to(&mut self, model: usize) {
        // A resume with `--no-fallback` has fewer models than the turns that it takes over.
        let model = model.min(self.models.len() - 1);
        let (old, new) = (self.models[self.current], self.models[model]);
        let wire = wire_of(new, &self.request);
        // One Gemini model refuses another's signatures, and the lack of them.
        let is_other_gemini = wire == Wire::Gemini && new.name != old.name;
        if new.provider != old.provider || wire != wire_of(old, &self.request) || is_other_gemini {
            self.request.forget_provider();
        }
        self.current = model;
        self.concessions = Concessions::default();
    }

    async fn ask(&mut self) -> Result<Asked, Failure> {
        let Some(changes) = changed_round::changes_after(self.turns, self.call).await? else {
            return self.ask_first_model_that_answers().await;
        };
        let usual = (self.models[self.current], self.request.clone());
        // This is seldom needed, and boxing it keeps every attempt's task small.
        let reply = Box::pin(changed_round::ask(self.client, self.call, self.settings, usual, changes)).await?;
        self.keep_thinking(&reply.turn.thinking).await?;
        Ok(Asked::Answered(reply))
    }

    async fn ask_first_model_that_answers(&mut self) -> Result<Asked, Failure> {
        let host = &self.call.host;
        let mut refusals = Refusals::default();
        loop {
            let model = self.models[self.current];
            let refusal = match self.ask_current_model().await {
                Ok(reply) => {
                    self.keep_thinking(&reply.turn.thinking).await?;
                    return Ok(Asked::Answered(reply));
                }
                Err(refusal) => refusal,
            };
            self.keep_thinking(&refusal.thinking).await?;
            let reason = match refusals.add(refusal, self.next_model(), self.call)? {
                AfterRefusal::FallBack { reason } => reason,
                AfterRefusal::Wait(wait, limit) => return Ok(Asked::Limited(wait, limit)),
            };
            let next = self.models[self.current + 1];
            if self.settings.has_extras() && next.provider != self.settings.model.provider {
                host.notice(&format!(
                    "`extra_body` and `extra_headers` are not sent to {}, another provider",
                    next.written
                ));
            }
            if let Value::Array(switches) = self.metadata.entry("fallbacks").or_insert(json!([])) {
                switches.push(json!({"from": model.written, "to": next.written, "reason": reason}));
            }
            self.switch_to(self.current + 1);
        }
    }

    async fn ask_current_model(&mut self) -> Result<wires::Reply, Refusal> {
        let Call { host, request, .. } = self.call;
        let model = self.models[self.current];
        let requested = host.hide(&self.settings.model.written);
        host.reporter.note(Note::Model { requested, actual: host.hide(&model.written) });
        let has_tools = !self.request.tools.is_empty();
        let observer = CallObserver::new(self.call, Caller::Node);
        let call = ModelCall {
            // Tokens are the only progress that a model can report.
            stream: request.node.stream || request.node.heartbeat.is_some(),
            caching: Caching {
                opening: if has_tools || request.node.is_prompt_repeated {
                    Repeated::System
                } else {
                    Repeated::Nothing
                },
                is_continued: has_tools || (!self.corrected.is_empty() && self.may_correct()),
            },
            on_usage_limit: on_usage_limit(self.next_model(), self.call),
            ..self.call.to_model(model, self.settings, &observer)
        };
        self.client.ask(&call, &self.request, &mut self.concessions).await
    }

    fn next_model(&self) -> Option<&'a Model> {
        self.models.get(self.current + 1).copied()
    }

    async fn keep_thinking(&self, thinking: &str) -> Result<(), Failure> {
        if !thinking.is_empty() {
            let host = &self.call.host;
            host.reporter.note(Note::Thinking(host.content.keep(Json::of(thinking)).await?));
        }
        Ok(())
    }

    fn may_correct(&self) -> bool {
        self.call.request.node.schema.as_ref().is_some_and(|schema| self.corrected.len() < schema.repairs as usize)
    }

    /// `None` if the turn is the last.
    async fn step_after(&self, turn: &Turn) -> Result<Option<NextStep>, Failure> {
        let model = self.current;
        if !turn.calls.is_empty() {
            let limit = self.settings.max_tool_rounds as usize;
            if self.tool_rounds >= limit {
                let message =
                    format!("the model still calls tools after {limit} rounds; raise `config.max_tool_rounds`");
                return Err(Failure::new(FailureKind::Rejected, message));
            }
            return Ok(Some(NextStep::Tools));
        }

        let Some(schema) = self.call.request.node.schema.clone() else { return Ok(None) };
        let may_correct = self.may_correct();
        let may_escalate = schema.escalates && model + 1 < self.models.len();
        // The runtime checks the last reply itself.
        if !may_correct && !may_escalate {
            return Ok(None);
        }
        let answer = Json::of(&turn.text);
        let Err(errors) = blocking(move || schema.check(&answer)).await else { return Ok(None) };
        let (next, whom) = if may_correct {
            (NextStep::Correction(OutputSchema::correction(&errors)), "it again")
        } else {
            (NextStep::Escalation, self.models[model + 1].written.as_str())
        };
        let host = &self.call.host;
        host.reporter.note(Note::Log(host.hide(&format!("refused: {}", turn.text))));
        host.notice(&format!("the reply does not fit `output_schema` ({}); asking {whom}", errors.join("; ")));
        Ok(Some(next))
    }

    fn correct(&mut self, answer: Turn, text: String) {
        self.corrected.push(self.request.messages.len());
        self.request.messages.extend([Message::Assistant(answer), Message::user(text)]);
        let so_far = self.metadata.get("repair_attempts").and_then(Value::as_u64).unwrap_or(0);
        self.metadata.insert("repair_attempts".into(), json!(so_far + 1));
        self.metadata.insert("repair_step".into(), json!("feedback"));
    }

    fn escalate(&mut self) {
        // The next model is not shown the wrong answers, nor their corrections.
        while let Some(answer) = self.corrected.pop() {
            self.request.messages.drain(answer..answer + 2);
        }
        self.switch_to(self.current + 1);
        self.metadata.insert("escalated".into(), json!("schema_repair_exhausted"));
        self.metadata.insert("escalated_to".into(), json!(self.models[self.current].written));
    }

    fn conclude(self, reply: &wires::Reply) -> Reply {
        let partial = reply.stop() == Stop::TokenLimit;
        let mut metadata = json!({
            "requested_model": self.settings.model.written,
            "actual_model": self.models[self.current].written,
            "finish_reason": reply.stop_reason,
        });
        for (key, value) in self.metadata {
            metadata[key] = value;
        }
        let output = Output::new("llm_response", Json::of(&reply.turn.text));
        let outputs = vec![Output { partial, metadata: Some(Json::of(&metadata)), ..output }];

        if partial && !is_at_own_limit(reply, self.settings) {
            let message = "the reply was cut off at the model's token limit; ask for less, or set `config.max_tokens` \
                           to raise the limit or to accept a reply that stops there";
            return Reply::Refused(outputs, Failure::new(FailureKind::TokenLimit, message));
        }
        if partial {
            self.call.host.notice("the reply stopped at the node's token limit, and is marked partial");
        }
        if self.call.request.node.is_output_passed_on && self.toolbox.has_marker_in(&reply.turn.text) {
            let message = "its reply has a marker for a secret that was hidden from it, which the next node would take \
                           for the value; have the model edit files with `write_file`, or leave the secret out of its \
                           reply";
            return Reply::Refused(outputs, Failure::new(FailureKind::Rejected, message));
        }
        Reply::Outputs(outputs)
    }
}

/// Whether a reply stopped at the limit that its node set, and not at a lower one of the server's.
fn is_at_own_limit(reply: &wires::Reply, settings: &LlmSettings) -> bool {
    let Some(limit) = settings.token_limit() else { return false };
    // Providers count in their own ways, hence the margin. Some do not count at all.
    reply.usage.output == 0 || reply.usage.output >= limit.div_ceil(2)
}
