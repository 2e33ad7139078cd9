//! One node's attempts: starting them, their results, and retries.

use super::job::{AttemptId, Job, JobInput, PastQuestion, Task, Watched};
use super::machine::Machine;
use super::messages::{AttemptResult, Effect, Input};
use super::pauses::time_before_attempt;
use crate::model::{
    Artifact, Attempt, Change, Continuation, Ending, NodeIndex, NodeRole, NodeState, Note, Phase, Repeats, Skip,
    SpecIndex, Spend, StoredFailure, StoredOutput,
};
use crate::secrets::Hidden;
use crate::workflow::{Agent, Pattern};

/// What becomes of an attempt's outputs, unless a budget refuses them.
pub(super) enum Verdict {
    Accepted,
    /// They stand, and the node's back edge at this position is taken.
    Repeat(usize),
    Refused(StoredFailure),
}

impl Machine {
    /// Starts an attempt, or carries on with one whose question has been answered. The node has its slot.
    pub(super) fn execute(&mut self, node: NodeIndex) {
        let inputs = self.inputs_of(node);
        let feedback = self.feedback_of(node);
        if !self.node(node).is_running() {
            if let Err(failure) = self.check_budget_before(node) {
                if self.continues_nested_run(node) {
                    self.effects.push(Effect::Recall(self.job(node)));
                }
                return self.fail(node, &failure);
            }
            let ids = inputs.iter().chain(&feedback).map(|input| input.artifact.id).collect();
            self.record(Change::AttemptStarted { node, inputs: ids, feedback_count: feedback.len() });
        }
        let mut job = Job { inputs, feedback, ..self.job(node) };
        if let Some(answered) = job.question.take_if(|question| question.is_about_loop_limit()) {
            return self.end_at_loop_limit(node, answered);
        }
        if let NodeRole::Gatherer { splitter } = self.node(node).plan.role {
            job.task = Task::Gather(self.worker_ends(splitter));
        }
        for source in self.spec(node).sources() {
            let source_state = self.node(source.in_run());
            if source_state.has_completed() && source_state.outputs().is_empty() {
                job.empty_sources.push(source);
            }
        }
        self.effects.push(Effect::Execute(job));
    }

    fn inputs_of(&self, node: NodeIndex) -> Vec<JobInput> {
        match self.node(node).plan.role {
            NodeRole::Single | NodeRole::Splitter { .. } => self.outputs_of(self.spec(node).sources()),
            NodeRole::Worker { splitter, item } => self.worker_inputs(splitter, item),
            NodeRole::Gatherer { splitter } => self.worker_results(splitter),
        }
    }

    pub(super) fn outputs_of(&self, producers: impl Iterator<Item = SpecIndex>) -> Vec<JobInput> {
        let mut inputs = Vec::new();
        for producer in producers {
            for artifact in self.readable_outputs(producer.in_run()).unwrap_or_default() {
                inputs.push(JobInput { producer, artifact: artifact.clone() });
            }
        }
        inputs
    }

    fn feedback_of(&self, node: NodeIndex) -> Vec<JobInput> {
        let mut feedback = Vec::new();
        // What a loop tells a splitter is meant for its workers.
        if let Some(splitter) = self.node(node).plan.splitter_of_worker() {
            feedback.extend(&self.node(splitter).feedback);
        }
        feedback.extend(&self.node(node).feedback);
        let as_input = |(producer, artifact): &(NodeIndex, Artifact)| JobInput {
            producer: self.state().spec_of(*producer),
            artifact: artifact.clone(),
        };
        feedback.into_iter().map(as_input).collect()
    }

