//! A model call that belongs to no run: the judge of `--semantic` and of `llm_judge` asserts.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use binex_proto::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Service;
use crate::adapters::{Call, Host, Reply, Scope};
use crate::model::{Failure, FailureKind, Json, Note, Payload, RunId, Snapshot, Spend};
use crate::project::{Environment, Project, Variables};
use crate::workflow::{self, Bindings, Origin, Purpose};

pub(super) struct Judge<'a> {
    service: &'a Service,
    scope: Arc<Scope>,
    host: Arc<Tally>,
}

/// Adds up the cost, and keeps nothing else.
#[derive(Default)]
struct Tally(Mutex<Spend>);

#[async_trait]
impl Host for Tally {
    fn note(&self, note: Note) {
        if let Note::Cost(cost) = note {
            crate::lock(&self.0).add(&cost);
        }
    }

    fn token(&self, _: &str) {}

    fn progress(&self) {}

    fn warn(&self, _: &str) {}

    async fn flush(&self) {}

    fn may_spend(&self) -> Result<(), Failure> {
        Ok(())
    }

    fn is_under_budget(&self) -> bool {
        false
    }

    fn trusted_files(&self) -> Vec<std::path::PathBuf> {
        Vec::new()
    }

    async fn commit(&self, _: Note) {}
    async fn fetch(&self, _: Payload) -> Result<Json, Failure> {
        Err(no_store())
    }
    async fn keep(&self, content: Json) -> Result<Payload, Failure> {
        Ok(Payload::Inline(content))
    }

    async fn occupy(&self, _: &str) {}

    async fn adopt_blob(&self, _: String) -> Result<(), Failure> {
        Err(no_store())
    }

    async fn read_blob(&self, _: String) -> Result<Vec<u8>, Failure> {
        Err(no_store())
    }

    async fn write_blob(&self, _: Vec<u8>) -> Result<(String, String), Failure> {
        Err(no_store())
    }
}

fn no_store() -> Failure {
    Failure::new(FailureKind::Internal, "a judge handles text only")
}

impl<'a> Judge<'a> {
    pub(super) fn new(service: &'a Service, model: &str, project: &Project, env: &Environment) -> Result<Self> {
        let config = service.runtime.config.current()?;
        let node =
            json!({"agent": format!("llm://{}", model.trim_start_matches("llm://")), "config": {"temperature": 0}});
        let snapshot =
            Snapshot { text: json!({"name": "judge", "nodes": {"judge": node}}).to_string(), ..Snapshot::default() };
        let bindings = Bindings { env, vars: &Variables::new(), has_gateway: false, find_plugin: None };
        let loaded = workflow::load(snapshot, Origin::BuiltIn, bindings, Purpose::Run, config.limits);
        let problem = || loaded.diagnostics.first().map_or(String::new(), |found| found.message.clone());
        let workflow = loaded
            .workflow
            .ok_or_else(|| Error::invalid(format!("the judge's model cannot be used: {}", problem())))?;
        let scope = Arc::new(Scope::new(workflow, project.clone(), env.clone(), loaded.secrets, config));
        Ok(Self { service, scope, host: Arc::default() })
    }

    pub(super) fn spent(&self) -> f64 {
        crate::lock(&self.host.0).known
    }

    /// Asks for a JSON object, which may come inside prose or a code fence. An error is the reason in words.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        instructions: &str,
        material: &[(&str, &str)],
    ) -> Result<T, String> {
        let call = Call {
            system_prompt: Some(instructions.to_owned()),
            inputs: material.iter().map(|&(name, text)| (name.to_owned(), Json::of(text))).collect(),
            ..Call::new(self.scope.clone(), self.host.clone(), RunId::random(), 0)
        };
        let reply = self.service.runtime.adapters.of(&call.node().agent).execute(&call).await;
        let Reply::Outputs(outputs) = reply.map_err(|failure| self.scope.quote(&failure.message))? else {
            return Err("no verdict".into());
        };
        let text = outputs
            .first()
            .map(|output| self.scope.secrets.mask(&output.content.text()).into_owned())
            .unwrap_or_default();
        let parsed = Json::of(&text).structured().and_then(|(json, _)| serde_json::from_str(json.raw()).ok());
        parsed.ok_or_else(|| format!("the judge gave no verdict: {}", self.scope.quote(&text)))
    }
}
