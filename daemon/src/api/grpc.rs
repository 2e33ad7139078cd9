use std::sync::Arc;

use axum::Router;
use binex_proto::binex_server::{Binex, BinexServer};
use binex_proto::{self as api, Error, VERSION, VERSION_HEADER};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use tokio_stream::wrappers::ReceiverStream;
use tonic::server::NamedService;
use tonic::{Request, Response, Status};

use super::http::MAX_REQUEST_BYTES;
use crate::service::Service;

pub(super) fn router(service: Arc<Service>) -> Router {
    let server = BinexServer::new(Grpc(service)).max_decoding_message_size(MAX_REQUEST_BYTES);
    Router::new().route_service(&format!("/{}/{{method}}", BinexServer::<Grpc>::NAME), server)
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

/// A stream of one item, which keeps `held` alive until the client hangs up or the daemon stops.
fn while_held<T: Send + 'static>(
    service: Arc<Service>,
    item: T,
    held: impl Send + 'static,
) -> BoxStream<'static, Result<T, Status>> {
    let until_stopped = async move {
        let _held = held;
        service.stopped().await;
        Err(crate::runtime::stopping().into())
    };
    futures_util::stream::iter([Ok(item)]).chain(futures_util::stream::once(until_stopped)).boxed()
}

/// Each listed call goes to the service function of the same name.
macro_rules! serve {
    ($($method:ident($request:ident) -> $reply:ident;)*) => {
        #[tonic::async_trait]
        impl Binex for Grpc {
            $(async fn $method(&self, request: Request<api::$request>) -> Result<Response<api::$reply>, Status> {
                Ok(Response::new(self.0.$method(from_same_version(request)?).await?))
            })*

            // These two work across versions, since they are the way out of a mismatch.
            async fn get_daemon(&self, request: Request<api::Empty>) -> Result<Response<api::Daemon>, Status> {
                Ok(Response::new(self.0.get_daemon(request.into_inner()).await?))
            }

            async fn stop_daemon(&self, request: Request<api::Empty>) -> Result<Response<api::Daemon>, Status> {
                Ok(Response::new(self.0.stop_daemon(request.into_inner()).await?))
            }

            type ServeGatewayStream = BoxStream<'static, Result<api::GatewayServer, Status>>;

            async fn serve_gateway(
                &self,
                request: Request<api::ServeGatewayRequest>,
            ) -> Result<Response<Self::ServeGatewayStream>, Status> {
                let (started, serving) = super::gateway::start(self.0.clone(), from_same_version(request)?).await?;
                Ok(Response::new(while_held(self.0.clone(), started, serving)))
            }

            type WatchRunStream = BoxStream<'static, Result<api::RunEvent, Status>>;

            async fn watch_run(
                &self,
                request: Request<api::WatchRequest>,
            ) -> Result<Response<Self::WatchRunStream>, Status> {
                let events = self.0.watch_run(from_same_version(request)?).await?;
                Ok(Response::new(ReceiverStream::new(events).map_err(Status::from).boxed()))
            }
        }
    };
}

serve! {
    set_base_environment(Caller) -> Empty;
    list_workflows(Caller) -> WorkflowList;
    validate(ValidateRequest) -> Validation;
    list_plugins(Caller) -> PluginList;
    check_plugins(ValidateRequest) -> PluginCheck;
    get_gateway(GatewayRequest) -> GatewayStatus;
    start_run(StartRunRequest) -> StartedRun;
    list_runs(ListRunsRequest) -> RunList;
    get_run(RunRef) -> Run;
    wait_run(RunRef) -> Run;
    get_report(ReportRequest) -> RunReport;
    get_record(NodeRef) -> Record;
    answer(AnswerRequest) -> Answered;
    cancel_run(RunRef) -> Run;
    resume_run(ResumeRequest) -> Run;
}
