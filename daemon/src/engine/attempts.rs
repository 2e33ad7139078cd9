//! One node's attempts: starting them, their results, retries and questions.

use super::{AttemptId, Effect, Input, Job, Machine};
use crate::model::{
    Answer, Answerer, Artifact, Change, Ending, Failure, FailureKind, NodeIndex, Note, Output, Payload, Phase, Question,
};

impl Machine {
    pub(super) fn is_running(&self, attempt: AttemptId) -> bool {
        let node = self.node(attempt.node);
        node.phase == Phase::Running && node.attempts.len() == attempt.number
    }

    /// Starts an attempt, or carries on with one whose question has been answered.
    pub(super) fn execute(&mut self, node: NodeIndex) {
        let outputs_of = |source| self.node(source).outputs().iter().map(move |artifact| (source, artifact.clone()));
        let inputs: Vec<_> = self.workflow.nodes[node].sources().flat_map(outputs_of).collect();
        if self.node(node).phase != Phase::Running {
            self.grant_allowance(node);
            self.record(Change::AttemptStarted { node, inputs: inputs.iter().map(|(_, input)| input.id).collect() });
        }
        self.effects.push(Effect::Execute(Job { inputs, ..self.job(node) }));
    }

    /// The node's latest attempt, without its inputs.
    pub(super) fn job(&self, node: NodeIndex) -> Job {
        let state = self.node(node);
        let asked = state.question.map(|number| &self.ledger.state.questions[number]);
        let asked = asked.filter(|asked| asked.attempt == state.attempts.len());
        Job {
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

    pub(super) fn on_outputs(&mut self, node: NodeIndex, outputs: Vec<Output<Payload>>) {
        let state = &self.ledger.state;
        let numbered = (state.artifact_count..).zip(outputs);
        let artifacts = numbered.map(|(serial, output)| Artifact { id: state.id.artifact(serial), output }).collect();
        let ending = match self.check_allowance(node) {
            Ok(()) => Ending::Completed(artifacts),
            Err(failure) => Ending::Failed { failure, discarded: artifacts },
        };
        self.end(node, ending);
    }

    pub(super) fn on_failure(&mut self, node: NodeIndex, failure: Failure) {
        let policy = self.workflow.nodes[node].retry;
        let failures = self.node(node).failed_attempts() + 1;
        if !failure.kind.is_transient() || failures >= policy.attempts {
            return self.end(node, Ending::Failed { failure, discarded: Vec::new() });
        }
        let wait = policy.wait_after(failures);
        self.record(Change::AttemptFailed { node, failure });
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
        let spec = &self.workflow.nodes[node];
        let (answers, by) = &self.scripted;
        let is_for_this = |answer: &&Answer| spec.agent.is_human() && answer.kind() == question.kind;
        let scripted = answers.get(&spec.id).filter(is_for_this).map(|answer| (answer.clone(), by.clone()));
        self.set_aside(node);
        self.record(Change::Asked { node, question });
        match scripted {
            Some((answer, by)) => self.on_answer(node, answer, by),
            None => self.watch_answer_deadline(node),
        }
    }

    pub(super) fn watch_answer_deadline(&mut self, node: NodeIndex) {
        let (spec, state) = (&self.workflow.nodes[node], self.node(node));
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
        let limit = self.workflow.nodes[node].deadline.unwrap_or_default().as_millis();
        let failure = Failure::new(FailureKind::Timeout, format!("no answer within the deadline of {limit} ms"));
        self.end(node, Ending::Failed { failure, discarded: Vec::new() });
    }
}
