//! Tells a URL that a run has ended or waits.
//!
//! A delivery is stored in the same commit as its event, and removed once it has been made or given up. So a crash may
//! repeat one, but loses none.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use binex_proto::{Result, name_of};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::JoinHandle;

use super::shutdown::Shutdown;
use super::stored_environment::StoredEnvironment;
use crate::adapters::Resources;
use crate::gateway::Gateways;
use crate::http::{is_network_variable, transport_failure};
use crate::model::{Change, Event, RunId, RunInfo, RunState, RunStatus, Timestamp, excerpt, hex};
use crate::project::{Environment, Environments, Project, Variables};
use crate::secrets::{SealKey, SealedText, Secrets, Unopened, is_credential};
use crate::store::{Shelf, ShelfChange, Store};
use crate::workflow::WEBHOOK_SECRET;

const WAITS: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(2)];
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_QUESTION_IDS: usize = 20;
const MAX_ERROR_CHARS: usize = 2000;

/// Where a run reports to.
pub(super) struct Webhook {
    url: String,
    sealed_url: SealedText,
    env: Environment,
    /// The proxy and CA settings in `env`, encrypted.
    network: String,
    folder: PathBuf,
}

impl Webhook {
    pub(super) fn new(url: &str, resources: &Resources, key: &SealKey) -> Self {
        Self {
            url: url.to_owned(),
            sealed_url: resources.secrets.seal_text(url, key),
            env: resources.env.clone(),
            network: StoredEnvironment::of_network(&resources.env).encrypted(key),
            folder: resources.project.folder.clone(),
        }
    }

