//! What a run cost, and what it would have cost with another model.

use std::collections::BTreeMap;

use binex_proto::{self as api, Error, Result, name_of};
use jiff::tz::TimeZone;

use crate::analysis::graph;
use crate::blocking::blocking;
use crate::model::{BilledCall, ByNode, Cost, NodeIndex, NodeState, Spend, Timestamp, rounded};
use crate::providers::estimate_cost;
use crate::runtime::{RunReader, WorkflowLoader};
use crate::service::judge::JudgeCall;
use crate::service::lookup::{find_node, list_scope, query};
use crate::service::views;
use crate::store::Shelf;

const MAX_DAYS: u32 = 3660;

/// Another model counts tokens differently, and writes more or less.
const SWAPPED_MARGIN: f64 = 0.1;
/// What follows a swapped node gets other input.
const DOWNSTREAM_MARGIN: f64 = 0.4;

pub(crate) struct Costs {
    reader: RunReader,
    loader: WorkflowLoader,
}

impl Costs {
    pub(in crate::service) fn new(reader: RunReader, loader: WorkflowLoader) -> Self {
        Self { reader, loader }
    }

    pub(crate) async fn get_costs(&self, wanted: api::RunRef) -> Result<api::CostReport> {
        query(&self.reader, Some(wanted), |reader, info, state| {
            let api::Run { run_id, total_cost, unpriced_calls, budget, remaining_budget, .. } =
                views::run(info, &state.progress);
            let nodes = (0..state.costs.len()).map(|serial| views::cost(info, state, serial)).collect();
            let mut judge_calls: Vec<JudgeCall> = reader.store().group(Shelf::JudgeCalls, &info.id.to_string())?;
            judge_calls.sort_by_key(|call| call.at);
            Ok(api::CostReport {
                judge_calls: judge_calls.into_iter().map(judge_cost).collect(),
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

    pub(crate) async fn get_spending(&self, request: api::SpendingRequest) -> Result<api::Spending> {
        let reader = self.reader.clone();
        let add_up = move || {
            let zone = TimeZone::system();
            let day_of = |at: Timestamp| zone.to_datetime(api::Timestamp::from(at).instant()).date();
            let count = if request.days == 0 { 30 } else { request.days.min(MAX_DAYS) };
            let mut days = Vec::from_iter(
                std::iter::successors(Some(day_of(Timestamp::now())), |day| day.yesterday().ok()).take(count as usize),
            );
            days.reverse();
            let mut sums = BTreeMap::<_, (Spend, u32)>::new();
            let mut add = |at: Timestamp, workflow: &str, agent: &str, cost: &Cost| {
                if day_of(at) >= days[0] && cost.amount != Some(0.0) {
                    let model = cost.model.as_deref().unwrap_or(agent);
                    let (spend, calls) = sums.entry((day_of(at), workflow.to_owned(), model.to_owned())).or_default();
                    spend.add(cost);
                    *calls += 1;
                }
            };
            let project = list_scope(&request.cwd);
            for JudgeCall { run, at, cost } in reader.store().all(Shelf::JudgeCalls)? {
                // A clean-up can take a run away while it is being judged.
                if reader.store().first_run_in((run, run))?.is_none() {
                    continue;
                }
                let info = reader.store().info(run)?;
                if info.is_in(project.as_deref()) {
                    add(at, &info.workflow_name, "judge", &cost);
                }
            }
            for id in reader.store().runs(project.as_deref()) {
                let id = id?;
                let progress = reader.committed(id)?.progress;
                if progress.spend == Spend::default() || progress.ended_at.is_some_and(|at| day_of(at) < days[0]) {
                    continue;
                }
                let (info, state) = (reader.store().info(id)?, reader.state(id)?);
                // A nested run's costs are also its parent's.
                if info.parent.is_none() {
                    for BilledCall { node, at, cost } in &state.costs {
                        add(*at, &info.workflow_name, &state.nodes[*node].plan.agent, cost);
                    }
                }
            }
            let entries = sums.into_iter().map(|((day, workflow, model), (spend, calls))| api::SpendingEntry {
                day: day.to_string(),
                workflow,
                model,
                cost: spend.known,
                calls,
                unpriced_calls: spend.unpriced_calls,
            });
            Ok(api::Spending { entries: entries.collect(), days: days.iter().map(ToString::to_string).collect() })
        };
        blocking(add_up).await
    }

    pub(crate) async fn simulate_cost(&self, request: api::SimulateRequest) -> Result<api::Simulation> {
        let api::SimulateRequest { run, node, model } = request;
        let loader = self.loader.clone();
        query(&self.reader, run, move |_, info, state| {
            let (config, model) = (loader.config().current()?, model.trim_start_matches("llm://"));
            let calls = |node: &NodeState| {
                node.costs
                    .iter()
                    .map(|&serial| &state.costs[serial].cost)
                    .filter(|cost| cost.prompt_tokens.is_some())
                    .cloned()
                    .collect::<Vec<_>>()
            };
            let chosen = node.map(|id| find_node(state, &id)).transpose()?;
            if chosen.is_some_and(|node| calls(&state.nodes[node]).is_empty()) {
                return Err(Error::invalid("that node used no tokens in this run, so there is nothing to price again"));
            }
            let order = state.dependency_order();
            let mut affected = ByNode::from(vec!["unchanged"; order.len()]);
            match chosen {
                Some(node) => {
                    graph::descendants(state, &order, node)
                        .into_iter()
                        .for_each(|later| affected[later] = "downstream");
                    affected[node] = "swapped";
                }
                None => state
                    .nodes
                    .keys()
                    .filter(|&node| !calls(&state.nodes[node]).is_empty())
                    .for_each(|node| affected[node] = "swapped"),
            }
            let estimate = |index: NodeIndex| {
                let (node, is_swapped) = (&state.nodes[index], affected[index] == "swapped");
                let (calls, original_cost) = (calls(node), node.spend.known);
                let price = |call: &Cost| {
                    estimate_cost(model, call.prompt_tokens?, call.completion_tokens.unwrap_or(0), &config)
                };
                let repriced: Option<f64> = if is_swapped { calls.iter().map(price).sum() } else { None };
                let mut costs = node.costs.iter().map(|&serial| &state.costs[serial].cost);
                let is_counted = costs.all(|cost| cost.amount.is_some() || cost.prompt_tokens.is_some());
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
                    priced: if is_swapped { repriced.is_some() && is_counted } else { node.spend.unpriced_calls == 0 },
                    unpriced_calls: node.spend.unpriced_calls,
                }
            };
            let nodes: Vec<_> = order.iter().copied().map(estimate).collect();
            let total = |of: fn(&api::SimulatedNode) -> f64| rounded(nodes.iter().map(of).sum());
            Ok(api::Simulation {
                run_id: info.name(),
                target_model: model.to_owned(),
                original_total: total(|node| node.original_cost),
                unpriced_calls: nodes.iter().map(|node| node.unpriced_calls).sum(),
                estimated_total_low: total(|node| node.estimated_low),
                estimated_total_high: total(|node| node.estimated_high),
                disclaimer: "An estimate from the stored token counts. No model was called.".into(),
                nodes,
            })
        })
        .await
    }
}

fn judge_cost(JudgeCall { run, at, cost }: JudgeCall) -> api::Cost {
    api::Cost {
        run_id: run.to_string(),
        task_id: "judge".into(),
        cost: cost.amount,
        currency: "USD".into(),
        source: name_of(cost.source),
        prompt_tokens: cost.prompt_tokens,
        completion_tokens: cost.completion_tokens,
        cached_tokens: cost.cached_tokens,
        model: cost.model,
        unit: "tokens".into(),
        provenance: "price_table".into(),
        timestamp: Some(at.into()),
        ..api::Cost::default()
    }
}
