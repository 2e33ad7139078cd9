//! The trait that each kind of agent implements.

use std::time::Duration;

use async_trait::async_trait;

use super::call::Call;
use super::host::ThreadEnd;
use super::resources::Resources;
use crate::model::{Failure, Json, Output, Question, Timestamp};
use crate::workflow::Agent;

#[async_trait]
pub(crate) trait Adapter: Send + Sync {
    /// The future is dropped on a cancel or a deadline.
    async fn execute(&self, call: &Call) -> Result<Reply, Failure>;

    /// For an attempt that has carried on a thread, once its output has passed the node's checks.
    async fn end_thread(&self, _call: &Call, _end: ThreadEnd) -> Result<(), Failure> {
        Ok(())
    }

    /// Stops whatever dropping `execute` did not.
    async fn cancel(&self, _call: &Call) {}

    /// Stops work that an attempt left with its agent, at a crash or a question. The call has no inputs.
    async fn recall(&self, _call: &Call) {}

    /// Whether the agent could take a call now. Asking must cost nothing.
    async fn health(&self, _agent: &Agent, _resources: &Resources) -> Health {
        Health::Alive
    }
}

pub(crate) enum Reply {
    Outputs(Vec<Output<Json>>),
    /// The attempt fails, and this output is kept for debugging.
    Refused(Vec<Output<Json>>, Failure),
    /// The node needs a person. It is executed again with the answer.
    Ask(Question),
    /// The node is executed again on its signal, or at this time.
    Wait(Option<Timestamp>),
    /// A usage limit ends after this time. The node is executed again then, or else fails with this.
    Limited(Duration, Failure),
}

pub(crate) enum Health {
    Alive,
    Degraded(String),
    Down(String),
}
