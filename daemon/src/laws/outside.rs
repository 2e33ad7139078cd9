//! The agents and the model that generated workflows call, and the journal of what they were asked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};

use super::generator::Script;
use crate::adapters::{Adapter, Call, Reply};
use crate::model::{Cost, Failure, FailureKind, Json, Note, Output, short_hash};

/// It is in the environment, and in every agent's output.
pub(super) const SECRET: &str = "hunter2-Secret9";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Asked {
    pub(super) tag: String,
    /// Its inputs, its pass, and its try or round.
    pub(super) request: String,
}

#[derive(Debug, Default)]
pub(super) struct Journal {
    /// Each call, with the number of resumes before it.
    pub(super) calls: Vec<(Asked, usize)>,
    pub(super) questions: Vec<String>,
    pub(super) resumes: usize,
    pub(super) crashes: usize,
    pub(super) dollars: u32,
    pub(super) most_at_once: usize,
    pub(super) is_mended: bool,
    at_once: usize,
}

impl Journal {
    pub(super) fn distinct_calls(&self) -> BTreeSet<&Asked> {
        self.calls.iter().map(|(asked, _)| asked).collect()
    }
}

#[derive(Clone, Default)]
pub(super) struct Outside(pub(super) Arc<Mutex<Journal>>);

/// Counts a call as in flight until it is dropped.
struct InFlight<'a>(&'a Outside);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        crate::lock(&self.0.0).at_once -= 1;
    }
}

impl Outside {
    /// Returns whether what is broken has been mended.
    fn note(&self, script: &Script, request: String) -> bool {
        assert!(!request.contains("<redacted") && !request.contains("sealed "), "`{}` got {request}", script.tag);
        let mut journal = crate::lock(&self.0);
        let call = (Asked { tag: script.tag.clone(), request }, journal.resumes);
        journal.calls.push(call);
        journal.is_mended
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
impl Adapter for Outside {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let request = &call.request;
        let script: Script = serde_json::from_str(request.system_prompt.as_deref().unwrap()).unwrap();
        let inputs: BTreeMap<_, _> =
            request.inputs.iter().map(|(name, value)| (name, data_in(&value.text()))).collect();
        let asked = format!("{inputs:?} salt {} pass {}", script.salt, request.pass);
        let is_mended = self.note(&script, format!("{asked} try {}", request.earlier_failures));
        let _in_flight = {
            let mut journal = crate::lock(&self.0);
            journal.at_once += 1;
            journal.most_at_once = journal.most_at_once.max(journal.at_once);
            InFlight(self)
        };
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..3))).await;
        if script.is_paid {
            crate::lock(&self.0).dollars += 1;
            call.host.reporter.note(Note::Cost(Cost { amount: Some(1.0), ..Cost::default() }));
        }
        if script.fails_first_try && request.earlier_failures == 0 {
            return Err(Failure::new(FailureKind::Server, format!("busy, {SECRET}")));
        }
        if script.is_broken && !is_mended && request.inputs.get("item").is_none_or(|item| item.text() == "b") {
            return Err(Failure::new(FailureKind::Rejected, "broken"));
        }
        let content = match script.tag.ends_with("_list") {
            true => json!(["a", "b", "c"]),
            false => json!({
                "made_from": short_hash(&asked),
                "flag": script.flag,
                "again": request.pass + 1 < script.passes,
                "login": format!("user:{SECRET}"),
            }),
        };
        Ok(Reply::Outputs(vec![Output::new("result", Json::of(&content))]))
    }
}

/// A `foreach`'s errors name runs, which differ each time. Its results are its data.
fn data_in(text: &str) -> String {
    match serde_json::from_str::<Value>(text) {
        Ok(gathered) if gathered["items"].is_array() => gathered["results"].to_string(),
        _ => text.to_owned(),
    }
}

/// It has `write_file` called, and then answers. Each reply costs a dollar.
async fn complete(State(outside): State<Outside>, body: String) -> (StatusCode, axum::Json<Value>) {
    let body: Value = serde_json::from_str(&body).unwrap();
    let said = |index: usize| body["messages"][index]["content"].as_str().unwrap_or_default();
    let script: Script = serde_json::from_str(said(0)).unwrap();
    let inputs = said(1).lines().map(|line| data_in(line.split_once(": ").map_or(line, |(_, value)| value)));
    let asked = format!("{:?} salt {}", Vec::from_iter(inputs), script.salt);
    let has_result = body["messages"].as_array().unwrap().len() > 2;
    let is_mended = outside.note(&script, format!("{asked} after its tool: {has_result}"));
    if has_result && script.is_broken && !is_mended {
        return (StatusCode::BAD_REQUEST, json!({"error": {"message": "broken"}}).into());
    }
    let arguments = json!({"path": format!("out/{}.txt", script.tag), "content": short_hash(&asked)}).to_string();
    let wish = json!({"id": "1", "type": "function", "function": {"name": "write_file", "arguments": arguments}});
    let (message, finish_reason) = match has_result {
        true => (json!({"role": "assistant", "content": short_hash(&asked)}), "stop"),
        false => (json!({"role": "assistant", "tool_calls": [wish]}), "tool_calls"),
    };
    crate::lock(&outside.0).dollars += 1;
    let usage = json!({"prompt_tokens": 1_000_000, "completion_tokens": 0});
    (StatusCode::OK, json!({"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}).into())
}
