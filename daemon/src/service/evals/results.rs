//! The stored results of evaluations: each whole in a blob, and without its cases in a list.

use binex_proto::{self as api, Error, Result};

use crate::model::{Json, excerpt};
use crate::runtime::{RunReader, Upkeep};
use crate::service::lookup::list_scope;
use crate::store::Shelf;

/// An evaluation's id is this and its start time. Under its id, the store keeps the hash of its result's blob.
pub(super) const EVAL_PREFIX: &str = "eval_";

pub(super) async fn keep(upkeep: &Upkeep, result: &api::EvalResult) -> Result<()> {
    let listed = api::EvalResult { cases: Vec::new(), suite_name: excerpt(&result.suite_name, 200), ..result.clone() };
    let entry = Shelf::Evals.put(&result.eval_id, &listed)?;
    upkeep.keep_listed(&result.eval_id, Json::of(result), entry).await
}

/// Those of the caller's project, newest first. This blocks.
pub(super) fn list(reader: &RunReader, caller: &api::Caller) -> Result<api::EvalList> {
    let mut evals: Vec<api::EvalResult> = reader.store().all(Shelf::Evals)?;
    let project = list_scope(&caller.cwd);
    evals.retain(|eval| project.as_ref().is_none_or(|root| std::path::Path::new(&eval.suite_path).starts_with(root)));
    evals.sort_by(|a, b| b.eval_id.cmp(&a.eval_id));
    Ok(api::EvalList { evals })
}

/// This blocks.
pub(super) fn read(reader: &RunReader, id: &str) -> Result<api::EvalResult> {
    let stored = if id.starts_with(EVAL_PREFIX) { reader.store().lookup::<String>(id)? } else { None };
    let stored = stored.ok_or_else(|| Error::not_found(format!("Evaluation '{id}' not found")))?;
    serde_json::from_slice(&reader.store().blobs().get(&stored)?).map_err(|cause| Error::internal(cause.to_string()))
}
