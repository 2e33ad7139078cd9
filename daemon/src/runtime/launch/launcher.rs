//! The one way in which a run starts.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use binex_proto::{Error, Result};
use futures_util::FutureExt;
use tokio::sync::OwnedMutexGuard;

use super::loading::WorkflowLoader;
use super::prepare::{NewRun, prepare};
use crate::blocking::blocking;
use crate::model::{KeyedRequest, RunId};
use crate::project::GitProbe;
use crate::runtime::driver::drive;
use crate::runtime::live_run::LiveRun;
use crate::runtime::named_locks::NamedLocks;
use crate::runtime::run_task::RunTask;
use crate::runtime::shared::Shared;
use crate::runtime::spec::{Launch, Launched, Rerun, RerunKind, RunSpec, Source};
use crate::runtime::upkeep::{NoRemoval, Upkeep};

pub(crate) struct Launcher {
    shared: Arc<Shared>,
    loader: WorkflowLoader,
    upkeep: Upkeep,
    git: GitProbe,
    locks: NamedLocks,
}

/// What a start holds until its first commit is on disk, even if its caller hangs up before that.
pub(super) struct StartLocks {
    /// Keeps a second resume of the same run from starting another successor.
    _resumed_run: Option<OwnedMutexGuard<()>>,
    /// Keeps a second request with the same key from starting another run.
    _idempotency_key: Option<OwnedMutexGuard<()>>,
    /// A replay or a resume names an earlier run before the store knows that.
    _no_removal: Option<NoRemoval>,
}

impl Launcher {
    pub(in crate::runtime) fn new(shared: Arc<Shared>, loader: WorkflowLoader, upkeep: Upkeep) -> Self {
        Self { shared, loader, upkeep, git: GitProbe::default(), locks: NamedLocks::default() }
    }

    /// Returns once the run is on disk. It goes on by itself from there.
    pub(crate) async fn launch(self: &Arc<Self>, spec: RunSpec) -> Result<Launched> {
        let store = &self.shared.store;
        let request = spec.settings.idempotency.as_ref().map(|idempotency| KeyedRequest {
            key: store.fingerprint(&idempotency.key),
            content: store.fingerprint(&idempotency.request),
        });
        let locks = self.take_locks(&spec.source, request.as_ref()).await?;
        if let Some(request) = &request
            && let Some(id) = self.started_before(request)?
        {
            return Ok(Launched { id, run: None, warnings: Vec::new(), unused_vars: Vec::new() });
        }
        self.refuse_second_resume(&spec.source)?;

        let offers_terminal = spec.settings.offers_terminal;
        let launcher = self.clone();
        let mut new = blocking(move || prepare(&launcher.shared, &launcher.loader, spec, request)).await?;
        new.info.git = self.git.state_of(&new.scope.resources.project).await;
        let warnings = std::mem::take(&mut new.warnings);
        let unused_vars = std::mem::take(&mut new.unused_vars);

        if offers_terminal && new.info.is_of_a_command() {
            self.shared.adapters.terminals.offer(new.info.id);
        }
        let run = self.start_task(new, locks)?;
        run.wait_until(|committed| committed.position > 0).await?;
        Ok(Launched { id: run.info().id, run: Some(run), warnings, unused_vars })
    }

    /// The run that an idempotency key has started.
    pub(crate) async fn run_with_key(&self, key: &str) -> Result<Option<RunId>> {
        let key = self.shared.store.fingerprint(key);
        let _no_start_in_progress = self.locks.lock(&key).await;
        Ok(self.shared.store.lookup(&key)?)
    }

    async fn take_locks(&self, source: &Source, request: Option<&KeyedRequest>) -> Result<StartLocks> {
        let mut resumed_run = None;
        if let Source::Rerun(Rerun { of, kind: RerunKind::Resume { .. }, .. }) = source {
            resumed_run = Some(self.locks.lock(&of.to_string()).await);
        }
        let mut idempotency_key = None;
        if let Some(request) = request {
            idempotency_key = Some(self.locks.lock(&request.key).await);
        }
        let mut no_removal = None;
        if let Source::Rerun(_) = source {
            no_removal = Some(self.upkeep.hold_off_removals().await);
        }
        Ok(StartLocks { _resumed_run: resumed_run, _idempotency_key: idempotency_key, _no_removal: no_removal })
    }

    /// A second successor would repeat the first one's calls.
    fn refuse_second_resume(&self, source: &Source) -> Result<()> {
        if let Source::Rerun(Rerun { of, kind: RerunKind::Resume { from: None }, .. }) = source
            && let Some(successor) = self.shared.store.successor(*of)?
        {
            return Err(Error::conflict(format!("Run '{of}' has already been resumed, as {successor}"))
                .with_hint(format!("go on from there, or `binex replay {of} --changed` to run its rest again")));
        }
        Ok(())
    }

    /// A key is stored in its run's first commit, so a crash cannot part the two.
    fn started_before(&self, request: &KeyedRequest) -> Result<Option<RunId>> {
        let Some(id) = self.shared.store.lookup(&request.key)? else { return Ok(None) };
        if self.shared.store.setup(id)?.options.starter.request.as_ref() != Some(request) {
            return Err(Error::conflict(format!("this idempotency key started {id}, with another request"))
                .with_hint("use a new key for each new run"));
        }
        Ok(Some(id))
    }

    fn start_task(self: &Arc<Self>, new: NewRun, locks: StartLocks) -> Result<LiveRun> {
        if self.shared.shutdown.has_begun() {
            return Err(Error::stopping());
        }
        let NewRun { id, lease, info, setup, scope, ledger, parent_node, .. } = new;
        let (run, port) = self.shared.live.add_new(info);
        if scope.options.stream {
            run.keep_tokens_for_first_watcher();
        }
        run.set_parent_node(parent_node);
        if let Some(parent) = self.shared.live.parent_of(&run) {
            parent.add_child(&run);
        }

        let mut task = RunTask::new(self.shared.clone(), run.clone(), port);
        task.setup = Some(Box::new(setup));
        task.until_first_commit = Some(Box::new((id, lease, locks)));
        let launcher = self.clone();
        self.shared.shutdown.spawn(async move {
            let outcome = AssertUnwindSafe(drive(&mut task, ledger, scope, launcher)).catch_unwind().await;
            task.finish(outcome).await;
        });
        Ok(run)
    }
}

#[async_trait]
impl Launch for Launcher {
    async fn launch_nested(self: Arc<Self>, spec: RunSpec) -> Result<Launched> {
        self.launch(spec).await
    }

    async fn started_with(&self, key: &str) -> Result<Option<RunId>> {
        self.run_with_key(key).await
    }
}
