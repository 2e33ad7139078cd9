//! The built-in handlers, which need no Python: `local://echo`, and the two nodes of `binex hello`.

use async_trait::async_trait;
use indexmap::IndexMap;
use serde_json::json;

use super::{Adapter, Call, Reply};
use crate::model::{Failure, Json, Output};
use crate::workflow::Agent;

pub(super) struct LocalAdapter;

#[async_trait]
impl Adapter for LocalAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let content = match call.node().agent {
            Agent::Greeter => Json::of("Hello from Binex!"),
            Agent::Responder => Json::of(by_producer(call, "").raw()),
            _ if call.artifacts.is_empty() => Json::of(&json!({"msg": "no input"})),
            _ => by_producer(call, "art_"),
        };
        Ok(Reply::Outputs(vec![Output::new("result", content)]))
    }
}

/// Keys name the producer, not the artifact, so that equal runs give equal output.
fn by_producer(call: &Call, prefix: &str) -> Json {
    let mut contents = IndexMap::new();
    for group in call.artifacts.chunk_by(|a, b| a.producer == b.producer) {
        let name = format!("{prefix}{}", call.producer_of(&group[0]));
        let mut keys = std::iter::once(name.clone()).chain((2..).map(|repeat| format!("{name}_{repeat}")));
        for artifact in group {
            let key = keys.find(|key| !contents.contains_key(key)).unwrap_or_default();
            contents.insert(key, &artifact.content);
        }
    }
    Json::of(&contents)
}
