//! Stores the reports of evaluations, and reads them back.
//!
//! A report is stored twice: whole under the evaluation's id, and without its cases on `Shelf::Evals`, so that a list
//! reads little.

use std::path::Path;

use binex_proto::{self as api, Error, Result};

use super::report::EvalReport;
use crate::model::excerpt;
use crate::runtime::{RunReader, Upkeep};
use crate::service::lookup::list_scope;
use crate::store::{Shelf, ShelfChange};

/// An evaluation's id is this prefix and the evaluation's start time.
pub(super) const EVAL_PREFIX: &str = "eval_";

pub(super) async fn save(upkeep: &Upkeep, report: &EvalReport) -> Result<()> {
    let summary = EvalReport { cases: Vec::new(), suite_name: excerpt(&report.suite_name, 200), ..report.clone() };
    let list_entry = Shelf::Evals.put(&report.eval_id, &summary)?;
    upkeep.keep_listed(vec![ShelfChange::named(&report.eval_id, report)?, list_entry]).await
}

/// Lists the evaluations of the caller's project, newest first. This blocks.
pub(super) fn list(reader: &RunReader, caller: &api::Caller) -> Result<api::EvalList> {
    let mut summaries: Vec<EvalReport> = reader.store().all(Shelf::Evals)?;
    if let Some(project) = list_scope(&caller.cwd) {
        summaries.retain(|summary| Path::new(&summary.suite_path).starts_with(&project));
    }
    summaries.sort_by(|a, b| b.eval_id.cmp(&a.eval_id));
    Ok(api::EvalList { evals: summaries.into_iter().map(Into::into).collect() })
}

/// Reads one evaluation with its cases. This blocks.
pub(super) fn read(reader: &RunReader, id: &str) -> Result<api::EvalResult> {
    let not_found = || Error::not_found(format!("Evaluation '{id}' not found"));
    // The store keeps other things by name too.
    if !id.starts_with(EVAL_PREFIX) {
        return Err(not_found());
    }
    let report: EvalReport = reader.store().lookup(id)?.ok_or_else(not_found)?;
    Ok(report.into())
}
