//! The one task that puts runs to sleep and wakes them, so that the two never meet.
//!
//! A run sleeps together with all the runs above and below it, since a nested run reports to the task of its parent. It wakes
//! at a message or at its first timer.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use super::waking::Waker;
use crate::model::RunId;
use crate::runtime::driver::sleep_until;
use crate::runtime::live_run::{LiveRun, SleepRequest};
use crate::runtime::live_runs::LiveRuns;

/// The runs, each the top of its family, that have been idle and are to be looked at again.
#[derive(Default)]
struct Bedtimes {
    in_order: BTreeSet<(Instant, RunId)>,
    by_run: HashMap<RunId, Instant>,
}

pub(super) async fn keep_sleepers(waker: Waker, mut requests: mpsc::UnboundedReceiver<SleepRequest>) {
    let live = &waker.shared.live;
    let mut bedtimes = Bedtimes::default();
    let mut shutdown_begun = std::pin::pin!(waker.shared.shutdown.begun());
    loop {
        let alarm = live.first_alarm();
        let bedtime = bedtimes.in_order.first().copied();
        let (to_wake, to_put_to_sleep) = (if_due(alarm), if_due(bedtime));
        if let Some(id) = to_wake {
            waker.wake(id);
            tokio::task::yield_now().await;
        }
        if let Some(id) = to_put_to_sleep {
            bedtimes.remove(id);
            sleep_if_idle(live, id);
        }
        if to_wake.is_some() || to_put_to_sleep.is_some() {
            continue;
        }
        tokio::select! {
            biased;
            () = &mut shutdown_begun => return live.stop_sleepers(),
            Some(request) = requests.recv() => match request {
                SleepRequest::Wake(run) => waker.wake(run.info().id),
                SleepRequest::MayBeIdle(id) => bedtimes.put_off(live, id),
            },
            () = sleep_until(alarm.into_iter().chain(bedtime).min().map(|(time, _)| time)) => {}
        }
    }
}

fn if_due(event: Option<(Instant, RunId)>) -> Option<RunId> {
    let (time, run) = event?;
    if time <= Instant::now() { Some(run) } else { None }
}

impl Bedtimes {
    fn put_off(&mut self, live: &LiveRuns, id: RunId) {
        let Some(mut top) = live.get_if_awake(id) else { return };
        let mut linger = linger_of(&top);
        while let Some(parent) = live.parent_of(&top) {
            linger = linger.max(linger_of(&parent));
            top = parent;
        }
        let id = top.info().id;
        let time = Instant::now() + linger;
        self.remove(id);
        self.by_run.insert(id, time);
        self.in_order.insert((time, id));
    }

    fn remove(&mut self, id: RunId) {
        if let Some(time) = self.by_run.remove(&id) {
            self.in_order.remove(&(time, id));
        }
    }
}

fn linger_of(run: &LiveRun) -> Duration {
    run.mailbox().idleness().map_or(Duration::ZERO, |idleness| idleness.linger)
}

fn sleep_if_idle(live: &LiveRuns, top: RunId) {
    // A run that has outlived its parent is about to be cancelled.
    let Some(top) = live.get_if_awake(top).filter(|run| run.info().parent.is_none()) else { return };
    if top.mailbox().idleness().is_none() {
        return;
    }
    let mut family = vec![top];
    let mut visited = 0;
    while let Some(run) = family.get(visited) {
        family.extend(run.children());
        visited += 1;
    }
    // No message reaches any of them while these are held.
    let mut mailboxes = Vec::from_iter(family.iter().map(LiveRun::mailbox));
    let members: HashSet<_> = family.iter().map(|run| run.info().id).collect();
    let settled: HashSet<_> = family.iter().filter(|run| run.is_seen_by_parent()).map(|run| run.info().id).collect();
    for (run, mailbox) in family.iter().zip(&mailboxes) {
        let Some(idleness) = mailbox.idleness() else { return };
        // A parent that has yet to see what its child has done would sleep on a question that is no longer open.
        let is_behind = !idleness.asking_children.iter().all(|child| settled.contains(child));
        if is_behind || !run.children().iter().all(|child| members.contains(&child.info().id)) {
            return;
        }
    }
    let idlenesses = Vec::from_iter(mailboxes.iter_mut().map(|mailbox| mailbox.fall_asleep()));
    drop(mailboxes);
    for (run, idleness) in family.iter().zip(idlenesses.into_iter().flatten()) {
        run.forget_task();
        live.put_to_sleep(run, idleness);
    }
}
