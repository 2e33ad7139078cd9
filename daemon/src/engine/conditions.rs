//! Whether a node whose dependencies have all ended runs, or is skipped.

use super::{Effect, Machine};
use crate::model::{Ending, Failure, FailureKind, Json, NodeIndex, Payload, Phase, Skip, Subject};
use crate::workflow::Condition;

const QUOTED_CHARS: usize = 80;

impl Machine {
    pub(super) fn consider(&mut self, node: NodeIndex) {
        if self.node(node).phase != Phase::Pending || self.unended_dependencies[node] > 0 {
            return;
        }
        let (spec, state) = (self.spec(node), self.node(node));
        if state.plan.item.is_some() {
            return self.enqueue(node);
        }
        if self.is_stopped_by_rejection(node) {
            return self.end(node, Ending::Skipped(Skip::AfterRejection));
        }
        if spec.runs_when_called && !state.feedback.is_empty() {
            return self.enqueue(node);
        }
        let is_skipped = |&dependency: &NodeIndex| matches!(self.node(dependency).ending(), Some(Ending::Skipped(_)));
        // A later step's `when` is the pattern's own, and must not let it past the `when` of the whole.
        let is_later_step = spec.pattern.as_ref().is_some_and(|(_, steps)| spec.after.first() == Some(&steps.start));
        if (spec.when.is_none() || is_later_step) && !spec.gates().is_empty() && spec.gates().iter().all(is_skipped) {
            return self.end(node, Ending::Skipped(Skip::DependenciesSkipped));
        }
        let Some(condition) = &spec.when else { return self.enqueue(node) };
        let subjects = self.subjects_of(condition);
        match subjects.iter().map(at_hand).collect::<Option<Vec<_>>>() {
            Some(contents) => self.evaluate_when(node, &contents),
            None => {
                self.busy.insert(node);
                self.effects.push(Effect::Fetch(node, subjects));
            }
        }
    }

    pub(super) fn evaluate_when(&mut self, node: NodeIndex, subjects: &[Subject<Json>]) {
        let Some(condition) = &self.spec(node).when else { return self.enqueue(node) };
        let evaluation =
            condition.evaluate(subjects, &|text| self.secrets.hide(text.trim()).cut_to(QUOTED_CHARS).into());
        for near_miss in evaluation.near_misses {
            self.warn_about(node, &format!("in its `when`, {near_miss}"));
        }
        match evaluation.holds {
            Ok(true) => self.enqueue(node),
            Ok(false) => self.end(node, Ending::Skipped(Skip::ConditionFalse)),
            Err(problem) => self.fail(node, Failure::new(FailureKind::Input, format!("in its `when`, {problem}"))),
        }
    }

    /// What each reference of a condition finds.
    pub(super) fn subjects_of(&self, condition: &Condition) -> Vec<Subject<Payload>> {
        let mut subjects = Vec::new();
        for reference in condition.subjects() {
            subjects.push(match self.node(reference.node).ending() {
                Some(Ending::Completed(outputs)) => reference
                    .pick(outputs, |artifact| &artifact.output.kind)
                    .map(|artifact| artifact.output.content.clone()),
                _ => Subject::Absent,
            });
        }
        subjects
    }
}

/// `None` for content that the runtime must read or open.
fn at_hand(subject: &Subject<Payload>) -> Option<Subject<Json>> {
    let json = match subject.content() {
        Some(Payload::Blob { .. }) => return None,
        Some(Payload::Inline(content)) => content.if_plain()?.clone(),
        None => Json::null(),
    };
    Some(subject.clone().map(|_| json))
}
