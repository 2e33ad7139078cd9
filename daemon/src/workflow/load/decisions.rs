//! Checks the conditions that read a person's decision, which is the output of a `human://approve` node.

use super::loader::Loader;
use super::raw_node::RawNode;
use crate::document::Span;
use crate::model::{BySpec, QuestionKind, SpecIndex};
use crate::workflow::condition::{Operand, Operator};
use crate::workflow::reference::Source;
use crate::workflow::{BackEdge, Condition, Node, Reference};

impl Loader<'_> {
    pub(super) fn check_decisions(&mut self, nodes: &BySpec<Node>, raw_nodes: &BySpec<RawNode>) {
        for (index, node) in nodes.iter_enumerated() {
            let raw = &raw_nodes[index];
            let span_of = |key| raw.entry.item.get(key).map_or(raw.id_span(), |item| &item.span);
            for edge in &node.back_edges {
                self.check_edge_survives_rejection(edge, index, raw.id_span(), nodes);
            }
            if let Some(when) = &node.when {
                self.check_decision_comparisons(when, span_of("when"), nodes);
            }
            for edge in &node.back_edges {
                self.check_decision_comparisons(&edge.when, span_of("back_edge"), nodes);
            }
        }
    }

    /// A rejection skips the nodes after an approval, except behind a `when` that reads the decision. A node that is
    /// skipped in this way cannot send its loop round again on that rejection.
    fn check_edge_survives_rejection(&mut self, edge: &BackEdge, closer: SpecIndex, span: &Span, nodes: &BySpec<Node>) {
        for decision in edge.when.decisions_read() {
            let approval = decision.node;
            let is_earlier_in_loop = approval != closer && edge.body.contains(&approval);
            if !is_approval(&nodes[approval]) || !is_earlier_in_loop {
                continue;
            }
            let is_rejection_handled = edge.body.iter().any(|&member| reads_decision_of(&nodes[member], approval));
            if !is_rejection_handled {
                let id = &nodes[approval].id;
                let message = format!("a rejection of `{id}` skips this node and its `back_edge`");
                self.findings.add(self.purpose.severity_of_new_rules(), span, message).hint(format!(
                    "move the `back_edge` to `{id}`, or give this node `when: ${{{id}.decision}} == rejected`"
                ));
            }
        }
    }

    /// A decision is `approved` or `rejected`, so a comparison such as `!= no` would hold whatever the person said.
    fn check_decision_comparisons(&mut self, condition: &Condition, span: &Span, nodes: &BySpec<Node>) {
        for comparison in condition.comparisons() {
            for (reference, other_side) in comparison.references() {
                let names_decision = reference.source == Source::Output
                    && is_approval(&nodes[reference.node])
                    && !reference.names_feedback();
                if names_decision && !suits_a_decision(reference, comparison.operator, other_side) {
                    let id = &nodes[reference.node].id;
                    let message = format!("{} is only ever `approved` or `rejected`", reference.typed);
                    self.findings
                        .add(self.purpose.severity_of_new_rules(), span, message)
                        .hint(format!("compare it with one of those; what the person wrote is ${{{id}.feedback}}"));
                }
            }
        }
    }
}

fn is_approval(node: &Node) -> bool {
    node.agent.asks() == Some(QuestionKind::Approval)
}

fn reads_decision_of(node: &Node, approval: SpecIndex) -> bool {
    let Some(when) = &node.when else { return false };
    when.decisions_read().iter().any(|decision| decision.node == approval)
}

/// A variable that is unset is given the benefit of the doubt.
fn suits_a_decision(decision: &Reference, operator: Operator, other_side: &Operand) -> bool {
    let is_unset_variable = other_side.text().is_some_and(|text| text.starts_with("${"));
    let is_sound = other_side.is_decision() && decision.path.is_empty() && !operator.needs_numbers();
    is_unset_variable || is_sound
}
