//! The fake agent and the fake model that generated workflows call, and the journal of what they were asked.
//!
//! Both read what to do from the `Script` in the system prompt. Their replies depend on their inputs, so a wrong input
//! anywhere changes every output after it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::generator::{Faults, Script};
use crate::adapters::{Adapter, Call, Reply};
use crate::model::{Cost, Failure, FailureKind, Json, Note, Output, short_hash};

/// A password that is in the environment and in every agent's output, and must never be stored.
pub(super) const SECRET: &str = "hunter2-Secret9";

#[derive(Clone, Default)]
pub(super) struct FakeAgents {
    journal: Arc<Mutex<Journal>>,
}

/// What happened outside the daemon during one run.
#[derive(Debug, Default)]
pub(super) struct Journal {
    pub(super) calls: Vec<RecordedCall>,
    pub(super) questions: Vec<String>,
    pub(super) resumes: usize,
    pub(super) crashes: usize,
    pub(super) dollars: u32,
    pub(super) most_at_once: usize,
    pub(super) faults: Faults,
    in_flight: usize,
    /// The requests that have been turned away once by a usage limit.
    limited: BTreeSet<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RecordedCall {
    pub(super) request: Request,
    resumes_before: usize,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Request {
    pub(super) tag: String,
    /// The inputs, the pass, and the try or the round of tool calls.
    details: String,
}

impl Journal {
    pub(super) fn new(faults: Faults) -> Self {
        Self { faults, ..Self::default() }
    }

    pub(super) fn distinct_calls(&self) -> BTreeSet<&Request> {
        self.calls.iter().map(|call| &call.request).collect()
    }
}

/// Counts a call as in flight until it is dropped.
struct InFlight<'a>(&'a FakeAgents);

impl<'a> InFlight<'a> {
    fn start(agents: &'a FakeAgents) -> Self {
        let mut journal = agents.journal();
        journal.in_flight += 1;
        journal.most_at_once = journal.most_at_once.max(journal.in_flight);
        Self(agents)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.journal().in_flight -= 1;
    }
}

impl FakeAgents {
    pub(super) fn journal(&self) -> MutexGuard<'_, Journal> {
        crate::lock(&self.journal)
    }

    /// Adds a call to the journal, and returns the faults that apply to that call.
    fn record_call(&self, script: &Script, details: String) -> Faults {
        let has_masked_secret = details.contains("<redacted") || details.contains("sealed ");
        assert!(!has_masked_secret, "`{}` got {details}", script.tag);
        let mut journal = self.journal();
        let resumes_before = journal.resumes;
        journal.calls.push(RecordedCall { request: Request { tag: script.tag.clone(), details }, resumes_before });
        journal.faults
    }

    /// Whether a usage limit turns the request away. It does so the first time.
    fn is_limited(&self, script: &Script, details: &str) -> bool {
        script.meets_a_limit && self.journal().limited.insert(format!("{} {details}", script.tag))
    }

    /// Serves the model until the process ends, and returns its address.
    pub(super) fn serve_model(&self) -> String {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = axum::Router::new().fallback(complete).with_state(self.clone());
        std::thread::spawn(move || {
            let serve = async { axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await };
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve)
        });
        url
    }
}

#[async_trait]
impl Adapter for FakeAgents {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let request = &call.request;
        let script: Script = serde_json::from_str(request.system_prompt.as_deref().unwrap()).unwrap();
        let inputs: BTreeMap<_, _> =
            request.inputs.iter().map(|(name, value)| (name, data_in(&value.text()))).collect();
        let asked = format!("{inputs:?} salt {} pass {}", script.salt, request.pass);
        if self.is_limited(&script, &asked) {
            let failure = Failure::new(FailureKind::RateLimit, format!("later, {SECRET}"));
            return Ok(Reply::Limited(Duration::from_millis(2), failure));
        }
        let faults = self.record_call(&script, format!("{asked} try {}", request.earlier_failures));
        let _in_flight = InFlight::start(self);
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..3))).await;
        if script.is_paid {
            self.journal().dollars += 1;
            call.host.reporter.note(Note::Cost(Cost { amount: Some(1.0), ..Cost::default() }));
        }
        if script.fails_first_try && request.earlier_failures == 0 {
            return Err(Failure::new(FailureKind::Server, format!("busy, {SECRET}")));
        }
        // Of the items of a `foreach`, only one is broken.
        let is_sound_item = request.inputs.get("item").is_some_and(|item| item.text() != "b");
        if script.fails_with(faults) && !is_sound_item {
            return Err(Failure::new(FailureKind::Rejected, "broken"));
        }
        let content = if script.tag.ends_with("_list") {
            json!(["a", "b", "c"])
        } else {
            json!({
                "made_from": short_hash(&asked),
                "flag": script.flag,
                "again": request.pass + 1 < script.passes,
                "login": format!("user:{SECRET}"),
            })
        };
        Ok(Reply::Outputs(vec![Output::new("result", Json::of(&content))]))
    }
}

/// The part of an input that is the same in every run. A `foreach`'s errors name runs, so only its results are kept.
fn data_in(text: &str) -> String {
    match serde_json::from_str::<Value>(text) {
        Ok(gathered) if gathered["items"].is_array() => gathered["results"].to_string(),
        _ => text.to_owned(),
    }
}

/// The fake model. Its first reply calls `write_file`, and its second is the answer. Each reply costs a dollar.
async fn complete(State(agents): State<FakeAgents>, body: String) -> (StatusCode, axum::Json<Value>) {
    let body: Value = serde_json::from_str(&body).unwrap();
    let messages = body["messages"].as_array().unwrap();
    let text_of = |index: usize| body["messages"][index]["content"].as_str().unwrap_or_default();
    let script: Script = serde_json::from_str(text_of(0)).unwrap();
    let inputs: Vec<_> = text_of(1).lines().map(|line| data_in(without_name(line))).collect();
    let asked = format!("{inputs:?} salt {}", script.salt);
    let has_tool_result = messages.len() > 2;
    let details = format!("{asked} after its tool: {has_tool_result}");
    if agents.is_limited(&script, &details) {
        return (StatusCode::TOO_MANY_REQUESTS, json!({"error": {"message": "later", "retry_after": 0.002}}).into());
    }
    let faults = agents.record_call(&script, details);
    if has_tool_result && script.fails_with(faults) {
        return (StatusCode::BAD_REQUEST, json!({"error": {"message": "broken"}}).into());
    }
    let choice = if has_tool_result {
        // Thinking differs each time, so an output that held any would too.
        let answer = format!("<think>{} {SECRET}</think>{}", fastrand::u64(..), short_hash(&asked));
        json!({"message": {"role": "assistant", "content": answer}, "finish_reason": "stop"})
    } else {
        let arguments = json!({"path": format!("out/{}.txt", script.tag), "content": short_hash(&asked)}).to_string();
        let call = json!({"type": "function", "function": {"name": "write_file", "arguments": arguments}});
        json!({"message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"})
    };
    agents.journal().dollars += 1;
    let usage = json!({"prompt_tokens": 1_000_000, "completion_tokens": 0});
    (StatusCode::OK, json!({"choices": [choice], "usage": usage}).into())
}

/// The value in a prompt's line `name: value`.
fn without_name(line: &str) -> &str {
    match line.split_once(": ") {
        Some((_, value)) => value,
        None => line,
    }
}
