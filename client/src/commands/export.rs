//! `binex export`: writes runs to a folder of CSV or JSON files.

use std::path::{Path, PathBuf};

use binex_proto::{Error, Export, ExportRequest, Result};
use serde::Serialize;
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::print::{out, safe};
use crate::session::Session;

// The columns of each CSV file, separated by spaces. Each is the name of a field in a row's JSON.
const RUN_COLUMNS: &str = "run_id workflow_name workflow_path status started_at completed_at total_nodes \
    completed_nodes failed_nodes skipped_nodes total_cost unpriced_calls";
const RECORD_COLUMNS: &str =
    "id run_id task_id agent_id status latency_ms timestamp trace_id error prompt model tool_calls";
const COST_COLUMNS: &str = "id run_id task_id cost currency source prompt_tokens completion_tokens model timestamp";

#[derive(clap::Args)]
pub(crate) struct Args {
    run: Option<String>,
    /// Export this project's newest runs instead
    #[arg(long, value_name = "N", conflicts_with = "run")]
    last: Option<u32>,
    #[arg(long, default_value = "csv")]
    format: FileFormat,
    /// Also export every artifact's content
    #[arg(long)]
    include_artifacts: bool,
    /// The folder to write [default: binex-export-…]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FileFormat {
    Csv,
    Json,
}

/// The outcome of writing files, which fails with an I/O, a CSV or a JSON error.
type WriteResult = Result<(), Box<dyn std::error::Error>>;

pub(crate) async fn execute(session: &Session, args: Args) -> Result<Exit> {
    if args.run.is_none() && args.last.is_none() {
        return Err(Error::not_found("there is nothing to export").with_hint("name a run, or pass --last N"));
    }
    let request = ExportRequest {
        run: Some(session.run_ref(args.run.as_deref().unwrap_or(""))),
        last: args.last,
        with_artifacts: args.include_artifacts,
    };
    let export = session.daemon().await?.export(request).await?.into_inner();
    let folder = output_folder(&args, &export);
    write_files(&folder, &args, &export)
        .map_err(|cause| Error::conflict(format!("cannot write to {}: {cause}", folder.display())))?;
    let folder = folder.to_string_lossy();
    let count = export.runs.len();
    session.show(&json!({"folder": folder, "runs": count}), |_| out!("Exported {count} run(s) to {}", safe(&folder)));
    Ok(Exit::Success)
}

/// Without `--output`, the folder is named for the one run that was asked for, or else for the time.
fn output_folder(args: &Args, export: &Export) -> PathBuf {
    if let Some(folder) = &args.output {
        folder.clone()
    } else if args.run.is_some()
        && let Some(run) = export.runs.first()
    {
        format!("binex-export-{}", run.run_id).into()
    } else {
        format!("binex-export-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S")).into()
    }
}

fn write_files(folder: &Path, args: &Args, export: &Export) -> WriteResult {
    std::fs::create_dir_all(folder)?;
    match args.format {
        FileFormat::Json => write_json(&folder.join("export.json"), export)?,
        FileFormat::Csv => {
            write_csv(&folder.join("runs.csv"), RUN_COLUMNS, &export.runs)?;
            write_csv(&folder.join("records.csv"), RECORD_COLUMNS, &export.records)?;
            write_csv(&folder.join("costs.csv"), COST_COLUMNS, &export.costs)?;
            if args.include_artifacts {
                write_json(&folder.join("artifacts.json"), &export.artifacts)?;
            }
        }
    }
    Ok(())
}

fn write_json(path: &Path, value: &impl Serialize) -> WriteResult {
    Ok(std::fs::write(path, serde_json::to_vec_pretty(value)?)?)
}

fn write_csv(path: &Path, columns: &str, rows: &[impl Serialize]) -> WriteResult {
    let mut file = csv::Writer::from_path(path)?;
    file.write_record(columns.split(' '))?;
    for row in rows {
        let row = serde_json::to_value(row)?;
        file.write_record(columns.split(' ').map(|column| csv_cell(&row[column])))?;
    }
    Ok(file.flush()?)
}

fn csv_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would run a formula, but takes what follows an apostrophe as text.
        Value::String(text) if looks_like_formula(text) => format!("'{text}"),
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) | Value::Array(_) | Value::Object(_) => value.to_string(),
    }
}

fn looks_like_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r'])
}
