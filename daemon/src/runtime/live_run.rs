//! The outside of a run that has not ended: what is committed, its streamed text, and a way to send it commands.
//!
//! Only the run's own task touches its state. Everyone else sends that task a [`Message`]. A command is acknowledged once
//! its effect is on disk. A handle stays good while its run sleeps, and costs little.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use async_trait::async_trait;
use binex_proto::{Error, Result, name_of};
use tokio::sync::{broadcast, mpsc, oneshot, watch};

use super::caps::RunCaps;
use super::mailbox::{Command, Committed, Delivery, Idleness, Mailbox, Message, Port, RecoveryInputs};
use crate::engine::{Cancel, Input};
use crate::model::{Answer, Answerer, Cost, Failure, Json, NodeIndex, RunId, RunInfo, RunState, RunStatus, Spend};
use crate::store::LogPosition;

const TOKEN_BACKLOG: usize = 1024;

#[derive(Clone)]
pub(crate) struct LiveRun(Arc<Inner>);

/// Leads to a handle for as long as anyone holds it.
pub(super) struct WeakRun(Weak<Inner>);

/// What a run asks of the task that wakes runs and puts them to sleep.
pub(super) enum SleepRequest {
    Wake(LiveRun),
    /// The run has become idle, or its parent has caught up with it.
    MayBeIdle(RunId),
}

struct Inner {
    info: RunInfo,
    mailbox: Mutex<Mailbox>,
    sleep_requests: mpsc::UnboundedSender<SleepRequest>,
    /// For a nested run that asks a question: how far the node above it has followed it.
    seen_by_parent: AtomicU32,
    committed: watch::Receiver<Committed>,
    spending: Mutex<Spending>,
    /// For each node: what reports the cost of its calls to models that have not ended.
    open_calls: Mutex<HashMap<NodeIndex, Box<dyn FnOnce() + Send>>>,
    parent_node: Mutex<Option<Arc<dyn ParentNode>>>,
    /// Its nested runs that have not ended.
    children: Mutex<BTreeMap<RunId, LiveRun>>,
    /// Its `concurrency`, if its engine cannot keep that alone.
    caps: Mutex<Option<Arc<RunCaps>>>,
    /// Made when first needed, since most runs stream nothing.
    tokens: OnceLock<broadcast::Sender<Token>>,
    /// Keeps the first tokens for the client that started the run, which watches a moment later.
    first_watcher: Mutex<Option<broadcast::Receiver<Token>>>,
}

/// A piece of a model's streamed text.
#[derive(Debug, Clone)]
pub(crate) struct Token {
    pub(crate) node: NodeIndex,
    pub(crate) text: String,
}

/// What has been spent, ahead of what is committed. With it a call can be refused the moment that a budget is spent.
#[derive(Default)]
pub(super) struct Spending {
    pub(super) run: Spend,
    /// For each node with a budget, by `NodeBudget::owner`.
    pub(super) nodes: HashMap<NodeIndex, Spend>,
}

/// The attempt at a `workflow://` node, as the nested run that serves it sees it.
#[async_trait]
pub(crate) trait ParentNode: Send + Sync {
    /// Counts a cost of the nested run as the node's own.
    fn add_cost(&self, cost: Cost);

    /// Counts progress in the nested run as the node's own.
    fn progress(&self);

    /// Returns once the costs so far are on disk, in every run above.
    async fn flush(&self);

    /// Fails if a budget that stops is spent, in the node or anywhere above it.
    fn may_spend(&self) -> Result<(), Failure>;

    /// Whether there is such a budget.
    fn is_under_budget(&self) -> bool;

    /// The files that the runs above are made of. This blocks.
    fn trusted_files(&self) -> Vec<PathBuf>;
}

impl LiveRun {
    /// The run sleeps until its mailbox is woken.
    pub(super) fn new(
        info: RunInfo,
        committed: Committed,
        sleep_requests: mpsc::UnboundedSender<SleepRequest>,
    ) -> Self {
        let (committed, receiver) = watch::channel(committed);
        let inner = Inner {
            info,
            mailbox: Mutex::new(Mailbox::new(committed)),
            sleep_requests,
            seen_by_parent: AtomicU32::new(0),
            committed: receiver,
            spending: Mutex::default(),
            open_calls: Mutex::default(),
            parent_node: Mutex::default(),
            children: Mutex::default(),
            caps: Mutex::default(),
            tokens: OnceLock::new(),
            first_watcher: Mutex::default(),
        };
        Self(Arc::new(inner))
    }