    fn signature_of(&self, body: &str) -> Option<String> {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(self.env.setting(WEBHOOK_SECRET)?.as_bytes()).ok()?;
        Some(format!("sha256={}", hex(&mac.chain_update(body).finalize().into_bytes())))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Delivery {
    /// The run's id, a hyphen, and the run's count of events.
    id: String,
    url: SealedText,
    body: String,
    /// Made at once, so that the secret is not needed after a restart.
    signature: Option<String>,
    /// The run's proxy and CA settings, encrypted, since its variables are dropped when it ends.
    network: Option<String>,
    folder: PathBuf,
}

/// What a webhook is told of.
#[derive(Clone, Copy)]
enum Occasion {
    Question,
    Status(RunStatus),
}

impl Delivery {
    /// The delivery for one commit's events, if they call for one. `state` is the run's after them.
    pub(super) fn of(events: &[Event], info: &RunInfo, state: &RunState, webhook: &Webhook) -> Option<Self> {
        if info.eval.is_some() || info.parent.is_some() {
            return None;
        }
        let (at, occasion) = last_occasion(events, state)?;
        let body = body_of(occasion, at, info, state);
        Some(Self {
            id: format!("{}-{}", info.id, state.event_count),
            url: webhook.sealed_url.clone(),
            signature: webhook.signature_of(&body),
            body,
            network: Some(webhook.network.clone()),
            folder: webhook.folder.clone(),
        })
    }

    pub(super) fn to_store(&self) -> Option<ShelfChange> {
        Shelf::Outbox.put(&self.id, self).ok()
    }
}

fn last_occasion(events: &[Event], state: &RunState) -> Option<(Timestamp, Occasion)> {
    for Event(at, change) in events.iter().rev() {
        // Other branches may run on for hours, so a question is told of at once, and not when the run comes to wait.
        if let Change::Asked { node, .. } = change
            && state.nodes[*node].is_asking()
        {
            return Some((*at, Occasion::Question));
        }
        if let Change::StatusChanged { status, .. } = change
            && !matches!(status, RunStatus::Running | RunStatus::Waiting)
        {
            return Some((*at, Occasion::Status(*status)));
        }
    }
    None
}

fn body_of(occasion: Occasion, at: Timestamp, info: &RunInfo, state: &RunState) -> String {
    let progress = &state.progress;
    let mut data = json!({
        "status": progress.status,
        "total_cost": progress.spend.known,
        "unpriced_calls": progress.spend.unpriced_calls,
        "total_nodes": progress.total,
        "completed_nodes": progress.completed,
        "failed_nodes": progress.failed,
        "skipped_nodes": progress.skipped,
    });
    if progress.status == RunStatus::OverBudget {
        data["max_cost"] = info.budget.into();
    }
    if let Some((node, failure)) = state.first_failure() {
        data["failed_node"] = node.plan.id.as_str().into();
        data["error"] = excerpt(&failure.message, MAX_ERROR_CHARS).into();
    }
    let event = match occasion {
        Occasion::Question => {
            let newest = state.open_questions().rev().take(MAX_QUESTION_IDS);
            data["question_ids"] = newest.map(|question| state.question_id(question)).collect();
            "waiting".to_owned()
        }
        Occasion::Status(RunStatus::OverBudget) => "budget_exceeded".to_owned(),
        Occasion::Status(status) => name_of(status),
    };
    let body = json!({
        "event": format!("run.{event}"),
        "timestamp": binex_proto::Timestamp::from(at),
        "run_id": info.name(),
        "workflow_name": excerpt(&info.workflow_name, 200),
        "data": data,
    });
    body.to_string()
}

/// Makes deliveries.
#[derive(Clone)]
pub(super) struct Webhooks {
    store: Arc<Store>,
    gateways: Arc<Gateways>,
    shutdown: Shutdown,
}

impl Webhooks {
    pub(super) fn new(store: Arc<Store>, gateways: Arc<Gateways>, shutdown: Shutdown) -> Self {
        Self { store, gateways, shutdown }
    }

    /// `earlier` is the run's last delivery, which this one must not overtake.
    pub(super) fn deliver(
        &self,
        delivery: Delivery,
        webhook: Arc<Webhook>,
        earlier: Option<JoinHandle<()>>,
    ) -> JoinHandle<()> {
        let webhooks = self.clone();
        self.shutdown.spawn(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            for wait in WAITS {
                // A delivery that a shutdown cuts short stays stored, for the next start.
                if !wait.is_zero() && webhooks.shutdown.unless_begun(tokio::time::sleep(wait)).await.is_none() {
                    return;
                }
                match webhooks.post(&delivery, &webhook).await {
                    Ok(()) => break,
                    Err(problem) => tracing::warn!("webhook {} failed: {problem}", delivery.id),
                }
            }
            if let Ok(removal) = Shelf::Outbox.remove(&delivery.id) {
                let _ = webhooks.store.write_shelves(vec![removal]).await;
            }
        })
    }

    async fn post(&self, delivery: &Delivery, Webhook { url, env, .. }: &Webhook) -> Result<(), String> {
        let client = self.gateways.client(url, env).map_err(|failure| failure.message)?;
        let mut request =
            client.post(url).header("content-type", "application/json").header("x-binex-delivery", &delivery.id);
        if let Some(signature) = &delivery.signature {
            request = request.header("x-binex-signature", signature);
        }
        match request.body(delivery.body.clone()).timeout(TIMEOUT).send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("HTTP {}", response.status())),
            Err(error) => Err(transport_failure(&error).message),
        }
    }

    /// The webhook of a run whose workflow cannot be loaded. This blocks.
    pub(super) fn of_stored_run(&self, run: RunId, environments: &Environments) -> Option<Webhook> {
        let setup = self.store.setup(run).ok()?;
        self.open(setup.webhook.as_ref()?, &setup.folder, self.store.environment(run).ok()?.as_deref(), environments)
    }

    /// `None` if the URL holds a secret that neither the home's key nor a `.env` can give. `stored_env` has the run's own
    /// proxy and CA settings, which come before those of the files.
    fn open(
        &self,
        sealed_url: &SealedText,
        folder: &Path,
        stored_env: Option<&str>,
        environments: &Environments,
    ) -> Option<Webhook> {
        let key = self.store.key();
        let mut env = environments.assemble(&Project::around(folder), &Variables::new()).unwrap_or_default();
        if let Some(stored) = stored_env.and_then(|text| StoredEnvironment::decrypted(text, key)) {
            env.0.retain(|name, value| !is_network_variable(name) || is_credential(name, value));
            env.0.extend(stored.variables.into_iter().filter(|(name, _)| is_network_variable(name)));
        }
        let by_name = |unopened: &Unopened| env.setting(unopened.bare_name()?).map(String::from);
        let url = Secrets::default().open_text(sealed_url, key, &by_name).ok()?;
        let network = StoredEnvironment::of_network(&env).encrypted(key);
        Some(Webhook { url, sealed_url: sealed_url.clone(), env, network, folder: folder.to_owned() })
    }

    /// Makes the deliveries that the last daemon left. One whose URL cannot be opened stays stored, for a later start.
    pub(super) fn resume(&self, environments: &Environments) -> Result<()> {
        let mut pending: Vec<Delivery> = self.store.all(Shelf::Outbox)?;
        // An id ends in a number, so the shorter of one run's ids is the earlier.
        pending.sort_by_key(|delivery| (delivery.id.len(), delivery.id.clone()));
        let mut latest_by_run = HashMap::new();
        for delivery in pending {
            let Some(webhook) = self.open(&delivery.url, &delivery.folder, delivery.network.as_deref(), environments)
            else {
                tracing::warn!("webhook {} waits for the secret in its URL to be in a .env file", delivery.id);
                continue;
            };
            let run = delivery.id.split('-').next().unwrap_or_default().to_owned();
            let sending = self.deliver(delivery, Arc::new(webhook), latest_by_run.remove(&run));
            latest_by_run.insert(run, sending);
        }
        Ok(())
    }
}
