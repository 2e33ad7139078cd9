//! A loopback server that records what it is sent, and can hold a reply until released.

use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Response, Uri};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::eventually;

#[derive(Debug, Clone)]
pub(crate) struct Seen {
    pub(crate) path: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Value,
    /// How many requests came before it.
    pub(crate) number: usize,
}

impl Seen {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The text of each message with a role, joined.
    pub(crate) fn said(&self, role: &str) -> String {
        let messages = self.body["messages"].as_array().into_iter().flatten().filter(|message| message["role"] == role);
        Vec::from_iter(
            messages.map(|message| message["content"].as_str().map_or(message["content"].to_string(), String::from)),
        )
        .join("\n")
    }

    pub(crate) fn skill(&self) -> &str {
        self.body["skill"].as_str().unwrap_or("")
    }
}

pub(crate) struct Reply {
    response: Response<Body>,
    is_held: bool,
}

impl Reply {
    pub(crate) fn body(content_type: &str, body: impl Into<Body>) -> Self {
        Self { response: Response::new(body.into()), is_held: false }.header("content-type", content_type)
    }

    pub(crate) fn json(body: Value) -> Self {
        Self::body("application/json", body.to_string())
    }

    pub(crate) fn error(status: u16, message: &str) -> Self {
        Self::json(json!({"error": {"message": message}})).status(status)
    }

    pub(crate) fn artifact(content: impl Into<Value>) -> Self {
        Self::json(json!({"artifacts": [{"type": "result", "content": content.into()}]}))
    }

    /// OpenAI's reply, streamed if the request asks for that.
    pub(crate) fn chat(request: &Seen, text: &str, finish_reason: &str) -> Self {
        let usage = json!({"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100});
        let head = json!({"id": "chat", "created": 1, "model": request.body["model"], "usage": usage});
        let with = |object: &str, choices: Value| {
            let mut whole = head.clone();
            (whole["object"], whole["choices"]) = (object.into(), choices);
            whole
        };
        if request.body["stream"] != true {
            let message = json!({"role": "assistant", "content": text});
            return Self::json(with(
                "chat.completion",
                json!([{"index": 0, "message": message, "finish_reason": finish_reason}]),
            ));
        }
        let words =
            text.split_inclusive(' ').map(|word| json!({"choices": [{"index": 0, "delta": {"content": word}}]}));
        let end = with("chat.completion.chunk", json!([{"index": 0, "delta": {}, "finish_reason": finish_reason}]));
        let events: String = words.chain([end]).map(|event| format!("data: {event}\n\n")).collect();
        Self::body("text/event-stream", events + "data: [DONE]\n\n")
    }

    pub(crate) fn text(request: &Seen, text: &str) -> Self {
        Self::chat(request, text, "stop")
    }

    /// OpenAI's reply with tool calls. A stream has each one's arguments in two pieces.
    pub(crate) fn calls(request: &Seen, calls: &[(&str, &str)]) -> Self {
        let usage = json!({"prompt_tokens": 1000, "completion_tokens": 100});
        let call = |index: usize, name: &str, arguments: &str| json!({"index": index, "id": format!("call{index}"), "type": "function", "function": {"name": name, "arguments": arguments}});
        if request.body["stream"] != true {
            let calls =
                Vec::from_iter(calls.iter().enumerate().map(|(index, (name, arguments))| call(index, name, arguments)));
            let message =
                json!({"role": "assistant", "content": null, "reasoning_content": "thinking", "tool_calls": calls});
            return Self::json(
                json!({"choices": [{"message": message, "finish_reason": "tool_calls"}], "usage": usage}),
            );
        }
        let pieces = calls.iter().enumerate().flat_map(|(index, (name, arguments))| {
            let (start, rest) = arguments.split_at(arguments.len() / 2);
            [call(index, name, start), json!({"index": index, "function": {"arguments": rest}})]
        });
        let deltas = [json!({"reasoning_content": "thinking"})]
            .into_iter()
            .chain(pieces.map(|piece| json!({"tool_calls": [piece]})));
        let end = json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}], "usage": usage});
        let events: String = deltas
            .map(|delta| json!({"choices": [{"delta": delta}]}))
            .chain([end])
            .map(|event| format!("data: {event}\n\n"))
            .collect();
        Self::body("text/event-stream", events + "data: [DONE]\n\n")
    }

    pub(crate) fn status(mut self, status: u16) -> Self {
        *self.response.status_mut() = status.try_into().unwrap();
        self
    }

    pub(crate) fn header(mut self, name: &'static str, value: &str) -> Self {
        self.response.headers_mut().insert(name, value.parse().unwrap());
        self
    }

    pub(crate) fn held_if(self, is_held: bool) -> Self {
        Self { is_held, ..self }
    }
}

