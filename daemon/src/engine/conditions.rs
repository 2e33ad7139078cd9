//! Whether a node whose dependencies have all ended runs, or is skipped.

use super::machine::Machine;
use super::messages::Effect;
use super::rejections::RunView;
use crate::model::{Ending, Failure, FailureKind, Json, NodeIndex, Payload, Phase, Skip, StoredFailure, Subject};
use crate::workflow::Condition;

const QUOTED_CHARS: usize = 80;

impl Machine {
    pub(super) fn consider(&mut self, index: NodeIndex) {
        let node = self.node(index);
        if node.phase != Phase::Pending || !self.dependencies.are_met(index) {
            return;
        }
        // Its splitter has passed all that follows.
        if node.plan.is_worker() {
            return self.enqueue(index);
        }
        if self.rejections.stop(RunView { workflow: &self.workflow, state: self.state() }, index) {
            return self.end(index, Ending::Skipped(Skip::AfterRejection));
        }
        let spec = self.spec(index);
        if spec.ignores_when_on_loop_back && !node.feedback.is_empty() {
            return self.enqueue(index);
        }
        if self.is_skipped_with_its_dependencies(index) {
            return self.end(index, Ending::Skipped(Skip::DependenciesSkipped));
        }
        let Some(condition) = &spec.when else { return self.enqueue(index) };
        let subjects = self.subjects_of(condition);
        match subjects.iter().map(content_at_hand).collect::<Option<Vec<_>>>() {
            Some(contents) => self.evaluate_when(index, &contents),
            None => {
                self.busy.insert(index);
                self.effects.push(Effect::Fetch(index, subjects));
            }
        }
    }

    /// A node with a `when` decides for itself what skipped dependencies mean.
    fn is_skipped_with_its_dependencies(&self, node: NodeIndex) -> bool {
        let spec = self.spec(node);
        // The `when` of a later step is the pattern's own, and must not let it past the `when` of the whole pattern.
        let is_later_step =
            spec.pattern.as_ref().is_some_and(|pattern| spec.after().next() == Some(pattern.steps.start));
        if spec.when.is_some() && !is_later_step {
            return false;
        }
        spec.gates().next().is_some()
            && spec.gates().all(|gate| matches!(self.node(gate.in_run()).ending(), Some(Ending::Skipped(_))))
    }

    pub(super) fn on_fetched(&mut self, node: NodeIndex, subjects: Result<Vec<Subject<Json>>, StoredFailure>) {
        if self.node(node).phase != Phase::Pending {
            return;
        }
        match subjects {
            Ok(subjects) => self.evaluate_when(node, &subjects),
            Err(failure) => self.end(node, Ending::Failed { failure, discarded: Vec::new() }),
        }
    }

    fn evaluate_when(&mut self, node: NodeIndex, subjects: &[Subject<Json>]) {
        let Some(condition) = &self.spec(node).when else { return self.enqueue(node) };
        let quote = |text: &str| self.secrets.hide(text.trim()).cut_to(QUOTED_CHARS).into();
        let evaluation = condition.evaluate(subjects, &quote);
        for near_miss in evaluation.near_misses {
            self.warn_about(node, &format!("in its `when`, {near_miss}"));
        }
        match evaluation.holds {
            Ok(true) => self.enqueue(node),
            Ok(false) => self.end(node, Ending::Skipped(Skip::ConditionFalse)),
            Err(problem) => self.fail(node, &Failure::new(FailureKind::Input, format!("in its `when`, {problem}"))),
        }
    }

    /// What each reference of a condition finds.
    pub(super) fn subjects_of(&self, condition: &Condition) -> Vec<Subject<Payload>> {
        let mut subjects = Vec::new();
        for reference in condition.subjects() {
            if let Some(Ending::Completed(outputs)) = self.node(reference.node.in_run()).ending() {
                let picked = reference.pick(outputs, |artifact| &artifact.output.kind);
                subjects.push(picked.map(|artifact| artifact.output.content.clone()));
            } else {
                subjects.push(Subject::Absent);
            }
        }
        subjects
    }
}

/// `None` for content that the runtime must first read from the store, or open because it holds a secret.
fn content_at_hand(subject: &Subject<Payload>) -> Option<Subject<Json>> {
    let json = match subject.content() {
        Some(Payload::Stored { .. }) => return None,
        Some(Payload::Inline(content)) => content.if_plain()?.clone(),
        None => Json::null(),
    };
    Some(subject.clone().map(|_| json))
}
