//! Conditions that read a person's decision. Only such a `when` lets a node run after a rejection.

use super::condition::{Condition, Operand, Operator};
use super::load::Loader;
use super::outline::Part;
use super::{Node, Reference};
use crate::model::{NodeIndex, QuestionKind};

impl Condition {
    /// The nodes whose decision, or the feedback with it, it reads.
    pub(crate) fn decisions_read(&self) -> Vec<NodeIndex> {
        let mut nodes = Vec::new();
        for (left, _, right) in self.comparisons() {
            for (side, other) in [(left, right), (right, left)] {
                if let Some(reference) = side.reference()
                    && (reference.names_feedback() || is_decision(other))
                {
                    nodes.push(reference.node);
                }
            }
        }
        nodes
    }
}

fn is_decision(operand: &Operand) -> bool {
    matches!(operand.text(), Some("approved" | "rejected"))
}

impl Loader<'_> {
    /// A comparison such as `!= no` would hold whatever the person said.
    pub(super) fn check_decisions(&mut self, nodes: &[Node], parts: &[Part]) {
        let names_decision = |reference: &&Reference| {
            nodes[reference.node].agent.asks() == Some(QuestionKind::Approval) && !reference.names_feedback()
        };
        for (node, part) in nodes.iter().zip(parts) {
            let gate = node.when.iter().map(|when| (when, "when"));
            for (condition, key) in gate.chain(node.back_edges.iter().map(|edge| (&edge.when, "back_edge"))) {
                let span = part.entry.item.get(key).map_or(&part.entry.key_span, |item| &item.span);
                for (left, operator, right) in condition.comparisons() {
                    for (side, other) in [(left, right), (right, left)] {
                        let Some(decision) = side.reference().filter(names_decision) else { continue };
                        let is_unset = other.text().is_some_and(|text| text.starts_with("${"));
                        let is_sound =
                            is_decision(other) && decision.path.is_empty() && !matches!(operator, Operator::Order(..));
                        if !is_unset && !is_sound {
                            let (severity, id) = (self.purpose.severity_of_new_rules(), &nodes[decision.node].id);
                            self.findings
                                .add(
                                    severity,
                                    span,
                                    format!("{} is only ever `approved` or `rejected`", decision.typed),
                                )
                                .hint(format!(
                                    "compare it with one of those; what the person wrote is ${{{id}.feedback}}"
                                ));
                        }
                    }
                }
            }
        }
    }
}
