//! The built-in handlers, which need no Python: `local://echo`, a workflow's `output`, and the two nodes of `binex hello`.

use async_trait::async_trait;
use indexmap::IndexMap;
use serde_json::json;

use super::adapter::{Adapter, Reply};
use super::call::Call;
use super::request::InputArtifact;
use crate::model::{Failure, Json, Output};
use crate::workflow::Agent;

pub(super) struct LocalAdapter;

#[async_trait]
impl Adapter for LocalAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let artifacts = &call.request.artifacts;
        let content = if let Agent::Greeter = call.request.node.agent {
            Json::of("Hello from Binex!")
        } else if let Agent::Responder = call.request.node.agent {
            Json::of(by_producer(artifacts, "").raw())
        } else if let Agent::Output = call.request.node.agent {
            call.request.inputs.first().map_or_else(Json::null, |(_, output)| output.clone())
        } else if artifacts.is_empty() {
            Json::of(&json!({"msg": "no input"}))
        } else {
            by_producer(artifacts, "art_")
        };
        Ok(Reply::Outputs(vec![Output::new("result", content)]))
    }
}

/// Keys name the producer, not the artifact, so that equal runs give equal output. A second one is `NAME_2`.
fn by_producer(artifacts: &[InputArtifact], prefix: &str) -> Json {
    let mut contents = IndexMap::new();
    for group in artifacts.chunk_by(|a, b| a.producer == b.producer) {
        let name = format!("{prefix}{}", group[0].producer);
        let mut key = name.clone();
        let mut repeat = 1;
        for artifact in group {
            while contents.contains_key(&key) {
                repeat += 1;
                key = format!("{name}_{repeat}");
            }
            contents.insert(key.clone(), &artifact.content);
        }
    }
    Json::of(&contents)
}
