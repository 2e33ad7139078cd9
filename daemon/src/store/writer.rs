//! The one thread that writes. Commits that arrive during a sync share the next one.

use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use tokio::sync::{oneshot, watch};

use super::{Generation, Result, StoreError};

/// Keys with their new values; `None` deletes.
pub(super) type Batch = Vec<(Vec<u8>, Option<Vec<u8>>)>;
type Request = (Batch, oneshot::Sender<Result<()>>);

pub(super) struct Writer {
    running: Option<(mpsc::Sender<Request>, JoinHandle<()>)>,
    failure: watch::Sender<Option<StoreError>>,
    /// Held for each write.
    pen: Arc<Mutex<()>>,
}

impl Writer {
    pub(super) fn start(generation: Arc<Mutex<Arc<Generation>>>) -> Result<Self> {
        let (requests, queue) = mpsc::channel();
        let (failure, pen) = (watch::Sender::new(None), Arc::<Mutex<()>>::default());
        let thread = std::thread::Builder::new().name("store".into());
        let shared = (failure.clone(), pen.clone());
        let thread = thread.spawn(move || serve(&generation, &queue, &shared.0, &shared.1))?;
        Ok(Self { running: Some((requests, thread)), failure, pen })
    }

    /// The batch is queued at once, whether or not its outcome is awaited.
    pub(super) fn write(&self, batch: Batch) -> impl Future<Output = Result<()>> + use<> {
        let (acknowledge, acknowledged) = oneshot::channel();
        self.running.as_ref().map(|(requests, _)| requests.send((batch, acknowledge)));
        async { acknowledged.await? }
    }

    /// Holds back every write while `work` runs.
    pub(super) fn paused<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _pen = crate::lock(&self.pen);
        let earlier = self.failure.borrow().clone();
        earlier.map_or_else(work, Err)
    }

    pub(super) fn give_up(&self, error: &StoreError) {
        self.failure.send_replace(Some(error.clone()));
    }

    pub(super) fn failure(&self) -> watch::Receiver<Option<StoreError>> {
        self.failure.subscribe()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some((requests, thread)) = self.running.take() {
            drop(requests);
            let _ = thread.join();
        }
    }
}

fn serve(
    generation: &Mutex<Arc<Generation>>,
    queue: &mpsc::Receiver<Request>,
    failure: &watch::Sender<Option<StoreError>>,
    pen: &Mutex<()>,
) {
    while let Ok(first) = queue.recv() {
        let _pen = crate::lock(pen);
        let (batches, waiting): (Vec<_>, Vec<_>) = std::iter::once(first).chain(queue.try_iter()).unzip();
        let (combined, generation) = (batches.into_iter().flatten().collect(), crate::lock(generation).clone());
        // After one failed write or sync, what is on disk is unknown until the store is opened again.
        let earlier = failure.borrow().clone();
        let outcome = earlier.map_or_else(|| persist(&generation, combined), Err);
        if let Err(error) = &outcome {
            failure.send_replace(Some(error.clone()));
        }
        waiting.into_iter().for_each(|acknowledge| _ = acknowledge.send(outcome.clone()));
    }
}

fn persist(Generation { db, file, .. }: &Generation, mut batch: Batch) -> Result<()> {
    // One insert is atomic by itself, and sled writes it once where it writes a batch twice.
    if let [(key, Some(value))] = &mut batch[..] {
        db.insert(key, std::mem::take(value))?;
    } else {
        let mut atomic = sled::Batch::default();
        for (key, value) in batch {
            match value {
                Some(value) => atomic.insert(key, value),
                None => atomic.remove(key),
            }
        }
        db.apply_batch(atomic)?;
    }
    db.flush()?;
    // On Linux sled's flush only calls sync_file_range, which does not survive a power cut.
    Ok(file.sync_data()?)
}
