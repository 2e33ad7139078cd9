//! What the tools return, in full. A report's name is enough to make it again, so `get_artifact` can give any part
//! that was cut from it although the bridge keeps nothing.

use std::io;

use binex_proto::{self as api, Error, NodeStatus, Result, RunStatus, figures, name_of};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

use crate::call::{Bridge, Reply, send};
use crate::hints::for_a_model;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.').remove(b'/');

/// A kind of report, and what it is of: `run:ID`, `node:RUN:NODE`, `replay:RUN`, `diagnosis:RUN`, `diff:A:B`,
/// `eval:ID`, `runs:LIMIT` or `workflows:FOLDER`.
pub(crate) struct Report {
    name: Vec<String>,
    value: Value,
}

impl Report {
    fn new(name: &[&str], value: Value) -> Self {
        Self { name: name.iter().map(|&part| part.to_owned()).collect(), value }
    }

    pub(crate) fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.value[key] = value.into();
        self
    }

    pub(crate) fn reply(self) -> Reply {
        let escape = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
        let name = self.name.iter().map(|part| escape(part)).collect::<Vec<_>>().join(":");
        Reply::Done(crate::fit::fit(self.value, |pointer| format!("{name}#{}", escape(pointer))))
    }
}

/// The part of a report that an id such as `node:run_1:draft#/prompt` names, as an artifact.
pub(crate) async fn part(bridge: &Bridge, id: &str) -> Result<api::Artifact> {
    let not_found = || Error::not_found(format!("Artifact '{id}' not found"));
    let unescape = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (name, pointer) = id.split_once('#').ok_or_else(not_found)?;
    let name: Vec<_> = name.split(':').map(unescape).collect();
    let (report, run_id, node) = match name.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["run", id] => (run(bridge, id).await?, id, ""),
        ["replay", id] => (replay(bridge, id).await?, id, ""),
        ["node", id, node_id] => (node(bridge, id, node_id).await?, id, node_id),
        ["diagnosis", id] => (diagnosis(bridge, id).await?, id, ""),
        ["diff", a, b] => (diff(bridge, a, b).await?, b, ""),
        ["eval", id] => (evaluation(send!(bridge, get_eval(api::EvalRef { id: id.into() }))?), "", ""),
        ["runs", limit] => (runs(bridge, limit.parse().map_err(|_| not_found())?).await?, "", ""),
        ["workflows", folder] => (workflows(bridge, folder).await?, "", ""),
        _ => return Err(not_found()),
    };
    Ok(api::Artifact {
        id: id.into(),
        run_id: run_id.into(),
        r#type: "text".into(),
        content: Some(api::Json { text: report.value.pointer(&unescape(pointer)).ok_or_else(not_found)?.to_string() }),
        lineage: Some(api::Lineage { produced_by: node.into(), derived_from: Vec::new() }),
        ..Default::default()
    })
}

pub(crate) async fn workflows(bridge: &Bridge, folder: &str) -> Result<Report> {
    let base = std::path::Path::new(&bridge.caller.cwd).join(folder);
    let base = base.canonicalize().unwrap_or(base);
    let found =
        send!(bridge, list_workflows(api::Caller { cwd: base.to_string_lossy().into_owned(), ..Default::default() }))?;
    let mut entries: Vec<_> = found.local.into_iter().chain(found.examples).collect();
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    let describe = |entry: api::WorkflowEntry| {
        let path = std::path::Path::new(&entry.path);
        let relative = path.strip_prefix(&base).ok().filter(|_| base.parent().is_some());
        let mut described = json!({"path": relative.unwrap_or(path), "name": entry.name});
        if !entry.description.is_empty() {
            described["description"] = entry.description.into();
        }
        described
    };
    let listed = json!({"workflows": Vec::from_iter(entries.into_iter().map(describe)), "base_dir": base});
    let report = Report::new(&["workflows", folder], listed);
    Ok(if found.truncated {
        report.with("next", "The folder is too large to search in full: pass a smaller base_dir.")
    } else {
        report
    })
}

pub(crate) async fn runs(bridge: &Bridge, limit: u32) -> Result<Report> {
    let request = api::ListRunsRequest { cwd: bridge.caller.cwd.clone(), limit, ..Default::default() };
    let runs: Vec<_> = send!(bridge, list_runs(request))?.runs.iter().map(describe_run).collect();
    Ok(Report::new(&["runs", &limit.to_string()], json!({"runs": runs})))
}

fn describe_run(run: &api::Run) -> Value {
    with_whole_cost(json!(run), "total_cost", run.unpriced_calls)
}

/// A model would take a sum that leaves calls out for the whole cost, so `whole_cost` says otherwise.
fn with_whole_cost(mut value: Value, key: &str, unpriced_calls: u32) -> Value {
    if unpriced_calls > 0 {
        value["whole_cost"] = figures::cost(value[key].as_f64().unwrap_or(0.0), unpriced_calls).into();
    }
    value
}

