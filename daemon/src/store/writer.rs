//! The one thread that writes.
//!
//! The thread takes every batch that is waiting, writes them as one, syncs, and acknowledges each. So batches that
//! arrive during a sync share the next one. After one failed write or sync, what is on disk is unknown until the store
//! is opened again, so every later write fails with the same error.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use tokio::sync::{oneshot, watch};

use super::batch::{Batch, Write};
use super::error::{Result, StoreError};
use super::generation::Generation;

pub(super) struct Writer {
    /// `None` only while the writer is being dropped.
    thread: Option<WriterThread>,
    shared: Arc<Shared>,
}

struct WriterThread {
    requests: mpsc::Sender<Request>,
    handle: JoinHandle<()>,
}

/// What the writer thread shares with its callers.
#[derive(Default)]
struct Shared {
    /// The error after which nothing more can be written.
    failure: watch::Sender<Option<StoreError>>,
    /// Held for each write, and while the writer is paused.
    write_lock: Mutex<()>,
}

struct Request {
    batch: Batch,
    acknowledge: oneshot::Sender<Result<()>>,
}

impl Writer {
    pub(super) fn start(generation: Arc<Mutex<Arc<Generation>>>) -> Result<Self> {
        let (requests, queue) = mpsc::channel();
        let shared = Arc::new(Shared::default());
        let handle = std::thread::Builder::new().name("store".into()).spawn({
            let shared = shared.clone();
            move || serve(&generation, &queue, &shared)
        })?;
        Ok(Self { thread: Some(WriterThread { requests, handle }), shared })
    }

    /// The batch is queued at once, whether or not its outcome is awaited.
    pub(super) fn write(&self, batch: Batch) -> impl Future<Output = Result<()>> + use<> {
        let (acknowledge, acknowledged) = oneshot::channel();
        if let Some(thread) = &self.thread {
            // If the thread has ended, the request is dropped, which `acknowledged` reports.
            let _ = thread.requests.send(Request { batch, acknowledge });
        }
        async { acknowledged.await.map_err(StoreError::WriterStopped)? }
    }

    /// Holds back every write while `work` runs.
    pub(super) fn paused<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _write_lock = crate::lock(&self.shared.write_lock);
        self.shared.check_not_failed()?;
        work()
    }

    /// Makes every later write fail with this error.
    pub(super) fn fail_with(&self, error: &StoreError) {
        self.shared.fail_with(error);
    }

    pub(super) fn failure(&self) -> watch::Receiver<Option<StoreError>> {
        self.shared.failure.subscribe()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some(WriterThread { requests, handle }) = self.thread.take() {
            // Closing the queue ends the thread, once it has written what is in it.
            drop(requests);
            let _ = handle.join();
        }
    }
}

impl Shared {
    fn check_not_failed(&self) -> Result<()> {
        match &*self.failure.borrow() {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    fn fail_with(&self, error: &StoreError) {
        self.failure.send_replace(Some(error.clone()));
    }
}

fn serve(current_generation: &Mutex<Arc<Generation>>, queue: &mpsc::Receiver<Request>, shared: &Shared) {
    while let Ok(first) = queue.recv() {
        let _write_lock = crate::lock(&shared.write_lock);
        let mut writes = first.batch.writes;
        let mut waiting = vec![first.acknowledge];
        for request in queue.try_iter() {
            writes.extend(request.batch.writes);
            waiting.push(request.acknowledge);
        }
        let generation = crate::lock(current_generation).clone();
        let outcome = shared.check_not_failed().and_then(|()| persist(&generation, writes));
        if let Err(error) = &outcome {
            shared.fail_with(error);
        }
        for acknowledge in waiting {
            let _ = acknowledge.send(outcome.clone());
        }
    }
}

/// Applies all the writes or none, and returns once they would survive a power cut.
fn persist(generation: &Generation, mut writes: Vec<Write>) -> Result<()> {
    // One insert is atomic by itself, and sled writes it once where it writes a batch twice.
    if let [Write::Put { key, value }] = &mut writes[..] {
        generation.db.insert(key, std::mem::take(value))?;
    } else {
        let mut atomic = sled::Batch::default();
        for write in writes {
            match write {
                Write::Put { key, value } => atomic.insert(key, value),
                Write::Delete { key } => atomic.remove(key),
            }
        }
        generation.db.apply_batch(atomic)?;
    }
    generation.db.flush()?;
    // On Linux sled's flush only calls sync_file_range, which does not survive a power cut.
    generation.data_file.sync_data()?;
    Ok(())
}
