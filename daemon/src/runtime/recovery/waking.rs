//! Gives a sleeping run a task, together with the runs above and below it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use binex_proto::{Error, Result};
use futures_util::FutureExt;

use super::reload::Reloader;
use super::waiting::{Waited, until_it_may_go_on};
use crate::engine::Ledger;
use crate::model::{RunId, RunState};
use crate::runtime::driver::drive;
use crate::runtime::launch::Launcher;
use crate::runtime::live_runs::{READ_RETRY, Woken};
use crate::runtime::mailbox::RecoveryInputs;
use crate::runtime::run_task::{Exit, RunTask};
use crate::runtime::shared::Shared;
use crate::store::{LogPosition, Store};

#[derive(Clone)]
pub(super) struct Waker {
    pub(super) shared: Arc<Shared>,
    pub(super) reloader: Arc<Reloader>,
    pub(super) launcher: Arc<Launcher>,
}

impl Waker {
    pub(super) fn wake(&self, id: RunId) {
        let Shared { store, live, shutdown, .. } = &*self.shared;
        let mut top = id;
        while let Some(parent) = store.listed(top).and_then(|run| run.parent)
            && live.is_asleep(parent)
        {
            top = parent;
        }
        let mut family = Vec::new();
        let mut to_wake = vec![top];
        while let Some(id) = to_wake.pop() {
            let Some(woken) = live.wake(id) else { continue };
            to_wake.extend(store.children_of(id).iter().map(|child| child.id));
            let run = woken.run.clone();
            if let Some(parent) = live.parent_of(&run) {
                parent.add_child(&run);
            } else if run.info().parent.is_some() {
                shutdown.spawn(async move { run.cancel().await });
            }
            family.push(woken);
        }
        // A run must find its nested runs awake from its first step, so no task starts before all are linked.
        for woken in family {
            shutdown.spawn(self.clone().serve(woken));
        }
    }

    async fn serve(self, Woken { run, port, inputs }: Woken) {
        let id = run.info().id;
        let mut task = RunTask::new(self.shared.clone(), run, port);
        let state = loop {
            let store = self.shared.store.clone();
            match self.reloader.in_turn(move || read_state(&store, id)).await {
                Ok(state) => break state,
                Err(Unread::ForNow(error)) if !self.shared.shutdown.has_begun() => {
                    task.refuse_commands(&error);
                    tokio::time::sleep(READ_RETRY).await;
                }
                // One run's damaged log must not stop any other.
                Err(Unread::ForNow(error) | Unread::Damaged(error)) => return task.give_up(&error),
            }
        };
        // The store has the progress of a run that was at work only as of its last change of status.
        task.port.committed.send_if_modified(|committed| {
            std::mem::replace(&mut committed.progress, state.progress.clone()) != state.progress
        });
        let outcome = AssertUnwindSafe(self.wait_and_drive(&mut task, Ledger::new(state), inputs)).catch_unwind().await;
        task.finish(outcome).await;
    }

    async fn wait_and_drive(self, task: &mut RunTask, mut ledger: Ledger, inputs: RecoveryInputs) -> Result<Exit> {
        match until_it_may_go_on(task, &mut ledger, &self.reloader, inputs).await? {
            Waited::MayGoOn(scope) => drive(task, ledger, *scope, self.launcher).await,
            Waited::Exit(exit) => Ok(exit),
        }
    }
}

enum Unread {
    ForNow(Error),
    Damaged(Error),
}

fn read_state(store: &Store, id: RunId) -> Result<RunState, Unread> {
    match catch_unwind(AssertUnwindSafe(|| store.state(id, LogPosition::MAX))) {
        Ok(Ok((state, _))) => Ok(state),
        Ok(Err(error)) if error.is_damage() => Err(Unread::Damaged(error.into())),
        Ok(Err(error)) => Err(Unread::ForNow(error.into())),
        Err(_) => Err(Unread::Damaged(Error::internal("its events do not add up"))),
    }
}
