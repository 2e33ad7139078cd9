//! Tests that a panic in the task of one run fails that run, and leaves the others alone.

use std::sync::Arc;

use binex_proto as api;
use tokio_util::sync::CancellationToken;

use crate::adapters::Adapters;
use crate::config::ConfigFile;
use crate::model::{RunId, RunStatus};
use crate::runtime::Runtime;
use crate::service::Service;
use crate::store::Store;

#[tokio::test]
async fn a_panic_fails_its_run_with_a_message() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path();
    let path = home.join("w.yaml");
    std::fs::write(&path, "name: w\nnodes: {ask: {agent: human://input}}").unwrap();
    let store = Arc::new(Store::open(home).unwrap());
    let config = ConfigFile::open(home.join("config.yaml")).unwrap();
    let runtime = Runtime::start(home, store.clone(), config, Adapters::new(home)).unwrap();
    let service = Service::new(&runtime, &api::Home::at(home.to_owned()), String::new(), CancellationToken::new());
    let request = api::StartRunRequest { path: path.to_string_lossy().into_owned(), wait: true, ..Default::default() };
    let mut runs = Vec::new();
    for _ in 0..2 {
        let id = service.runs.start_run(request.clone()).await.unwrap().run.unwrap().run_id;
        runs.push(runtime.reader.live_run(RunId::range_of(&id).unwrap().0).unwrap());
    }

    runs[0].inspect(|_| panic!("a fault")).await;
    let ended = runs[0].wait_until(|committed| committed.progress.status.is_final()).await.unwrap().progress;
    assert_eq!((ended.status, ended.open_questions), (RunStatus::Failed, 0));
    assert!(ended.reason.unwrap().contains("a fault in Binex"));
    assert_eq!(Vec::from_iter(store.unfinished_runs(|_, _| true).map(|run| run.id)), [runs[1].info().id]);
    runs[1].cancel().await.unwrap();
}
