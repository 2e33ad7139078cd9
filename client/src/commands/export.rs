use std::path::{Path, PathBuf};

use binex_proto::{Error, ExportRequest, Result};
use serde::Serialize;
use serde_json::{Value, json};

use crate::print::{out, safe};
use crate::session::Session;

const RUN_COLUMNS: &str = "run_id workflow_name workflow_path status started_at completed_at total_nodes completed_nodes failed_nodes skipped_nodes total_cost unpriced_calls";
const RECORD_COLUMNS: &str =
    "id run_id task_id agent_id status latency_ms timestamp trace_id error prompt model tool_calls";
const COST_COLUMNS: &str = "id run_id task_id cost currency source prompt_tokens completion_tokens model timestamp";

#[derive(clap::Args)]
pub(crate) struct Args {
    run: Option<String>,
    /// Export this project's newest runs instead
    #[arg(long, value_name = "N", conflicts_with = "run")]
    last: Option<u32>,
    #[arg(long, default_value = "csv", value_parser = ["csv", "json"])]
    format: String,
    /// Also export every artifact's content
    #[arg(long)]
    include_artifacts: bool,
    /// The folder to write [default: binex-export-…]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<u8> {
    if args.run.is_none() && args.last.is_none() {
        return Err(Error::not_found("there is nothing to export").with_hint("name a run, or pass --last N"));
    }
    let run = Some(session.run_ref(args.run.as_deref().unwrap_or("")));
    let export = session
        .daemon()
        .await?
        .export(ExportRequest { run, last: args.last, with_artifacts: args.include_artifacts })
        .await?
        .into_inner();
    let named = export.runs.first().filter(|_| args.run.is_some()).map(|run| run.run_id.clone());
    let name = named.unwrap_or_else(|| jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string());
    let folder = args.output.unwrap_or_else(|| format!("binex-export-{name}").into());
    let write = || -> Result<(), Box<dyn std::error::Error>> {
        std::fs::create_dir_all(&folder)?;
        if args.format == "json" {
            return Ok(std::fs::write(folder.join("export.json"), serde_json::to_vec_pretty(&export)?)?);
        }
        write_csv(&folder.join("runs.csv"), RUN_COLUMNS, &export.runs)?;
        write_csv(&folder.join("records.csv"), RECORD_COLUMNS, &export.records)?;
        write_csv(&folder.join("costs.csv"), COST_COLUMNS, &export.costs)?;
        if args.include_artifacts {
            std::fs::write(folder.join("artifacts.json"), serde_json::to_vec_pretty(&export.artifacts)?)?;
        }
        Ok(())
    };
    write().map_err(|cause| Error::conflict(format!("cannot write to {}: {cause}", folder.display())))?;
    let (folder, count) = (folder.to_string_lossy(), export.runs.len());
    session.show(&json!({"folder": folder, "runs": count}), |_| out!("Exported {count} run(s) to {}", safe(&folder)));
    Ok(0)
}

fn write_csv(path: &Path, columns: &str, rows: &[impl Serialize]) -> Result<(), Box<dyn std::error::Error>> {
    let mut file = csv::Writer::from_path(path)?;
    file.write_record(columns.split(' '))?;
    for row in rows {
        let row = serde_json::to_value(row)?;
        file.write_record(columns.split(' ').map(|column| match &row[column] {
            Value::Null => String::new(),
            // A spreadsheet would run text that starts like a formula.
            Value::String(text)
                if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) =>
            {
                format!("'{text}")
            }
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }))?;
    }
    Ok(file.flush()?)
}
