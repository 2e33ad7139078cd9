//! Follows a run, and sends what happens in it to one watcher.
//!
//! Each watcher has a task that reads the stored log at its own pace, so it misses no event and holds nothing up. The
//! task adds the log up into its own `RunState`, from which it makes the API's events. It then sleeps until the next
//! commit, and ends when the run does.
//!
//! Streamed tokens are not stored, and come over a channel of their own, which drops them if the watcher falls behind.
//! They are merged into the log's order: a node's tokens are sent after its start and before its end.

use binex_proto::run_event::Kind;
use binex_proto::{self as api, Result};
use tokio::sync::broadcast::error::TryRecvError;
use tokio::sync::{broadcast, mpsc};

use super::status::join;
use crate::blocking::blocking;
use crate::model::{Change, Event, NodeIndex, NodeState, Note, RunId, RunInfo, RunState};
use crate::runtime::{LiveRun, RunReader, Token};
use crate::service::lookup::resolve_run;
use crate::service::views::{self, Views, fan_out_of};
use crate::store::LogPosition;

const BACKLOG: usize = 256;

type EventSender = mpsc::Sender<Result<api::RunEvent>>;

pub(super) async fn watch(
    reader: &RunReader,
    request: api::WatchRequest,
) -> Result<mpsc::Receiver<Result<api::RunEvent>>> {
    let wanted = request.run.unwrap_or_default();
    let id = resolve_run(reader, &wanted).await?;
    let subscription = subscribe(reader, id, wanted.caller.unwrap_or_default()).await;
    let watcher = Watcher {
        info: reader.store().info(id)?,
        state: RunState::new(id),
        position: 0,
        seen_until: request.after,
        questions_sent: 0,
    };
    let (sender, receiver) = mpsc::channel(BACKLOG);
    let reader = reader.clone();
    tokio::spawn(async move {
        let outcome = tokio::select! {
            outcome = follow(&reader, watcher, subscription, &sender) => outcome,
            () = sender.closed() => Ok(()),
        };
        if let Err(error) = outcome {
            let _ = sender.send(Err(error)).await;
        }
    });
    Ok(receiver)
}

/// A live run, and the tokens that it streams.
struct Subscription {
    run: LiveRun,
    tokens: broadcast::Receiver<Token>,
}

/// Returns `None` for a run that is not live.
async fn subscribe(reader: &RunReader, id: RunId, caller: api::Caller) -> Option<Subscription> {
    // Joining can set a recovered run going, so the subscription to its tokens comes first.
    let tokens = reader.live_run(id).map(|run| run.tokens());
    let run = join(reader, id, caller.env).await?;
    Some(Subscription { run, tokens: tokens? })
}

async fn follow(
    reader: &RunReader,
    watcher: Watcher,
    subscription: Option<Subscription>,
    sender: &EventSender,
) -> Result<()> {
    if let Some(subscription) = subscription {
        return follow_live_run(reader, watcher, subscription, sender).await;
    }
    let (_, whole_log) = watcher.catch_up(reader, LogPosition::MAX, Vec::new()).await?;
    send_all(sender, whole_log).await;
    Ok(())
}

async fn follow_live_run(
    reader: &RunReader,
    mut watcher: Watcher,
    subscription: Subscription,
    sender: &EventSender,
) -> Result<()> {
    // The handle keeps both channels open while the run sleeps.
    let Subscription { run, mut tokens } = subscription;
    let mut commits = run.commits();
    let mut unsent_tokens = Vec::new();
    loop {
        let end = commits.borrow_and_update().position;
        receive_waiting_tokens(&mut tokens, &mut unsent_tokens);
        let mut batch = watcher.take_tokens_of_running_nodes(&mut unsent_tokens);
        if end > watcher.position {
            let (caught_up, events) = watcher.catch_up(reader, end, std::mem::take(&mut unsent_tokens)).await?;
            watcher = caught_up;
            batch.extend(events);
        }
        send_all(sender, batch).await;
        if watcher.state.progress.status.is_final() {
            return Ok(());
        }
        tokio::select! {
            changed = commits.changed() => changed.map_err(|_| api::Error::stopping())?,
            // An error says that some were dropped.
            token = tokens.recv() => unsent_tokens.extend(token),
        }
    }
}

