//! One node's attempts: starting them, their results, retries and questions.

use super::{AttemptId, Context, Effect, Input, Job, Machine, Verdict};
use crate::model::{
    Answer, Answerer, Artifact, Asked, Attempt, AttemptEnd, Change, Ending, Failure, FailureKind, NodeIndex, Note,
    Phase, Question, Spend, StoredFailure, StoredOutput,
};
use crate::secrets::{Hidden, SealedText};
use crate::workflow::Agent;

impl Machine {
    pub(super) fn is_running(&self, attempt: AttemptId) -> bool {
        let node = self.node(attempt.node);
        node.phase == Phase::Running && node.attempts.len() == attempt.number
    }

    /// Whether it is a `workflow://` node whose attempt a restart cut off.
    pub(super) fn continues_nested_run(&self, node: NodeIndex) -> bool {
        matches!(self.spec(node).agent, Agent::Child(_))
            && self.node(node).current_attempts().last().is_some_and(Attempt::was_interrupted)
    }

    /// Starts an attempt, or carries on with one whose question has been answered.
    pub(super) fn execute(&mut self, node: NodeIndex) {
        let (mut inputs, workers) = match (self.node(node).plan.item, self.spec(node)) {
            (Some((parent, item)), _) => (self.worker_inputs(parent, item), Vec::new()),
            (None, spec) if matches!(spec.agent, Agent::Gather) => self.results_of(node - 1),
            (None, spec) => (self.outputs_of(spec.sources()).collect(), Vec::new()),
        };
        // What a loop tells a `foreach` node is meant for its workers.
        let from_loop = self.node(node).plan.item.map_or(&[][..], |(parent, _)| &self.node(parent).feedback);
        let regular = inputs.len();
        inputs.extend(from_loop.iter().chain(&self.node(node).feedback).cloned());
        let fed = inputs.len() - regular;
        if self.node(node).phase != Phase::Running {
            if let Err(failure) = self.check_budget_before(node) {
                if self.continues_nested_run(node) {
                    self.effects.push(Effect::Recall(self.job(node)));
                }
                return self.fail(node, failure);
            }
            self.record(Change::AttemptStarted {
                node,
                inputs: inputs.iter().map(|(_, input)| input.id).collect(),
                fed,
            });
        }
        let is_empty = |&source: &NodeIndex| self.node(source).ending() == Some(&Ending::Completed(Vec::new()));
        let empty_sources = self.spec(node).sources().filter(is_empty).collect();
        let job = self.job(node);
        let context = Context { fed, workers, empty_sources, ..job.context };
        self.effects.push(Effect::Execute(Job { inputs, context, ..job }));
    }

    pub(super) fn outputs_of(
        &self,
        nodes: impl Iterator<Item = NodeIndex>,
    ) -> impl Iterator<Item = (NodeIndex, Artifact)> {
        nodes.flat_map(|node| self.node(node).outputs().iter().map(move |artifact| (node, artifact.clone())))
    }

    /// The node's latest attempt, without its inputs.
    pub(super) fn job(&self, node: NodeIndex) -> Job {
        let state = self.node(node);
        let number = state.attempts.len();
        // An answer outlasts the restarts that cut off the attempts after it.
        let still_applies =
            |asked: &&Asked| state.attempts[asked.attempt - 1..number - 1].iter().all(Attempt::was_interrupted);
        let asked = state.question.map(|question| &self.ledger.state.questions[question]).filter(still_applies);
        let mut spent = Spend::default();
        let since = state.continued_attempts().first().map(|first| first.started_at);
        for (_, at, cost) in state.costs.iter().rev().map(|&serial| &self.ledger.state.costs[serial]) {
            if since.is_none_or(|since| *at < since) {
                break;
            }
            spent.add(cost);
        }
        let earlier_end = state.attempts.iter().nth_back(1).and_then(|earlier| earlier.end.as_ref());
        let mut saved: Vec<_> = state.checkpoints().cloned().collect();
        // A refused output has voided the checkpoints, and not all that a nested run did on the way to it.
        if let (true, Some(run)) = (saved.is_empty(), state.child()) {
            saved.push(Note::RefusedChild(run));
        }
        let context = Context {
            worker: state.plan.item.map(|(parent, _)| (state.plan.id.clone(), parent)),
            pass: state.pass,
            repeats: state.repeats,
            subjects: self.spec(node).back_edges.iter().map(|edge| self.subjects_of(&edge.when)).collect(),
            saved,
            spent,
            is_answer_carried: asked.is_some_and(|asked| asked.attempt < number),
            was_released: asked.is_none_or(|asked| asked.attempt < number)
                && matches!(earlier_end, Some((_, AttemptEnd::Interrupted { was_released: true }))),
            ..Context::default()
        };
        Job {
            context,
            attempt: AttemptId { node, number },
            earlier_failures: state.failed_attempts(),
            budget: self.budget_of(node),
            inputs: Vec::new(),
            answer: asked.and_then(|asked| Some(asked.answer.as_ref()?.1.clone())),
            continuation: asked.and_then(|asked| asked.question.continuation.clone()),
        }
    }