    pub(crate) fn info(&self) -> &RunInfo {
        &self.0.info
    }

    pub(crate) fn committed(&self) -> Committed {
        self.0.committed.borrow().clone()
    }

    pub(crate) fn status(&self) -> RunStatus {
        self.0.committed.borrow().progress.status
    }

    /// The channel closes when the run ends or the daemon stops.
    pub(crate) fn commits(&self) -> watch::Receiver<Committed> {
        self.0.committed.clone()
    }

    pub(crate) async fn wait_until(&self, test: impl FnMut(&Committed) -> bool) -> Result<Committed> {
        match self.commits().wait_for(test).await {
            Ok(committed) => Ok(committed.clone()),
            Err(_) => Err(Error::stopping()),
        }
    }

    pub(crate) fn tokens(&self) -> broadcast::Receiver<Token> {
        if let Some(kept) = crate::lock(&self.0.first_watcher).take() {
            return kept;
        }
        self.0.tokens.get_or_init(|| broadcast::Sender::new(TOKEN_BACKLOG)).subscribe()
    }

    pub(super) fn keep_tokens_for_first_watcher(&self) {
        let receiver = self.tokens();
        *crate::lock(&self.0.first_watcher) = Some(receiver);
    }

    pub(super) fn show_token(&self, node: NodeIndex, text: String) {
        if !text.is_empty()
            && let Some(tokens) = self.0.tokens.get()
        {
            let _ = tokens.send(Token { node, text });
        }
    }

    pub(super) fn spending(&self) -> MutexGuard<'_, Spending> {
        crate::lock(&self.0.spending)
    }

    pub(super) fn set_open_call(&self, node: NodeIndex, count: Box<dyn FnOnce() + Send>) {
        crate::lock(&self.0.open_calls).insert(node, count);
    }

    /// Reports the calls that are in flight here and in the runs below. The run's end would cut them off uncounted.
    pub(super) fn count_open_calls(&self) {
        let calls = std::mem::take(&mut *crate::lock(&self.0.open_calls));
        for count in calls.into_values() {
            count();
        }
        for child in self.children() {
            child.count_open_calls();
        }
    }

    pub(super) fn parent_node(&self) -> Option<Arc<dyn ParentNode>> {
        crate::lock(&self.0.parent_node).clone()
    }

    pub(super) fn set_parent_node(&self, node: Option<Arc<dyn ParentNode>>) {
        *crate::lock(&self.0.parent_node) = node;
    }

    pub(super) fn children(&self) -> Vec<Self> {
        crate::lock(&self.0.children).values().cloned().collect()
    }

    pub(super) fn add_child(&self, child: &Self) {
        crate::lock(&self.0.children).insert(child.info().id, child.clone());
    }

    pub(super) fn remove_child(&self, id: RunId) {
        crate::lock(&self.0.children).remove(&id);
    }

    pub(super) fn caps(&self) -> Option<Arc<RunCaps>> {
        crate::lock(&self.0.caps).clone()
    }

    pub(super) fn set_caps(&self, caps: RunCaps) {
        *crate::lock(&self.0.caps) = Some(Arc::new(caps));
    }

    pub(super) fn tell(&self, input: Input) {
        self.send(Message::Input(Box::new(input)));
    }

    pub(super) fn send(&self, message: Message) {
        self.send_through(&mut self.mailbox(), message);
    }

    fn send_through(&self, mailbox: &mut Mailbox, message: Message) {
        if mailbox.send(message) == Delivery::NeedsWaking {
            let _ = self.0.sleep_requests.send(SleepRequest::Wake(self.clone()));
        }
    }
}

