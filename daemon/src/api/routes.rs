//! Where each operation of the API is, over HTTP. A name in braces is a field of the operation's request.

use axum::http::Method;
use binex_proto as api;
use tokio_stream::wrappers::ReceiverStream;

use super::http::Operation;

/// `replies` gives up after a while, `waits` lasts as long as a run or a large job, and `streams` sends events.
macro_rules! operations {
    ($($method:ident $path:literal $kind:ident $name:ident $(= $call:expr)?, $summary:literal;)*) => {
        vec![$(Operation::$kind(Method::$method, $path, stringify!($name), $summary, operations!(@call $name $($call)?))),*]
    };
    (@call $name:ident) => { |service, request| async move { service.$name(request).await } };
    (@call $name:ident $call:expr) => { $call };
}

pub(super) fn operations() -> Vec<Operation> {
    operations! {
        GET "/v1/daemon" replies get_daemon, "Describe the daemon";
        POST "/v1/daemon/stop" replies stop_daemon, "Drain and stop the daemon";
        PUT "/v1/daemon/environment" replies set_base_environment, "Set PATH, locale and proxy for runs without a client";
        GET "/v1/doctor" waits check_up, "Check the installation";
        POST "/v1/clean" waits clean, "Delete runs, blobs, cache entries or workspaces";
        POST "/v1/backups" waits back_up, "Write a backup";

        GET "/v1/workflows" replies list_workflows, "List the workflow files under a folder";
        POST "/v1/workflows/validate" waits validate, "Check a workflow";
        GET "/v1/workflows/schema" replies get_schema, "Give the JSON Schema of a workflow file";
        POST "/v1/workflows/freeze" replies freeze, "Write a lockfile, or check a workflow against one";
        GET "/v1/workflows/file" waits get_workflow, "Show a workflow's source, problems and graph";
        GET "/v1/projects" replies list_projects, "List the projects that have runs";
        GET "/v1/spending" waits get_spending, "Add up costs by day, workflow and model";
        POST "/v1/ui/links" replies create_ui_link, "Make a link that signs one browser in";
        GET "/v1/plugins" waits list_plugins, "List the Python plugins";
        POST "/v1/plugins/check" waits check_plugins, "Load what a workflow's nodes name";
        GET "/v1/gateway" replies get_gateway, "Show a gateway's agents";
        POST "/v1/gateway/serve" streams serve_gateway = super::gateway::serve, "Serve a gateway while this stays open";
        GET "/v1/schedules" replies list_schedules, "List the schedules";
        POST "/v1/schedules" replies add_schedule, "Schedule a workflow, or a folder of them";
        DELETE "/v1/schedules" replies remove_schedule, "Remove a schedule";

        POST "/v1/runs" waits start_run, "Start a run";
        GET "/v1/runs" replies list_runs, "List runs, newest first";
        GET "/v1/runs/{run}" replies get_run, "Show a run and its open questions";
        GET "/v1/runs/{run}/wait" waits wait_run, "Wait until a run ends or needs a person";
        GET "/v1/runs/{run}/events" streams watch_run =
            |service, request| async move { service.watch_run(request).await.map(ReceiverStream::new) },
            "Follow a run to its end";
        GET "/v1/runs/{run}/report" replies get_report, "Show a run with its nodes and output";
        GET "/v1/runs/{run}/nodes/{node}" replies get_record, "Show all that is known of a node";
        GET "/v1/runs/{run}/question" replies find_question, "Show the question that an answer would go to";
        POST "/v1/runs/{run}/answers" replies answer, "Answer a question";
        POST "/v1/runs/{run}/cancel" replies cancel_run, "Stop a run";
        POST "/v1/runs/{run}/resume" waits resume_run, "Finish a run that failed or is interrupted";
        POST "/v1/runs/{run}/replay" waits replay, "Run part of a run again";
        GET "/v1/runs/{run}/debug" replies debug, "Show every node's prompt, attempts and output";
        GET "/v1/runs/{run}/diagnosis" replies diagnose, "Say why a run went wrong";
        GET "/v1/runs/{run}/timeline" replies get_timeline, "Show when each node ran";
        GET "/v1/runs/{run}/graph" replies get_graph, "Show a run's nodes and edges";
        GET "/v1/runs/{run}/artifacts" replies list_artifacts, "List a run's artifacts";
        GET "/v1/runs/{run}/costs" replies get_costs, "List a run's billed calls";
        GET "/v1/runs/{run}/costs/simulation" replies simulate_cost, "Price a run with another model";
        GET "/v1/export" replies export, "Export runs with their records and costs";
        GET "/v1/artifacts/{id}" replies get_artifact, "Show an artifact";
        GET "/v1/artifacts/{id}/content" sends read_artifact, "Download an artifact's text or bytes";
        GET "/v1/artifacts/{id}/lineage" replies get_lineage, "Show what an artifact was made from";
        POST "/v1/diff" waits diff_runs, "Compare two runs";
        POST "/v1/bisect" waits bisect, "Find the first node at which two runs part";
        POST "/v1/workflows/compare" replies compare_workflows, "Compare the workflow files of two runs";

        POST "/v1/evals" streams run_eval, "Evaluate a suite";
        GET "/v1/evals" replies list_evals, "List a project's evaluations";
        GET "/v1/evals/{id}" replies get_eval, "Show an evaluation's result";
        POST "/v1/evals/golden" waits golden, "Run a workflow, and hold it against an earlier run";
        POST "/v1/evals/cases" replies add_case, "Add a run to a suite, as a case";
        GET "/v1/baselines" replies list_baselines, "List a suite's baselines";
        POST "/v1/baselines" replies bless, "Make runs the baselines of their cases";

        POST "/v1/imports/otel" waits import_traces, "Store the traces of an OTLP/JSON file as runs";
        POST "/v1/imports/binex" waits import_history, "Import the history of Python Binex";
        POST "/v1/collector" streams collect =
            |service, request: api::CollectRequest| async { super::collector::start(service, request).await.map(ReceiverStream::new) },
            "Receive OTLP traces while this stays open";
    }
}

#[test]
fn every_grpc_call_has_a_route() {
    let proto = include_str!("../../../proto/binex.proto").to_lowercase();
    let calls = proto.lines().filter_map(|line| Some(line.trim().strip_prefix("rpc ")?.split_once('(')?.0.to_owned()));
    let routed = operations().into_iter().map(|operation| operation.name.replace('_', ""));
    assert_eq!(std::collections::BTreeSet::from_iter(calls), routed.collect());
}
