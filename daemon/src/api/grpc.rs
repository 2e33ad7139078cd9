//! gRPC: each call goes to the owner of its use case, with health checks and reflection beside them.

use std::sync::Arc;

use axum::Router;
use binex_proto::binex_server::{Binex, BinexServer};
use binex_proto::{self as api, Error, VERSION, VERSION_HEADER};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::{Request, Response, Status};

use super::operation::MAX_REQUEST_BYTES;
use crate::service::Service;

pub(super) fn router(service: Arc<Service>) -> Router {
    let (health, health_server) = tonic_health::server::health_reporter();
    let watched = service.clone();
    tokio::spawn(async move {
        health.set_serving::<BinexServer<Grpc>>().await;
        watched.daemon.stopping().await;
        health.set_not_serving::<BinexServer<Grpc>>().await;
        health.set_service_status("", tonic_health::ServingStatus::NotServing).await;
    });
    let reflection = || {
        let builder =
            tonic_reflection::server::Builder::configure().register_encoded_file_descriptor_set(api::DESCRIPTORS);
        builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let server = BinexServer::new(Grpc(service)).max_decoding_message_size(MAX_REQUEST_BYTES);
    let routes = Routes::new(server).add_service(health_server);
    let routes = routes.add_service(reflection().build_v1().expect("the descriptors are generated"));
    routes
        .add_service(reflection().build_v1alpha().expect("the descriptors are generated"))
        .into_axum_router()
        .reset_fallback()
}

struct Grpc(Arc<Service>);

/// Refuses a client of another version, which would misread our replies.
fn from_same_version<T>(request: Request<T>) -> Result<T, Error> {
    match request.metadata().get(VERSION_HEADER).and_then(|version| version.to_str().ok()) {
        Some(version) if version != VERSION => {
            Err(Error::conflict(format!("this client is Binex {version}, and the running binexd is {VERSION}"))
                .with_hint("run `binex daemon stop`: the next command starts the new daemon, and runs carry on"))
        }
        _ => Ok(request.into_inner()),
    }
}

/// Each listed call goes to its owner's function of the same name. Those in brackets reply with a stream.
macro_rules! serve {
    (
        $($owner:ident.$method:ident($request:ident) -> $reply:ident;)*
        [$($streaming:ident($service:ident, $request_name:ident: $asking:ident) -> $stream:ident<$item:ident> = $items:expr;)*]
    ) => {
        #[tonic::async_trait]
        impl Binex for Grpc {
            $(async fn $method(&self, request: Request<api::$request>) -> Result<Response<api::$reply>, Status> {
                Ok(Response::new(self.0.$owner.$method(from_same_version(request)?).await?))
            })*

            // These two work across versions, since they are the way out of a mismatch.
            async fn get_daemon(&self, request: Request<api::Empty>) -> Result<Response<api::Daemon>, Status> {
                Ok(Response::new(self.0.daemon.get_daemon(request.into_inner()).await?))
            }

            async fn stop_daemon(&self, request: Request<api::Empty>) -> Result<Response<api::Daemon>, Status> {
                Ok(Response::new(self.0.daemon.stop_daemon(request.into_inner()).await?))
            }

            $(type $stream = BoxStream<'static, Result<api::$item, Status>>;

            async fn $streaming(&self, request: Request<api::$asking>) -> Result<Response<Self::$stream>, Status> {
                let ($service, $request_name) = (&self.0, from_same_version(request)?);
                Ok(Response::new($items.map_err(|error: Error| Status::from(error)).boxed()))
            })*
        }
    };
}

serve! {
    daemon.set_base_environment(Caller) -> Empty;
    workflows.list_workflows(Caller) -> WorkflowList;
    workflows.validate(ValidateRequest) -> Validation;
    workflows.get_schema(Empty) -> Json;
    workflows.freeze(FreezeRequest) -> Frozen;
    sign_in.create_ui_link(Caller) -> UiLink;
    runs.list_projects(Empty) -> ProjectList;
    workflows.get_workflow(ValidateRequest) -> WorkflowFile;
    costs.get_spending(SpendingRequest) -> Spending;
    evals.list_evals(Caller) -> EvalList;
    plugins.list_plugins(Caller) -> PluginList;
    plugins.check_plugins(ValidateRequest) -> PluginCheck;
    gateways.get_gateway(GatewayRequest) -> GatewayStatus;
    runs.start_run(StartRunRequest) -> StartedRun;
    runs.list_runs(ListRunsRequest) -> RunList;
    runs.get_run(RunRef) -> Run;
    runs.wait_run(RunRef) -> Run;
    runs.get_report(ReportRequest) -> RunReport;
    runs.get_record(NodeRef) -> Record;
    runs.find_question(AnswerRequest) -> OpenQuestion;
    runs.answer(AnswerRequest) -> Answered;
    runs.cancel_run(RunRef) -> Run;
    runs.resume_run(ResumeRequest) -> StartedRun;
    runs.replay(ReplayRequest) -> StartedRun;
    debugging.debug(DebugRequest) -> DebugReport;
    debugging.diagnose(RunRef) -> Diagnosis;
    debugging.get_timeline(RunRef) -> Timeline;
    debugging.get_graph(RunRef) -> Graph;
    debugging.list_artifacts(RunRef) -> ArtifactList;
    debugging.get_artifact(ArtifactRef) -> Artifact;
    debugging.get_lineage(ArtifactRef) -> LineageTree;
    costs.get_costs(RunRef) -> CostReport;
    costs.simulate_cost(SimulateRequest) -> Simulation;
    debugging.export(ExportRequest) -> Export;
    comparisons.diff_runs(DiffRequest) -> Diff;
    comparisons.bisect(DiffRequest) -> Bisection;
    comparisons.compare_workflows(DiffRequest) -> WorkflowDiff;
    evals.get_eval(EvalRef) -> EvalResult;
    evals.bless(BlessRequest) -> Baselines;
    evals.list_baselines(SuiteRef) -> Baselines;
    evals.add_case(AddCaseRequest) -> Baselines;
    evals.golden(GoldenRequest) -> GoldenResult;
    traces.import_traces(ImportRequest) -> ImportedRuns;
    history.import_history(ImportRequest) -> ImportedHistory;
    schedules.add_schedule(ScheduleRequest) -> ScheduleList;
    schedules.remove_schedule(ScheduleRequest) -> ScheduleList;
    schedules.list_schedules(ScheduleRequest) -> ScheduleList;
    housekeeping.clean(CleanRequest) -> Cleaned;
    housekeeping.back_up(BackupRequest) -> Backup;
    doctor.check_up(Caller) -> Checkup;
    [
        watch_run(service, request: WatchRequest) -> WatchRunStream<RunEvent> =
            ReceiverStream::new(service.runs.watch_run(request).await?);
        run_eval(service, request: EvalRequest) -> RunEvalStream<EvalEvent> =
            service.evals.run_eval(request).await?;
        read_artifact(service, request: ArtifactRef) -> ReadArtifactStream<Chunk> =
            futures_util::stream::iter(service.debugging.read_artifact(request).await?).map(Ok);
        collect(service, request: CollectRequest) -> CollectStream<Collected> =
            ReceiverStream::new(super::collector::start(service.clone(), request).await?);
        serve_gateway(service, request: ServeGatewayRequest) -> ServeGatewayStream<GatewayServer> =
            super::gateway::serve(service.clone(), request).await?;
    ]
}