    /// The node's latest attempt, without what it receives.
    pub(super) fn job(&self, index: NodeIndex) -> Job {
        let node = self.node(index);
        let task = match node.plan.role {
            NodeRole::Single => Task::Call,
            NodeRole::Splitter { .. } => Task::Split,
            NodeRole::Worker { .. } => Task::CallForItem { worker_id: node.plan.id.clone() },
            NodeRole::Gatherer { .. } => Task::Gather(Vec::new()),
        };
        let question = self.past_question(node);
        // A release is used up once the attempt after it has come as far as a question.
        let has_asked = question.as_ref().is_some_and(|question| !question.is_from_earlier_attempt);
        let was_released = !has_asked && node.attempts.iter().nth_back(1).is_some_and(Attempt::was_released);
        let subjects_before = match node.repeats {
            Repeats::Count(_) => {
                self.spec(index).back_edges.iter().map(|edge| self.subjects_of(&edge.when, index)).collect()
            }
            Repeats::Off => Vec::new(),
        };
        Job {
            attempt: AttemptId { node: index, number: node.attempts.len() },
            spec: self.state().spec_of(index),
            task,
            pass: node.pass,
            earlier_failures: node.failed_attempts(),
            inputs: Vec::new(),
            feedback: Vec::new(),
            empty_sources: Vec::new(),
            checkpoints: checkpoints_of(node),
            tape: node.tape(),
            question,
            was_released,
            stops_at_breakpoint: self.stops_at_breakpoint(index),
            has_waited: node.has_waited,
            signal: self.state().signals.get(&index).cloned(),
            watched: self.spec(index).watches.iter().map(|&watched| self.watched(watched)).collect(),
            deadline: self.spec(index).deadline.map(|whole| whole.saturating_sub(time_before_attempt(node))),
            spent: self.spent_on_continued_attempts(node),
            budget: self.budget_of(index),
            subjects_before,
        }
    }

    fn stops_at_breakpoint(&self, index: NodeIndex) -> bool {
        let (node, breakpoints) = (self.node(index), &self.starter.breakpoints);
        let is_named = |id: &String| breakpoints.contains(id);
        let is_first_step = |pattern: &Pattern| is_named(&pattern.id) && pattern.steps.start.in_run() == index;
        let spec = self.spec(index);
        !node.has_passed_breakpoint
            && !node.plan.is_splitter()
            && (is_named(&spec.id) || spec.pattern.as_ref().is_some_and(is_first_step))
    }

    fn watched(&self, node: SpecIndex) -> Watched {
        let index = node.in_run();
        let previous = self.state().previous.get(&index).cloned();
        Watched { node, error: self.error_of(index), pass: self.node(index).pass, previous }
    }

    /// A question and its answer outlast the restarts that cut attempts off, but no attempt's own end.
    fn past_question(&self, node: &NodeState) -> Option<PastQuestion> {
        let asked = &self.state().questions[node.last_question?];
        let since_asking = &node.attempts[asked.attempt - 1..node.attempts.len() - 1];
        let is_for_the_agent = asked.question.continuation != Some(Continuation::Breakpoint);
        if !is_for_the_agent || !since_asking.iter().all(Attempt::was_interrupted) {
            return None;
        }
        Some(PastQuestion {
            continuation: asked.question.continuation.clone(),
            answer: asked.answer.as_ref().map(|given| given.answer.clone()),
            is_from_earlier_attempt: !since_asking.is_empty(),
        })
    }

    fn spent_on_continued_attempts(&self, node: &NodeState) -> Spend {
        let mut spent = Spend::default();
        let Some(first) = node.continued_attempts().first() else { return spent };
        for &position in node.costs.iter().rev() {
            let call = &self.state().costs[position];
            if call.at < first.started_at {
                break;
            }
            spent.add(&call.cost);
        }
        spent
    }

    /// Whether it is a `workflow://` node whose attempt a restart cut off.
    pub(super) fn continues_nested_run(&self, node: NodeIndex) -> bool {
        matches!(self.spec(node).agent, Agent::Child(_)) && self.node(node).was_interrupted()
    }

    pub(super) fn on_note(&mut self, attempt: AttemptId, note: Note) {
        let is_current = self.node(attempt.node).attempts.len() == attempt.number;
        // A call was billed even if its attempt has since been given up.
        if is_current || matches!(note, Note::Cost(_)) {
            let spent_before = self.state().progress.spend;
            self.record(Change::Noted { node: attempt.node, note });
            self.warn_of_spending(spent_before);
        }
    }

