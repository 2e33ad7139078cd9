//! The workers of calls that were dropped, at a cancel or a deadline.
//!
//! Dropping a lease kills its worker at once. So a call holds its lease in a [`LeaseGuard`], which moves it here when
//! the call is dropped. The adapter's `cancel`, which the runtime calls next, then gives the code time to clean up.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use super::pool::Lease;
use crate::adapters::Call;
use crate::project::StoppingProcess;

/// How long stopped code gets for its `finally` blocks, and a plugin for its `cancel` and `close`.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct AbandonedWorkers(Mutex<HashMap<AttemptKey, Abandoned>>);

#[derive(PartialEq, Eq, Hash)]
struct AttemptKey {
    task_id: String,
    number: usize,
}

struct Abandoned {
    lease: Lease,
    /// Makes the workspace wait for the worker, whose code may write there until it has been stopped.
    workspace_hold: Option<StoppingProcess>,
}

/// Holds the lease of a call in progress.
pub(super) struct LeaseGuard<'a> {
    /// `None` only once `into_lease` has taken it.
    lease: Option<Lease>,
    abandoned: &'a AbandonedWorkers,
    call: &'a Call,
}

impl AbandonedWorkers {
    pub(super) fn guard<'a>(&'a self, lease: Lease, call: &'a Call) -> LeaseGuard<'a> {
        LeaseGuard { lease: Some(lease), abandoned: self, call }
    }

    pub(super) async fn stop_worker_of(&self, call: &Call) {
        let abandoned = crate::lock(&self.0).remove(&AttemptKey::of(call));
        if let Some(Abandoned { lease, workspace_hold }) = abandoned {
            lease.stop(GRACE).await;
            drop(workspace_hold);
        }
    }
}

impl AttemptKey {
    fn of(call: &Call) -> Self {
        Self { task_id: call.request.task_id(), number: call.request.number }
    }
}

impl LeaseGuard<'_> {
    pub(super) fn lease(&mut self) -> &mut Lease {
        self.lease.as_mut().expect("a guard has its lease for as long as it lives")
    }

    /// Takes the lease back from a call that has ended by itself.
    pub(super) fn into_lease(mut self) -> Lease {
        self.lease.take().expect("a guard has its lease for as long as it lives")
    }
}

impl Drop for LeaseGuard<'_> {
    fn drop(&mut self) {
        let Some(lease) = self.lease.take() else { return };
        let mut workspace_hold = None;
        if self.call.workspace.is_some() {
            workspace_hold = Some(self.call.host.resources.workspace.stopping_process());
        }
        crate::lock(&self.abandoned.0).insert(AttemptKey::of(self.call), Abandoned { lease, workspace_hold });
    }
}
