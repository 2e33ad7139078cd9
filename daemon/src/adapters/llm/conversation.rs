//! A node's whole exchange with its models: rounds of tool calls, repairs of its output, and changes of model.
//!
//! Each reply that needs another is a `Turn`, and is committed before it is acted on. A later attempt goes through the
//! committed turns again without calling anything, and so arrives where the last one stopped.

use std::ops::ControlFlow;

use genai::chat::{ChatMessage, ChatRequest, ContentPart, StopReason};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::adapters::tools::{Round, Toolbox};
use crate::adapters::{Call, Reply};
use crate::blocking::blocking;
use crate::model::{Failure, FailureKind, Json, Model, Note, Output, Payload, Question};
use crate::providers::{Completion, ModelCall, ModelClient, OwnEndpoint, RESPONSE_FORMAT, Sampling, drop_signatures};
use crate::workflow::{LlmSettings, OutputSchema};

#[derive(Serialize, Deserialize)]
struct Turn {
    /// The position of its model among the node's own and the fallbacks.
    model: usize,
    reply: ChatMessage,
    #[serde(rename = "sequel")]
    next: NextStep,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum NextStep {
    /// Make the tool calls in the reply.
    Tools,
    /// Tell the model this about why its answer does not fit the schema.
    Correction(String),
    /// Ask the next model, from where this one's answers began.
    Escalation,
}

pub(super) struct Conversation<'a> {
    client: &'a ModelClient,
    call: &'a Call,
    settings: &'a LlmSettings,
    toolbox: Toolbox<'a>,
    request: ChatRequest,
    /// The node's own model, and then its fallbacks.
    models: Vec<&'a Model>,
    /// The position of the model that is being asked.
    current: usize,
    sampling: Sampling,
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
        mut request: ChatRequest,
        toolbox: Toolbox<'a>,
    ) -> Self {
        request.tools = toolbox.descriptions();
        let mut models = vec![&settings.model];
        if !call.request.node.no_fallback {
            models.extend(&settings.fallbacks);
        }
        let mut conversation = Self {
            client,
            call,
            settings,
            toolbox,
            request,
            models,
            current: 0,
            sampling: Sampling::new(),
            tool_rounds: 0,
            corrected: Vec::new(),
            metadata: Map::new(),
        };
        conversation.switch_to(0);
        conversation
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
            let completion = self.ask_first_model_that_answers().await?;
            let Some(turn) = self.turn_of(&completion).await? else { return Ok(self.conclude(completion)) };
            host.reporter.commit(Note::Turn(host.content.keep(Json::of(&turn)).await?)).await;
            if let ControlFlow::Break(question) = self.act_on(turn).await? {
                return Ok(Reply::Ask(question));
            }
        }
    }

    async fn read_turn(&self, stored: &Payload) -> Result<Turn, Failure> {
        let json = self.call.host.content.fetch(stored.clone()).await?;
        serde_json::from_str(json.raw()).map_err(|cause| {
            Failure::new(FailureKind::Internal, format!("a stored turn of the conversation cannot be read: {cause}"))
        })
    }

    /// Breaks off if a person must first approve a tool call.
    async fn act_on(&mut self, Turn { model, reply, next }: Turn) -> Result<ControlFlow<Question>, Failure> {
        if model != self.current {
            self.switch_to(model);
        }
        match next {
            NextStep::Correction(text) => self.correct(reply, text),
            NextStep::Escalation => self.escalate(),
            NextStep::Tools => {
                self.tool_rounds += 1;
                let results = match self.toolbox.run_round(self.tool_rounds, &reply.content.tool_calls()).await? {
                    Round::Done(results) => results,
                    Round::Asks(question) => return Ok(ControlFlow::Break(question)),
                };
                self.request.messages.push(with_object_arguments(reply));
                self.request.messages.push(results.into());
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn switch_to(&mut self, model: usize) {
        // A resume with `--no-fallback` has fewer models than the turns that it takes over.
        let model = model.min(self.models.len() - 1);
        if self.models[model].provider != self.models[self.current].provider {
            drop_signatures(&mut self.request);
        }
        self.current = model;
        self.sampling = self.settings.sampling.clone();
        // Some servers would hold a tool call to the schema too, and OpenAI takes only objects.
        if let Some(schema) = &self.call.request.node.schema
            && self.request.tools.is_none()
            && schema.schema["type"] == "object"
        {
            let format = json!({"type": "json_schema", "json_schema": {"name": "output", "schema": schema.schema}});
            self.sampling.insert(RESPONSE_FORMAT.to_owned(), format);
        }
    }

    async fn ask_first_model_that_answers(&mut self) -> Result<Completion, Failure> {
        let Call { host, request, .. } = self.call;
        // Tokens are the only progress that a model can report.
        let stream = request.node.stream || request.node.heartbeat.is_some();
        loop {
            let model = self.models[self.current];
            let requested = host.hide(&self.settings.model.written);
            host.reporter.note(Note::Model { requested, actual: host.hide(&model.written) });
            let call = ModelCall { endpoint: own_endpoint(self.settings, model), stream, ..self.call.to_model(model) };
            let failure = match self.client.ask(&call, &mut self.request, &mut self.sampling).await {
                Ok(completion) => return Ok(completion),
                Err(failure) => failure,
            };
            let (Some(reason), Some(next)) = (fallback_reason(failure.kind), self.models.get(self.current + 1)) else {
                return Err(failure);
            };
            host.budget.may_spend()?;
            host.notice(&format!("{}; falling back to {}", failure.message, next.written));
            if let Value::Array(switches) = self.metadata.entry("fallbacks").or_insert(json!([])) {
                switches.push(json!({"from": model.written, "to": next.written, "reason": reason}));
            }
            self.switch_to(self.current + 1);
        }
    }

    /// `None` if the reply is the last.
    async fn turn_of(&self, completion: &Completion) -> Result<Option<Turn>, Failure> {
        let model = self.current;
        if let Some(reply) = completion.tool_use.clone() {
            let limit = self.settings.max_tool_rounds as usize;
            if self.tool_rounds >= limit {
                let message =
                    format!("the model still calls tools after {limit} rounds; raise `config.max_tool_rounds`");
                return Err(Failure::new(FailureKind::Rejected, message));
            }
            return Ok(Some(Turn { model, reply, next: NextStep::Tools }));
        }

        let Some(schema) = self.call.request.node.schema.clone() else { return Ok(None) };
        let may_correct = self.corrected.len() < schema.repairs as usize;
        let may_escalate = schema.escalates && model + 1 < self.models.len();
        // The runtime checks the last reply itself.
        if !may_correct && !may_escalate {
            return Ok(None);
        }
        let answer = Json::of(&completion.text);
        let Err(errors) = blocking(move || schema.check(&answer)).await else { return Ok(None) };
        let (next, whom) = if may_correct {
            (NextStep::Correction(OutputSchema::correction(&errors)), "it again")
        } else {
            (NextStep::Escalation, self.models[model + 1].written.as_str())
        };
        let host = &self.call.host;
        host.reporter.note(Note::Log(host.hide(&format!("refused: {}", completion.text))));
        host.notice(&format!("the reply does not fit `output_schema` ({}); asking {whom}", errors.join("; ")));
        Ok(Some(Turn { model, reply: ChatMessage::assistant(completion.text.as_str()), next }))
    }

    fn correct(&mut self, reply: ChatMessage, text: String) {
        self.corrected.push(self.request.messages.len());
        self.request.messages.extend([reply, ChatMessage::user(text)]);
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

    fn conclude(self, completion: Completion) -> Reply {
        let partial = completion.is_cut_at_token_limit();
        let mut metadata = json!({
            "requested_model": self.settings.model.written,
            "actual_model": self.models[self.current].written,
            "finish_reason": completion.stop.as_ref().map(StopReason::raw),
        });
        for (key, value) in self.metadata {
            metadata[key] = value;
        }
        let output = Output::new("llm_response", Json::of(&completion.text));
        let outputs = vec![Output { partial, metadata: Some(Json::of(&metadata)), ..output }];

        if partial && !is_at_own_limit(&completion, self.settings) {
            let message = "the reply was cut off at the model's token limit; ask for less, or set `config.max_tokens` \
                           to raise the limit or to accept a reply that stops there";
            return Reply::Refused(outputs, Failure::new(FailureKind::TokenLimit, message));
        }
        if partial {
            self.call.host.notice("the reply stopped at the node's token limit, and is marked partial");
        }
        if self.call.request.node.is_output_passed_on && self.toolbox.has_marker_in(&completion.text) {
            let message = "its reply has a marker for a secret that was hidden from it, which the next node would take \
                           for the value; have the model edit files with `write_file`, or leave the secret out of its \
                           reply";
            return Reply::Refused(outputs, Failure::new(FailureKind::Rejected, message));
        }
        Reply::Outputs(outputs)
    }
}

/// A node's key and address are for its own provider, and not for a fallback's.
pub(super) fn own_endpoint<'a>(settings: &'a LlmSettings, model: &Model) -> OwnEndpoint<'a> {
    if settings.model.provider != model.provider {
        return OwnEndpoint::default();
    }
    OwnEndpoint { api_base: settings.api_base.as_deref(), api_key: settings.api_key.as_deref() }
}

/// Whether a reply stopped at the limit that its node set, and not at a lower one of the server's.
fn is_at_own_limit(completion: &Completion, settings: &LlmSettings) -> bool {
    let Some(limit) = settings.token_limit() else { return false };
    match completion.usage.completion_tokens {
        // Providers count in their own ways, hence the margin.
        Some(written) if written > 0 => written as u64 * 2 >= limit,
        Some(_) | None => true,
    }
}

/// Providers refuse a history whose tool arguments are not objects.
fn with_object_arguments(mut reply: ChatMessage) -> ChatMessage {
    for part in &mut reply.content {
        if let ContentPart::ToolCall(call) = part
            && !call.fn_arguments.is_object()
        {
            call.fn_arguments = json!({});
        }
    }
    reply
}

/// `None` for a failure that another model would not cure.
fn fallback_reason(kind: FailureKind) -> Option<&'static str> {
    const REASONS: [(FailureKind, &str); 7] = [
        (FailureKind::RateLimit, "rate_limited"),
        (FailureKind::Timeout, "timeout"),
        (FailureKind::Connection, "connection_error"),
        (FailureKind::Server, "server_error"),
        (FailureKind::BadReply, "server_error"),
        (FailureKind::NotFound, "model_not_found"),
        (FailureKind::Auth, "auth_error"),
    ];
    REASONS.iter().find(|(listed, _)| *listed == kind).map(|&(_, reason)| reason)
}
