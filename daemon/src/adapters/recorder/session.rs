//! All that the recorder knows during one run of a program.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::http::StatusCode;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::baseline::tape_of_baseline;
use super::live_call::LiveCall;
use super::matching::Entries;
use super::refused::Refused;
use super::seen_usage::SeenUsage;
use crate::adapters::{Call, Host, NodeSettings};
use crate::http::Clients;
use crate::model::{CallChanges, ChangedCall, Failure, FailureKind, Folders, GraphState, Note, Tape};
use crate::providers::ModelClient;
use crate::workflow::{Access, Agent};

/// How long a program that has ended waits for replies of which it has read all but the very end.
const LAST_CALLS_TIMEOUT: Duration = Duration::from_millis(500);

/// How long a program gets to end by itself, once a call has been refused.
const REFUSAL_GRACE: Duration = Duration::from_secs(2);

/// How sessions reach providers.
pub(super) struct Outside {
    pub(super) http: Clients,
    pub(super) models: Arc<ModelClient>,
}

pub(crate) struct Session {
    pub(in crate::adapters) host: Host,
    /// False for a node with `record: false`, of which only the steps are kept. Offline, no call may go by.
    pub(in crate::adapters) records_calls: bool,
    /// What to do about a call that the baseline lacks.
    pub(super) remedy_offline: &'static str,
    pub(super) outside: Arc<Outside>,
    pub(super) is_offline: bool,
    pub(super) writes_workspace: bool,
    pub(super) folders: Folders,
    /// For a Python tool: what stands for its call.
    pub(super) own_task: Option<String>,
    pub(super) changes_to_all: Option<Arc<CallChanges>>,
    pub(super) graph: Vec<GraphState>,
    pub(super) entries: Entries,
    pub(super) closed: CancellationToken,
    /// The tasks that read streams.
    pub(super) streams: TaskTracker,
    has_refused: CancellationToken,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// The calls that have gone out and have not been stored, by their tickets.
    pub(super) open_calls: HashMap<u64, LiveCall>,
    pub(super) tickets_given: u64,
    pub(super) has_changed_a_call: bool,
    pub(super) usage: SeenUsage,
    pub(super) last_text: String,
    pub(super) has_entered_block: bool,
    /// The first reason for which a call was not made, and for which the attempt must fail.
    refusal: Option<Failure>,
    refused_at: Option<Instant>,
}

/// Dropping this cuts off the program's calls, and notes those that were on their way.
pub(crate) struct OpenSession(Arc<Session>);

impl OpenSession {
    pub(super) async fn new(outside: Arc<Outside>, call: &Call, tool: Option<String>) -> Result<Self, Failure> {
        let Call { request, host, workspace, .. } = call;
        let folders = Folders {
            project: host.resources.project.root.to_string_lossy().into_owned(),
            workspace: workspace.as_ref().map(|folder| folder.to_string_lossy().into_owned()),
        };
        let mut tape = match &request.baseline {
            Some(baseline) => tape_of_baseline(baseline, host).await?,
            None => request.tape.clone(),
        };
        if let Some(tool) = &tool {
            for notes in [&mut tape.own, &mut tape.inherited] {
                notes.retain(|note| note.circumstances().is_some_and(|it| it.tasks.contains(tool)));
            }
        }
        let graph = Vec::from_iter(tape.notes().filter_map(Note::graph_state).cloned());
        // A graph that goes on from its state asks for none of what came before, which is part of this run all the same.
        if !graph.is_empty() {
            adopt_all(&mut tape, host);
        }
        let is_offline = request.baseline.is_some();
        let entries = Entries::load(tape, &folders, host).await?;
        if is_offline {
            entries.allow_any_lane();
        }
        Ok(Self(Arc::new(Session {
            host: host.clone(),
            records_calls: request.node.records_calls || is_offline,
            remedy_offline: remedy_offline(&request.node),
            outside,
            is_offline,
            writes_workspace: workspace.is_some() && request.node.workspace == Some(Access::Write),
            entries,
            folders,
            own_task: tool,
            changes_to_all: request.node.call_changes.clone(),
            graph,
            closed: CancellationToken::new(),
            streams: TaskTracker::new(),
            has_refused: CancellationToken::new(),
            state: Mutex::default(),
        })))
    }

