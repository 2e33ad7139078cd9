//! Conditions that read a person's decision. Only such a `when` lets a node run after a rejection.

use super::condition::{Condition, Operand, Operator};
use super::load::Loader;
use super::outline::Part;
use super::{Node, Reference};
use crate::model::{BySpec, QuestionKind, SpecIndex};

impl Condition {
    /// The references that it compares with `approved` or `rejected`.
    pub(crate) fn decisions_read(&self) -> Vec<&Reference> {
        let mut references = Vec::new();
        for (left, _, right) in self.comparisons() {
            for (side, other) in [(left, right), (right, left)] {
                references.extend(side.reference().filter(|it| is_decision(other) && !it.names_feedback()));
            }
        }
        references
    }
}

pub(super) fn is_decision(operand: &Operand) -> bool {
    matches!(operand.text(), Some("approved" | "rejected"))
}

impl Loader<'_> {
    /// A node that a rejection skips cannot send its loop round on that rejection.
    fn check_edges_behind_approvals(&mut self, closer: SpecIndex, nodes: &BySpec<Node>, part: &Part) {
        for edge in &nodes[closer].back_edges {
            for approval in edge.when.decisions_read().into_iter().map(|reference| reference.node) {
                let is_gated = |&member: &SpecIndex| {
                    nodes[member].when.iter().flat_map(Condition::decisions_read).any(|read| read.node == approval)
                };
                let is_approval = nodes[approval].agent.asks() == Some(QuestionKind::Approval);
                if is_approval && approval != closer && edge.body.contains(&approval) && !edge.body.iter().any(is_gated)
                {
                    let (id, severity) = (&nodes[approval].id, self.purpose.severity_of_new_rules());
                    self.findings
                        .add(
                            severity,
                            &part.entry.key_span,
                            format!("a rejection of `{id}` skips this node and its `back_edge`"),
                        )
                        .hint(format!(
                            "move the `back_edge` to `{id}`, or give this node `when: ${{{id}.decision}} == rejected`"
                        ));
                }
            }
        }
    }

    /// A comparison such as `!= no` would hold whatever the person said.
    pub(super) fn check_decisions(&mut self, nodes: &BySpec<Node>, parts: &BySpec<Part>) {
        let names_decision = |reference: &&Reference| {
            nodes[reference.node].agent.asks() == Some(QuestionKind::Approval) && !reference.names_feedback()
        };
        for ((index, node), part) in nodes.iter_enumerated().zip(parts) {
            self.check_edges_behind_approvals(index, nodes, part);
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
