//! What a run cost, what a project has spent, and what a run would have cost with another model.

use binex_proto::{self as api, Result, name_of};

use super::simulation::Simulator;
use super::spending;
use crate::blocking::blocking;
use crate::model::{RunInfo, RunState};
use crate::runtime::{RunReader, WorkflowLoader};
use crate::service::judge::JudgeCall;
use crate::service::lookup::query;
use crate::service::views;
use crate::store::Shelf;

pub(crate) struct Costs {
    reader: RunReader,
    loader: WorkflowLoader,
}

impl Costs {
    pub(in crate::service) fn new(reader: RunReader, loader: WorkflowLoader) -> Self {
        Self { reader, loader }
    }

    pub(crate) async fn get_costs(&self, wanted: api::RunRef) -> Result<api::CostReport> {
        query(&self.reader, Some(wanted), cost_report).await
    }

    pub(crate) async fn get_spending(&self, request: api::SpendingRequest) -> Result<api::Spending> {
        let reader = self.reader.clone();
        blocking(move || spending::add_up(&reader, &request)).await
    }

    pub(crate) async fn simulate_cost(&self, request: api::SimulateRequest) -> Result<api::Simulation> {
        let api::SimulateRequest { run, node, model } = request;
        let loader = self.loader.clone();
        query(&self.reader, run, move |_, info, state| {
            let config = loader.config().current()?;
            let simulator = Simulator { info, state, model: model.trim_start_matches("llm://"), config: &config };
            simulator.simulate(node.as_deref())
        })
        .await
    }
}

/// This blocks.
fn cost_report(reader: &RunReader, info: &RunInfo, state: &RunState) -> Result<api::CostReport> {
    let run = views::run(info, &state.progress);
    let mut judge_calls: Vec<JudgeCall> = reader.store().group(Shelf::JudgeCalls, info.id)?;
    judge_calls.sort_by_key(|call| call.at);
    Ok(api::CostReport {
        run_id: run.run_id,
        total_cost: run.total_cost,
        currency: "USD".into(),
        unpriced_calls: run.unpriced_calls,
        budget: run.budget,
        remaining_budget: run.remaining_budget,
        nodes: (0..state.costs.len()).map(|serial| views::cost(info, state, serial)).collect(),
        judge_calls: judge_calls.into_iter().map(judge_cost).collect(),
    })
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
