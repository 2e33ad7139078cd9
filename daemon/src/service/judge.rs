//! A model call that belongs to no run: the judge of `--semantic` and of `llm_judge` asserts.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use binex_proto::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Service;
use crate::adapters::{Call, Host, Reply, Scope};
use crate::model::{Cost, Failure, FailureKind, Json, Note, Payload, RunId, Snapshot, Spend, Timestamp};
use crate::project::{Environment, Project, Variables};
use crate::runtime::Runtime;
use crate::secrets::{Hidden, Sealed, Secrets};
use crate::store::Shelf;
use crate::workflow::{self, Bindings, Origin, Purpose};

pub(super) struct Judge<'a> {
    service: &'a Service,
    scope: Arc<Scope>,
    host: Arc<Tally>,
}

/// A billed call, as the store keeps it.
#[derive(Serialize, Deserialize)]
pub(super) struct JudgeCall {
    /// The run that was judged.
    pub(super) run: RunId,
    pub(super) at: Timestamp,
    pub(super) cost: Cost,
}

/// Adds up and stores the costs, and keeps nothing else.
struct Tally {
    secrets: Arc<Secrets>,
    runtime: Arc<Runtime>,
    judged: RunId,
    spend: Mutex<Spend>,
}

#[async_trait]
impl Host for Tally {
    fn note(&self, note: Note) {
        if let Note::Cost(cost) = note {
            crate::lock(&self.spend).add(&cost);
            let call = JudgeCall { run: self.judged, at: Timestamp::now(), cost };
            match Shelf::JudgeCalls.add(&self.judged.to_string(), &call) {
                // The write is under way at once, so it is made even if the caller hangs up.
                Ok(change) => drop(self.runtime.store.shelve(vec![change])),
                Err(error) => tracing::error!("a judge's cost cannot be stored: {error}"),
            }
        }
    }

    fn token(&self, _: &str) {}

    fn progress(&self) {}

    fn hide(&self, text: &str) -> Hidden {
        self.secrets.hide(text)
    }

    fn seal(&self, content: &Json) -> Sealed {
        self.secrets.seal(content, self.runtime.store.key())
    }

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
        Ok(Payload::Inline(self.seal(&content)))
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
    /// Its calls are put down to the run `judged`.
    pub(super) fn new(
        service: &'a Service,
        model: &str,
        project: &Project,
        env: &Environment,
        judged: RunId,
    ) -> Result<Self> {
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
        let host = Arc::new(Tally {
            secrets: scope.secrets.clone(),
            runtime: service.runtime.clone(),
            judged,
            spend: Mutex::default(),
        });
        Ok(Self { service, scope, host })
    }

    pub(super) fn spent(&self) -> Spend {
        *crate::lock(&self.host.spend)
    }

    /// The reply to the whole of the material. An error is the reason in words.
    pub(super) async fn ask(&self, instructions: &str, material: &[(&str, &str)]) -> Result<String, String> {
        let call = Call {
            system_prompt: Some(instructions.to_owned()),
            inputs: material.iter().map(|&(name, text)| (name.to_owned(), Json::of(text))).collect(),
            ..Call::new(self.scope.clone(), self.host.clone(), RunId::random(), 0.into())
        };
        let reply = self.service.runtime.adapters.of(&call.node().agent).execute(&call).await;
        // Writes keep their order, so this one waits for that of the cost.
        self.service.runtime.store.shelve(Vec::new()).await.map_err(|error| error.to_string())?;
        match reply.map_err(|failure| self.scope.quote(&failure.message))? {
            Reply::Outputs(outputs) if !outputs.is_empty() => {
                Ok(self.scope.secrets.hide(&outputs[0].content.text()).into())
            }
            _ => Err("the judge gave no reply".into()),
        }
    }
}
