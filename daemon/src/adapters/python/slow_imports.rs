//! How long an import may take. Importing a large library takes seconds, in which users' code cannot report progress.

use std::time::Duration;

use crate::adapters::Call;
use crate::model::{Failure, FailureKind};

/// The limit for a request to a worker outside a run, and how long an import counts as progress within one.
const IMPORT_TIMEOUT: Duration = Duration::from_secs(120);

/// Limits work that no node's deadline covers.
pub(super) async fn with_import_timeout<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    match tokio::time::timeout(IMPORT_TIMEOUT, work).await {
        Ok(result) => result,
        Err(_) => Err(Failure::new(FailureKind::Timeout, format!("Python gave no answer within {IMPORT_TIMEOUT:?}"))),
    }
}

/// Reports progress for a node that has a heartbeat, twice in each period, until `work` ends or `IMPORT_TIMEOUT` has
/// passed.
pub(in crate::adapters) async fn with_heartbeats<T>(call: &Call, work: impl Future<Output = T>) -> T {
    let Some(period) = call.request.node.heartbeat else { return work.await };
    let mut work = std::pin::pin!(work);
    let max_heartbeats = 2 * IMPORT_TIMEOUT.as_micros() / period.as_micros();
    for _ in 0..max_heartbeats {
        let outcome = tokio::time::timeout(period / 2, &mut work).await;
        call.host.reporter.progress();
        if let Ok(value) = outcome {
            return value;
        }
    }
    work.await
}
