//! What the tools return, in full. A report's name is enough to make it again, so `get_artifact` can give any part
//! that was cut from it although the bridge keeps nothing.

use std::io;
use std::path::Path;

use binex_proto::{self as api, Error, NodeStatus, Result, RunStatus, figures, name_of};
use serde_json::{Value, json};

use crate::bridge::{Bridge, send};
use crate::call::Reply;
use crate::fit::fit;
use crate::hints::for_a_model;
use crate::report_name::{ReportName, ReportPart, RunsQuery};

/// The fields that the report on a replay copies from the report on its run.
const REPLAY_FIELDS: &[&str] =
    &["status", "reason", "total_cost", "whole_cost", "warnings", "failures", "outputs", "questions", "next"];

pub(crate) struct Report {
    name: ReportName,
    value: Value,
}

impl Report {
    /// Cuts the report to the size of a model's context.
    pub(crate) fn into_reply(self) -> Reply {
        Reply::Done(fit(self.value, |pointer| self.name.part_id(pointer)))
    }
}

/// The part of a report that an id such as `node:run_1:draft#/prompt` names, as an artifact.
pub(crate) async fn part(bridge: &Bridge, id: &str) -> Result<api::Artifact> {
    let not_found = || Error::not_found(format!("Artifact '{id}' not found"));
    let ReportPart { report: name, pointer } = ReportPart::parse(id).ok_or_else(not_found)?;
    let report = by_name(bridge, &name).await?;
    let content = report.value.pointer(&pointer).ok_or_else(not_found)?;
    Ok(api::Artifact {
        id: id.into(),
        run_id: name.run_id().unwrap_or("").into(),
        r#type: "text".into(),
        content: Some(api::Json { text: content.to_string() }),
        lineage: Some(api::Lineage { produced_by: name.node_id().unwrap_or("").into(), derived_from: Vec::new() }),
        ..Default::default()
    })
}

async fn by_name(bridge: &Bridge, name: &ReportName) -> Result<Report> {
    match name {
        ReportName::Run { run_id } => run(bridge, run_id).await,
        ReportName::Replay { run_id } => replay(bridge, run_id).await,
        ReportName::Node { run_id, node_id } => node(bridge, run_id, node_id).await,
        ReportName::Call { run_id, node_id, number } => call(bridge, run_id, node_id, *number).await,
        ReportName::Diagnosis { run_id } => diagnosis(bridge, run_id).await,
        ReportName::Diff { run_a, run_b } => diff(bridge, run_a, run_b).await,
        ReportName::Eval { eval_id } => {
            let result = send!(bridge, get_eval(api::EvalRef { id: eval_id.clone() }))?;
            Ok(evaluation(result))
        }
        ReportName::Runs(query) => runs(bridge, query.clone()).await,
        ReportName::Workflows { folder } => workflows(bridge, folder).await,
    }
}

pub(crate) async fn workflows(bridge: &Bridge, folder: &str) -> Result<Report> {
    let base = Path::new(&bridge.caller.cwd).join(folder);
    let base = base.canonicalize().unwrap_or(base);
    let request = api::Caller { cwd: base.to_string_lossy().into_owned(), ..Default::default() };
    let found = send!(bridge, list_workflows(request))?;
    let mut entries: Vec<_> = found.local.into_iter().chain(found.examples).collect();
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    let workflows: Vec<_> = entries.into_iter().map(|entry| describe_workflow(entry, &base)).collect();
    let mut value = json!({"workflows": workflows, "base_dir": base});
    if found.truncated {
        value["next"] = "The folder is too large to search in full: pass a smaller base_dir.".into();
    }
    Ok(Report { name: ReportName::Workflows { folder: folder.into() }, value })
}

/// The path is given relative to `base`, unless that is the root folder.
fn describe_workflow(entry: api::WorkflowEntry, base: &Path) -> Value {
    let path = Path::new(&entry.path);
    let is_root = base.parent().is_none();
    let path = if is_root { path } else { path.strip_prefix(base).unwrap_or(path) };
    let mut described = json!({"path": path, "name": entry.name});
    if !entry.description.is_empty() {
        described["description"] = entry.description.into();
    }
    if !entry.inputs.is_empty() {
        described["inputs"] = json!(entry.inputs);
    }
    described
}

