//! Back edges, and what happens when a loop reaches its limit.
//!
//! When a node has produced its outputs, its back edges are tried in order. The first whose condition holds is taken: the
//! node ends, and every node of the loop is pending again. If that edge has been taken `max_iterations` times already,
//! its `on_limit` decides.

use super::attempts::Verdict;
use super::job::PastQuestion;
use super::machine::Machine;
use crate::model::{
    Answer, Artifact, Change, Continuation, Ending, Failure, FailureKind, Json, NodeIndex, Question, QuestionKind,
    Repeats, SpecIndex, StoredOutput, Subject, quote,
};
use crate::workflow::{BackEdge, OnLimit};

impl Machine {
    pub(super) fn follow_back_edges(
        &mut self,
        node: NodeIndex,
        outputs: Vec<StoredOutput>,
        subjects: &[Vec<Subject<Json>>],
    ) {
        let Repeats::Count(repeats) = self.node(node).repeats else {
            return self.on_outputs(node, outputs, Verdict::Accepted);
        };
        for (position, subjects) in subjects.iter().enumerate() {
            match self.condition_of_edge_holds(node, position, subjects) {
                Ok(true) => {}
                Ok(false) => continue,
                Err(failure) => return self.refuse(node, outputs, &failure),
            }
            let BackEdge { max_repeats, on_limit, .. } = self.spec(node).back_edges[position];
            if repeats < max_repeats {
                return self.on_outputs(node, outputs, Verdict::Repeat(position));
            }
            let reached = format!("has run {} times, which is its limit", max_repeats + 1);
            match on_limit {
                OnLimit::Finish => {}
                OnLimit::Continue => self.warn_about(node, &format!("its loop {reached}, and its last result stands")),
                OnLimit::Fail if self.starter.is_attended => return self.ask_at_loop_limit(node, outputs, &reached),
                OnLimit::Fail => {
                    let message = format!(
                        "its loop {reached}, and its condition still holds; raise `max_iterations`, or keep the last \
                         result with `on_limit: continue`"
                    );
                    return self.refuse(node, outputs, &Failure::new(FailureKind::LoopLimit, message));
                }
            }
        }
        self.on_outputs(node, outputs, Verdict::Accepted);
    }

    fn condition_of_edge_holds(
        &mut self,
        node: NodeIndex,
        position: usize,
        subjects: &[Subject<Json>],
    ) -> Result<bool, Failure> {
        let evaluation =
            self.spec(node).back_edges[position].when.evaluate(subjects, &|text| quote(&self.secrets, text));
        for near_miss in evaluation.near_misses {
            self.warn_about(node, &format!("in its `back_edge`, {near_miss}"));
        }
        evaluation.holds.map_err(|problem| Failure::new(FailureKind::Input, format!("in its `back_edge`, {problem}")))
    }

    fn refuse(&mut self, node: NodeIndex, outputs: Vec<StoredOutput>, failure: &Failure) {
        self.on_outputs(node, outputs, Verdict::Refused(failure.hidden(&self.secrets)));
    }

    fn ask_at_loop_limit(&mut self, node: NodeIndex, outputs: Vec<StoredOutput>, reached: &str) {
        let question = Question {
            kind: QuestionKind::Approval,
            text: self.secrets.hide(&format!("The loop {reached}. Accept its last result? If not, the node fails.")),
            context: outputs.iter().map(|output| (self.secrets.hide(&output.kind), output.content.clone())).collect(),
            continuation: Some(Continuation::LoopLimit { last_outputs: outputs }),
        };
        self.ask(node, question);
    }

    /// Ends a node as the answer to `ask_at_loop_limit` says.
    pub(super) fn end_at_loop_limit(&mut self, node: NodeIndex, question: PastQuestion) {
        let Some(Continuation::LoopLimit { last_outputs }) = question.continuation else { return };
        if question.answer.as_ref().is_some_and(Answer::is_approval) {
            self.on_outputs(node, last_outputs, Verdict::Accepted);
        } else {
            let message = "its loop reached `max_iterations`, and the result was not accepted";
            self.refuse(node, last_outputs, &Failure::new(FailureKind::LoopLimit, message));
        }
    }

    /// Completes `closer` and takes one of its back edges. The nodes after the loop are not told of this end.
    pub(super) fn repeat(&mut self, closer: NodeIndex, outputs: Vec<Artifact>, position: usize) {
        self.free_slot(closer);
        self.record(Change::NodeEnded { node: closer, ending: Ending::Completed(outputs) });
        let edge = &self.spec(closer).back_edges[position];
        let body: Vec<_> = edge.body.iter().copied().map(SpecIndex::in_run).collect();
        let targets = edge.targets.iter().copied().map(SpecIndex::in_run).collect();
        self.record(Change::Repeated { by: closer, nodes: body.clone(), targets });
        for &node in &body {
            self.rejections.forget(node);
            if node != closer {
                self.dependencies.count_as_pending(node);
            }
        }
        for &node in &body {
            self.dependencies.unblock_if_met(node);
        }
    }
}
