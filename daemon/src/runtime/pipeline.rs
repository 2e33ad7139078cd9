//! The stages of an attempt: the cache, the workspace, the agent, the schema, the assertions, and the back edges.

use serde::{Deserialize, Serialize};

use super::attempt::{Attempt, fetch_all};
use super::workspace::Leaving;
use super::{cache, checks};
use crate::adapters::{Adapter, Call, Reply};
use crate::engine::{Input, Verdict};
use crate::model::{Answer, Context, Failure, FailureKind, Json, Output, Payload, Question, QuestionKind};
use crate::workflow::{OnLimit, OutputSchema};

/// The continuation of the question that a loop asks at its limit.
#[derive(Serialize, Deserialize)]
struct AtLimit {
    last_outputs: Vec<Output<Payload>>,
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
                if is_accepted { Verdict::Accepted } else { Verdict::Refused(refusal) },
            )));
        }
        call.resolve_references()?;
        let is_plain = call.splits();
        let key = if is_plain { None } else { cache::key_of(call)? };
        let cached = match &key {
            Some(key) => cache::find(&self.runtime, call, key).await?,
            None => None,
        };
        let key = key.filter(|_| cached.is_none());
        if cached.is_none() && !is_plain && call.node().agent.may_cost() {
            call.host.may_spend()?;
        }
        let commit = if is_plain { None } else { self.enter_workspace(call).await? };
        let call = &*call;
        let mut reply = match cached {
            Some(outputs) => Ok(Reply::Outputs(outputs)),
            None => adapter.execute(call).await,
        };
        let misfit = match (&mut reply, &call.node().schema) {
            (Ok(Reply::Outputs(outputs)), Some(schema)) if !is_plain => checks::fit_schema(schema, outputs).err(),
            _ => None,
        };
        if let Some(message) = commit {
            let ending = match &reply {
                Ok(Reply::Outputs(_)) if misfit.is_none() => Leaving::Finished,
                Ok(Reply::Ask(_) | Reply::Held(_) | Reply::Suspended) => Leaving::Paused,
                _ => Leaving::Failed,
            };
            self.leave_workspace(call, &message, ending).await?;
        }
        let mut outputs = match reply? {
            Reply::Outputs(outputs) => outputs,
            Reply::Ask(question) => return Ok(Some(self.ask(question))),
            Reply::Refused(outputs, failure) => return Ok(Some(self.refuse(self.seal(outputs).await?, failure))),
            Reply::Skipped => return Ok(Some(Input::Skipped(self.id))),
            Reply::Held(reason) => return Ok(Some(Input::Held(self.id, reason))),
            Reply::Suspended => return Ok(None),
        };
        let refusal = match misfit {
            _ if is_plain => None,
            None => self.check_assertions(call, &outputs).await.err(),
            Some(errors) => {
                outputs.push(Output::new("feedback", Json::of(&OutputSchema::correction(&errors))));
                Some(Failure::new(
                    FailureKind::Schema,
                    format!("the output does not fit `output_schema`: {}", errors.join("; ")),
                ))
            }
        };
        let outputs = self.seal(outputs).await?;
        if let Some(failure) = refusal {
            return Ok(Some(self.refuse(outputs, failure)));
        }
        if let Some(key) = key {
            cache::keep(&self.runtime, call, &key, &outputs).await?;
        }
        self.follow_back_edges(call, outputs).await.map(Some)
    }

    fn refuse(&self, outputs: Vec<Output<Payload>>, failure: Failure) -> Input {
        Input::Produced(self.id, outputs, Verdict::Refused(self.presentable(failure)))
    }

    async fn follow_back_edges(&self, call: &Call, outputs: Vec<Output<Payload>>) -> Result<Input, Failure> {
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
            let subjects = fetch_all(&self.runtime, subjects).await?;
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
                    return Ok(self.ask(Question {
                        kind: QuestionKind::Approval,
                        text: format!("The loop {reached}. Accept its last result? If not, the node fails."),
                        context: outputs.iter().map(|output| (output.kind.clone(), output.content.clone())).collect(),
                        continuation: Some(Json::of(&AtLimit { last_outputs: outputs })),
                    }));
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
