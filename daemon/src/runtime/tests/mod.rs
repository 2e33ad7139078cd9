//! The runtime on a real store, with a fake agent, and on a clock that moves only when a test moves it.

mod driver;
mod owners;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot};

use super::{LiveRun, Origin, RunSpec, Runtime, Source};
use crate::adapters::{Adapter, Adapters, AttemptRequest, Call, Host, Reply};
use crate::config::ConfigFile;
use crate::model::{Failure, FailureKind, Json, NodeState, Output, RunState, RunStatus};
use crate::store::Store;

/// How long a test may really take before it counts as stuck.
const REAL_TIME_LIMIT: Duration = Duration::from_secs(60);

fn on_paused_clock(test: impl AsyncFnOnce(&mut Rig)) {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    tokio.block_on(async {
        // A paused clock jumps ahead whenever all tasks wait, as they do for the store's thread. It stands still for as
        // long as a blocking task runs, so this one lasts as long as the test.
        let (_test_is_running, ended) = std::sync::mpsc::channel::<()>();
        let stuck = tokio::task::spawn_blocking(move || ended.recv_timeout(REAL_TIME_LIMIT));
        let mut rig = Rig::new();
        tokio::select! {
            () = test(&mut rig) => {}
            _ = stuck => panic!("the test is stuck"),
        }
    });
}

struct Rig {
    folder: tempfile::TempDir,
    store: Arc<Store>,
    runtime: Runtime,
    agent: mpsc::UnboundedReceiver<Seen>,
}

/// What the fake agent has been asked to do.
enum Seen {
    Call(Box<OpenCall>),
    Cancel { attempt: usize },
}

/// A call that lasts until the test replies to it.
struct OpenCall {
    /// As it would arrive on another machine.
    request: AttemptRequest,
    host: Host,
    reply: oneshot::Sender<Result<Reply, Failure>>,
}

impl OpenCall {
    fn succeed(self, text: &str) {
        let outputs = vec![Output::new("result", Json::of(text))];
        assert!(self.reply.send(Ok(Reply::Outputs(outputs))).is_ok(), "the call has been given up");
    }

    fn fail(self, kind: FailureKind) {
        assert!(self.reply.send(Err(Failure::new(kind, "on purpose"))).is_ok(), "the call has been given up");
    }

    fn is_given_up(&self) -> bool {
        self.reply.is_closed()
    }
}

struct FakeAgent(mpsc::UnboundedSender<Seen>);

#[async_trait]
impl Adapter for FakeAgent {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let request = serde_json::from_str(&serde_json::to_string(&call.request).unwrap()).unwrap();
        let (reply, replied) = oneshot::channel();
        let _ = self.0.send(Seen::Call(Box::new(OpenCall { request, host: call.host.clone(), reply })));
        replied.await.expect("a call that is dropped with no reply makes the adapter panic")
    }

    async fn cancel(&self, call: &Call) {
        let _ = self.0.send(Seen::Cancel { attempt: call.request.number });
    }
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Arc::new(Store::open(folder.path()).unwrap());
        let (runtime, agent) = start_runtime(folder.path(), &store);
        Self { folder, store, runtime, agent }
    }

    /// Starts the next daemon. The last one must have drained.
    fn restart(&mut self) {
        (self.runtime, self.agent) = start_runtime(self.folder.path(), &self.store);
    }

    /// `AGENT` in the workflow stands for the fake.
    fn spec(&self, workflow: &str) -> RunSpec {
        let path = self.folder.path().join("w.yaml");
        std::fs::write(&path, format!("name: test\n{}", workflow.replace("AGENT", "'a2a://http://fake.invalid'")))
            .unwrap();
        RunSpec::new(
            Source::File(path.to_string_lossy().into_owned()),
            Origin::Client { name: None, is_attended: false },
        )
    }

    async fn start(&self, workflow: &str) -> LiveRun {
        self.runtime.launcher.launch(self.spec(workflow)).await.unwrap().run.unwrap()
    }

    async fn next_call(&mut self) -> OpenCall {
        match self.agent.recv().await.unwrap() {
            Seen::Call(call) => *call,
            Seen::Cancel { attempt } => panic!("attempt {attempt} was cancelled"),
        }
    }

    /// The number of the attempt that is cancelled next.
    async fn next_cancel(&mut self) -> usize {
        match self.agent.recv().await.unwrap() {
            Seen::Call(call) => panic!("`{}` was called", call.request.id),
            Seen::Cancel { attempt } => attempt,
        }
    }

    fn has_seen_nothing(&self) -> bool {
        self.agent.is_empty()
    }

    /// The run as the disk has it.
    fn stored(&self, run: &LiveRun) -> RunState {
        self.runtime.reader.state(run.info().id).unwrap()
    }

    fn stored_node(&self, run: &LiveRun, id: &str) -> NodeState {
        let state = self.stored(run);
        state.nodes[state.node_named(id).unwrap()].clone()
    }
}

fn start_runtime(home: &Path, store: &Arc<Store>) -> (Runtime, mpsc::UnboundedReceiver<Seen>) {
    let (sender, agent) = mpsc::unbounded_channel();
    let adapters = Adapters::new(home).with_remote(Arc::new(FakeAgent(sender)));
    let config = ConfigFile::open(home.join("config.yaml")).unwrap();
    (Runtime::start(home, store.clone(), config, adapters).unwrap(), agent)
}

/// Lets every task run until it waits.
async fn let_tasks_run() {
    for _ in 0..20 {
        tokio::task::yield_now().await;
    }
}

/// Lets the run do all that it can without time passing.
async fn settle(run: &LiveRun) {
    for _ in 0..3 {
        let_tasks_run().await;
        let _ = run.flush().await;
    }
    let_tasks_run().await;
}

async fn pass_ms(run: &LiveRun, milliseconds: u64) {
    settle(run).await;
    tokio::time::advance(Duration::from_millis(milliseconds)).await;
    settle(run).await;
}

async fn end_of(run: &LiveRun) -> RunStatus {
    run.wait_until(|committed| committed.progress.status.is_final()).await.unwrap().progress.status
}