pub(crate) async fn run(bridge: &Bridge, id: &str) -> Result<Report> {
    let request =
        api::ReportRequest { run: Some(bridge.run_ref(id)), with_final_artifacts: true, ..Default::default() };
    let api::RunReport { run, nodes, warnings, final_artifacts, .. } = send!(bridge, get_report(request))?;
    let run = run.unwrap_or_default();
    let failed = nodes.iter().filter(|node| matches!(node.status(), NodeStatus::Failed | NodeStatus::TimedOut));
    let failures: Vec<_> = failed.map(|node| json!({"node_id": node.node_id, "error": node.error})).collect();
    let report = Report::new(&["run", &run.run_id], describe_run(&run));
    let report =
        report.with("failures", failures).with("outputs", artifacts(&final_artifacts)).with("warnings", warnings);
    Ok(report.with("next", next_step(&run)))
}

pub(crate) async fn replay(bridge: &Bridge, id: &str) -> Result<Report> {
    let whole = run(bridge, id).await?.value;
    let node = whole["forked_at_step"].as_str().unwrap_or("").to_owned();
    let record = send!(bridge, get_record(api::NodeRef { run: Some(bridge.run_ref(id)), node, with_inputs: false }))?;
    let report = Report::new(&["replay", id], json!({"new_run_id": id, "node_output": artifacts(&record.outputs)}));
    let shared =
        ["status", "reason", "total_cost", "whole_cost", "warnings", "failures", "outputs", "questions", "next"];
    Ok(shared.into_iter().fold(report, |report, key| report.with(key, whole[key].clone())))
}

fn next_step(run: &api::Run) -> Option<String> {
    let id = &run.run_id;
    if let Some(successor) = &run.resumed_by {
        return Some(format!("It was resumed. Call get_run_status with run_id '{successor}'."));
    }
    Some(match run.status() {
        RunStatus::Running => format!("It goes on. Call get_run_status with run_id '{id}' and wait_seconds 50."),
        RunStatus::Waiting => format!(
            "Show the person `questions`. Pass their answer to answer_prompt; or they can run `binex attach {id}` in a terminal."
        ),
        RunStatus::Interrupted => format!("See `reason`. The person can carry on with `binex resume {id}`."),
        RunStatus::Failed | RunStatus::OverBudget => format!("Call diagnose_run with run_id '{id}'."),
        _ => return None,
    })
}

pub(crate) async fn node(bridge: &Bridge, run: &str, node: &str) -> Result<Report> {
    let record = send!(
        bridge,
        get_record(api::NodeRef { run: Some(bridge.run_ref(run)), node: node.into(), with_inputs: true })
    )?;
    let described = json!({
        "node_id": record.task_id, "agent_id": record.agent_id, "status": name_of(record.status()),
        "latency_ms": record.latency_ms, "inputs": artifacts(&record.inputs), "outputs": artifacts(&record.outputs),
        "prompt": record.prompt, "cost": record.cost, "error": record.error, "reason": record.reason.as_deref().map(for_a_model),
        "run_id": record.run_id, "model": record.model, "reused_from": record.reused_from,
        "tool_calls": record.tool_calls, "attempts": record.attempts.len(),
        "log": record.attempts.last().map_or(&[][..], |attempt| &attempt.log),
    });
    let unpriced_calls = record.costs.iter().filter(|cost| cost.cost.is_none()).count() as u32;
    Ok(Report::new(&["node", &record.run_id, node], with_whole_cost(described, "cost", unpriced_calls)))
}

pub(crate) async fn diagnosis(bridge: &Bridge, run: &str) -> Result<Report> {
    let mut diagnosis = send!(bridge, diagnose(bridge.run_ref(run)))?;
    for advice in &mut diagnosis.recommendations {
        *advice = for_a_model(advice);
    }
    Ok(Report::new(&["diagnosis", &diagnosis.run_id], json!(diagnosis)))
}

pub(crate) async fn diff(bridge: &Bridge, a: &str, b: &str) -> Result<Report> {
    let request = api::DiffRequest { a: Some(bridge.run_ref(a)), b: Some(bridge.run_ref(b)), ..Default::default() };
    let mut diff = send!(bridge, diff_runs(request))?;
    diff.steps.sort_by_key(|step| {
        (step.error_b.is_none(), step.error_a.is_none(), !step.status_changed, !step.artifacts_changed)
    });
    let mut described = json!(diff);
    if diff.summary.is_some_and(|summary| summary.unpriced_calls > 0) {
        described["summary"]["whole_cost_delta"] = "unknown".into();
    }
    Ok(Report::new(&["diff", &diff.run_a, &diff.run_b], described))
}

pub(crate) fn evaluation(mut result: api::EvalResult) -> Report {
    result.cases.sort_by_key(|case| case.verdict != "fail");
    let mut described = with_whole_cost(json!(result), "total_cost", result.unpriced_calls);
    let describe = |case: &api::CaseResult| with_whole_cost(json!(case), "cost", case.unpriced_calls);
    described["cases"] = result.cases.iter().map(describe).collect();
    let report = Report::new(&["eval", &result.eval_id], described);
    report.with("status", "completed").with("summary", figures::eval_summary(&result))
}

fn artifacts(artifacts: &[api::Artifact]) -> Vec<Value> {
    let describe = |artifact: &api::Artifact| {
        let content = artifact.content.as_ref().filter(|content| content.text != "null");
        json!({
            "id": artifact.id, "type": artifact.r#type,
            "content": content.map(|content| content.laid_out(OneLine)).unwrap_or_default(),
            "produced_by": artifact.lineage.as_ref().map(|lineage| &lineage.produced_by),
        })
    };
    artifacts.iter().map(describe).collect()
}

/// A space after each comma and colon.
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
