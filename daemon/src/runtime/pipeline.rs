//! The stages of an attempt: the cache, the workspace, the agent, the schema, the assertions, and the back edges.

use super::attempt::Attempt;
use super::workspace::Leaving;
use super::{cache, checks};
use crate::adapters::{Adapter, Call, Reply};
use crate::engine::{AttemptResult, Job};
use crate::model::{Failure, FailureKind, Json, Mode, Output, StoredOutput};
use crate::secrets::{marker, markers_in};
use crate::workflow::{Agent, OutputSchema};

/// An offline evaluation loads its workflow without its secrets. A handler that it really runs cannot do without them.
fn refuse_stand_ins(call: &Call) -> Result<(), Failure> {
    let (Agent::Python(python), Mode::PlayBack(_)) = (&call.node().agent, &call.scope.options.mode) else {
        return Ok(());
    };
    if call.is_played_back() {
        return Ok(());
    }
    let given = Json::of(&(&call.system_prompt, &call.inputs, &python.config));
    let is_stand_in = |name: &str| call.scope.env.setting(name) == Some(&marker(name));
    match markers_in(given.raw()).into_iter().find(|(_, name)| is_stand_in(name)) {
        Some((_, name)) => {
            Err(Failure::new(FailureKind::Config, format!("it runs offline too, and needs {name}; set it")))
        }
        None => Ok(()),
    }
}

impl Attempt {
    /// What the engine is to be told, or `None` if the attempt goes on at the next start.
    pub(super) async fn work(
        &self,
        adapter: &dyn Adapter,
        call: &mut Call,
        job: &Job,
    ) -> Result<Option<AttemptResult>, Failure> {
        call.resolve_references()?;
        let is_plain = call.splits();
        refuse_stand_ins(call)?;
        let key = if is_plain { None } else { cache::key_of(call)? };
        let cached = match &key {
            Some(key) => cache::find(self.vault(), call, key).await?,
            None => None,
        };
        let key = key.filter(|_| cached.is_none());
        if cached.is_none() && !is_plain && call.node().agent.may_cost() {
            call.host.may_spend()?;
        }
        let visit = if is_plain { None } else { self.enter_workspace(call).await? };
        let call = &*call;
        let reply = match cached {
            Some(outputs) => Ok(Reply::Outputs(outputs)),
            None => adapter.execute(call).await,
        };
        let mut reply = match reply {
            Ok(Reply::Outputs(outputs)) if !is_plain => Ok(self.check(call, outputs).await),
            other => other,
        };
        if let Some(visit) = visit {
            let leaving = match &reply {
                Ok(Reply::Outputs(_)) => Leaving::Finished,
                Ok(Reply::Ask(_) | Reply::Held(_) | Reply::Suspended) => Leaving::Paused,
                Ok(Reply::Refused(..) | Reply::Skipped) | Err(_) => Leaving::Failed,
            };
            reply = match (self.leave_workspace(call, &visit, leaving).await, reply) {
                // As refused output, work that conflicts with another writer's is done anew on a resume.
                (Err(failure), Ok(Reply::Outputs(outputs))) => Ok(Reply::Refused(outputs, failure)),
                (left, reply) => left.and(reply),
            };
        }
        let outputs = match reply? {
            Reply::Outputs(outputs) => self.store_outputs(outputs).await?,
            Reply::Refused(outputs, failure) => {
                return Ok(Some(self.refuse(self.store_outputs(outputs).await?, failure)));
            }
            Reply::Ask(question) => return Ok(Some(AttemptResult::Asked(question))),
            Reply::Skipped => return Ok(Some(AttemptResult::Skipped)),
            Reply::Held(reason) => return Ok(Some(AttemptResult::Held(reason))),
            Reply::Suspended => return Ok(None),
        };
        if let Some(key) = key {
            self.keep_in_cache(call, &key, &outputs).await?;
        }
        let mut back_edge_subjects = Vec::new();
        for subjects in job.back_edge_subjects(call.node(), &outputs) {
            back_edge_subjects.push(self.vault().fetch_all(subjects).await?);
        }
        Ok(Some(AttemptResult::Produced { outputs, back_edge_subjects }))
    }

    /// Holds output to the node's schema and assertions.
    async fn check(&self, call: &Call, mut outputs: Vec<Output<Json>>) -> Reply {
        if let Some(schema) = &call.node().schema
            && let Err(errors) = checks::fit_schema(schema, &mut outputs)
        {
            outputs.push(Output::new("feedback", Json::of(&OutputSchema::correction(&errors))));
            let message = format!("the output does not fit `output_schema`: {}", errors.join("; "));
            return Reply::Refused(outputs, Failure::new(FailureKind::Schema, message));
        }
        match self.check_assertions(call, &outputs).await {
            Ok(()) => Reply::Outputs(outputs),
            Err(failure) => Reply::Refused(outputs, failure),
        }
    }

    fn refuse(&self, outputs: Vec<StoredOutput>, failure: Failure) -> AttemptResult {
        AttemptResult::Refused { outputs, failure: failure.hidden(&self.scope.secrets) }
    }
}
