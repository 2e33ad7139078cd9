//! The one thread that writes. Commits that arrive during a sync share the next one.

use std::fs::File;
use std::sync::mpsc;
use std::thread::JoinHandle;

use tokio::sync::{oneshot, watch};

use super::{Result, StoreError};

/// Keys with their new values; `None` deletes.
pub(super) type Batch = Vec<(Vec<u8>, Option<Vec<u8>>)>;
type Request = (Batch, oneshot::Sender<Result<()>>);

pub(super) struct Writer {
    running: Option<(mpsc::Sender<Request>, JoinHandle<()>)>,
    failure: watch::Receiver<Option<StoreError>>,
}

impl Writer {
    /// `file` is sled's data file.
    pub(super) fn start(db: sled::Db, file: File) -> Result<Self> {
        let (requests, queue) = mpsc::channel();
        let (report_failure, failure) = watch::channel(None);
        let thread = std::thread::Builder::new().name("store".into());
        let thread = thread.spawn(move || serve(&db, &file, &queue, &report_failure))?;
        Ok(Self { running: Some((requests, thread)), failure })
    }

    pub(super) async fn write(&self, batch: Batch) -> Result<()> {
        let (acknowledge, acknowledged) = oneshot::channel();
        self.running
            .iter()
            .zip([(batch, acknowledge)])
            .try_for_each(|((requests, _), request)| requests.send(request))?;
        acknowledged.await?
    }

    pub(super) fn failure(&self) -> watch::Receiver<Option<StoreError>> {
        self.failure.clone()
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

fn serve(db: &sled::Db, file: &File, queue: &mpsc::Receiver<Request>, failure: &watch::Sender<Option<StoreError>>) {
    while let Ok(first) = queue.recv() {
        let (batches, waiting): (Vec<_>, Vec<_>) = std::iter::once(first).chain(queue.try_iter()).unzip();
        let combined = batches.into_iter().flatten().collect();
        // After one failed write or sync, what is on disk is unknown until the store is opened again.
        let earlier = failure.borrow().clone();
        let outcome = earlier.map_or_else(|| persist(db, file, combined), Err);
        if let Err(error) = &outcome {
            failure.send_replace(Some(error.clone()));
        }
        waiting.into_iter().for_each(|acknowledge| _ = acknowledge.send(outcome.clone()));
    }
}

fn persist(db: &sled::Db, file: &File, mut batch: Batch) -> Result<()> {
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
