//! The values of the references that read no output of this run: errors, earlier outputs, addresses and the run's id.

use super::parts::Attempt;
use crate::blocking::blocking;
use crate::engine::Watched;
use crate::gateway::GatewayFile;
use crate::model::{Failure, FailureKind, Json, Subject};
use crate::runtime::callbacks::Callback;
use crate::workflow::{Reference, ReferenceSource};

impl Attempt {
    pub(super) async fn facts(&self) -> Result<Vec<(&Reference, Json)>, Failure> {
        let mut facts = Vec::new();
        if self.job.watched.is_empty() {
            return Ok(facts);
        }
        for reference in self.spec().references() {
            let Some(watched) = self.job.watched.iter().find(|watched| watched.node == reference.node) else {
                continue;
            };
            let value = match reference.source {
                ReferenceSource::Output => continue,
                ReferenceSource::RunId => Json::of(&self.context.run.info().id.to_string()),
                ReferenceSource::Error => Json::of(&watched.error.as_ref().map(|error| error.without_markers())),
                ReferenceSource::Previous => self.previous_value(reference, watched).await?,
                ReferenceSource::Callback => Json::of(&self.callback_address(watched).await?),
            };
            facts.push((reference, value));
        }
        Ok(facts)
    }

    async fn previous_value(&self, reference: &Reference, watched: &Watched) -> Result<Json, Failure> {
        let Some(outputs) = &watched.previous else { return Ok(Json::null()) };
        let stored = reference.pick(outputs, |output| &output.kind).map(|output| output.content.clone());
        let subject = self.context.fetch_all(vec![stored]).await?.pop().unwrap_or(Subject::Null);
        let value = reference.value_in(&subject).map_err(|problem| Failure::new(FailureKind::Input, problem))?;
        Ok(value.unwrap_or_else(Json::null))
    }

    async fn callback_address(&self, watched: &Watched) -> Result<String, Failure> {
        let context = self.context.clone();
        let node = context.scope.workflow.nodes[watched.node].id.clone();
        let path = Callback { run: context.run.info().id, node, pass: watched.pass }.path(&context.shared.store);
        let gateway = blocking(move || {
            let resources = &context.scope.resources;
            let found = GatewayFile::locate(&resources.project).ok_or("this project has no gateway.yaml".to_owned())?;
            let file = GatewayFile::read(&found, &resources.env, resources.config.limits).map_err(|it| it.message)?;
            Ok(context.shared.adapters.gateways.address_of(&file.config))
        });
        let problem = |cause: String| Failure::new(FailureKind::Config, format!("a callback has no address: {cause}"));
        Ok(gateway.await.map_err(problem)? + &path)
    }
}
