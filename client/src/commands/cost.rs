//! `binex cost`: what a run or a project has cost, and what a run would cost with another model.

use binex_proto::{
    Cost, CostReport, Result, SimulateRequest, SimulatedNode, Simulation, Spending, SpendingEntry, SpendingRequest,
};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::print::{self, brief, dollars, out};
use crate::session::Session;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show what each call of a run cost
    Show { run: String },
    /// Show the same with the time of each call; without a run, this project's last 30 days
    History { run: Option<String> },
    /// Price a run's stored tokens at another model's rates; no model is called
    Simulate {
        run: String,
        /// The node to swap
        #[arg(long, requires = "model", required_unless_present = "all_nodes")]
        node: Option<String>,
        #[arg(long, requires = "node")]
        model: Option<String>,
        /// Swap every node to this model
        #[arg(long, value_name = "MODEL", conflicts_with = "node")]
        all_nodes: Option<String>,
    },
}

pub(crate) async fn execute(session: &Session, command: Command) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    match command {
        Command::Show { run } => {
            let report = daemon.get_costs(session.run_ref(&run)).await?.into_inner();
            session.show(&json_without_nulls(&report), |_| print_calls(&report, call_row));
        }
        Command::History { run: None } => {
            let request = SpendingRequest { cwd: session.caller.cwd.clone(), days: 0 };
            let spending = daemon.get_spending(request).await?.into_inner();
            session.show(&spending, print_spending);
        }
        Command::History { run: Some(run) } => {
            let report = daemon.get_costs(session.run_ref(&run)).await?.into_inner();
            let json = json!({"run_id": report.run_id, "records": report.nodes, "judge_calls": report.judge_calls});
            session.show(&json, |_| print_calls(&report, call_row_with_time));
        }
        Command::Simulate { run, node, model, all_nodes } => {
            let model = model.or(all_nodes).unwrap_or_default();
            let request = SimulateRequest { run: Some(session.run_ref(&run)), node, model };
            let simulation = daemon.simulate_cost(request).await?.into_inner();
            session.show(&simulation, print_simulation);
        }
    }
    Ok(Exit::Success)
}

/// Leaves the null fields of each call out. A null `cost` stays, because it says that the price is unknown.
fn json_without_nulls(report: &CostReport) -> Value {
    let mut json = json!(report);
    if let Value::Array(calls) = &mut json["nodes"] {
        for call in calls.iter_mut().filter_map(Value::as_object_mut) {
            call.retain(|field, value| !value.is_null() || field == "cost");
        }
    }
    json
}

fn print_calls(report: &CostReport, row: fn(&Cost) -> Vec<String>) {
    let calls = report.nodes.iter().chain(&report.judge_calls);
    print::table(&["NODE", "CALL", "COST", "TOKENS IN", "OUT", "MODEL", "SOURCE"], calls.map(row));
    out!("\nTotal: {}", print::cost(report.total_cost, report.unpriced_calls));
    if !report.judge_calls.is_empty() {
        let known = report.judge_calls.iter().filter_map(|call| call.cost).sum();
        let unpriced_calls = report.judge_calls.iter().filter(|call| call.cost.is_none()).count() as u32;
        out!("Judging it afterwards: {}", print::cost(known, unpriced_calls));
    }
    if let Some(budget) = report.budget
        && let Some(remaining) = report.remaining_budget
    {
        let at_most = if report.unpriced_calls > 0 { "at most " } else { "" };
        out!("Budget: {}, of which {at_most}{} is left", dollars(budget), dollars(remaining.max(0.0)));
    }
}

fn call_row(call: &Cost) -> Vec<String> {
    vec![
        brief(&call.task_id, 60),
        call.call.map_or(String::new(), |number| number.to_string()),
        print::call_cost(call),
        call.prompt_tokens.map_or(String::new(), |count| count.to_string()),
        call.completion_tokens.map_or(String::new(), |count| count.to_string()),
        brief(call.model.as_deref().unwrap_or(""), 60),
        if call.not_recorded { format!("{}, not recorded", call.source) } else { call.source.clone() },
    ]
}

fn call_row_with_time(call: &Cost) -> Vec<String> {
    let mut row = call_row(call);
    if let Some(time) = call.timestamp {
        row.push(format!("{:.3}", time.instant()));
    }
    row
}

fn print_spending(Spending { entries, .. }: &Spending) {
    if entries.is_empty() {
        out!("Nothing was spent.");
        return;
    }
    print::table(&["DAY", "WORKFLOW", "MODEL", "CALLS", "COST"], entries.iter().map(spending_row));
    let known = entries.iter().map(|entry| entry.cost).sum();
    let unpriced_calls = entries.iter().map(|entry| entry.unpriced_calls).sum();
    out!("\nTotal: {}", print::cost(known, unpriced_calls));
}

fn spending_row(entry: &SpendingEntry) -> Vec<String> {
    let cost = print::cost(entry.cost, entry.unpriced_calls);
    vec![entry.day.clone(), brief(&entry.workflow, 40), brief(&entry.model, 60), entry.calls.to_string(), cost]
}

fn print_simulation(simulation: &Simulation) {
    print::table(&["NODE", "", "WAS", "WOULD BE"], simulation.nodes.iter().map(simulation_row));
    let original = print::cost(simulation.original_total, simulation.unpriced_calls);
    let estimate = if simulation.nodes.iter().all(|node| node.priced) {
        dollar_range(simulation.estimated_total_low, simulation.estimated_total_high)
    } else {
        "unknown".to_owned()
    };
    out!("\nTotal: was {original}, would be {estimate}\n{}", simulation.disclaimer);
}

fn simulation_row(node: &SimulatedNode) -> Vec<String> {
    let original = print::cost(node.original_cost, node.unpriced_calls);
    let estimate = if node.priced {
        dollar_range(node.estimated_low, node.estimated_high)
    } else {
        "unknown: a model has no price".to_owned()
    };
    vec![brief(&node.node, 60), node.affected.clone(), original, estimate]
}

fn dollar_range(low: f64, high: f64) -> String {
    format!("{} to {}", dollars(low), dollars(high))
}
