//! The outside of a live run: what is committed, its streamed text, and a way to send it commands.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use binex_proto::Result;
use tokio::sync::{broadcast, mpsc, oneshot, watch};

use super::slots::RunCaps;
use super::{Brought, stopping};
use crate::adapters::Host;
use crate::engine::Input;
use crate::model::{Answer, Answerer, NodeIndex, Progress, RunId, RunInfo, RunState, Spend};
use crate::store::LogPosition;

const TOKEN_BACKLOG: usize = 1024;

#[derive(Debug, Clone, Default)]
pub(crate) struct Committed {
    pub(crate) progress: Progress,
    pub(crate) position: LogPosition,
}

#[derive(Debug, Clone)]
pub(crate) struct Token {
    pub(crate) node: NodeIndex,
    pub(crate) text: String,
}

pub(super) enum Message {
    /// Boxed, since every run's channel holds room for 32 messages.
    Input(Box<Input>),
    /// A slot that the run was waiting for is now its own.
    SlotGranted,
    /// The node's attempt has stopped for a drain, and is taken up at the next start.
    Suspended(NodeIndex),
    /// Acknowledged once its effect is on disk.
    Command(Box<Command>, oneshot::Sender<Result<()>>),
}

pub(super) enum Command {
    Answer {
        question: usize,
        answer: Answer,
        by: Answerer,
    },
    Cancel,
    /// Offers a client's variables to a run that may be waiting for them.
    Supply(Brought),
    Release,
    /// Lets a nested run go on after a restart, now that the node above it counts its costs again.
    Adopt,
    Inspect(Box<dyn FnOnce(&RunState) + Send>),
}

/// The driver's ends of a live run's channels.
pub(super) struct Port {
    pub(super) inbox: mpsc::UnboundedReceiver<Message>,
    pub(super) publish: watch::Sender<Committed>,
}

#[derive(Clone)]
pub(crate) struct LiveRun(Arc<Shared>);

#[derive(Default)]
pub(super) struct Spending {
    pub(super) run: Spend,
    /// For each node with a budget, by `NodeBudget::owner`.
    pub(super) nodes: HashMap<NodeIndex, Spend>,
}

struct Shared {
    info: RunInfo,
    inbox: mpsc::UnboundedSender<Message>,
    committed: watch::Receiver<Committed>,
    /// Ahead of what is committed, so that a call can be refused the moment the budget is spent.
    spending: Mutex<Spending>,
    /// For a nested run: the attempt of the node that it serves.
    caller: Mutex<Option<Arc<dyn Host>>>,
    /// Its nested runs that have not ended.
    children: Mutex<BTreeMap<RunId, LiveRun>>,
    /// Its `concurrency`, if it has nested runs or is one.
    caps: OnceLock<Arc<RunCaps>>,
    /// Made when first needed, since most runs stream nothing.
    tokens: OnceLock<broadcast::Sender<Token>>,
    /// Keeps the first tokens for the client that started the run, which watches a moment later.
    first_watcher: Mutex<Option<broadcast::Receiver<Token>>>,
}

impl LiveRun {
    pub(super) fn new(info: RunInfo, committed: Committed, streams: bool) -> (Self, Port) {
        let (inbox, receiver) = mpsc::unbounded_channel();
        let (publish, committed) = watch::channel(committed);
        let shared = Shared {
            info,
            inbox,
            committed,
            spending: Mutex::default(),
            caller: Mutex::default(),
            children: Mutex::default(),
            caps: OnceLock::new(),
            tokens: OnceLock::new(),
            first_watcher: Mutex::default(),
        };
        let run = Self(Arc::new(shared));
        if streams {
            let receiver = run.tokens();
            *crate::lock(&run.0.first_watcher) = Some(receiver);
        }
        (run, Port { inbox: receiver, publish })
    }

    pub(crate) fn info(&self) -> &RunInfo {
        &self.0.info
    }

    pub(crate) fn committed(&self) -> Committed {
        self.0.committed.borrow().clone()
    }

    /// Closes when the run ends or the daemon stops.
    pub(crate) fn commits(&self) -> watch::Receiver<Committed> {
        self.0.committed.clone()
    }