    pub(crate) fn shared(&self) -> &Arc<Session> {
        &self.0
    }
}

fn remedy_offline(node: &NodeSettings) -> &'static str {
    if !node.records_calls {
        "Remove the node's `record: false`, run the suite online, and bless it"
    } else if matches!(&node.agent, Agent::Shell(settings) if settings.observed_block.is_some()) {
        "Run the suite online, and bless it. If the call comes before the observed block, record the whole script"
    } else {
        "Run the suite online, and bless it"
    }
}

fn adopt_all(tape: &mut Tape, host: &Host) {
    for note in &tape.inherited {
        host.reporter.note(note.clone());
    }
    tape.own.append(&mut tape.inherited);
}

impl Session {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }

    /// The attempt fails with this, even if its program gets over the error.
    pub(super) fn refuse(&self, failure: Failure) -> Refused {
        let status =
            if failure.kind == FailureKind::Budget { StatusCode::PAYMENT_REQUIRED } else { StatusCode::BAD_REQUEST };
        let refused = Refused::new(status, self.host.hide(&failure.message));
        self.state().refusal.get_or_insert(failure);
        self.has_refused.cancel();
        refused
    }

    pub(super) fn refuse_as_too_large(&self, what: &str) -> Refused {
        let mebibytes = self.host.resources.config.limits.artifact_bytes >> 20;
        let message =
            format!("a call's {what} is over the limit of {mebibytes} MiB; raise `limits.artifact_mb` in config.yaml");
        self.refuse(Failure::new(FailureKind::Config, message))
    }

    pub(super) fn refusal(&self) -> Option<Failure> {
        self.state().refusal.clone()
    }

    /// Completes if the program goes on after a refusal, and so must be stopped.
    pub(in crate::adapters) async fn overruled(&self) -> Failure {
        self.has_refused.cancelled().await;
        let refused_at = *self.state().refused_at.get_or_insert_with(Instant::now);
        tokio::time::sleep_until(refused_at + REFUSAL_GRACE).await;
        self.refusal().expect("a refusal stays")
    }

    /// The text of the reply that came last.
    pub(in crate::adapters) fn last_text(&self) -> String {
        self.state().last_text.clone()
    }

    /// Whether the script has come to its block of `binex.observe`.
    pub(in crate::adapters) fn has_entered_block(&self) -> bool {
        self.state().has_entered_block
    }

    /// Once the program has ended: fails if a call was refused, whatever the program made of that.
    pub(in crate::adapters) async fn settle(&self) -> Result<(), Failure> {
        self.streams.close();
        if !self.streams.is_empty() {
            let _ = tokio::time::timeout(LAST_CALLS_TIMEOUT, self.streams.wait()).await;
        }
        self.refusal().map_or(Ok(()), Err)
    }

    /// For a program that has succeeded: a replay's change must have had an effect.
    pub(in crate::adapters) fn require_changes_made(&self, has_other_effect: bool) -> Result<(), Failure> {
        let message = if let Some(ChangedCall { number, .. }) = self.entries.awaited_change() {
            format!("it did not make call {number} again, so nothing was changed; replay it without --call")
        } else if let Some(changes) = &self.changes_to_all
            && !self.state().has_changed_a_call
            && (changes.model.is_some() || !has_other_effect)
        {
            "it made no call that Binex records, so the new model or prompt had no effect".to_owned()
        } else {
            return Ok(());
        };
        Err(Failure::new(FailureKind::Config, message))
    }
}

impl Deref for OpenSession {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0
    }
}

impl Drop for OpenSession {
    fn drop(&mut self) {
        self.closed.cancel();
        let open_calls = std::mem::take(&mut self.state().open_calls);
        for call in open_calls.into_values() {
            call.abandon(&self.host, "the node stopped before the reply came");
        }
    }
}
