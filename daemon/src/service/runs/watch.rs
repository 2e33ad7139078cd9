//! Following a run. Each watcher reads the stored log at its own pace, so it misses nothing and holds nothing up.

use binex_proto::run_event::Kind;
use binex_proto::{self as api, Result};
use tokio::sync::broadcast::error::{RecvError, TryRecvError};
use tokio::sync::{broadcast, mpsc};

use super::status::join;
use crate::blocking::blocking;
use crate::model::{Change, Event, NodeIndex, NodeState, Note, RunInfo, RunState};
use crate::runtime::{LiveRun, RunReader, Token};
use crate::service::lookup::find_run;
use crate::service::views::{self, Views, fan_out_of};
use crate::store::LogPosition;

const BACKLOG: usize = 256;

pub(super) async fn watch(
    reader: &RunReader,
    request: api::WatchRequest,
) -> Result<mpsc::Receiver<Result<api::RunEvent>>> {
    let wanted = request.run.unwrap_or_default();
    let id = find_run(reader, &wanted)?;
    let tokens = reader.live_run(id).map(|run| run.tokens());
    let live = join(reader, id, wanted.caller.unwrap_or_default().env).await.zip(tokens);
    let info = reader.store().info(id)?;
    let watcher = Watcher { info, state: RunState::new(id), position: 0, after: request.after, questions_sent: 0 };
    let (events, receiver) = mpsc::channel(BACKLOG);
    let reader = reader.clone();
    tokio::spawn(async move {
        let outcome = tokio::select! {
            outcome = follow(&reader, watcher, live, &events) => outcome,
            () = events.closed() => Ok(()),
        };
        if let Err(error) = outcome {
            let _ = events.send(Err(error)).await;
        }
    });
    Ok(receiver)
}

async fn follow(
    reader: &RunReader,
    mut watcher: Watcher,
    live: Option<(LiveRun, broadcast::Receiver<Token>)>,
    events: &mpsc::Sender<Result<api::RunEvent>>,
) -> Result<()> {
    let mut live = live.map(|(run, tokens)| (run.commits(), tokens));
    let mut tokens = Vec::new();
    loop {
        let end = live.as_mut().map_or(LogPosition::MAX, |(commits, _)| commits.borrow_and_update().position);
        while let Some(token) = live.as_mut().map(|(_, tokens)| tokens.try_recv()) {
            match token {
                Ok(token) => tokens.push(token),
                Err(TryRecvError::Lagged(_)) => {}
                Err(_) => break,
            }
        }
        let mut batch = Vec::new();
        // A node's tokens come before its end, and after its start.
        let is_running = |token: &mut Token| watcher.state.nodes.get(token.node).is_some_and(NodeState::is_running);
        batch.extend(tokens.extract_if(.., is_running).map(|token| watcher.token(token)));
        if end > watcher.position {
            let reader = reader.clone();
            let read = move || watcher.catch_up(&reader, end, &mut tokens).map(|new| (watcher, tokens, new));
            let new;
            (watcher, tokens, new) = blocking(read).await?;
            batch.extend(new);
        }
        for event in batch {
            let _ = events.send(Ok(event)).await;
        }
        let Some((commits, incoming)) = live.as_mut().filter(|_| !watcher.state.progress.status.is_final()) else {
            return Ok(());
        };
        tokio::select! {
            changed = commits.changed() => changed.map_err(|_| api::Error::stopping())?,
            token = incoming.recv() => match token {
                Ok(token) => tokens.push(token),
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => commits.changed().await.map_err(|_| api::Error::stopping())?,
            },
        }
    }
}

struct Watcher {
    info: RunInfo,
    state: RunState,
    position: LogPosition,
    /// Events up to this cursor have been seen before.
    after: u64,
    questions_sent: usize,
}

impl Watcher {
    fn catch_up(
        &mut self,
        reader: &RunReader,
        end: LogPosition,
        tokens: &mut Vec<Token>,
    ) -> Result<Vec<api::RunEvent>> {
        let mut status_changed = self.position == 0;
        let (events, position) = reader.store().events(self.info.id, self.position, end)?;
        self.position = position;
        let mut batch = Vec::new();
        for event in events {
            let Event(_, change) = &event;
            status_changed |= matches!(change, Change::StatusChanged { .. });
            if let Change::NodeEnded { node, .. } = change {
                batch.extend(tokens.extract_if(.., |token| token.node == *node).map(|token| self.token(token)));
            }
            let shown = (self.state.event_count >= self.after).then(|| change.clone());
            self.state.apply(event);
            if let Some(change) = shown {
                batch.extend(self.describe(reader, change)?);
            }
        }
        batch.extend(tokens.drain(..).map(|token| self.token(token)));

        // Only questions that are still open are sent, and a watcher that comes back is sent them again.
        let views = Views::of(reader, &self.info, &self.state);
        for question in (self.questions_sent..self.state.questions.len()).filter(|&number| self.state.is_open(number)) {
            batch.push(self.event(Kind::Question(views.question(question)?)));
        }
        if status_changed {
            batch.push(self.event(Kind::Run(views.run()?)));
        }
        self.questions_sent = self.state.questions.len();
        Ok(batch)
    }

    /// What a watcher is told of a change that has just been applied.
    fn describe(&self, reader: &RunReader, change: Change) -> Result<Option<api::RunEvent>> {
        let notice = |node: &str, text| Some(Kind::Notice(api::NodeText { node: node.to_owned(), text }));
        let kind = match change {
            Change::AttemptStarted { node, .. }
            | Change::AttemptFailed { node, .. }
            | Change::AttemptInterrupted { node, .. }
            | Change::Asked { node, .. }
            | Change::Reused { node, .. }
            | Change::NodeEnded { node, .. } => return Ok(Some(self.node_event(node))),
            Change::Answered { node, .. } => {
                let question = self.state.nodes[node].last_question;
                question.and_then(|question| views::answered(&self.state, question)).map(Kind::Answered)
            }
            Change::Noted { node, note: Note::Notice(text) } => notice(&self.state.nodes[node].plan.id, text.into()),
            Change::Noted { note: Note::Display { title, text }, .. } => {
                Some(Kind::Display(Views::of(reader, &self.info, &self.state).display(&title, &text)?))
            }
            Change::Warned(text) => notice("", text.into()),
            _ => None,
        };
        Ok(kind.map(|kind| self.event(kind)))
    }

    fn node_event(&self, node: NodeIndex) -> api::RunEvent {
        let event = self.event(Kind::Node(views::node_summary(&self.state, node)));
        api::RunEvent { fan_out: fan_out_of(&self.state, node), ..event }
    }

    fn token(&self, Token { node, text }: Token) -> api::RunEvent {
        self.event(Kind::Token(api::NodeText { node: self.state.nodes[node].plan.id.clone(), text }))
    }

    fn event(&self, kind: Kind) -> api::RunEvent {
        api::RunEvent { cursor: self.state.event_count.max(self.after), kind: Some(kind), fan_out: None }
    }
}
