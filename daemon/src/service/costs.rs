//! What a run cost, and what it would have cost with another model.

use binex_proto::{self as api, Error, Result};

use super::runs::find_node;
use super::{Service, views};
use crate::adapters::estimate_cost;
use crate::analysis::graph;
use crate::model::{NodeState, dependency_order, rounded};

/// Another model counts tokens differently, and writes more or less.
const SWAPPED_MARGIN: f64 = 0.1;
/// What follows a swapped node gets other input.
const DOWNSTREAM_MARGIN: f64 = 0.4;

impl Service {
    pub(crate) async fn get_costs(&self, wanted: api::RunRef) -> Result<api::CostReport> {
        self.query(Some(wanted), |_, info, state| {
            let api::Run { run_id, total_cost, unpriced_calls, budget, remaining_budget, .. } =
                views::run(info, &state.progress);
            let nodes = (0..state.costs.len()).map(|serial| views::cost(info, state, serial)).collect();
            Ok(api::CostReport {
                run_id,
                total_cost,
                currency: "USD".into(),
                unpriced_calls,
                budget,
                remaining_budget,
                nodes,
            })
        })
        .await
    }

    pub(crate) async fn simulate_cost(&self, request: api::SimulateRequest) -> Result<api::Simulation> {
        let api::SimulateRequest { run, node, model } = request;
        self.query(run, move |runtime, info, state| {
            let (config, model) = (runtime.config.current()?, model.trim_start_matches("llm://"));
            let calls = |node: &NodeState| {
                node.costs
                    .iter()
                    .map(|&serial| &state.costs[serial].2)
                    .filter(|cost| cost.prompt_tokens.is_some())
                    .cloned()
                    .collect::<Vec<_>>()
            };
            let chosen = node.map(|id| find_node(state, &id)).transpose()?;
            if chosen.is_some_and(|node| calls(&state.nodes[node]).is_empty()) {
                return Err(Error::invalid("that node used no tokens in this run, so there is nothing to price again"));
            }
            let order = dependency_order(state);
            let mut affected = vec!["unchanged"; order.len()];
            match chosen {
                Some(node) => {
                    graph::descendants(state, &order, node)
                        .into_iter()
                        .for_each(|later| affected[later] = "downstream");
                    affected[node] = "swapped";
                }
                None => (0..order.len())
                    .filter(|&node| !calls(&state.nodes[node]).is_empty())
                    .for_each(|node| affected[node] = "swapped"),
            }
            let estimate = |index: usize| {
                let (node, is_swapped) = (&state.nodes[index], affected[index] == "swapped");
                let (calls, original_cost) = (calls(node), node.spend.known);
                let price = |call: &crate::model::Cost| {
                    estimate_cost(model, call.prompt_tokens?, call.completion_tokens.unwrap_or(0), &config)
                };
                let repriced: Option<f64> = if is_swapped { calls.iter().map(price).sum() } else { None };
                let (middle, margin) = match (repriced, affected[index]) {
                    (Some(cost), _) => (cost, SWAPPED_MARGIN),
                    (None, "downstream") => (original_cost, DOWNSTREAM_MARGIN),
                    (None, _) => (original_cost, 0.0),
                };
                api::SimulatedNode {
                    node: node.plan.id.clone(),
                    affected: affected[index].into(),
                    original_cost,
                    estimated_low: rounded(middle * (1.0 - margin)),
                    estimated_high: rounded(middle * (1.0 + margin)),
                    model_from: calls.last().and_then(|call| call.model.clone()),
                    model_to: is_swapped.then(|| model.to_owned()),
                    priced: repriced.is_some() || !is_swapped,
                }
            };
            let nodes: Vec<_> = order.iter().copied().map(estimate).collect();
            let total = |of: fn(&api::SimulatedNode) -> f64| rounded(nodes.iter().map(of).sum());
            Ok(api::Simulation {
                run_id: info.name(),
                target_model: model.to_owned(),
                original_total: total(|node| node.original_cost),
                estimated_total_low: total(|node| node.estimated_low),
                estimated_total_high: total(|node| node.estimated_high),
                disclaimer: "An estimate from the stored token counts. No model was called.".into(),
                nodes,
            })
        })
        .await
    }
}
