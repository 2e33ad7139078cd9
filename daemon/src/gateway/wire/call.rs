//! Sends a task on the wire that the agent's card calls for, and stops the task if its caller goes away.

use std::sync::Arc;

use reqwest::Client;

use super::card::Card;
use super::execute;
use super::request::CANCEL_TIMEOUT;
use super::standard::{RemoteTask, Session};
use super::task::{Returned, Task};
use crate::gateway::address::Address;
use crate::model::Failure;

/// Dropping the future tells the agent to stop.
pub(crate) async fn send(
    address: &Arc<Address>,
    client: &Client,
    card: &Arc<Card>,
    task: &Task<'_>,
) -> Result<Returned, Failure> {
    let task_id = &task.work.task_id;
    let mut guard =
        CancelOnDrop { address, client, card, task_id, remote: RemoteTask::default(), may_be_running: true };
    let outcome = match &card.interface {
        None => execute::call(address, client, task).await,
        Some(interface) => Session { address, client, interface }.run(task, &mut guard.remote).await,
    };
    // A call can fail by losing sight of a standard task, which then goes on running.
    guard.may_be_running = outcome.is_err() && guard.remote.id.is_some();
    outcome
}

/// Tells an agent to stop a task, and ignores the reply. A standard agent knows the task only by its own `remote_id`.
pub(crate) async fn cancel(address: &Address, client: &Client, card: &Card, task_id: &str, remote_id: Option<&str>) {
    let request = match &card.interface {
        None => execute::cancel_request(address, client, task_id),
        Some(interface) => {
            let Some(remote_id) = remote_id else { return };
            Session { address, client, interface }.cancel_request(remote_id)
        }
    };
    let _ = request.timeout(CANCEL_TIMEOUT).send().await;
}

/// Cancels a task in the background, if it is dropped while the task may be running.
struct CancelOnDrop<'a> {
    address: &'a Arc<Address>,
    client: &'a Client,
    card: &'a Arc<Card>,
    task_id: &'a str,
    remote: RemoteTask,
    may_be_running: bool,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if !self.may_be_running {
            return;
        }
        let address = self.address.clone();
        let client = self.client.clone();
        let card = self.card.clone();
        let task_id = self.task_id.to_owned();
        let remote = std::mem::take(&mut self.remote);
        tokio::spawn(async move {
            let remote_id = remote.wait_for_id().await;
            cancel(&address, &client, &card, &task_id, remote_id.as_deref()).await;
        });
    }
}
