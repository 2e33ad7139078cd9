//! Writes records, syncs them, and applies them to the index.
//!
//! Records wait in one queue, and whoever holds the appender takes all that wait as one write. So those that arrive during
//! a sync share the next one. That is usually a thread of the writer's own. A caller that may block writes in place, which
//! saves two changes of thread: on a quick disk they take as long as the sync.
//!
//! After one failed write or sync, what is on disk is unknown until the store is opened again, so every later write fails
//! with the same error.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{oneshot, watch};

use super::error::{Result, StoreError};
use super::index::Index;
use super::log::{Appender, NewRecord};

/// Records that nobody waits for are written once there are this many bytes of them.
const MAX_IDLE_BYTES: usize = 4 << 20;
/// A write takes no more requests once it is this long, so that a segment can be read whole.
const MAX_WRITE_BYTES: usize = 16 << 20;
/// A write that has taken longer than this is slow.
const QUICK: Duration = Duration::from_millis(2);

pub(super) struct Writer {
    queue: Mutex<Queue>,
    has_work: Condvar,
    appender: Mutex<Appender>,
    index: Arc<Index>,
    was_last_write_quick: AtomicBool,
    /// The error after which nothing more can be written.
    failure: watch::Sender<Option<StoreError>>,
    /// Called after each write.
    on_write: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct Queue {
    requests: VecDeque<Request>,
    bytes: usize,
    /// Whether the thread is to write what is here.
    is_due: bool,
    is_thread_waiting: bool,
    is_closed: bool,
}

/// Records that are written all or none.
struct Request {
    records: Vec<NewRecord>,
    acknowledge: Option<oneshot::Sender<Result<()>>>,
}

impl Writer {
    pub(super) fn new(appender: Appender, index: Arc<Index>, on_write: Box<dyn Fn() + Send + Sync>) -> Self {
        Self {
            queue: Mutex::default(),
            has_work: Condvar::new(),
            appender: Mutex::new(appender),
            index,
            was_last_write_quick: AtomicBool::new(false),
            failure: watch::Sender::default(),
            on_write,
        }
    }

    /// The records are queued at once, whether or not the outcome is awaited.
    pub(super) fn write(&self, records: Vec<NewRecord>) -> impl Future<Output = Result<()>> + use<> {
        let (acknowledge, acknowledged) = oneshot::channel();
        self.enqueue(Request { records, acknowledge: Some(acknowledge) });
        async { acknowledged.await.map_err(|_| StoreError::WriterStopped)? }
    }

    /// Has the records share the next write, and causes none.
    pub(super) fn write_later(&self, records: Vec<NewRecord>) {
        self.enqueue(Request { records, acknowledge: None });
    }

    /// Writes these records, and all that were queued before, on the calling thread.
    pub(super) fn write_here(&self, records: Vec<NewRecord>) -> Result<()> {
        self.write_later(records);
        self.flush()
    }

    /// Writes all that is queued, on the calling thread.
    pub(super) fn flush(&self) -> Result<()> {
        self.paused(|_| Ok(()))
    }

    /// Whether a write in place is likely to be over at once.
    pub(super) fn is_quick(&self) -> bool {
        self.was_last_write_quick.load(Ordering::Relaxed) && self.appender.try_lock().is_ok()
    }

    pub(super) fn queued_bytes(&self) -> usize {
        crate::lock(&self.queue).bytes
    }

    /// Writes all that is queued, and then holds back every write while `work` runs.
    pub(super) fn paused<T>(&self, work: impl FnOnce(&mut Appender) -> Result<T>) -> Result<T> {
        let mut appender = crate::lock(&self.appender);
        let mut left = crate::lock(&self.queue).requests.len();
        while left > 0 {
            left = left.saturating_sub(self.write_once(&mut appender));
        }
        self.check_not_failed()?;
        work(&mut appender)
    }

    fn enqueue(&self, request: Request) {
        let mut queue = crate::lock(&self.queue);
        queue.bytes += request.records.iter().map(NewRecord::len).sum::<usize>();
        queue.is_due |= request.acknowledge.is_some() || queue.bytes > MAX_IDLE_BYTES;
        queue.requests.push_back(request);
        if queue.is_due && std::mem::take(&mut queue.is_thread_waiting) {
            drop(queue);
            self.has_work.notify_one();
        }
    }

    /// The life of the writer's thread, until `close`.
    pub(super) fn serve(&self) {
        loop {
            let mut queue = crate::lock(&self.queue);
            while !queue.is_due && !queue.is_closed {
                queue.is_thread_waiting = true;
                queue = self.has_work.wait(queue).unwrap_or_else(PoisonError::into_inner);
            }
            if queue.is_closed && queue.requests.is_empty() {
                return;
            }
            drop(queue);
            self.write_once(&mut crate::lock(&self.appender));
        }
    }

    pub(super) fn close(&self) {
        crate::lock(&self.queue).is_closed = true;
        self.has_work.notify_one();
    }

    /// Returns how many requests it has taken.
    fn write_once(&self, appender: &mut Appender) -> usize {
        let mut records = Vec::new();
        let mut waiting = Vec::new();
        let mut queue = crate::lock(&self.queue);
        let mut taken_bytes = 0;
        while taken_bytes < MAX_WRITE_BYTES
            && let Some(request) = queue.requests.pop_front()
        {
            taken_bytes += request.records.iter().map(NewRecord::len).sum::<usize>();
            records.extend(request.records);
            waiting.push(request.acknowledge);
        }
        queue.bytes -= taken_bytes;
        queue.is_due &= !queue.requests.is_empty();
        drop(queue);

        let outcome = self.check_not_failed().and_then(|()| self.persist(appender, &mut records));
        if let Err(error) = &outcome {
            self.fail_with(error);
        }
        let count = waiting.len();
        for acknowledge in waiting.into_iter().flatten() {
            let _ = acknowledge.send(outcome.clone());
        }
        count
    }

    fn persist(&self, appender: &mut Appender, records: &mut [NewRecord]) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let started = Instant::now();
        appender.append(records)?;
        self.was_last_write_quick.store(started.elapsed() < QUICK, Ordering::Relaxed);
        let mut state = self.index.state();
        for record in records {
            self.index.apply(&mut state, record.as_record())?;
        }
        state.checkpoint.applied_until = appender.end();
        drop(state);
        (self.on_write)();
        Ok(())
    }

    pub(super) fn check_not_failed(&self) -> Result<()> {
        match &*self.failure.borrow() {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    /// Makes every later write fail with this error.
    pub(super) fn fail_with(&self, error: &StoreError) {
        self.failure.send_replace(Some(error.clone()));
    }

    pub(super) fn failure(&self) -> watch::Receiver<Option<StoreError>> {
        self.failure.subscribe()
    }
}
