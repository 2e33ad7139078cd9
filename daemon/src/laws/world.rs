//! Runs plans on the real service, runtime and store, and plays the person who answers and resumes.
//!
//! To simulate a crash, the store's fuse is set to blow after a number of commits. The daemon's Tokio runtime is then
//! dropped with all its tasks, and a new daemon starts on the same store.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use binex_proto::{self as api, Home};
use tokio_util::sync::CancellationToken;

use super::fake_agents::{FakeAgents, Journal, SECRET};
use super::generator::{Faults, Plan};
use super::workflow_files;
use crate::adapters::Adapters;
use crate::config::ConfigFile;
use crate::model::{Artifact, NodeState, RunId, RunStatus};
use crate::runtime::{RunReader, Runtime};
use crate::service::Service;
use crate::store::{LogPosition, Store};

/// One home, which serves many cases.
pub(super) struct World {
    root: tempfile::TempDir,
    store: Arc<Store>,
    agents: FakeAgents,
    model_url: String,
}

#[derive(Clone, Copy)]
pub(super) enum Start {
    Run,
    Cached,
    Resume(RunId),
    ReplayChanged(RunId),
}

/// The result of a run, as the store and the fake agents saw it.
#[derive(Debug)]
pub(super) struct Observed {
    pub(super) run: RunId,
    pub(super) status: RunStatus,
    pub(super) dollars_counted: f64,
    pub(super) journal: Journal,
    /// The files that tools have written, in the project and in workspaces.
    pub(super) files: BTreeMap<String, String>,
}

/// How one life of the daemon ended.
enum DaemonExit {
    RunEnded(RunId),
    /// A replay found nothing to run.
    NothingToRun,
    Crashed,
}

