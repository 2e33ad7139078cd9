//! The stages of an attempt's work: the cache, the budget, the workspace, the agent, the checks, and storing the output.

use super::cache::CacheUse;
use super::parts::{Attempt, Outcome, Performer};
use super::unjudged::unjudged_in;
use super::{fan_out, given, recorded};
use crate::adapters::{BudgetGuard, Call};
use crate::engine::AttemptResult;
use crate::model::{Effort, Failure, Json, Message, Note, Output, StoredOutput};
use crate::workflow::Agent;

pub(super) enum Worked {
    Result(AttemptResult),
    /// The daemon is stopping, and the attempt goes on at its next start.
    Suspended,
}

impl Attempt {
    pub(super) async fn work(&self, call: &mut Call) -> Result<Worked, Failure> {
        // The cache, the workspace and the checks of a `foreach` node are those of its workers.
        if let Performer::Splitter = self.performer() {
            return self.store(self.perform(call).await?, CacheUse::None).await;
        }
        if self.job.stops_at_breakpoint {
            return Ok(Worked::Result(AttemptResult::Asked(Box::pin(self.question_at_breakpoint(call)).await?)));
        }
        if let Some(text) = &self.spec().given_output {
            call.host.reporter.note(Note::OutputSet);
            let effort = Effort { spent: self.account.spent(), latency_ms: 0 };
            let checked = Box::pin(self.check(call, given::outputs_for(&self.spec().agent, text), effort)).await?;
            return self.store(checked, CacheUse::None).await;
        }
        recorded::refuse_unset_secrets(self, call)?;
        let mut cache = self.look_in_cache(call).await?;
        let cached = cache.take_outputs();
        // A handler's code may clean up after a budget is spent. The recorder refuses its calls to models.
        let may_cost =
            self.spec().agent.may_cost() && !(self.spec().run.is_handler() && self.spec().agent.is_program());
        if cached.is_none() && may_cost {
            self.account.may_spend()?;
        }
        let visit = self.enter_workspace(call).await?;
        let mut outcome = self.checked_outcome(call, cached).await;
        let _storing = self.reporter.clock.stop();
        if let Some(visit) = visit {
            outcome = self.leave_workspace(&visit, outcome).await;
        }
        self.store(outcome?, cache).await
    }

    async fn checked_outcome(&self, call: &Call, cached: Option<Vec<Output<Json>>>) -> Result<Outcome, Failure> {
        if let Some(unjudged) = unjudged_in(call) {
            return self.check(call, self.take_up(call, unjudged).await?, unjudged.effort).await;
        }
        let outcome = match cached {
            Some(outputs) => Outcome::Outputs(outputs),
            None => self.perform(call).await?,
        };
        let Outcome::Outputs(outputs) = outcome else { return Ok(outcome) };
        let effort = Effort { spent: self.account.spent(), latency_ms: call.started.elapsed().as_millis() as u64 };
        let checked = self.check(call, outputs, effort).await?;
        if let (Outcome::Outputs(_), Performer::Adapter(adapter)) = (&checked, self.performer())
            && let Some(end) = call.host.threads.end()
        {
            adapter.end_thread(call, end).await?;
        }
        Ok(checked)
    }

    async fn perform(&self, call: &Call) -> Result<Outcome, Failure> {
        // The last two are large, and boxing them keeps every other attempt's task small.
        match self.performer() {
            Performer::Adapter(adapter) => {
                self.note_system_prompt(call).await?;
                if let agent @ (Agent::A2a(_) | Agent::Http(_)) = &self.spec().agent {
                    self.account.keep_to_rate(agent.provider()).await;
                }
                Ok(adapter.execute(call).await?.into())
            }
            Performer::Splitter => fan_out::split(self, call),
            Performer::Gatherer(workers) => fan_out::gather(self, call, workers).await,
            Performer::Recording => Box::pin(recorded::play_back(self, call)).await,
            Performer::NestedRun => Box::pin(self.run_nested(call)).await,
        }
    }

    /// A model's adapter notes its whole prompt, and a person's is in the question.
    async fn note_system_prompt(&self, call: &Call) -> Result<(), Failure> {
        if let Some(prompt) = &call.request.system_prompt
            && let Agent::A2a(_) | Agent::Python(_) = self.spec().agent
        {
            let messages = [Message { role: "system".into(), content: prompt.clone() }];
            call.host.reporter.note(Note::Prompt(call.host.content.keep(Json::of(&messages)).await?));
        }
        Ok(())
    }

    async fn store(&self, outcome: Outcome, cache: CacheUse) -> Result<Worked, Failure> {
        let result = match outcome {
            Outcome::Outputs(outputs) => {
                let outputs = self.content.keep_outputs(outputs).await?;
                if let CacheUse::Miss { key } = cache {
                    self.keep_in_cache(&key, &outputs)?;
                }
                self.with_back_edge_subjects(outputs).await?
            }
            Outcome::Refused(outputs, failure) => AttemptResult::Refused {
                outputs: self.content.keep_outputs(outputs).await?,
                failure: self.context.hide(&failure),
            },
            Outcome::Ask(question) => AttemptResult::Asked(question),
            Outcome::Wait(until) => AttemptResult::Waits(until),
            Outcome::Limited(wait, failure) => AttemptResult::Limited(wait, self.context.hide(&failure)),
            Outcome::Skipped => AttemptResult::Skipped,
            Outcome::Held(reason) => AttemptResult::Held(reason),
            Outcome::Suspended => return Ok(Worked::Suspended),
        };
        Ok(Worked::Result(result))
    }

    /// The engine decides whether a loop goes round. It cannot read stored content, so that comes with the outputs.
    async fn with_back_edge_subjects(&self, outputs: Vec<StoredOutput>) -> Result<AttemptResult, Failure> {
        let mut back_edge_subjects = Vec::new();
        for subjects in self.job.back_edge_subjects(self.spec(), &outputs) {
            back_edge_subjects.push(self.context.fetch_all(subjects).await?);
        }
        Ok(AttemptResult::Produced { outputs, back_edge_subjects })
    }
}
