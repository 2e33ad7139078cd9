//! The way to a run's task, and what is sent along it.
//!
//! A run that only waits has no task: it sleeps. Its mailbox still takes messages, and the first one has it woken. A run may
//! be put to sleep only while it is idle, and any message ends that. Both happen under the mailbox's lock, so no message
//! goes to a task that will not read it.

use std::time::Duration;

use binex_proto::Result;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use crate::engine::{AttemptId, Cancel, Input};
use crate::model::{Answer, Answerer, Json, NodeIndex, Progress, RunId, RunState};
use crate::project::Variables;
use crate::store::LogPosition;

pub(super) struct Mailbox {
    sender: mpsc::UnboundedSender<Message>,
    /// `None` once the run has ended or the daemon has stopped it, which closes the channel for its watchers.
    committed: Option<watch::Sender<Committed>>,
    activity: Activity,
}

enum Activity {
    Busy,
    Idle(Idleness),
    /// The messages wait here for the next task.
    Asleep(mpsc::UnboundedReceiver<Message>),
}

/// What must be known of a run that has nothing to do, to put it to sleep and to wake it.
pub(super) struct Idleness {
    pub(super) inputs: RecoveryInputs,
    /// When its first timer is due.
    pub(super) due: Option<Instant>,
    /// The nested runs whose questions it has passed on.
    pub(super) asking_children: Vec<RunId>,
    /// How long it stays awake, in case an answer comes at once.
    pub(super) linger: Duration,
}

/// When a timer is due, and a number that tells it from others.
pub(super) type Timer = (Instant, u64);

/// Whether a message has reached a task.
#[derive(PartialEq, Eq)]
pub(super) enum Delivery {
    Done,
    NeedsWaking,
}

impl Mailbox {
    /// That of a run which sleeps.
    pub(super) fn new(committed: watch::Sender<Committed>) -> Self {
        let (sender, inbox) = mpsc::unbounded_channel();
        Self { sender, committed: Some(committed), activity: Activity::Asleep(inbox) }
    }

    /// A message for a run that has ended is dropped.
    pub(super) fn send(&mut self, message: Message) -> Delivery {
        let _ = self.sender.send(message);
        if let Activity::Asleep(_) = self.activity {
            return Delivery::NeedsWaking;
        }
        self.activity = Activity::Busy;
        Delivery::Done
    }

    pub(super) fn sender(&self) -> mpsc::UnboundedSender<Message> {
        self.sender.clone()
    }

    /// The channels for a new task. `None` unless the run sleeps.
    pub(super) fn wake(&mut self) -> Option<Port> {
        match std::mem::replace(&mut self.activity, Activity::Busy) {
            Activity::Asleep(inbox) => Some(Port { inbox, committed: self.committed.clone()? }),
            awake @ (Activity::Busy | Activity::Idle(_)) => {
                self.activity = awake;
                None
            }
        }
    }

    /// Returns whether the run is idle now, which it is not if a message waits.
    pub(super) fn become_idle(&mut self, port: &Port, idleness: Idleness) -> bool {
        let is_idle = port.inbox.is_empty() && matches!(self.activity, Activity::Busy | Activity::Idle(_));
        if is_idle {
            self.activity = Activity::Idle(idleness);
        }
        is_idle
    }

    pub(super) fn idleness(&self) -> Option<&Idleness> {
        if let Activity::Idle(idleness) = &self.activity { Some(idleness) } else { None }
    }

    /// Closes the inbox of the run's task, which then ends. Later messages go to another.
    pub(super) fn fall_asleep(&mut self) -> Option<Idleness> {
        let (sender, inbox) = mpsc::unbounded_channel();
        self.sender = sender;
        let before = std::mem::replace(&mut self.activity, Activity::Asleep(inbox));
        if let Activity::Idle(idleness) = before { Some(idleness) } else { None }
    }

    /// No task will serve it again.
    pub(super) fn close(&mut self) {
        self.committed = None;
        self.activity = Activity::Busy;
    }
}

/// The task's ends of a live run's channels.
pub(super) struct Port {
    pub(super) inbox: mpsc::UnboundedReceiver<Message>,
    pub(super) committed: watch::Sender<Committed>,
}

/// How far a run has come on disk.
#[derive(Debug, Clone, Default)]
pub(crate) struct Committed {
    pub(crate) progress: Progress,
    pub(crate) position: LogPosition,
}

pub(super) enum Message {
    /// Boxed, since every run's channel holds room for 32 messages.
    Input(Box<Input>),
    /// The input that was to come at this time.
    Timer(Timer, Box<Input>),
    /// A slot that the run was waiting for is now its own.
    SlotGranted,
    /// The attempt has stopped for a drain, and is taken up at the next start.
    Suspended(AttemptId),
    Command(Box<Command>, Acknowledge),
}

pub(super) type Acknowledge = oneshot::Sender<Result<()>>;

pub(super) enum Command {
    Answer {
        question: usize,
        answer: Answer,
        by: Answerer,
    },
    Signal {
        node: NodeIndex,
        /// The pass that it is for, if it has come to a callback's address.
        pass: Option<u32>,
        data: Json,
    },
    Cancel(Cancel),
    /// Offers a client's variables to a run that may be waiting for them.
    Supply(RecoveryInputs),
    /// Lets held nodes, or a run from a backup, go on.
    Release,
    /// Lets a nested run go on after a restart, now that the node above it counts its costs again.
    Adopt,
    Inspect(Box<dyn FnOnce(&RunState) + Send>),
}

/// What a client offers to a run that was recovered without it.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct RecoveryInputs {
    pub(crate) env: Variables,
    pub(crate) vars: Variables,
    /// Accept values that differ from those that the run started with.
    pub(crate) force: bool,
}

impl RecoveryInputs {
    pub(crate) fn of_env(env: Variables) -> Self {
        Self { env, ..Self::default() }
    }
}
