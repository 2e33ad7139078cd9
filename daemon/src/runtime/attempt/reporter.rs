//! Passes what an attempt reports on to its run: notes to the engine, and streamed text to the watchers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use async_trait::async_trait;
use tokio::sync::Notify;

use super::account::Account;
use super::clock::AttemptClock;
use super::context::RunContext;
use crate::adapters::Reporter;
use crate::engine::{AttemptId, Input};
use crate::model::Note;
use crate::providers::OpenCall;
use crate::secrets::StreamMask;

const MAX_LOG_BYTES: usize = 1 << 20;
/// Roughly what an entry of the log takes in the store besides its text.
const BYTES_PER_ENTRY: usize = 64;

pub(super) struct AttemptReporter {
    context: Arc<RunContext>,
    attempt: AttemptId,
    account: Arc<Account>,
    pub(super) clock: Arc<AttemptClock>,
    heartbeat: Notify,
    /// Holds back the end of the streamed text while it could be the start of a secret.
    stream: Mutex<StreamMask>,
    log_bytes: AtomicUsize,
    open_calls: Mutex<Vec<Weak<OpenCall>>>,
    itself: Weak<Self>,
}

impl AttemptReporter {
    pub(super) fn new(context: Arc<RunContext>, attempt: AttemptId, account: Arc<Account>) -> Arc<Self> {
        Arc::new_cyclic(|itself| Self {
            context,
            attempt,
            clock: account.clock.clone(),
            account,
            heartbeat: Notify::new(),
            stream: Mutex::default(),
            log_bytes: AtomicUsize::new(0),
            open_calls: Mutex::default(),
            itself: itself.clone(),
        })
    }

    pub(super) async fn next_heartbeat(&self) {
        self.heartbeat.notified().await;
    }

    /// Shows the text that was held back.
    pub(super) fn end_stream(&self) {
        let stream = std::mem::take(&mut *crate::lock(&self.stream));
        self.context.run.show_token(self.attempt.node, stream.finish(self.context.secrets()));
    }

    fn send(&self, note: Note) {
        self.context.run.tell(Input::Noted(self.attempt, note));
    }

    /// Sends entries until the log is full, then one that says so, and then none.
    fn send_log_entry(&self, note: Note, text_bytes: usize) {
        let bytes = text_bytes + BYTES_PER_ENTRY;
        let before = self.log_bytes.fetch_add(bytes, Ordering::Relaxed);
        if before + bytes <= MAX_LOG_BYTES {
            self.send(note);
        } else if before <= MAX_LOG_BYTES {
            let cut = format!("[the log is cut here, at {} KiB]", MAX_LOG_BYTES >> 10);
            self.send(Note::Log(self.context.secrets().hide(&cut)));
        }
    }
}

#[async_trait]
impl Reporter for AttemptReporter {
    fn note(&self, note: Note) {
        if let Note::Cost(cost) = note {
            let cost = cost.hidden(self.context.secrets());
            self.account.add(&cost);
            return self.send(Note::Cost(cost));
        }
        if let Note::Log(line) = &note {
            let bytes = line.len();
            self.send_log_entry(note, bytes);
        } else if let Note::Trace(event) = &note {
            let bytes = event.raw().len();
            self.send_log_entry(note, bytes);
        } else {
            self.send(note);
        }
    }

    async fn commit(&self, note: Note) {
        let _storing = self.clock.stop();
        self.account.flush_parents().await;
        self.note(note);
        // A run that takes no more commits has ended or stopped, and nothing more may be done on its behalf.
        if self.context.run.flush().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    fn warn(&self, warning: &str) {
        self.context.run.tell(Input::Warned(self.attempt.node, warning.to_owned()));
    }

    fn token(&self, text: &str) {
        self.progress();
        let shown = crate::lock(&self.stream).push(text, self.context.secrets());
        self.context.run.show_token(self.attempt.node, shown);
    }

    fn progress(&self) {
        self.heartbeat.notify_one();
        if let Some(parent) = self.context.run.parent_node() {
            parent.progress();
        }
    }

    fn opened(&self, call: &Arc<OpenCall>) {
        {
            let mut open_calls = crate::lock(&self.open_calls);
            open_calls.retain(|call| call.strong_count() > 0);
            open_calls.push(Arc::downgrade(call));
        }
        let reporter = self.itself.clone();
        let count = move || {
            let Some(reporter) = reporter.upgrade() else { return };
            let open_calls = std::mem::take(&mut *crate::lock(&reporter.open_calls));
            for cost in open_calls.iter().filter_map(|call| call.upgrade()?.abandon()) {
                reporter.note(Note::Cost(cost));
            }
        };
        self.context.run.set_open_call(self.attempt.node, Box::new(count));
    }
}