pub(crate) async fn runs(bridge: &Bridge, query: RunsQuery) -> Result<Report> {
    let filter = |text: &String| if text.is_empty() { None } else { Some(text.clone()) };
    let request = api::ListRunsRequest {
        cwd: bridge.caller.cwd.clone(),
        limit: query.limit,
        grep: filter(&query.grep),
        since: filter(&query.since),
        until: filter(&query.until),
        source: filter(&query.source),
        status: filter(&query.status),
        workflow: filter(&query.workflow),
        ..Default::default()
    };
    let runs: Vec<_> = send!(bridge, list_runs(request))?.runs.iter().map(describe_run).collect();
    Ok(Report { name: ReportName::Runs(query), value: json!({"runs": runs}) })
}

pub(crate) async fn run(bridge: &Bridge, run_id: &str) -> Result<Report> {
    let request =
        api::ReportRequest { run: Some(bridge.run_ref(run_id)), with_final_artifacts: true, ..Default::default() };
    let api::RunReport { run, nodes, warnings, final_artifacts, .. } = send!(bridge, get_report(request))?;
    let run = run.unwrap_or_default();
    let failed = nodes.iter().filter(|node| matches!(node.status(), NodeStatus::Failed | NodeStatus::TimedOut));
    let mut value = describe_run(&run);
    value["failures"] = failed.map(|node| json!({"node_id": node.node_id, "error": node.error})).collect();
    value["outputs"] = describe_artifacts(&final_artifacts);
    value["warnings"] = warnings.into();
    value["next"] = next_step(&run).into();
    Ok(Report { name: ReportName::Run { run_id: run.run_id }, value })
}

fn describe_run(run: &api::Run) -> Value {
    with_whole_cost(json!(run), "total_cost", run.unpriced_calls)
}

/// What the model should do next about a run, if anything.
fn next_step(run: &api::Run) -> Option<String> {
    if let Some(successor) = &run.resumed_by {
        return Some(format!("It was resumed. Call get_run_status with run_id '{successor}'."));
    }
    let id = &run.run_id;
    match run.status() {
        RunStatus::Running => Some(format!("It goes on. Call get_run_status with run_id '{id}' and wait_seconds 50.")),
        RunStatus::Waiting => Some(format!(
            "Show the person `questions`. Pass their answer to answer_prompt; or they can run `binex attach {id}` in a \
             terminal."
        )),
        RunStatus::Interrupted => Some(format!("See `reason`. The person can carry on with `binex resume {id}`.")),
        RunStatus::Failed | RunStatus::OverBudget => Some(format!("Call diagnose_run with run_id '{id}'.")),
        RunStatus::Completed | RunStatus::Cancelled | RunStatus::Partial => None,
    }
}

pub(crate) async fn replay(bridge: &Bridge, run_id: &str) -> Result<Report> {
    let run_report = run(bridge, run_id).await?.value;
    let replayed_node = run_report["forked_at_step"].as_str().unwrap_or("").to_owned();
    let request =
        api::NodeRef { run: Some(bridge.run_ref(run_id)), node: replayed_node, with_inputs: false, call: None };
    let record = send!(bridge, get_record(request))?;
    let mut value = json!({"new_run_id": run_id, "node_output": describe_artifacts(&record.outputs)});
    for &field in REPLAY_FIELDS {
        value[field] = run_report[field].clone();
    }
    Ok(Report { name: ReportName::Replay { run_id: run_id.into() }, value })
}

pub(crate) async fn node(bridge: &Bridge, run_id: &str, node_id: &str) -> Result<Report> {
    let request =
        api::NodeRef { run: Some(bridge.run_ref(run_id)), node: node_id.into(), with_inputs: true, call: None };
    let record = send!(bridge, get_record(request))?;
    let last_log = record.attempts.last().map(|attempt| attempt.log.as_slice());
    let described = json!({
        "node_id": record.task_id,
        "agent_id": record.agent_id,
        "status": name_of(record.status()),
        "latency_ms": record.latency_ms,
        "inputs": describe_artifacts(&record.inputs),
        "outputs": describe_artifacts(&record.outputs),
        "prompt": record.prompt,
        "thinking": record.thinking,
        "cost": record.cost,
        "error": record.error,
        "reason": record.reason.as_deref().map(for_a_model),
        "run_id": record.run_id,
        "model": record.model,
        "reused_from": record.reused_from,
        "tool_calls": record.tool_calls,
        "calls": Value::from_iter(record.calls.iter().map(describe_call)),
        "attempts": record.attempts.len(),
        "log": last_log.unwrap_or_default(),
    });
    let unpriced_calls = record.costs.iter().filter(|call| call.cost.is_none()).count() as u32;
    Ok(Report {
        name: ReportName::Node { run_id: record.run_id, node_id: node_id.into() },
        value: with_whole_cost(described, "cost", unpriced_calls),
    })
}

