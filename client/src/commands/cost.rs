use binex_proto::{
    Cost, CostReport, Result, SimulateRequest, SimulatedNode, Simulation, Spending, SpendingEntry, SpendingRequest,
};
use serde_json::json;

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

pub(crate) async fn execute(session: &Session, command: Command) -> Result<u8> {
    let mut daemon = session.daemon().await?;
    match command {
        Command::Show { run } => {
            let report = daemon.get_costs(session.run_ref(&run)).await?.into_inner();
            let mut json = json!(report);
            let entries = json["nodes"].as_array_mut().into_iter().flatten().filter_map(|entry| entry.as_object_mut());
            entries.for_each(|entry| entry.retain(|key, value| !value.is_null() || key == "cost"));
            session.show(&json, |_| calls(&report, false));
        }
        Command::History { run: None } => {
            let request = SpendingRequest { cwd: session.caller.cwd.clone(), days: 0 };
            session.show(&daemon.get_spending(request).await?.into_inner(), spending);
        }
        Command::History { run: Some(run) } => {
            let report = daemon.get_costs(session.run_ref(&run)).await?.into_inner();
            let json = json!({"run_id": report.run_id, "records": report.nodes, "judge_calls": report.judge_calls});
            session.show(&json, |_| calls(&report, true));
        }
        Command::Simulate { run, node, model, all_nodes } => {
            let request = SimulateRequest {
                run: Some(session.run_ref(&run)),
                node,
                model: model.or(all_nodes).unwrap_or_default(),
            };
            session.show(&daemon.simulate_cost(request).await?.into_inner(), simulation);
        }
    }
    Ok(0)
}

fn calls(report: &CostReport, with_times: bool) {
    let count = |tokens: Option<u64>| tokens.map_or(String::new(), |count| count.to_string());
    let row = |call: &Cost| {
        let time = call.timestamp.filter(|_| with_times).map(|at| format!("{:.3}", at.instant()));
        let (amount, model) =
            (call.cost.map_or("unknown".into(), dollars), brief(call.model.as_deref().unwrap_or(""), 60));
        [
            brief(&call.task_id, 60),
            amount,
            count(call.prompt_tokens),
            count(call.completion_tokens),
            model,
            call.source.clone(),
        ]
        .into_iter()
        .chain(time)
        .collect()
    };
    print::table(
        &["NODE", "COST", "TOKENS IN", "OUT", "MODEL", "SOURCE"],
        report.nodes.iter().chain(&report.judge_calls).map(row),
    );
    out!("\nTotal: {}", print::cost(report.total_cost, report.unpriced_calls));
    if !report.judge_calls.is_empty() {
        let known = report.judge_calls.iter().filter_map(|call| call.cost).sum();
        let unpriced = report.judge_calls.iter().filter(|call| call.cost.is_none()).count() as u32;
        out!("Judging it afterwards: {}", print::cost(known, unpriced));
    }
    if let (Some(budget), Some(left)) = (report.budget, report.remaining_budget) {
        let bound = if report.unpriced_calls > 0 { "at most " } else { "" };
        out!("Budget: {}, of which {bound}{} is left", dollars(budget), dollars(left.max(0.0)));
    }
}

fn spending(Spending { entries, .. }: &Spending) {
    if entries.is_empty() {
        return out!("Nothing was spent.");
    }
    let row = |entry: &SpendingEntry| {
        let cost = print::cost(entry.cost, entry.unpriced_calls);
        vec![entry.day.clone(), brief(&entry.workflow, 40), brief(&entry.model, 60), entry.calls.to_string(), cost]
    };
    print::table(&["DAY", "WORKFLOW", "MODEL", "CALLS", "COST"], entries.iter().map(row));
    let known = entries.iter().map(|entry| entry.cost).sum();
    out!("\nTotal: {}", print::cost(known, entries.iter().map(|entry| entry.unpriced_calls).sum()));
}

fn simulation(found: &Simulation) {
    let range = |low, high| format!("{} to {}", dollars(low), dollars(high));
    let row = |node: &SimulatedNode| {
        let estimate = if node.priced {
            range(node.estimated_low, node.estimated_high)
        } else {
            "unknown: a model has no price".into()
        };
        vec![
            brief(&node.node, 60),
            node.affected.clone(),
            print::cost(node.original_cost, node.unpriced_calls),
            estimate,
        ]
    };
    print::table(&["NODE", "", "WAS", "WOULD BE"], found.nodes.iter().map(row));
    let total = if found.nodes.iter().all(|node| node.priced) {
        range(found.estimated_total_low, found.estimated_total_high)
    } else {
        "unknown".into()
    };
    out!(
        "\nTotal: was {}, would be {total}\n{}",
        print::cost(found.original_total, found.unpriced_calls),
        found.disclaimer
    );
}
