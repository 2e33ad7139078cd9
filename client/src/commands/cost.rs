use binex_proto::{Cost, CostReport, Result, SimulateRequest, SimulatedNode, Simulation};
use serde_json::json;

use crate::print::{self, brief, dollars, out};
use crate::session::Session;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show what each call of a run cost
    Show { run: String },
    /// Show the same with the time of each call
    History { run: String },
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
        Command::History { run } => {
            let report = daemon.get_costs(session.run_ref(&run)).await?.into_inner();
            session.show(&json!({"run_id": report.run_id, "records": report.nodes}), |_| calls(&report, true));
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
    print::table(&["NODE", "COST", "TOKENS IN", "OUT", "MODEL", "SOURCE"], report.nodes.iter().map(row));
    out!("\nTotal: {}", print::cost(report.total_cost, report.unpriced_calls));
    report
        .budget
        .zip(report.remaining_budget)
        .into_iter()
        .for_each(|(budget, left)| out!("Budget: {}, of which {} is left", dollars(budget), dollars(left.max(0.0))));
}

fn simulation(found: &Simulation) {
    let range = |low, high| format!("{} to {}", dollars(low), dollars(high));
    let row = |node: &SimulatedNode| {
        let estimate = if node.priced {
            range(node.estimated_low, node.estimated_high)
        } else {
            "unknown: the model has no price".into()
        };
        vec![brief(&node.node, 60), node.affected.clone(), dollars(node.original_cost), estimate]
    };
    print::table(&["NODE", "", "WAS", "WOULD BE"], found.nodes.iter().map(row));
    let total = if found.nodes.iter().all(|node| node.priced) {
        range(found.estimated_total_low, found.estimated_total_high)
    } else {
        "unknown".into()
    };
    out!("\nTotal: was {}, would be {total}\n{}", dollars(found.original_total), found.disclaimer);
}