fn receive_waiting_tokens(channel: &mut broadcast::Receiver<Token>, received: &mut Vec<Token>) {
    loop {
        match channel.try_recv() {
            Ok(token) => received.push(token),
            Err(TryRecvError::Lagged(_)) => {}
            Err(TryRecvError::Empty | TryRecvError::Closed) => return,
        }
    }
}

async fn send_all(sender: &EventSender, events: Vec<api::RunEvent>) {
    for event in events {
        // If the watcher has gone, `watch` sees the closed channel and ends the task.
        let _ = sender.send(Ok(event)).await;
    }
}

/// How far one watcher has got in a run.
struct Watcher {
    info: RunInfo,
    /// The sum of the log up to `position`.
    state: RunState,
    position: LogPosition,
    /// The client's cursor. It has seen this many of the run's events, in an earlier watch.
    seen_until: u64,
    questions_sent: usize,
}

impl Watcher {
    /// The tokens of other nodes stay in `tokens`, until the watcher has read that those nodes have started.
    fn take_tokens_of_running_nodes(&self, tokens: &mut Vec<Token>) -> Vec<api::RunEvent> {
        let is_running = |token: &mut Token| self.state.nodes.get(token.node).is_some_and(NodeState::is_running);
        tokens.extract_if(.., is_running).map(|token| self.token(token)).collect()
    }

    /// Reads the log up to `end` off the async threads. Returns the watcher with the events to send.
    async fn catch_up(
        mut self,
        reader: &RunReader,
        end: LogPosition,
        tokens: Vec<Token>,
    ) -> Result<(Self, Vec<api::RunEvent>)> {
        let reader = reader.clone();
        blocking(move || {
            let events = self.read_log(&reader, end, tokens)?;
            Ok((self, events))
        })
        .await
    }

    /// Applies the log up to `end`, and returns the events to send, with all of `tokens` among them. This blocks.
    fn read_log(&mut self, reader: &RunReader, end: LogPosition, mut tokens: Vec<Token>) -> Result<Vec<api::RunEvent>> {
        // A new watcher is always told the run's status.
        let mut sends_status = self.position == 0;
        let (events, position) = reader.store().events(self.info.id, self.position, end)?;
        self.position = position;
        let mut batch = Vec::new();
        for event in events {
            let Event(_, change) = &event;
            if matches!(change, Change::StatusChanged { .. }) {
                sends_status = true;
            }
            if let Change::NodeEnded { node, .. } = change {
                let last_tokens = tokens.extract_if(.., |token| token.node == *node);
                batch.extend(last_tokens.map(|token| self.token(token)));
            }
            if self.state.event_count < self.seen_until {
                self.state.apply(event);
                continue;
            }
            let change = change.clone();
            self.state.apply(event);
            if let Some(told) = self.describe(reader, change)? {
                batch.push(told);
            }
        }
        batch.extend(tokens.into_iter().map(|token| self.token(token)));

        // Only questions that are still open are sent, and a watcher that comes back is sent them again.
        let views = Views::of(reader, &self.info, &self.state);
        for question in self.questions_sent..self.state.questions.len() {
            if self.state.is_open(question) {
                batch.push(self.event(Kind::Question(views.question(question)?)));
            }
        }
        if sends_status {
            batch.push(self.event(Kind::Run(views.run()?)));
        }
        self.questions_sent = self.state.questions.len();
        Ok(batch)
    }

