//! The time that counts against an attempt's deadline and heartbeat. It stands still while the attempt's work is being
//! stored, so that a slow disk cannot discard a reply that came in time.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

#[derive(Default)]
pub(super) struct AttemptClock(Mutex<Stops>);

#[derive(Default)]
struct Stops {
    open: usize,
    /// When the first of the open stops began.
    since: Option<Instant>,
    earlier: Duration,
}

/// The clock goes on when the last of these is dropped.
pub(super) struct Stop<'a>(&'a AttemptClock);

impl AttemptClock {
    pub(super) fn stop(&self) -> Stop<'_> {
        let mut stops = crate::lock(&self.0);
        stops.open += 1;
        stops.since.get_or_insert_with(Instant::now);
        Stop(self)
    }

    /// Completes when this much time has counted.
    pub(super) async fn sleep(&self, duration: Duration) {
        let started = Instant::now();
        let stopped_before = self.stopped_for();
        let mut left = duration;
        while !left.is_zero() {
            tokio::time::sleep(left).await;
            left = duration.saturating_add(self.stopped_for() - stopped_before).saturating_sub(started.elapsed());
        }
    }

    fn stopped_for(&self) -> Duration {
        let stops = crate::lock(&self.0);
        stops.earlier + stops.since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        let mut stops = crate::lock(&self.0.0);
        stops.open -= 1;
        if stops.open == 0
            && let Some(since) = stops.since.take()
        {
            stops.earlier += since.elapsed();
        }
    }
}
