//! The conversations that outlast runs. Each belongs to one graph of one project.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OwnedMutexGuard;

use super::context::RunContext;
use crate::adapters::Threads;
use crate::model::{Failure, Json, Payload, SpecIndex};
use crate::store::Shelf;

pub(super) struct NodeThreads {
    pub(super) context: Arc<RunContext>,
    pub(super) spec: SpecIndex,
}

impl NodeThreads {
    fn key_of(&self, name: &str) -> String {
        let scope = &self.context.scope;
        let project = scope.resources.project.root.to_string_lossy();
        Json::of(&(project, &scope.workflow.nodes[self.spec].uri, name)).raw().to_owned()
    }
}

#[async_trait]
impl Threads for NodeThreads {
    async fn open(&self, name: &str) -> Result<(OwnedMutexGuard<()>, Option<Payload>), Failure> {
        let key = self.key_of(name);
        let shared = &self.context.shared;
        let lock = shared.thread_locks.lock(&key).await;
        Ok((lock, shared.store.find(Shelf::Threads, &key)?))
    }

    async fn save(&self, name: &str, state: &Payload) -> Result<(), Failure> {
        let change = Shelf::Threads.put(&self.key_of(name), state)?;
        Ok(self.context.shared.store.write_shelves(vec![change]).await?)
    }
}
