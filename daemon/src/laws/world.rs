//! The real service, runtime and store, with a person who answers and resumes, and a power switch.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use binex_proto::{self as api, Home};

use super::generator::{Kind, Plan};
use super::outside::{Journal, Outside, SECRET};
use crate::adapters::Adapters;
use crate::config::ConfigFile;
use crate::model::{NodeState, RunId, RunStatus};
use crate::runtime::{RunReader, Runtime};
use crate::service::Service;
use crate::store::{LogPosition, Store};

/// One home, which serves many cases.
pub(super) struct World {
    root: tempfile::TempDir,
    store: Arc<Store>,
    outside: Outside,
    model_url: String,
}

#[derive(Clone, Copy)]
pub(super) enum Start {
    Run,
    Cached,
    Resume(RunId),
    ReplayChanged(RunId),
}

/// What a run came to.
#[derive(Debug)]
pub(super) struct Observed {
    pub(super) run: RunId,
    pub(super) status: RunStatus,
    pub(super) dollars_counted: f64,
    pub(super) journal: Journal,
    /// The files that tools have written, in the project and in workspaces.
    pub(super) files: BTreeMap<String, String>,
}

impl World {
    pub(super) fn new() -> Self {
        let (root, outside) = (tempfile::tempdir().unwrap(), Outside::default());
        let home = root.path().join("home");
        std::fs::create_dir(&home).unwrap();
        std::fs::write(home.join("config.yaml"), "prices: {openai/fake: {input: 1, output: 1}}").unwrap();
        Self { store: Arc::new(Store::open(&home).unwrap()), model_url: outside.serve_model(), root, outside }
    }

    /// A new project, which shares no cache with the others.
    pub(super) fn project(&self, plan: &Plan) -> PathBuf {
        let project = tempfile::tempdir_in(self.root.path()).unwrap().keep().canonicalize().unwrap();
        let variables = format!("OPENAI_BASE_URL={}\nDB_PASSWORD={SECRET}\n", self.model_url);
        std::fs::write(project.join(".env"), variables).unwrap();
        Self::write(plan, &project);
        project
    }

    pub(super) fn write(plan: &Plan, project: &Path) {
        for (name, workflow) in plan.files() {
            std::fs::write(project.join(name), format!("{workflow:#}")).unwrap();
        }
    }

    pub(super) fn run(&self, plan: &Plan, is_mended: bool) -> Observed {
        self.play(plan, &self.project(plan), Start::Run, is_mended, &[])
    }

