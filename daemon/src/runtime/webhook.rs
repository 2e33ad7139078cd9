//! Tells a URL that a run has ended or waits. A call is stored with its event, and removed once it has been made.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use binex_proto::{Result, name_of};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::JoinHandle;

use super::Runtime;
use crate::adapters::Scope;
use crate::http::transport_failure;
use crate::model::{Change, Event, RunId, RunInfo, RunState, RunStatus, excerpt, hex};
use crate::project::{Environment, Project, Variables};
use crate::secrets::{SealKey, SealedText, Secrets, Unopened};
use crate::store::{Shelf, Shelved};
use crate::workflow::WEBHOOK_SECRET;

const WAITS: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(2)];
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(super) struct Delivery {
    id: String,
    url: SealedText,
    body: String,
    /// Made at once, so that the secret is not needed after a restart.
    signature: Option<String>,
    folder: PathBuf,
}

/// Where a run reports to.
#[derive(Clone)]
pub(super) struct Webhook {
    url: String,
    sealed_url: SealedText,
    env: Environment,
    folder: PathBuf,
}

impl Webhook {
    pub(super) fn of(scope: &Scope, key: &SealKey) -> Option<Self> {
        let url = scope.workflow.webhook.clone()?;
        Some(Self {
            sealed_url: scope.secrets.seal_text(&url, key),
            url,
            env: scope.env.clone(),
            folder: scope.project.folder.clone(),
        })
    }
}

impl Delivery {
    pub(super) fn of(events: &[Event], info: &RunInfo, state: &RunState, webhook: &Webhook) -> Option<Self> {
        let progress = &state.progress;
        let name_for = |Event(at, change): &Event| match change {
            _ if info.eval.is_some() || info.parent.is_some() => None,
            // Other branches may run on for hours, so a question is told of at once.
            Change::Asked { node, .. } if state.nodes[*node].is_asking() => Some((*at, "waiting".to_owned())),
            Change::StatusChanged { status: RunStatus::Running | RunStatus::Waiting, .. } => None,
            Change::StatusChanged { status, .. } => {
                Some((*at, name_of(status).replace("over_budget", "budget_exceeded")))
            }
            _ => None,
        };
        let (at, event) = events.iter().rev().find_map(name_for)?;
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
        if event == "waiting" {
            let open = (0..state.questions.len()).rev().filter(|&question| state.is_open(question));
            data["question_ids"] = open.take(20).map(|question| state.question_id(question)).collect();
        }
        let body = json!({
            "event": format!("run.{event}"),
            "timestamp": binex_proto::Timestamp::from(at),
            "run_id": info.name(),
            "workflow_name": excerpt(&info.workflow_name, 200),
            "data": data,
        })
        .to_string();
        let mac = webhook
            .env
            .setting(WEBHOOK_SECRET)
            .and_then(|key| Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).ok());
        Some(Self {
            id: format!("{}-{}", info.id, state.event_count),
            url: webhook.sealed_url.clone(),
            signature: mac.map(|mac| format!("sha256={}", hex(&mac.chain_update(&body).finalize().into_bytes()))),
            body,
            folder: webhook.folder.clone(),
        })
    }

    pub(super) fn shelved(&self) -> Option<Shelved> {
        Shelf::Outbox.put(&self.id, self).ok()
    }
}

impl Runtime {
    /// `earlier` is the run's last delivery, which this one must not overtake.
    pub(super) fn deliver(
        self: &Arc<Self>,
        delivery: Delivery,
        Webhook { url, env, .. }: Webhook,
        earlier: Option<JoinHandle<()>>,
    ) -> JoinHandle<()> {
        let runtime = self.clone();
        self.tasks.spawn(async move {
            futures_util::future::OptionFuture::from(earlier).await;
            for wait in WAITS {
                if !wait.is_zero() && runtime.stopping.run_until_cancelled(tokio::time::sleep(wait)).await.is_none() {
                    return;
                }
                match runtime.post(&delivery, &url, &env).await {
                    Ok(()) => break,
                    Err(problem) => tracing::warn!("webhook {} failed: {problem}", delivery.id),
                }
            }
            let _ = runtime.store.shelve(vec![Shelf::Outbox.remove(&delivery.id)]).await;
        })
    }

    async fn post(&self, delivery: &Delivery, url: &str, env: &Environment) -> Result<(), String> {
        let client = self.http.for_url(url, env).map_err(|failure| failure.message)?;
        let headers = [("content-type", "application/json"), ("x-binex-delivery", &delivery.id)];
        let headers = headers.into_iter().chain(delivery.signature.as_deref().map(|it| ("x-binex-signature", it)));
        let request = headers.fold(client.post(url), |request, (name, value)| request.header(name, value));
        match request.body(delivery.body.clone()).timeout(TIMEOUT).send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("HTTP {}", response.status())),
            Err(error) => Err(transport_failure(&error).message),
        }
    }

    /// `None` if the URL holds a secret that neither the key nor a `.env` can give.
    fn webhook_from_files(&self, sealed_url: &SealedText, folder: &Path) -> Option<Webhook> {
        let env = self.environments.assemble(&Project::around(folder), &Variables::new()).unwrap_or_default();
        let by_name = |unopened: &Unopened| env.setting(unopened.bare_name()?).map(String::from);
        let url = Secrets::default().open_text(sealed_url, self.store.key(), &by_name).ok()?;
        Some(Webhook { url, sealed_url: sealed_url.clone(), env, folder: folder.to_owned() })
    }

    /// For a run whose workflow cannot be loaded.
    pub(super) fn stored_webhook(&self, run: RunId) -> Option<Webhook> {
        let setup = self.store.setup(run).ok()?;
        self.webhook_from_files(setup.webhook.as_ref()?, &setup.folder)
    }

    /// A call whose URL needs a secret that no `.env` has stays stored, for a later start.
    pub(super) fn resume_webhooks(self: &Arc<Self>) -> Result<()> {
        let mut pending: Vec<Delivery> = self.store.all(Shelf::Outbox)?;
        pending.sort_by_key(|delivery| (delivery.id.len(), delivery.id.clone()));
        let mut latest = std::collections::HashMap::new();
        for delivery in pending {
            let Some(webhook) = self.webhook_from_files(&delivery.url, &delivery.folder) else {
                tracing::warn!("webhook {} waits for the secret in its URL to be in a .env file", delivery.id);
                continue;
            };
            let run = delivery.id.split('-').next().unwrap_or_default().to_owned();
            let sending = self.deliver(delivery, webhook, latest.remove(&run));
            latest.insert(run, sending);
        }
        Ok(())
    }
}