#[derive(Default)]
struct Record {
    seen: Vec<Seen>,
    open: usize,
    most_open: usize,
}

/// Counts a request as open until it is answered or its client hangs up.
struct Open(Arc<Mutex<Record>>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.lock().unwrap().open -= 1;
    }
}

pub(crate) struct Mock {
    pub(crate) url: String,
    record: Arc<Mutex<Record>>,
    released: watch::Sender<bool>,
    _tokio: tokio::runtime::Runtime,
}

impl Mock {
    pub(crate) fn new(respond: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        Self::at(0, respond)
    }

    pub(crate) fn port(&self) -> u16 {
        self.url.rsplit(':').next().unwrap().parse().unwrap()
    }

    pub(crate) fn at(port: u16, respond: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        let (record, respond) = (Arc::<Mutex<Record>>::default(), Arc::new(respond));
        let (released, is_released) = watch::channel(false);
        let shared = record.clone();
        let handle = move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let (open, respond, mut is_released) = (Open(shared.clone()), respond.clone(), is_released.clone());
            let mut record = shared.lock().unwrap();
            let body = serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
            let seen = Seen { path: uri.to_string(), headers, body, number: record.seen.len() };
            record.seen.push(seen.clone());
            record.open += 1;
            record.most_open = record.most_open.max(record.open);
            async move {
                let reply = respond(&seen);
                let _ = is_released.wait_for(|&released| released || !reply.is_held).await.map(drop);
                drop(open);
                reply.response
            }
        };
        let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = tokio.block_on(tokio::net::TcpListener::bind(("127.0.0.1", port))).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = axum::Router::new().fallback(handle).layer(axum::extract::DefaultBodyLimit::disable());
        tokio.spawn(axum::serve(listener, router).into_future());
        Self { url, record, released, _tokio: tokio }
    }

    /// An agent that answers with the node's name. It holds the reply to a node whose name starts with `held`.
    pub(crate) fn agent() -> Self {
        Self::new(|request| Reply::artifact(request.skill()).held_if(request.skill().starts_with("held")))
    }

    pub(crate) fn model(text: &'static str) -> Self {
        Self::new(move |request| Reply::chat(request, text, "stop"))
    }

    /// A model that makes these calls in one round, and then replies with their results.
    pub(crate) fn caller(calls: &[(&'static str, Value)]) -> Self {
        let calls: Vec<_> = calls
            .iter()
            .map(|(name, arguments)| (*name, arguments.as_str().map_or(arguments.to_string(), String::from)))
            .collect();
        Self::new(move |request| match request.body["messages"].to_string().contains("tool_call_id") {
            false => Reply::calls(
                request,
                &Vec::from_iter(calls.iter().map(|(name, arguments)| (*name, arguments.as_str()))),
            ),
            true => Reply::text(request, &format!("results: {}", request.said("tool"))),
        })
    }

    pub(crate) fn release(&self) {
        self.released.send_replace(true);
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.record.lock().unwrap().seen.clone()
    }

    pub(crate) fn seen_at(&self, path: &str) -> Vec<Seen> {
        self.seen().into_iter().filter(|seen| seen.path == path).collect()
    }

    /// The nodes that it was called for, in order.
    pub(crate) fn skills(&self) -> Vec<String> {
        self.seen_at("/execute").iter().map(|seen| seen.skill().to_owned()).collect()
    }

    pub(crate) fn open(&self) -> usize {
        self.record.lock().unwrap().open
    }

    pub(crate) fn most_open(&self) -> usize {
        self.record.lock().unwrap().most_open
    }

    #[track_caller]
    pub(crate) fn await_call(&self, skill: &str) {
        eventually(&format!("{skill} is called"), || self.skills().iter().any(|called| called == skill));
    }
}