impl World {
    pub(super) fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let agents = FakeAgents::default();
        let home = root.path().join("home");
        std::fs::create_dir(&home).unwrap();
        std::fs::write(home.join("config.yaml"), "prices: {openai/fake: {input: 1, output: 1}}").unwrap();
        Self { store: Arc::new(Store::open(&home).unwrap()), model_url: agents.serve_model(), root, agents }
    }

    /// A new project, which shares no cache with the others.
    pub(super) fn new_project(&self, plan: &Plan) -> PathBuf {
        let project = tempfile::tempdir_in(self.root.path()).unwrap().keep().canonicalize().unwrap();
        let variables = format!("OPENAI_BASE_URL={}\nDB_PASSWORD={SECRET}\n", self.model_url);
        std::fs::write(project.join(".env"), variables).unwrap();
        Self::write_workflows(plan, &project);
        project
    }

    pub(super) fn write_workflows(plan: &Plan, project: &Path) {
        for (name, workflow) in workflow_files::files_of(plan) {
            std::fs::write(project.join(name), format!("{workflow:#}")).unwrap();
        }
    }

    /// Runs a plan in a new project, without crashes.
    pub(super) fn run(&self, plan: &Plan, faults: Faults) -> Observed {
        self.run_in(plan, &self.new_project(plan), Start::Run, faults, &[])
    }

    /// Sees a run to its end. The daemon crashes after each of the given numbers of commits, and starts again.
    pub(super) fn run_in(
        &self,
        plan: &Plan,
        project: &Path,
        start: Start,
        faults: Faults,
        crashes: &[usize],
    ) -> Observed {
        *self.agents.journal() = Journal::new(faults);
        let earlier = self.newest_run(project);
        let mut commits_until_crash = crashes.iter().copied();
        let run = loop {
            self.store.fuse.set(commits_until_crash.next());
            match self.until_crash(self.run_daemon(plan, project, start, earlier)) {
                DaemonExit::RunEnded(run) => break run,
                DaemonExit::NothingToRun => break earlier.unwrap(),
                DaemonExit::Crashed => self.agents.journal().crashes += 1,
            }
        };
        let (progress, _) = self.store.progress(run).unwrap();
        let journal = std::mem::take(&mut *self.agents.journal());
        let files = self.files_of(project, run);
        Observed { run, status: progress.status, dollars_counted: progress.spend.known, journal, files }
    }

    /// Runs a daemon on a Tokio runtime of its own, until the daemon returns or the store's fuse blows.
    fn until_crash(&self, daemon: impl Future<Output = DaemonExit>) -> DaemonExit {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let exit = runtime.block_on(async {
            tokio::select! {
                exit = tokio::time::timeout(Duration::from_secs(120), daemon) => exit.expect("the run is stuck"),
                () = self.store.fuse.blown() => DaemonExit::Crashed,
            }
        });
        drop(runtime);
        // An empty write waits for any commit that is on its way, which must land before the next daemon starts.
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(self.store.write_shelves(Vec::new())).unwrap();
        exit
    }

    /// Starts a daemon, and sees the run to its end. After a crash, a run newer than `earlier` is taken up again.
    async fn run_daemon(&self, plan: &Plan, project: &Path, start: Start, earlier: Option<RunId>) -> DaemonExit {
        let (reader, service) = self.start_daemon();
        let mut run = self.newest_run(project);
        if run.is_none() || run == earlier {
            run = start_run(&service, project, start).await;
        }
        let Some(run) = run else { return DaemonExit::NothingToRun };
        self.answer_and_resume(&service, plan, run).await;
        while self.store.unfinished_runs(|_, _| true).next().is_some() || reader.is_live(run) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        DaemonExit::RunEnded(run)
    }

    fn start_daemon(&self) -> (RunReader, Service) {
        let home = self.root.path().join("home");
        let config = ConfigFile::open(home.join("config.yaml")).unwrap();
        let adapters = Adapters::new(&home).with_remote(Arc::new(self.agents.clone()));
        let runtime = Runtime::start(&home, self.store.clone(), config, adapters).unwrap();
        let service = Service::new(&runtime, &Home::at(home), String::new(), CancellationToken::new());
        (runtime.reader, service)
    }

    /// The newest run of a project that is not nested in another.
    fn newest_run(&self, project: &Path) -> Option<RunId> {
        Some(self.store.runs(|series, _| series.is_in(Some(project)) && !series.is_nested).next()?.id)
    }

    /// Answers each question as the plan says, and resumes the run whenever it is held, until it has ended.
    async fn answer_and_resume(&self, service: &Service, plan: &Plan, run: RunId) {
        loop {
            let current = service.runs.wait_run(run_ref(run)).await.unwrap();
            if let Some(question) = current.questions.first() {
                self.agents.journal().questions.push(question.text.clone());
                let request = api::AnswerRequest {
                    run: Some(run_ref(run)),
                    target: question.id.clone(),
                    text: answer_to(&question.text, plan).to_owned(),
                    ..Default::default()
                };
                service.runs.answer(request).await.unwrap();
            } else if current.status() == api::RunStatus::Interrupted {
                assert!(current.reason().contains("on_interrupt: hold"), "{}", current.reason());
                self.agents.journal().resumes += 1;
                service.runs.resume_run(resume_request(run)).await.unwrap();
            } else if current.completed_at.is_some() {
                return;
            }
        }
    }

    fn files_of(&self, project: &Path, run: RunId) -> BTreeMap<String, String> {
        let state = self.store.state(run, LogPosition::MAX).unwrap().0;
        let workspaces = state.nodes.iter().filter_map(NodeState::child).chain([run]).map(|run| self.workspace_of(run));
        let mut files = BTreeMap::new();
        for folder in workspaces.chain([project.to_owned()]) {
            let Ok(entries) = std::fs::read_dir(folder.join("out")) else { continue };
            for file in entries.map(Result::unwrap) {
                files.insert(file.file_name().into_string().unwrap(), std::fs::read_to_string(file.path()).unwrap());
            }
        }
        files
    }

    /// The folder of a run's workspace. A replay in which no node enters the workspace keeps that of the earlier run.
    fn workspace_of(&self, run: RunId) -> PathBuf {
        let own = self.root.path().join(format!("home/workspaces/{run}"));
        if let Some(earlier) = self.store.setup(run).unwrap().options.workspace.earlier
            && !own.exists()
        {
            return self.workspace_of(earlier.run);
        }
        own
    }

    /// The outputs of a run's nodes by id, without those of workers.
    pub(super) fn outputs_of(&self, run: RunId) -> BTreeMap<String, Vec<String>> {
        let state = self.store.state(run, LogPosition::MAX).unwrap().0;
        let mut outputs = BTreeMap::new();
        for node in state.nodes.iter().filter(|node| !node.plan.is_worker()) {
            let texts = node.outputs().iter().map(|artifact| self.text_of(artifact)).collect();
            outputs.insert(node.plan.id.clone(), texts);
        }
        outputs
    }

    fn text_of(&self, artifact: &Artifact) -> String {
        self.store.contents().shown(&artifact.output.content).unwrap().raw().to_owned()
    }

    pub(super) fn assert_no_secret_is_stored(&self) {
        for file in walkdir::WalkDir::new(self.root.path().join("home")).into_iter().flatten() {
            let bytes = std::fs::read(file.path()).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&bytes).contains(SECRET), "{} holds the secret", file.path().display());
        }
    }
}

/// An approval's question is the tag of its step. Any other question is answered with yes.
fn answer_to(question: &str, plan: &Plan) -> &'static str {
    let is_rejected = plan.steps.iter().any(|step| step.script.tag == question && step.is_rejected_approval());
    if is_rejected { "no" } else { "yes" }
}

fn resume_request(run: RunId) -> api::ResumeRequest {
    api::ResumeRequest { run: Some(run_ref(run)), ..Default::default() }
}

fn run_ref(run: RunId) -> api::RunRef {
    api::RunRef { run: run.to_string(), caller: None }
}

/// `None` for a replay that finds nothing to run.
async fn start_run(service: &Service, project: &Path, start: Start) -> Option<RunId> {
    let path = project.join("main.json").to_string_lossy().into_owned();
    let request = api::StartRunRequest { path, cache: matches!(start, Start::Cached), ..Default::default() };
    let started = match start {
        Start::Run | Start::Cached => service.runs.start_run(request).await,
        Start::Resume(run) => service.runs.resume_run(resume_request(run)).await,
        Start::ReplayChanged(run) => {
            let request = api::ReplayRequest { run: Some(run_ref(run)), changed: true, ..Default::default() };
            service.runs.replay(request).await
        }
    };
    match started {
        Ok(started) => Some(RunId::range_of(&started.run?.run_id)?.0),
        Err(error) if error.message.contains("nothing has changed") => None,
        Err(error) => panic!("{error:#?}"),
    }
}
