//! The conversations that outlast runs. Each belongs to one graph of one project.
//!
//! A replay or an evaluation must not speak in a user's conversation, so it carries on a *branch*: a copy that is removed
//! with its run. A replay's branch begins where the same node began in the earlier run.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tokio::sync::OwnedMutexGuard;

use super::context::RunContext;
use crate::adapters::{OpenedThread, ThreadEnd, Threads};
use crate::model::{Failure, Json, Payload, RunId, SpecIndex};
use crate::store::Shelf;

pub(super) struct NodeThreads {
    context: Arc<RunContext>,
    spec: SpecIndex,
    /// The id of the node or of its worker, and its pass.
    place: (String, u32),
    open: Mutex<Option<Open>>,
}

struct Open {
    key: String,
    end: Option<ThreadEnd>,
    _lock: OwnedMutexGuard<()>,
}

impl NodeThreads {
    pub(super) fn new(context: Arc<RunContext>, spec: SpecIndex, place: (String, u32)) -> Self {
        Self { context, spec, place, open: Mutex::default() }
    }

    fn open_key(&self) -> String {
        crate::lock(&self.open).as_ref().map(|open| open.key.clone()).unwrap_or_default()
    }

    fn branch_key(&self, key: &str) -> String {
        format!("{key} in {}", self.context.run.info().id)
    }

    fn start_key(&self, key: &str, run: RunId) -> String {
        let (node, pass) = &self.place;
        format!("{key} in {run} before pass {pass} of {node}")
    }

    /// The run's own copy, or else what this node started from in the nearest of the runs that led to this one.
    fn find_branch(&self, key: &str) -> Result<Option<Payload>, Failure> {
        let store = &self.context.shared.store;
        let mut found = store.find(Shelf::Threads, &self.branch_key(key))?;
        let mut earlier = self.context.run.info().earlier_run();
        while let (None, Some(run)) = (&found, earlier) {
            found = store.find(Shelf::Threads, &self.start_key(key, run))?;
            earlier = store.info(run).ok().and_then(|info| info.earlier_run());
        }
        Ok(found)
    }
}

#[async_trait]
impl Threads for NodeThreads {
    async fn open(&self, name: &str) -> Result<OpenedThread, Failure> {
        let RunContext { scope, shared, .. } = &*self.context;
        let project = scope.resources.project.root.to_string_lossy();
        let key = Json::of(&(project, &scope.workflow.nodes[self.spec].uri, name)).raw().to_owned();
        *crate::lock(&self.open) = None;
        let lock = shared.thread_locks.lock(&key).await;
        let is_branch = scope.options.branches_threads;
        let mut state = if is_branch { self.find_branch(&key)? } else { None };
        if state.is_none() {
            state = shared.store.find(Shelf::Threads, &key)?;
        }
        *crate::lock(&self.open) = Some(Open { key, end: None, _lock: lock });
        Ok(OpenedThread { state, is_branch })
    }

    async fn note_start(&self, state: &Payload) -> Result<(), Failure> {
        let run = self.context.run.info().id;
        let change = Shelf::Threads.put_for(run, &self.start_key(&self.open_key(), run), state)?;
        Ok(self.context.shared.store.write_shelves(vec![change]).await?)
    }

    fn hold_end(&self, end: ThreadEnd) {
        if let Some(open) = &mut *crate::lock(&self.open) {
            open.end = Some(end);
        }
    }

    fn end(&self) -> Option<ThreadEnd> {
        crate::lock(&self.open).as_ref()?.end.clone()
    }

    async fn save(&self, state: &Payload) -> Result<(), Failure> {
        let key = self.open_key();
        let change = if self.context.scope.options.branches_threads {
            Shelf::Threads.put_for(self.context.run.info().id, &self.branch_key(&key), state)?
        } else {
            Shelf::Threads.put(&key, state)?
        };
        Ok(self.context.shared.store.write_shelves(vec![change]).await?)
    }
}
