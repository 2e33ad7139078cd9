//! Whether a node whose dependencies have all ended runs, or is skipped.

use super::machine::Machine;
use super::messages::Effect;
use super::rejections::RunView;
use crate::model::{
    Ending, Failure, FailureKind, Json, NodeIndex, NodeRole, Payload, Phase, RunRule, Skip, StoredFailure, Subject,
};
use crate::secrets::{Hidden, Sealed};
use crate::workflow::{Condition, Reference, ReferenceSource};

const QUOTED_CHARS: usize = 80;

impl Machine {
    pub(super) fn consider(&mut self, index: NodeIndex) {
        let node = self.node(index);
        if node.phase != Phase::Pending || !self.dependencies.are_met(index) {
            return;
        }
        // A worker's splitter has passed all but a `when` that reads the item.
        if !node.plan.is_worker() {
            if let Some(skip) = self.why_skipped(index) {
                return self.end(index, Ending::Skipped(skip));
            }
            if self.spec(index).ignores_when_on_loop_back && !node.feedback.is_empty() {
                return self.enqueue(index);
            }
        }
        let Some(condition) = self.condition_of(index) else { return self.enqueue(index) };
        let subjects = self.subjects_of(condition, index);
        match subjects.iter().map(content_at_hand).collect::<Option<Vec<_>>>() {
            Some(contents) => self.evaluate_when(index, &contents),
            None => {
                self.busy.insert(index);
                self.effects.push(Effect::Fetch(index, subjects));
            }
        }
    }

    /// Why a node does not run, whatever its `when` comes to.
    fn why_skipped(&self, index: NodeIndex) -> Option<Skip> {
        let node = self.node(index);
        match node.plan.run {
            RunRule::Always if !node.plan.is_gatherer() => return None,
            RunRule::OnFailure if !self.has_failure_above(index) => return Some(Skip::NoFailure),
            // Its author has not put it behind any approval.
            RunRule::OnFailure if self.spec(index).is_for_whole_workflow => return None,
            RunRule::OnSuccess | RunRule::OnFailure | RunRule::OnFailurePath
                if self.rejections.stop(RunView { workflow: &self.workflow, state: self.state() }, index) =>
            {
                return Some(Skip::AfterRejection);
            }
            RunRule::OnFailure => return None,
            RunRule::OnSuccess | RunRule::OnFailurePath | RunRule::Always => {}
        }
        let comes_round = self.spec(index).ignores_when_on_loop_back && !node.feedback.is_empty();
        if !comes_round && self.is_skipped_with_its_dependencies(index) {
            Some(Skip::DependenciesSkipped)
        } else {
            None
        }
    }

    fn condition_of(&self, node: NodeIndex) -> Option<&Condition> {
        let spec = self.spec(node);
        if self.node(node).plan.is_worker() { spec.fan_out()?.item_when.as_ref() } else { spec.when.as_ref() }
    }

    /// A node with a `when` decides for itself what skipped dependencies mean.
    fn is_skipped_with_its_dependencies(&self, node: NodeIndex) -> bool {
        let spec = self.spec(node);
        // The `when` of a later step is the pattern's own, and must not let it past the `when` of the whole pattern.
        let is_later_step =
            spec.pattern.as_ref().is_some_and(|pattern| spec.after().next() == Some(pattern.steps.start));
        let decides = spec.when.as_ref().is_some_and(|when| !matches!(when, Condition::NoneOf(_)));
        if decides && !is_later_step {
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
        let Some(condition) = self.condition_of(node) else { return self.enqueue(node) };
        let quote = |text: &str| self.secrets.hide(text.trim()).cut_to(QUOTED_CHARS).into();
        let evaluation = condition.evaluate(subjects, &quote);
        let repeats_its_siblings = matches!(condition, Condition::NoneOf(_));
        if !repeats_its_siblings {
            for near_miss in evaluation.near_misses {
                self.warn_about(node, &format!("in its `when`, {near_miss}"));
            }
        }
        match evaluation.holds {
            Ok(true) => self.enqueue(node),
            Ok(false) => self.end(node, Ending::Skipped(Skip::ConditionFalse)),
            Err(problem) => self.fail(node, &Failure::new(FailureKind::Input, format!("in its `when`, {problem}"))),
        }
    }

    /// What each reference finds in a condition of the node `reader`.
    pub(super) fn subjects_of(&self, condition: &Condition, reader: NodeIndex) -> Vec<Subject<Payload>> {
        condition.subjects().into_iter().map(|reference| self.subject_of(reference, reader)).collect()
    }

    fn subject_of(&self, reference: &Reference, reader: NodeIndex) -> Subject<Payload> {
        let index = reference.node.in_run();
        let of_text = |text: Hidden| Subject::Content(Payload::Inline(Sealed::of_hidden(&text)));
        match reference.source {
            ReferenceSource::Output => {}
            ReferenceSource::Error => return of_text(self.error_of(index).unwrap_or_default()),
            ReferenceSource::Previous => {
                let Some(outputs) = self.state().previous.get(&index) else { return Subject::Null };
                return reference.pick(outputs, |output| &output.kind).map(|output| output.content.clone());
            }
            ReferenceSource::Callback | ReferenceSource::RunId => return Subject::Absent,
        }
        let Some(outputs) = self.readable_outputs(index) else { return Subject::Absent };
        if let NodeRole::Worker { splitter, item } = self.node(reader).plan.role
            && splitter == index
        {
            return Subject::Content(outputs[item].output.content.clone());
        }
        reference.pick(outputs, |artifact| &artifact.output.kind).map(|artifact| artifact.output.content.clone())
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