    pub(crate) async fn wait_until(&self, test: impl FnMut(&Committed) -> bool) -> Result<Committed> {
        self.commits().wait_for(test).await.map(|committed| committed.clone()).map_err(|_| stopping())
    }

    pub(crate) fn tokens(&self) -> broadcast::Receiver<Token> {
        let kept = crate::lock(&self.0.first_watcher).take();
        kept.unwrap_or_else(|| self.0.tokens.get_or_init(|| broadcast::Sender::new(TOKEN_BACKLOG)).subscribe())
    }

    pub(super) fn spending(&self) -> MutexGuard<'_, Spending> {
        crate::lock(&self.0.spending)
    }

    pub(crate) fn caller(&self) -> Option<Arc<dyn Host>> {
        crate::lock(&self.0.caller).clone()
    }

    pub(super) fn set_caller(&self, caller: Option<Arc<dyn Host>>) {
        *crate::lock(&self.0.caller) = caller;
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

    pub(super) fn caps(&self) -> &OnceLock<Arc<RunCaps>> {
        &self.0.caps
    }

    pub(super) fn show_token(&self, node: NodeIndex, text: String) {
        if let Some(tokens) = self.0.tokens.get().filter(|_| !text.is_empty()) {
            let _ = tokens.send(Token { node, text });
        }
    }

    pub(super) fn tell(&self, input: Input) {
        self.send(Message::Input(Box::new(input)));
    }

    /// A message for a run that has ended is of no use to anyone.
    pub(super) fn send(&self, message: Message) {
        let _ = self.0.inbox.send(message);
    }

    pub(crate) async fn answer(&self, question: usize, answer: Answer, by: Answerer) -> Result<()> {
        self.command(Command::Answer { question, answer, by }).await
    }

    pub(crate) async fn cancel(&self) -> Result<()> {
        self.command(Command::Cancel).await
    }

    /// Fails if the run needs variables, and these are not they.
    pub(crate) async fn supply(&self, brought: Brought) -> Result<()> {
        // A nested run that lacks something says so through its node.
        for child in self.children() {
            let _ = Box::pin(child.supply(brought.clone())).await;
        }
        self.command(Command::Supply(brought)).await
    }

    /// Returns once all that was sent before is on disk.
    pub(super) async fn flush(&self) -> Result<()> {
        self.command(Command::Inspect(Box::new(|_| {}))).await
    }

    /// Has a nested run report its costs to this attempt, and be held to its budgets.
    pub(crate) async fn adopt(&self, caller: Arc<dyn Host>) -> Result<()> {
        self.set_caller(Some(caller));
        self.command(Command::Adopt).await
    }

    pub(crate) async fn release(&self) -> Result<()> {
        self.command(Command::Release).await
    }

    /// Reads the run's state in place, which costs less than adding up its log. `None` once the run has ended.
    pub(crate) async fn inspect<T: Send + 'static>(
        &self,
        read: impl FnOnce(&RunState) -> T + Send + 'static,
    ) -> Option<T> {
        let (send, found) = oneshot::channel();
        self.command(Command::Inspect(Box::new(|state| _ = send.send(read(state))))).await.ok()?;
        found.await.ok()
    }

    async fn command(&self, command: Command) -> Result<()> {
        let (acknowledge, acknowledged) = oneshot::channel();
        self.send(Message::Command(Box::new(command), acknowledge));
        // A message sent just as the driver ends can stay in the channel, neither answered nor dropped.
        let outcome = tokio::select! {
            biased;
            outcome = acknowledged => outcome.ok(),
            () = self.0.inbox.closed() => None,
        };
        outcome.unwrap_or_else(|| match self.committed().progress.status {
            status if status.is_final() => Err(already_ended(self.info(), status)),
            _ => Err(stopping()),
        })
    }
}

pub(crate) fn already_ended(info: &RunInfo, status: crate::model::RunStatus) -> binex_proto::Error {
    binex_proto::Error::conflict(format!("Run '{}' has already ended: {}", info.id, binex_proto::name_of(status)))
}
