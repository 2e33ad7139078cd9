//! Where each operation of the API is, over HTTP. A name in braces is a field of the operation's request.

use std::sync::Arc;

use axum::http::Method;
use binex_proto::{self as api, Result};
use tokio_stream::wrappers::ReceiverStream;

use super::operation::{Operation, Route};
use crate::service::Service;

/// Makes a list of operations from lines of the form `METHOD "path" kind target, "summary";`.
///
/// The kind is the name of a constructor of `Operation`. The target is either `owner.function` of the service, or
/// `name = function` for an operation that another function serves.
macro_rules! operations {
    ($($method:ident $path:literal $kind:ident $first:ident $(.$function:ident)? $(= $call:expr)?, $summary:literal;)*) => {
        vec![$(operations!(@one $method $path $kind $summary $first $(.$function)? $(= $call)?)),*]
    };
    (@one $method:ident $path:literal $kind:ident $summary:literal $owner:ident.$name:ident) => {
        operations!(@one $method $path $kind $summary $name = |service, request| async move {
            service.$owner.$name(request).await
        })
    };
    (@one $method:ident $path:literal $kind:ident $summary:literal $name:ident = $call:expr) => {
        Operation::$kind(Route { method: Method::$method, path: $path, name: stringify!($name), summary: $summary }, $call)
    };
}

/// Every operation, in the order of the OpenAPI document.
pub(super) fn operations() -> Vec<Operation> {
    let groups = [daemon_operations(), project_operations(), run_operations(), eval_operations(), import_operations()];
    groups.into_iter().flatten().collect()
}

fn daemon_operations() -> Vec<Operation> {
    operations! {
        GET "/v1/daemon" replies daemon.get_daemon, "Describe the daemon";
        POST "/v1/daemon/stop" replies daemon.stop_daemon, "Drain and stop the daemon";
        PUT "/v1/daemon/environment" replies daemon.set_base_environment, "Set PATH, locale and proxy for runs without a client";
        GET "/v1/doctor" waits doctor.check_up, "Check the installation";
        POST "/v1/clean" waits housekeeping.clean, "Delete runs, blobs, cache entries or workspaces";
        POST "/v1/backups" waits housekeeping.back_up, "Write a backup";
    }
}

fn project_operations() -> Vec<Operation> {
    operations! {
        GET "/v1/workflows" replies workflows.list_workflows, "List the workflow files under a folder";
        POST "/v1/workflows/validate" waits workflows.validate, "Check a workflow";
        GET "/v1/workflows/schema" replies workflows.get_schema, "Give the JSON Schema of a workflow file";
        POST "/v1/workflows/freeze" replies workflows.freeze, "Write a lockfile, or check a workflow against one";
        GET "/v1/workflows/file" waits workflows.get_workflow, "Show a workflow's source, problems and graph";
        PUT "/v1/workflows/file" waits workflows.save_workflow, "Write a workflow, unless its file has changed";
        GET "/v1/projects" replies runs.list_projects, "List the projects that have runs";
        GET "/v1/spending" waits costs.get_spending, "Add up costs by day, workflow and model";
        POST "/v1/ui/links" replies sign_in.create_ui_link, "Make a link that signs one browser in";
        GET "/v1/plugins" waits plugins.list_plugins, "List the Python plugins";
        POST "/v1/plugins/check" waits plugins.check_plugins, "Load what a workflow's nodes name";
        GET "/v1/gateway" replies gateways.get_gateway, "Show a gateway's agents";
        POST "/v1/gateway/serve" streams serve_gateway = super::gateway::serve, "Serve a gateway while this stays open";
        POST "/v1/gateway/stop" replies kept_gateways.stop_gateway, "Stop a gateway that the daemon keeps running";
        GET "/v1/schedules" replies schedules.list_schedules, "List the schedules";
        POST "/v1/schedules" replies schedules.add_schedule, "Schedule a workflow, or a folder of them";
        DELETE "/v1/schedules" replies schedules.remove_schedule, "Remove a schedule";
    }
}