    pub(super) fn on_note(&mut self, attempt: AttemptId, note: Note) {
        let spent_before = self.ledger.state.progress.spend;
        // A call was billed even if its attempt has since been given up.
        if matches!(note, Note::Cost(_)) || self.node(attempt.node).attempts.len() == attempt.number {
            self.record(Change::Noted { node: attempt.node, note });
            self.warn_of_spending(spent_before);
        }
    }

    pub(super) fn on_outputs(&mut self, node: NodeIndex, outputs: Vec<StoredOutput>, verdict: Verdict) {
        let state = &self.ledger.state;
        let numbered = (state.artifact_count..).zip(outputs);
        let artifacts: Vec<_> =
            numbered.map(|(serial, output)| Artifact { id: state.id.artifact(serial), output }).collect();
        let affordable =
            if self.splits(node) { self.afford(node, artifacts.len()) } else { self.check_budget_after(node) };
        match (affordable.map_err(|failure| failure.hidden(&self.secrets)), verdict) {
            (Err(failure), _) | (_, Verdict::Refused(failure)) => self.on_failure(node, failure, artifacts),
            (_, Verdict::Accepted) => self.end(node, Ending::Completed(artifacts)),
            (_, Verdict::Repeat(edge)) => {
                self.set_aside(node);
                self.record(Change::NodeEnded { node, ending: Ending::Completed(artifacts) });
                self.repeat(node, edge);
            }
        }
    }

    pub(super) fn on_failure(&mut self, node: NodeIndex, failure: StoredFailure, discarded: Vec<Artifact>) {
        let policy = self.spec(node).retry;
        let failures = self.node(node).failed_attempts() + 1;
        if !failure.kind.is_transient() || failures >= policy.attempts {
            return self.end(node, Ending::Failed { failure, discarded });
        }
        let wait = policy.wait_after(failures);
        self.record(Change::AttemptFailed { node, failure, discarded });
        self.effects.push(Effect::Later(wait, Input::BackoffOver(node)));
    }

    /// The node has kept its slot through the wait.
    pub(super) fn retry(&mut self, node: NodeIndex) {
        match self.refuse_retry(node) {
            Some(failure) => self.fail(node, failure),
            None if self.draining => {}
            None => self.execute(node),
        }
    }

    pub(super) fn on_question(&mut self, node: NodeIndex, question: Question) {
        let spec = self.spec(node);
        let (answers, by) = &self.scripted;
        let is_for_this = |answer: &&Answer<_>| {
            spec.agent.is_human() && answer.kind() == question.kind && question.continuation.is_none()
        };
        let scripted = answers.get(&spec.id).filter(is_for_this).map(|answer| (answer.clone(), by.clone()));
        self.set_aside(node);
        self.record(Change::Asked { node, question });
        match scripted {
            Some((answer, by)) => self.on_answer(node, answer, by),
            None => self.watch_question(node),
        }
    }

    /// Looks out for what ends an open question other than its answer.
    pub(super) fn watch_question(&mut self, node: NodeIndex) {
        let (spec, state) = (self.spec(node), self.node(node));
        let (Some(question), Some(attempt)) = (state.question, state.attempts.last()) else { return };
        if matches!(spec.agent, Agent::Child(_)) {
            self.effects.push(Effect::WatchQuestion(self.job(node), question));
        } else if let Some(deadline) = spec.deadline
            && spec.agent.is_human()
        {
            let wait = (attempt.started_at + deadline).since(self.now);
            self.effects.push(Effect::Later(wait, Input::AnswerOverdue { question }));
        }
    }

    pub(super) fn on_answer(&mut self, node: NodeIndex, answer: Answer<SealedText>, by: Answerer) {
        self.record(Change::Answered { node, answer, by });
        self.enqueue(node);
    }

    pub(super) fn on_lapse(&mut self, node: NodeIndex) {
        self.record(Change::QuestionWithdrawn { node });
        self.enqueue(node);
    }

    pub(super) fn on_held(&mut self, node: NodeIndex, reason: Hidden) {
        self.set_aside(node);
        self.record(Change::AttemptInterrupted { node, held: true, reason: Some(reason) });
        self.held.push(node);
    }

    pub(super) fn on_overdue(&mut self, node: NodeIndex) {
        let limit = self.spec(node).deadline.unwrap_or_default().as_millis();
        let failure = Failure::new(FailureKind::Timeout, format!("no answer within the deadline of {limit} ms"));
        self.fail(node, failure);
    }
}
