//! Estimates what a run would have cost with another model, without calling it.
//!
//! The model is swapped in one node, or in all that used tokens. A swapped node's stored token counts are priced again,
//! and the nodes downstream of a single swapped node keep their cost. Both get a margin, so the estimate is a range.

use binex_proto::{self as api, Error, Result};

use crate::analysis::graph::descendants;
use crate::config::Config;
use crate::model::{ByNode, Cost, NodeIndex, RunInfo, RunState, rounded};
use crate::providers::estimate_cost;
use crate::service::lookup::find_node;

/// Another model counts tokens differently, and writes more or less.
const SWAPPED_MARGIN: f64 = 0.1;
/// The nodes that follow a swapped node get other input.
const DOWNSTREAM_MARGIN: f64 = 0.4;

pub(super) struct Simulator<'a> {
    pub(super) info: &'a RunInfo,
    pub(super) state: &'a RunState,
    /// The model to swap in, without `llm://`.
    pub(super) model: &'a str,
    pub(super) config: &'a Config,
}

/// How the swap affects a node.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Impact {
    Unchanged,
    Swapped,
    Downstream,
}

impl Impact {
    fn name(self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::Swapped => "swapped",
            Self::Downstream => "downstream",
        }
    }
}

impl Simulator<'_> {
    /// Without a `node_id`, the model is swapped in every node that used tokens.
    pub(super) fn simulate(&self, node_id: Option<&str>) -> Result<api::Simulation> {
        let order = self.state.dependency_order();
        let impacts = match node_id {
            Some(id) => self.impacts_of_swapping_one(find_node(self.state, id)?, &order)?,
            None => self.impacts_of_swapping_all(),
        };
        let nodes: Vec<_> = order.iter().map(|&node| self.estimate(node, impacts[node])).collect();
        Ok(api::Simulation {
            run_id: self.info.name(),
            target_model: self.model.to_owned(),
            original_total: rounded(nodes.iter().map(|node| node.original_cost).sum()),
            unpriced_calls: nodes.iter().map(|node| node.unpriced_calls).sum(),
            estimated_total_low: rounded(nodes.iter().map(|node| node.estimated_low).sum()),
            estimated_total_high: rounded(nodes.iter().map(|node| node.estimated_high).sum()),
            disclaimer: "An estimate from the stored token counts. No model was called.".into(),
            nodes,
        })
    }

    fn impacts_of_swapping_one(&self, swapped: NodeIndex, order: &[NodeIndex]) -> Result<ByNode<Impact>> {
        if !self.used_tokens(swapped) {
            return Err(Error::invalid("that node used no tokens in this run, so there is nothing to price again"));
        }
        let mut impacts = ByNode::from(vec![Impact::Unchanged; self.state.nodes.len()]);
        for node in descendants(self.state, order, swapped) {
            impacts[node] = Impact::Downstream;
        }
        impacts[swapped] = Impact::Swapped;
        Ok(impacts)
    }

    fn impacts_of_swapping_all(&self) -> ByNode<Impact> {
        let nodes = self.state.nodes.keys();
        nodes.map(|node| if self.used_tokens(node) { Impact::Swapped } else { Impact::Unchanged }).collect()
    }

    fn estimate(&self, index: NodeIndex, impact: Impact) -> api::SimulatedNode {
        let node = &self.state.nodes[index];
        let mut estimate = api::SimulatedNode {
            node: node.plan.id.clone(),
            affected: impact.name().into(),
            original_cost: node.spend.known,
            model_from: self.calls_with_tokens(index).last().and_then(|call| call.model.clone()),
            priced: node.spend.unpriced_calls == 0,
            unpriced_calls: node.spend.unpriced_calls,
            ..api::SimulatedNode::default()
        };
        let mut cost = node.spend.known;
        let mut margin = 0.0;
        match impact {
            Impact::Unchanged => {}
            Impact::Downstream => margin = DOWNSTREAM_MARGIN,
            Impact::Swapped => {
                let new_cost = self.price_again(index);
                if let Some(new_cost) = new_cost {
                    cost = new_cost;
                    margin = SWAPPED_MARGIN;
                }
                let is_every_call_counted =
                    self.calls(index).all(|call| call.amount.is_some() || call.prompt_tokens.is_some());
                estimate.priced = new_cost.is_some() && is_every_call_counted;
                estimate.model_to = Some(self.model.to_owned());
            }
        }
        estimate.estimated_low = rounded(cost * (1.0 - margin));
        estimate.estimated_high = rounded(cost * (1.0 + margin));
        estimate
    }

    /// What a node's tokens cost with the new model, or `None` if that model has no price.
    fn price_again(&self, node: NodeIndex) -> Option<f64> {
        self.calls_with_tokens(node)
            .map(|call| {
                estimate_cost(self.model, call.prompt_tokens?, call.completion_tokens.unwrap_or(0), self.config)
            })
            .sum()
    }

    fn used_tokens(&self, node: NodeIndex) -> bool {
        self.calls_with_tokens(node).next().is_some()
    }

    fn calls_with_tokens(&self, node: NodeIndex) -> impl Iterator<Item = &Cost> {
        self.calls(node).filter(|call| call.prompt_tokens.is_some())
    }

    fn calls(&self, node: NodeIndex) -> impl Iterator<Item = &Cost> {
        self.state.nodes[node].costs.iter().map(|&serial| &self.state.costs[serial].cost)
    }
}