fn run_operations() -> Vec<Operation> {
    operations! {
        POST "/v1/runs" waits runs.start_run, "Start a run";
        GET "/v1/runs" replies runs.list_runs, "List runs, newest first";
        GET "/v1/runs/{run}" replies runs.get_run, "Show a run and its open questions";
        GET "/v1/runs/{run}/wait" waits runs.wait_run, "Wait until a run ends or needs a person";
        GET "/v1/runs/{run}/events" streams watch_run = watch_run, "Follow a run to its end";
        GET "/v1/runs/{run}/report" replies runs.get_report, "Show a run with its nodes and output";
        GET "/v1/runs/{run}/nodes/{node}" replies runs.get_record, "Show all that is known of a node";
        GET "/v1/runs/{run}/question" replies runs.find_question, "Show the question that an answer would go to";
        POST "/v1/runs/{run}/answers" replies runs.answer, "Answer a question";
        POST "/v1/runs/{run}/signals" replies runs.signal, "End the wait of a `wait://event` node";
        POST "/v1/runs/{run}/cancel" replies runs.cancel_run, "Stop a run";
        POST "/v1/runs/{run}/resume" waits runs.resume_run, "Finish a run that failed or is interrupted";
        POST "/v1/runs/{run}/replay" waits runs.replay, "Run part of a run again";
        POST "/v1/runs/{run}/resend" waits resending.resend_call, "Send one recorded call to a model again";
        POST "/v1/recordings" replies recording.record_command, "Run a command, and record its calls to models";
        POST "/v1/runs/{run}/command" streams recording.take_command, "Take a run's command, to run it in the client";
        POST "/v1/runs/{run}/command/report" replies recording.report_command, "Say how a run's command ended";
        GET "/v1/runs/{run}/debug" replies debugging.debug, "Show every node's prompt, attempts and output";
        GET "/v1/runs/{run}/diagnosis" replies debugging.diagnose, "Say why a run went wrong";
        GET "/v1/runs/{run}/timeline" replies debugging.get_timeline, "Show when each node ran";
        GET "/v1/runs/{run}/graph" replies debugging.get_graph, "Show a run's nodes and edges";
        GET "/v1/runs/{run}/artifacts" replies debugging.list_artifacts, "List a run's artifacts";
        GET "/v1/runs/{run}/costs" replies costs.get_costs, "List a run's billed calls";
        GET "/v1/runs/{run}/costs/simulation" replies costs.simulate_cost, "Price a run with another model";
        GET "/v1/export" replies debugging.export, "Export runs with their records and costs";
        GET "/v1/artifacts/{id}" replies debugging.get_artifact, "Show an artifact";
        GET "/v1/artifacts/{id}/content" downloads debugging.read_artifact, "Download an artifact's text or bytes";
        GET "/v1/artifacts/{id}/lineage" replies debugging.get_lineage, "Show what an artifact was made from";
        POST "/v1/diff" waits comparisons.diff_runs, "Compare two runs";
        POST "/v1/bisect" waits comparisons.bisect, "Find the first node at which two runs part";
        POST "/v1/workflows/compare" replies comparisons.compare_workflows, "Compare the workflow files of two runs";
    }
}

fn eval_operations() -> Vec<Operation> {
    operations! {
        POST "/v1/evals" streams evals.run_eval, "Evaluate a suite";
        GET "/v1/evals" replies evals.list_evals, "List a project's evaluations";
        GET "/v1/evals/{id}" replies evals.get_eval, "Show an evaluation's result";
        POST "/v1/evals/golden" waits evals.golden, "Run a workflow, and hold it against an earlier run";
        POST "/v1/evals/cases" replies evals.add_case, "Add a run to a suite, as a case";
        GET "/v1/baselines" replies evals.list_baselines, "List a suite's baselines";
        POST "/v1/baselines" replies evals.bless, "Make runs the baselines of their cases";
    }
}

fn import_operations() -> Vec<Operation> {
    operations! {
        POST "/v1/imports/otel" waits traces.import_traces, "Store the traces of an OTLP/JSON file as runs";
        POST "/v1/imports/binex" waits history.import_history, "Import the history of Python Binex";
        POST "/v1/collector" streams collect = super::collector::start, "Receive OTLP traces while this stays open";
    }
}

async fn watch_run(service: Arc<Service>, request: api::WatchRequest) -> Result<ReceiverStream<Result<api::RunEvent>>> {
    Ok(ReceiverStream::new(service.runs.watch_run(request).await?))
}

#[test]
fn every_grpc_call_has_a_route() {
    use std::collections::BTreeSet;

    let proto = include_str!("../../../proto/binex.proto").to_lowercase();
    let mut calls = BTreeSet::new();
    for line in proto.lines() {
        if let Some(signature) = line.trim().strip_prefix("rpc ")
            && let Some((name, _)) = signature.split_once('(')
        {
            calls.insert(name.to_owned());
        }
    }
    let routed: BTreeSet<_> = operations().iter().map(|operation| operation.route.name.replace('_', "")).collect();
    assert_eq!(calls, routed);
}
