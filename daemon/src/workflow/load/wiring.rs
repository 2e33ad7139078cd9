//! What a step of a pattern has beyond the keys of an ordinary node.

use std::ops::Range;

use crate::document::Item;
use crate::model::{IndexRange, RunRule, SpecIndex};
use crate::workflow::template::Segment;
use crate::workflow::{BackEdge, Condition, DependencyKind, InputValue, Node, Pattern, Reference, Template};

pub(super) struct Wiring {
    pub(super) pattern: Pattern,
    /// The steps that this one depends on.
    pub(super) earlier_steps: Range<SpecIndex>,
    /// The step's own prompt, which follows the `system_prompt` that all the steps share.
    pub(super) prompt: Option<Item>,
    /// The step's part of a list, which it gets as the input `share`.
    pub(super) share: Option<Reference>,
    pub(super) when: Option<Condition>,
    pub(super) back_edges: Vec<BackEdge>,
    /// Whether the step is a state of a state machine.
    pub(super) is_state: bool,
}

impl Wiring {
    /// Changes a node that has been read from the pattern's keys into this step.
    ///
    /// A first step keeps the dependencies and the `when` that the file gives to the pattern. A later step depends on
    /// the earlier steps instead, but still receives the output of the pattern's dependencies.
    pub(super) fn apply(&self, node: &mut Node) {
        if !self.earlier_steps.is_empty() {
            node.also_reads = node.after().collect();
            node.dependencies.clear();
            node.add_dependencies(DependencyKind::Declared, self.earlier_steps.indexes());
            node.when = self.when.clone();
            // The first step has decided whether the pattern runs.
            if node.run == RunRule::OnFailure {
                node.run = RunRule::OnSuccess;
            }
        }
        if let Some(share) = &self.share {
            let template = Template { segments: vec![Segment::Reference(share.clone())] };
            node.inputs.push(("share".to_owned(), InputValue::Text(template)));
        }
        // The pattern's own loop comes before a `back_edge` that the file gives to the pattern.
        node.back_edges.splice(..0, self.back_edges.clone());
        node.pattern = Some(self.pattern.clone());
        node.ignores_when_on_loop_back = self.is_state;
    }
}
