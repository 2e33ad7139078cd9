//! One node's attempts: starting them, their results, retries and questions.

use super::{AttemptId, Context, Effect, Input, Job, Machine, Verdict};
use crate::model::{
    Answer, Answerer, Artifact, Change, Ending, Failure, FailureKind, NodeIndex, Note, Output, Payload, Phase, Question,
};
use crate::workflow::Agent;

impl Machine {
    pub(super) fn is_running(&self, attempt: AttemptId) -> bool {
        let node = self.node(attempt.node);
        node.phase == Phase::Running && node.attempts.len() == attempt.number
    }

    /// Starts an attempt, or carries on with one whose question has been answered.
    pub(super) fn execute(&mut self, node: NodeIndex) {
        let (mut inputs, failed_workers) = match (self.node(node).plan.item, self.spec(node)) {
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
            if let Err(failure) = self.grant_allowance(node) {
                return self.end(node, Ending::Failed { failure, discarded: Vec::new() });
            }
            self.record(Change::AttemptStarted {
                node,
                inputs: inputs.iter().map(|(_, input)| input.id).collect(),
                fed,
            });
        }
        let job = self.job(node);
        self.effects.push(Effect::Execute(Job {
            inputs,
            context: Context { fed, failed_workers, ..job.context },
            ..job
        }));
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
        let asked = state.question.map(|number| &self.ledger.state.questions[number]);
        let asked = asked.filter(|asked| asked.attempt == state.attempts.len());
        let continued = state.continued_attempts();
        let is_continued = |at| continued.first().is_some_and(|first| at >= first.started_at);
        let costs = state
            .costs
            .iter()
            .rev()
            .map(|&serial| &self.ledger.state.costs[serial])
            .take_while(|(_, at, _)| is_continued(*at));
        let context = Context {
            worker: state.plan.item.map(|(parent, _)| (state.plan.id.clone(), parent)),
            pass: state.pass,
            repeats: state.repeats,
            subjects: self.spec(node).back_edges.iter().map(|edge| self.subjects_of(&edge.when)).collect(),
            saved: continued
                .iter()
                .flat_map(|attempt| &attempt.notes)
                .filter(|note| note.is_checkpoint())
                .cloned()
                .collect(),
            cost_count: state.costs.len(),
            spent: costs.filter_map(|(_, _, cost)| cost.amount).sum(),
            ..Context::default()
        };
        Job {
            context,
            attempt: AttemptId { node, number: state.attempts.len() },
            earlier_failures: state.failed_attempts(),
            allowance: self.allowance_left(node),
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
            self.warn_of_spending(attempt.node, spent_before);
        }
    }

    pub(super) fn on_outputs(&mut self, node: NodeIndex, outputs: Vec<Output<Payload>>, verdict: Verdict) {
        let state = &self.ledger.state;
        let numbered = (state.artifact_count..).zip(outputs);
        let artifacts: Vec<_> =
            numbered.map(|(serial, output)| Artifact { id: state.id.artifact(serial), output }).collect();
        let affordable =
            if self.splits(node) { self.afford(node, artifacts.len()) } else { self.check_allowance(node) };
        match (affordable, verdict) {
            (Err(failure), _) | (_, Verdict::Refused(failure)) => self.on_failure(node, failure, artifacts),
            (_, Verdict::Accepted) => self.end(node, Ending::Completed(artifacts)),
            (_, Verdict::Repeat(edge)) => {
                self.set_aside(node);
                self.record(Change::NodeEnded { node, ending: Ending::Completed(artifacts) });
                self.repeat(node, edge);
            }
        }
    }

    pub(super) fn on_failure(&mut self, node: NodeIndex, failure: Failure, discarded: Vec<Artifact>) {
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
            Some(failure) => self.end(node, Ending::Failed { failure, discarded: Vec::new() }),
            None if self.draining => {}
            None => self.execute(node),
        }
    }

    pub(super) fn on_question(&mut self, node: NodeIndex, question: Question) {
        let spec = self.spec(node);
        let (answers, by) = &self.scripted;
        let is_for_this = |answer: &&Answer| {
            spec.agent.is_human() && answer.kind() == question.kind && question.continuation.is_none()
        };
        let scripted = answers.get(&spec.id).filter(is_for_this).map(|answer| (answer.clone(), by.clone()));
        self.set_aside(node);
        self.record(Change::Asked { node, question });
        match scripted {
            Some((answer, by)) => self.on_answer(node, answer, by),
            None => self.watch_answer_deadline(node),
        }
    }

    pub(super) fn watch_answer_deadline(&mut self, node: NodeIndex) {
        let (spec, state) = (self.spec(node), self.node(node));
        if let (Some(deadline), Some(question), Some(attempt)) = (spec.deadline, state.question, state.attempts.last())
            && spec.agent.is_human()
        {
            let wait = (attempt.started_at + deadline).since(self.now);
            self.effects.push(Effect::Later(wait, Input::AnswerOverdue { question }));
        }
    }

    pub(super) fn on_answer(&mut self, node: NodeIndex, answer: Answer, by: Answerer) {
        self.record(Change::Answered { node, answer, by });
        self.enqueue(node);
    }

    pub(super) fn on_overdue(&mut self, node: NodeIndex) {
        let limit = self.spec(node).deadline.unwrap_or_default().as_millis();
        let failure = Failure::new(FailureKind::Timeout, format!("no answer within the deadline of {limit} ms"));
        self.end(node, Ending::Failed { failure, discarded: Vec::new() });
    }
}