/// Sleeping.
impl LiveRun {
    pub(super) fn mailbox(&self) -> MutexGuard<'_, Mailbox> {
        crate::lock(&self.0.mailbox)
    }

    pub(super) fn downgrade(&self) -> WeakRun {
        WeakRun(Arc::downgrade(&self.0))
    }

    pub(super) fn become_idle(&self, port: &Port, idleness: Idleness) {
        if self.mailbox().become_idle(port, idleness) {
            let _ = self.0.sleep_requests.send(SleepRequest::MayBeIdle(self.info().id));
        }
    }

    pub(super) fn note_seen_by_parent(&self, position: LogPosition) {
        self.0.seen_by_parent.store(position, Ordering::Relaxed);
        let _ = self.0.sleep_requests.send(SleepRequest::MayBeIdle(self.info().id));
    }

    pub(super) fn is_seen_by_parent(&self) -> bool {
        self.0.seen_by_parent.load(Ordering::Relaxed) == self.0.committed.borrow().position
    }

    /// Lets go of all that belongs to the run's task, which has been put to sleep.
    pub(super) fn forget_task(&self) {
        self.0.seen_by_parent.store(0, Ordering::Relaxed);
        *self.spending() = Spending::default();
        self.set_parent_node(None);
        *crate::lock(&self.0.caps) = None;
        crate::lock(&self.0.open_calls).clear();
        crate::lock(&self.0.children).clear();
    }
}

impl WeakRun {
    pub(super) fn upgrade(&self) -> Option<LiveRun> {
        self.0.upgrade().map(LiveRun)
    }
}

/// Commands. Each returns once its effect is on disk.
impl LiveRun {
    pub(crate) async fn answer(&self, question: usize, answer: Answer, by: Answerer) -> Result<()> {
        self.command(Command::Answer { question, answer, by }).await
    }

    pub(crate) async fn signal(&self, node: NodeIndex, pass: Option<u32>, data: Json) -> Result<()> {
        self.command(Command::Signal { node, pass, data }).await
    }

    /// The run ends at once, unless it has nodes with `run: always`.
    pub(crate) async fn cancel(&self) -> Result<()> {
        self.command(Command::Cancel(Cancel::Once)).await
    }

    /// The same, but a second time it stops those nodes too.
    pub(crate) async fn cancel_for_person(&self) -> Result<()> {
        self.command(Command::Cancel(Cancel::ByPerson)).await
    }

    /// Fails if the run needs variables, and these are not the ones.
    pub(crate) async fn supply(&self, inputs: RecoveryInputs) -> Result<()> {
        for child in self.children() {
            // A nested run that still lacks something says so through its node.
            let _ = Box::pin(child.supply(inputs.clone())).await;
        }
        self.command(Command::Supply(inputs)).await
    }

    pub(crate) async fn release(&self) -> Result<()> {
        self.command(Command::Release).await
    }

    /// Has a nested run report its costs to this node, and be held to its budgets.
    pub(super) async fn adopt(&self, node: Arc<dyn ParentNode>) -> Result<()> {
        self.set_parent_node(Some(node));
        self.command(Command::Adopt).await
    }

    /// Returns once all that was sent before is on disk.
    pub(super) async fn flush(&self) -> Result<()> {
        self.command(Command::Inspect(Box::new(|_| {}))).await
    }

    /// Reads the run's state in place, which costs less than adding up its log. `None` once the run has ended.
    pub(crate) async fn inspect<T: Send + 'static>(
        &self,
        read: impl FnOnce(&RunState) -> T + Send + 'static,
    ) -> Option<T> {
        let (send, found) = oneshot::channel();
        let read_and_send = move |state: &RunState| {
            let _ = send.send(read(state));
        };
        self.command(Command::Inspect(Box::new(read_and_send))).await.ok()?;
        found.await.ok()
    }

    async fn command(&self, command: Command) -> Result<()> {
        let (acknowledge, acknowledged) = oneshot::channel();
        let inbox = {
            let mut mailbox = self.mailbox();
            self.send_through(&mut mailbox, Message::Command(Box::new(command), acknowledge));
            mailbox.sender()
        };
        tokio::select! {
            biased;
            outcome = acknowledged => outcome.unwrap_or_else(|_| Err(self.why_gone())),
            // A message sent just as the task ends can stay in the channel, neither answered nor dropped.
            () = inbox.closed() => Err(self.why_gone()),
        }
    }

    fn why_gone(&self) -> Error {
        let status = self.status();
        if status.is_final() { already_ended(self.info().id, status) } else { Error::stopping() }
    }
}

pub(super) fn already_ended(run: RunId, status: RunStatus) -> Error {
    Error::conflict(format!("Run '{run}' has already ended: {}", name_of(status)))
}