    /// Sees a run to its end. The daemon dies after each of the given numbers of commits, and starts again.
    pub(super) fn play(
        &self,
        plan: &Plan,
        project: &Path,
        start: Start,
        is_mended: bool,
        crashes: &[usize],
    ) -> Observed {
        *crate::lock(&self.outside.0) = Journal::default();
        crate::lock(&self.outside.0).is_mended = is_mended;
        let earlier = self.newest_run(project);
        let mut fuses = crashes.iter();
        let run = loop {
            self.store.fuse.set(fuses.next().copied());
            let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let life = async {
                let (reader, service) = self.start_daemon();
                let run = match self.newest_run(project).filter(|&run| Some(run) != earlier) {
                    Some(run) => run,
                    None => begin(&service, project, start).await?,
                };
                self.attend(&service, plan, run).await;
                while !reader.live_runs().is_empty() {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                Some(run)
            };
            let ending = tokio.block_on(async {
                tokio::select! {
                    run = tokio::time::timeout(Duration::from_secs(120), life) => Some(run.expect("the run is stuck")),
                    () = self.store.fuse.blown() => None,
                }
            });
            drop(tokio);
            // A commit that was on its way must be there before the next daemon reads the store.
            tokio::runtime::Builder::new_current_thread()
                .build()
                .unwrap()
                .block_on(self.store.shelve(Vec::new()))
                .unwrap();
            match ending {
                Some(Some(run)) => break run,
                Some(None) => break earlier.unwrap(),
                None => crate::lock(&self.outside.0).crashes += 1,
            }
        };
        let progress = self.store.progress(run).unwrap();
        let journal = std::mem::take(&mut *crate::lock(&self.outside.0));
        let files = self.files_of(project, run);
        Observed { run, status: progress.status, dollars_counted: progress.spend.known, journal, files }
    }

    fn start_daemon(&self) -> (RunReader, Service) {
        let home = self.root.path().join("home");
        let config = ConfigFile::open(home.join("config.yaml")).unwrap();
        let adapters = Adapters::new(&home).with_remote(Arc::new(self.outside.clone()));
        let runtime = Runtime::start(&home, self.store.clone(), config, adapters).unwrap();
        let service = Service::new(&runtime, &Home::at(home), String::new(), Default::default());
        (runtime.reader, service)
    }

    fn newest_run(&self, project: &Path) -> Option<RunId> {
        self.store.runs(Some(project)).map(Result::unwrap).find(|&run| self.store.info(run).unwrap().parent.is_none())
    }

    /// Answers each question as the plan says, and resumes what is held.
    async fn attend(&self, service: &Service, plan: &Plan, run: RunId) {
        loop {
            let now = service.runs.wait_run(named(run)).await.unwrap();
            if let Some(question) = now.questions.first() {
                let rejects = |step: &super::generator::Step| step.kind == Kind::Approval { approves: false };
                let is_rejected = plan.steps.iter().any(|step| step.script.tag == question.text && rejects(step));
                let text = if is_rejected { "no" } else { "yes" }.to_owned();
                crate::lock(&self.outside.0).questions.push(question.text.clone());
                let request = api::AnswerRequest {
                    run: Some(named(run)),
                    target: question.id.clone(),
                    text,
                    ..Default::default()
                };
                service.runs.answer(request).await.unwrap();
            } else if now.status() == api::RunStatus::Interrupted {
                assert!(now.reason().contains("on_interrupt: hold"), "{}", now.reason());
                crate::lock(&self.outside.0).resumes += 1;
                service
                    .runs
                    .resume_run(api::ResumeRequest { run: Some(named(run)), ..Default::default() })
                    .await
                    .unwrap();
            } else if now.completed_at.is_some() {
                return;
            }
        }
    }

    fn files_of(&self, project: &Path, run: RunId) -> BTreeMap<String, String> {
        let state = self.store.state(run, LogPosition::MAX).unwrap().0;
        let workspaces = state.nodes.iter().filter_map(NodeState::child).chain([run]).map(|run| self.workspace_of(run));
        let mut files = BTreeMap::new();
        for folder in workspaces.chain([project.to_owned()]) {
            for file in std::fs::read_dir(folder.join("out")).into_iter().flatten().map(Result::unwrap) {
                files.insert(file.file_name().into_string().unwrap(), std::fs::read_to_string(file.path()).unwrap());
            }
        }
        files
    }

    /// A replay in which no node enters the workspace leaves it where it was.
    fn workspace_of(&self, run: RunId) -> PathBuf {
        let own = self.root.path().join(format!("home/workspaces/{run}"));
        match self.store.setup(run).unwrap().options.workspace.earlier {
            Some(earlier) if !own.exists() => self.workspace_of(earlier.run),
            _ => own,
        }
    }

    /// What each node of a run gave.
    pub(super) fn outputs_of(&self, run: RunId) -> BTreeMap<String, Vec<String>> {
        let state = self.store.state(run, LogPosition::MAX).unwrap().0;
        let text_of = |artifact: &crate::model::Artifact| {
            self.store.blobs().shown(&artifact.output.content).unwrap().raw().to_owned()
        };
        let nodes = state.nodes.iter().filter(|node| !node.plan.is_worker());
        nodes.map(|node| (node.plan.id.clone(), node.outputs().iter().map(text_of).collect())).collect()
    }

    pub(super) fn assert_no_secret_is_stored(&self) {
        for file in walkdir::WalkDir::new(self.root.path().join("home")).into_iter().flatten() {
            let bytes = std::fs::read(file.path()).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&bytes).contains(SECRET), "{} holds the secret", file.path().display());
        }
    }
}

fn named(run: RunId) -> api::RunRef {
    api::RunRef { run: run.to_string(), caller: None }
}

/// `None` for a replay that finds nothing to run.
async fn begin(service: &Service, project: &Path, start: Start) -> Option<RunId> {
    let path = project.join("main.json").to_string_lossy().into_owned();
    let request = api::StartRunRequest { path, cache: matches!(start, Start::Cached), ..Default::default() };
    let started = match start {
        Start::Run | Start::Cached => service.runs.start_run(request).await,
        Start::Resume(run) => {
            service.runs.resume_run(api::ResumeRequest { run: Some(named(run)), ..Default::default() }).await
        }
        Start::ReplayChanged(run) => {
            service.runs.replay(api::ReplayRequest { run: Some(named(run)), changed: true, ..Default::default() }).await
        }
    };
    match started {
        Ok(started) => Some(RunId::range_of(&started.run?.run_id)?.0),
        Err(error) if error.message.contains("nothing has changed") => None,
        Err(error) => panic!("{error:#?}"),
    }
}