    pub(super) fn on_result(&mut self, AttemptId { node, number }: AttemptId, result: AttemptResult) {
        if self.node(node).phase != (Phase::Running { attempt: number }) {
            return;
        }
        match result {
            AttemptResult::Produced { outputs, back_edge_subjects } => {
                self.follow_back_edges(node, outputs, &back_edge_subjects);
            }
            AttemptResult::Refused { outputs, failure } => self.on_outputs(node, outputs, Verdict::Refused(failure)),
            AttemptResult::Failed(failure) => self.on_failure(node, failure, Vec::new()),
            AttemptResult::Limited(wait, failure) => {
                if let Err(failure) = self.pause(node, wait, failure) {
                    self.on_failure(node, failure, Vec::new());
                }
            }
            AttemptResult::Asked(question) => self.ask(node, question),
            AttemptResult::Waits(until) => self.begin_wait(node, until),
            AttemptResult::Skipped => self.end(node, Ending::Skipped(Skip::Inside)),
            AttemptResult::Held(reason) => self.hold(node, reason),
        }
    }

    pub(super) fn on_outputs(&mut self, node: NodeIndex, outputs: Vec<StoredOutput>, verdict: Verdict) {
        let state = self.state();
        let mut artifacts = Vec::with_capacity(outputs.len());
        for (serial, output) in (state.artifact_count..).zip(outputs) {
            artifacts.push(Artifact { id: state.id.artifact(serial), output });
        }
        let within_limits = if self.node(node).plan.is_splitter() {
            self.check_room_for_workers(node, artifacts.len())
        } else {
            self.check_budget_after(node)
        };
        if let Err(failure) = within_limits {
            return self.on_failure(node, failure.hidden(&self.secrets), artifacts);
        }
        match verdict {
            Verdict::Accepted => self.end(node, Ending::Completed(artifacts)),
            Verdict::Repeat(edge) => self.repeat(node, artifacts, edge),
            Verdict::Refused(failure) => self.on_failure(node, failure, artifacts),
        }
    }

    fn on_failure(&mut self, node: NodeIndex, failure: StoredFailure, discarded: Vec<Artifact>) {
        let policy = self.spec(node).retry;
        let failures = self.node(node).failed_attempts() + 1;
        if failure.kind.is_transient() && failures < policy.attempts {
            self.record(Change::AttemptFailed { node, failure, discarded });
            self.effects.push(Effect::Later(policy.wait_after(failures), Box::new(Input::BackoffOver(node))));
        } else {
            self.end(node, Ending::Failed { failure, discarded });
        }
    }

    /// The node has kept its slot through its backoff, so it does not queue again.
    pub(super) fn retry(&mut self, node: NodeIndex) {
        if !matches!(self.node(node).phase, Phase::Backoff { .. }) {
            return;
        }
        if let Some(failure) = self.refusal_of_retry(node) {
            self.fail(node, &failure);
        } else if !self.is_draining {
            self.execute(node);
        }
    }

    fn hold(&mut self, node: NodeIndex, reason: Hidden) {
        self.free_slot(node);
        self.record(Change::AttemptInterrupted { node, held: true, reason: Some(reason) });
    }

    /// Stops whatever a node that is about to be cancelled has going, here or at its agent.
    pub(super) fn stop_work(&mut self, index: NodeIndex) {
        let node = self.node(index);
        let was_cut_off = !node.has_ended() && node.attempts.last().is_some_and(Attempt::was_interrupted);
        let may_be_with_its_agent = was_cut_off || node.is_asking();
        if self.queue.release(index) {
            self.effects.push(Effect::Dismiss(index));
        } else if may_be_with_its_agent {
            self.effects.push(Effect::Recall(self.job(index)));
        }
    }
}

fn checkpoints_of(node: &NodeState) -> Vec<Note> {
    let mut checkpoints: Vec<_> = node.checkpoints().cloned().collect();
    // A refused output voids the checkpoints. Most of what a nested run did on the way to that output still stands.
    if checkpoints.is_empty()
        && let Some(run) = node.child()
    {
        checkpoints.push(Note::RefusedChild(run));
    }
    checkpoints
}
