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
use tonic_health::server::HealthReporter;

use super::operation::MAX_REQUEST_BYTES;
use crate::service::Service;

pub(super) fn router(service: Arc<Service>) -> Router {
    let (health_reporter, health_server) = tonic_health::server::health_reporter();
    tokio::spawn(report_health(health_reporter, service.clone()));
    let binex_server = BinexServer::new(Grpc(service)).max_decoding_message_size(MAX_REQUEST_BYTES);
    Routes::new(binex_server)
        .add_service(health_server)
        .add_service(reflection().build_v1().expect("the descriptors are generated"))
        .add_service(reflection().build_v1alpha().expect("the descriptors are generated"))
        .into_axum_router()
        .reset_fallback()
}

/// Reports the daemon as serving until it begins to stop.
async fn report_health(reporter: HealthReporter, service: Arc<Service>) {
    reporter.set_serving::<BinexServer<Grpc>>().await;
    service.daemon.stopping().await;
    reporter.set_not_serving::<BinexServer<Grpc>>().await;
    // The empty name stands for the server as a whole.
    reporter.set_service_status("", tonic_health::ServingStatus::NotServing).await;
}

fn reflection() -> tonic_reflection::server::Builder<'static> {
    tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(api::DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
}

struct Grpc(Arc<Service>);

/// Takes the message out of a request. Refuses a client of another version, which would misread the replies.
fn from_same_version<T>(request: Request<T>) -> Result<T, Error> {
    let client_version = request.metadata().get(VERSION_HEADER).and_then(|version| version.to_str().ok());
    if let Some(version) = client_version
        && version != VERSION
    {
        return Err(Error::conflict(format!("this client is Binex {version}, and the running binexd is {VERSION}"))
            .with_hint("run `binex daemon stop`: the next command starts the new daemon, and runs carry on"));
    }
    Ok(request.into_inner())
}

/// Implements the gRPC service from a table.
///
/// A line `owner.method(Request) -> Reply;` sends a call to the function of the same name in that owner of the service.
/// The calls in square brackets reply with a stream, and each ends with the expression that gives its items.
macro_rules! serve {
    (
        $($owner:ident.$method:ident($request:ident) -> $reply:ident;)*
        [$(
            $stream_method:ident($service:ident, $message:ident: $stream_request:ident)
                -> $stream:ident<$item:ident> = $items:expr;
        )*]
    ) => {
        #[tonic::async_trait]
        impl Binex for Grpc {
            $(async fn $method(&self, request: Request<api::$request>) -> Result<Response<api::$reply>, Status> {
                let message = from_same_version(request)?;
                Ok(Response::new(self.0.$owner.$method(message).await?))
            })*

            // `get_daemon` and `stop_daemon` work across versions, since they are the way out of a mismatch.
            async fn get_daemon(&self, request: Request<api::Empty>) -> Result<Response<api::Daemon>, Status> {
                Ok(Response::new(self.0.daemon.get_daemon(request.into_inner()).await?))
            }

            async fn stop_daemon(&self, request: Request<api::Empty>) -> Result<Response<api::Daemon>, Status> {
                Ok(Response::new(self.0.daemon.stop_daemon(request.into_inner()).await?))
            }

            $(type $stream = BoxStream<'static, Result<api::$item, Status>>;

            async fn $stream_method(
                &self,
                request: Request<api::$stream_request>,
            ) -> Result<Response<Self::$stream>, Status> {
                let $service = &self.0;
                let $message = from_same_version(request)?;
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
    kept_gateways.stop_gateway(ServeGatewayRequest) -> Empty;
    workflows.save_workflow(SaveWorkflowRequest) -> WorkflowFile;
    runs.start_run(StartRunRequest) -> StartedRun;
    runs.list_runs(ListRunsRequest) -> RunList;
    runs.get_run(RunRef) -> Run;
    runs.wait_run(RunRef) -> Run;
    runs.get_report(ReportRequest) -> RunReport;
    runs.get_record(NodeRef) -> Record;
    runs.find_question(AnswerRequest) -> OpenQuestion;
    runs.answer(AnswerRequest) -> Answered;
    runs.signal(SignalRequest) -> Signalled;
    runs.cancel_run(RunRef) -> Run;
    runs.resume_run(ResumeRequest) -> StartedRun;
    runs.replay(ReplayRequest) -> StartedRun;
    resending.resend_call(ResendRequest) -> ResentCall;
    recording.record_command(RecordRequest) -> StartedRun;
    recording.report_command(CommandReportRequest) -> Empty;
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
        take_command(service, request: RunRef) -> TakeCommandStream<Command> =
            service.recording.take_command(request).await?;
        run_eval(service, request: EvalRequest) -> RunEvalStream<EvalEvent> =
            service.evals.run_eval(request).await?;
        read_artifact(service, request: ArtifactRef) -> ReadArtifactStream<Chunk> =
            futures_util::stream::iter(service.debugging.read_artifact(request).await?).map(Ok);
        collect(service, request: CollectRequest) -> CollectStream<Collected> =
            super::collector::start(service.clone(), request).await?;
        serve_gateway(service, request: ServeGatewayRequest) -> ServeGatewayStream<GatewayServer> =
            super::gateway::serve(service.clone(), request).await?;
    ]
}