fn describe_call(call: &api::Call) -> Value {
    json!({
        "number": call.number,
        "model": call.model,
        "facts": figures::call_facts(call),
        "asked": call.asked,
        "reply": figures::call_outcome(call),
    })
}

pub(crate) async fn call(bridge: &Bridge, run_id: &str, node_id: &str, number: u32) -> Result<Report> {
    let request = api::NodeRef {
        run: Some(bridge.run_ref(run_id)),
        node: node_id.into(),
        with_inputs: false,
        call: Some(number),
    };
    let mut record = send!(bridge, get_record(request))?;
    // The two bodies would say it all again.
    let call = api::Call { request: None, response: None, asked: None, ..record.calls.pop().unwrap_or_default() };
    let value = json!({"run_id": record.run_id, "node_id": record.task_id, "calls": [call]});
    Ok(Report { name: ReportName::Call { run_id: record.run_id, node_id: node_id.into(), number }, value })
}

pub(crate) async fn diagnosis(bridge: &Bridge, run_id: &str) -> Result<Report> {
    let mut diagnosis = send!(bridge, diagnose(bridge.run_ref(run_id)))?;
    for advice in &mut diagnosis.recommendations {
        *advice = for_a_model(advice);
    }
    let value = json!(diagnosis);
    Ok(Report { name: ReportName::Diagnosis { run_id: diagnosis.run_id }, value })
}

pub(crate) async fn diff(bridge: &Bridge, run_a: &str, run_b: &str) -> Result<Report> {
    let request =
        api::DiffRequest { a: Some(bridge.run_ref(run_a)), b: Some(bridge.run_ref(run_b)), ..Default::default() };
    let mut diff = send!(bridge, diff_runs(request))?;
    // A long list loses its end, so failed and changed nodes come first. `false` sorts before `true`.
    diff.steps.sort_by_key(|step| {
        (step.error_b.is_none(), step.error_a.is_none(), !step.status_changed, !step.artifacts_changed)
    });
    let mut value = json!(diff);
    if diff.summary.is_some_and(|summary| summary.unpriced_calls > 0) {
        value["summary"]["whole_cost_delta"] = "unknown".into();
    }
    Ok(Report { name: ReportName::Diff { run_a: diff.run_a, run_b: diff.run_b }, value })
}

pub(crate) fn evaluation(mut result: api::EvalResult) -> Report {
    // A long list loses its end, so failed cases come first.
    result.cases.sort_by_key(|case| case.verdict != "fail");
    let mut value = with_whole_cost(json!(result), "total_cost", result.unpriced_calls);
    value["cases"] =
        result.cases.iter().map(|case| with_whole_cost(json!(case), "cost", case.unpriced_calls)).collect();
    value["status"] = "completed".into();
    value["summary"] = figures::eval_summary(&result).into();
    Report { name: ReportName::Eval { eval_id: result.eval_id }, value }
}

/// Adds `whole_cost` if some calls have no price. A model would otherwise take the sum in `cost_field`, which leaves
/// those calls out, for the whole cost.
fn with_whole_cost(mut value: Value, cost_field: &str, unpriced_calls: u32) -> Value {
    if unpriced_calls > 0 {
        let known = value[cost_field].as_f64().unwrap_or(0.0);
        value["whole_cost"] = figures::cost(known, unpriced_calls).into();
    }
    value
}

fn describe_artifacts(artifacts: &[api::Artifact]) -> Value {
    artifacts.iter().map(describe_artifact).collect()
}

fn describe_artifact(artifact: &api::Artifact) -> Value {
    json!({
        "id": artifact.id,
        "type": artifact.r#type,
        "content": content_of(artifact).map(|content| content.laid_out(OneLine)).unwrap_or_default(),
        "produced_by": artifact.lineage.as_ref().map(|lineage| &lineage.produced_by),
    })
}

/// An artifact's content, unless that is absent or null.
pub(crate) fn content_of(artifact: &api::Artifact) -> Option<&api::Json> {
    artifact.content.as_ref().filter(|content| content.text != "null")
}

/// Lays JSON out on one line, with a space after each comma and colon.
struct OneLine;

impl serde_json::ser::Formatter for OneLine {
    fn begin_array_value<W: ?Sized + io::Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        writer.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + io::Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(writer, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, writer: &mut W) -> io::Result<()> {
        writer.write_all(b": ")
    }
}