    /// What a watcher is told of a change that has just been applied.
    fn describe(&self, reader: &RunReader, change: Change) -> Result<Option<api::RunEvent>> {
        match change {
            Change::AttemptStarted { node, .. }
            | Change::AttemptFailed { node, .. }
            | Change::AttemptPaused { node, .. }
            | Change::AttemptInterrupted { node, .. }
            | Change::Asked { node, .. }
            | Change::WaitBegan { node, .. }
            | Change::Reused { node, .. }
            | Change::NodeEnded { node, .. } => Ok(Some(self.node_event(node))),
            Change::Answered { node, .. } => Ok(self.answer_event(node)),
            Change::Noted { node, note } => self.describe_note(reader, node, note),
            Change::Warned(text) => Ok(Some(self.notice("", text.into()))),
            // `read_log` sends the status once, after all the changes that it has read.
            Change::StatusChanged { .. } => Ok(None),
            Change::Planned(_)
            | Change::Released { .. }
            | Change::WaitEnded { .. }
            | Change::Signalled { .. }
            | Change::Previous { .. }
            | Change::CancelRequested
            | Change::QuestionWithdrawn { .. }
            | Change::Repeated { .. }
            | Change::LoopResumed { .. }
            | Change::Continued { .. }
            | Change::Restored
            | Change::ResumedAfterRestore
            | Change::EndedOnRejection(_)
            | Change::CarriedOver(_)
            | Change::SpentBefore { .. } => Ok(None),
        }
    }

    fn describe_note(&self, reader: &RunReader, node: NodeIndex, note: Note) -> Result<Option<api::RunEvent>> {
        match note {
            Note::Notice(text) => Ok(Some(self.notice(&self.state.nodes[node].plan.id, text.into()))),
            Note::Log(line) if &*self.state.nodes[node].plan.agent == "shell://" => {
                Ok(Some(self.event(Kind::Log(api::NodeText {
                    node: self.state.nodes[node].plan.id.clone(),
                    text: line.into(),
                }))))
            }
            Note::Display { title, text } => {
                let display = Views::of(reader, &self.info, &self.state).display(&title, &text)?;
                Ok(Some(self.event(Kind::Display(display))))
            }
            Note::Prompt(_)
            | Note::Model { .. }
            | Note::Cost(_)
            | Note::Call(_)
            | Note::Step(_)
            | Note::Graph(_)
            | Note::ChangedCall(_)
            | Note::Stdin(_)
            | Note::OutputSet
            | Note::Tried(_)
            | Note::Log(_)
            | Note::Trace(_)
            | Note::Turn(_)
            | Note::Thinking(_)
            | Note::Unjudged(_)
            | Note::Tool(_)
            | Note::Child(_)
            | Note::RefusedChild(_)
            | Note::RejectedInside { .. }
            | Note::CachedFrom(_)
            | Note::Committed(_) => Ok(None),
        }
    }

    fn answer_event(&self, node: NodeIndex) -> Option<api::RunEvent> {
        let question = self.state.nodes[node].last_question?;
        let answered = views::answered(&self.state, question)?;
        Some(self.event(Kind::Answered(answered)))
    }

    /// `node_id` is empty for a notice about the whole run.
    fn notice(&self, node_id: &str, text: String) -> api::RunEvent {
        self.event(Kind::Notice(api::NodeText { node: node_id.to_owned(), text }))
    }

    fn node_event(&self, node: NodeIndex) -> api::RunEvent {
        let event = self.event(Kind::Node(views::node_summary(&self.state, node)));
        api::RunEvent { fan_out: fan_out_of(&self.state, node), ..event }
    }

    fn token(&self, Token { node, text }: Token) -> api::RunEvent {
        self.event(Kind::Token(api::NodeText { node: self.state.nodes[node].plan.id.clone(), text }))
    }

    fn event(&self, kind: Kind) -> api::RunEvent {
        api::RunEvent { cursor: self.state.event_count.max(self.seen_until), kind: Some(kind), fan_out: None }
    }
}
