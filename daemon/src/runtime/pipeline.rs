//! The stages of an attempt: the cache, the workspace, the agent, the schema, the assertions, and the back edges.

use serde::{Deserialize, Serialize};

use super::attempt::Attempt;
use super::workspace::Leaving;
use super::{cache, checks};
use crate::adapters::{Adapter, Call, Host, Reply};
use crate::engine::{Input, Verdict};
use crate::model::{Answer, Context, Failure, FailureKind, Json, Output, Question, QuestionKind, StoredOutput};
use crate::secrets::{marker, markers_in};
use crate::workflow::{Agent, OnLimit, OutputSchema};

/// The continuation of the question that a loop asks at its limit.
#[derive(Serialize, Deserialize)]
struct AtLimit {
    last_outputs: Vec<StoredOutput>,
}

/// An offline evaluation loads its workflow without its secrets. A handler that it really runs cannot do without them.
fn refuse_stand_ins(call: &Call) -> Result<(), Failure> {
    let (Agent::Python(python), Some(_)) = (&call.node().agent, &call.scope.options.recordings) else { return Ok(()) };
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
    pub(super) async fn work(&self, adapter: &dyn Adapter, call: &mut Call) -> Result<Option<Input>, Failure> {
        if let Some(AtLimit { last_outputs }) =
            call.continuation.as_ref().and_then(|json| serde_json::from_str(json.raw()).ok())
        {
            let refusal = Failure::new(
                FailureKind::LoopLimit,
                "its loop reached `max_iterations`, and the result was not accepted",
            );
            let is_accepted = matches!(call.answer, Some(Answer::Decision { approved: true, .. }));
            return Ok(Some(Input::Produced(
                self.id,
                last_outputs,
                if is_accepted { Verdict::Accepted } else { Verdict::Refused(refusal.hidden(&self.scope.secrets)) },
            )));
        }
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
            Reply::Ask(question) => return Ok(Some(Input::Asked(self.id, question))),
            Reply::Skipped => return Ok(Some(Input::Skipped(self.id))),
            Reply::Held(reason) => return Ok(Some(Input::Held(self.id, reason))),
            Reply::Suspended => return Ok(None),
        };
        if let Some(key) = key {
            self.keep_in_cache(call, &key, &outputs).await?;
        }
        self.follow_back_edges(call, outputs).await.map(Some)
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

    fn refuse(&self, outputs: Vec<StoredOutput>, failure: Failure) -> Input {
        Input::Produced(self.id, outputs, Verdict::Refused(failure.hidden(&self.scope.secrets)))
    }

    async fn follow_back_edges(&self, call: &Call, outputs: Vec<StoredOutput>) -> Result<Input, Failure> {
        if call.context.repeats == Context::NO_LOOPS {
            return Ok(Input::Produced(self.id, outputs, Verdict::Accepted));
        }
        for (number, (edge, stored)) in call.node().back_edges.iter().zip(&call.context.subjects).enumerate() {
            let mut subjects = stored.clone();
            for (reference, subject) in edge.when.subjects().into_iter().zip(&mut subjects) {
                if reference.node == call.node {
                    *subject = reference.pick(&outputs, |output| &output.kind).map(|output| output.content.clone());
                }
            }
            let subjects = self.vault().fetch_all(subjects).await?;
            let evaluation = edge.when.evaluate(&subjects, &|text| call.scope.quote(text));
            for near_miss in evaluation.near_misses {
                call.host.warn(&format!("in its `back_edge`, {near_miss}"));
            }
            match evaluation.holds {
                Ok(true) => {}
                Ok(false) => continue,
                Err(problem) => {
                    let failure = Failure::new(FailureKind::Input, format!("in its `back_edge`, {problem}"));
                    return Ok(self.refuse(outputs, failure));
                }
            }
            if call.context.repeats < edge.max_repeats {
                return Ok(Input::Produced(self.id, outputs, Verdict::Repeat(number)));
            }
            let reached = format!("has run {} times, which is its limit", edge.max_repeats + 1);
            match edge.on_limit {
                OnLimit::Finish => {}
                OnLimit::Continue => call.host.warn(&format!("its loop {reached}, and its last result stands")),
                OnLimit::Fail if call.scope.options.is_attended => {
                    return Ok(Input::Asked(
                        self.id,
                        Question {
                            kind: QuestionKind::Approval,
                            text: self
                                .hide(&format!("The loop {reached}. Accept its last result? If not, the node fails.")),
                            context: outputs
                                .iter()
                                .map(|output| (self.hide(&output.kind), output.content.clone()))
                                .collect(),
                            continuation: Some(self.seal(&Json::of(&AtLimit { last_outputs: outputs }))),
                        },
                    ));
                }
                OnLimit::Fail => {
                    let message = format!(
                        "its loop {reached}, and its condition still holds; raise `max_iterations`, or keep the last \
                         result with `on_limit: continue`"
                    );
                    return Ok(self.refuse(outputs, Failure::new(FailureKind::LoopLimit, message)));
                }
            }
        }
        Ok(Input::Produced(self.id, outputs, Verdict::Accepted))
    }
}
