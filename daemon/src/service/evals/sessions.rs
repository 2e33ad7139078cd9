//! Evaluations in progress, and those who listen to them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use binex_proto::{self as api, Result};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::watch;

use super::results::EVAL_PREFIX;
use crate::model::Timestamp;

/// How long a detached evaluation's result waits for its caller to come back.
const UNCOLLECTED_FOR: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Sessions {
    /// By a hash of their files, so that an edit is never answered with an older result.
    detached: Mutex<HashMap<String, Arc<Session>>>,
    newest: AtomicI64,
}

/// A listener's place in a session.
pub(super) struct Joined {
    pub(super) events: BoxStream<'static, Result<api::EvalEvent>>,
    /// The session that the listener must now run. `None` if it has joined one that is under way.
    pub(super) new_session: Option<Arc<Session>>,
}

pub(super) struct Session {
    pub(super) id: String,
    total: u32,
    is_detached: bool,
    so_far: watch::Sender<SoFar>,
}

#[derive(Default)]
struct SoFar {
    cases: Vec<api::CaseResult>,
    end: Option<(Instant, Result<api::EvalResult>)>,
}

impl Session {
    pub(super) fn is_abandoned(&self) -> bool {
        !self.is_detached && self.so_far.is_closed()
    }

    pub(super) fn report(&self, case: api::CaseResult) {
        self.so_far.send_modify(|so_far| so_far.cases.push(case));
    }

    pub(super) fn end(&self, result: Result<api::EvalResult>) {
        self.so_far.send_modify(|so_far| so_far.end = Some((Instant::now(), result)));
    }

    fn is_stale(&self) -> bool {
        self.so_far.borrow().end.as_ref().is_some_and(|(at, _)| at.elapsed() > UNCOLLECTED_FOR)
    }

    fn event(&self, done: usize) -> api::EvalEvent {
        api::EvalEvent { eval_id: self.id.clone(), total: self.total, done: done as u32, ..Default::default() }
    }
}

impl Sessions {
    /// A detached request joins the detached session of the same key, if there is one. `total` is the number of cases.
    pub(super) fn join(self: &Arc<Self>, key: String, total: u32, is_detached: bool) -> Joined {
        let mut detached = crate::lock(&self.detached);
        detached.retain(|_, session| !session.is_stale());
        if is_detached && let Some(session) = detached.get(&key) {
            return Joined { events: self.listen(session.clone()), new_session: None };
        }
        let after = |newest: i64| (Timestamp::now().0 / 1000).max(newest + 1);
        let serial = after(self.newest.update(Ordering::Relaxed, Ordering::Relaxed, after));
        let session = Arc::new(Session {
            id: format!("{EVAL_PREFIX}{serial:012x}"),
            total,
            is_detached,
            so_far: watch::Sender::default(),
        });
        if is_detached {
            detached.insert(key, session.clone());
        }
        Joined { events: self.listen(session.clone()), new_session: Some(session) }
    }

    /// Once a listener has the result, the same request starts a new evaluation.
    fn listen(self: &Arc<Self>, session: Arc<Session>) -> BoxStream<'static, Result<api::EvalEvent>> {
        let (so_far, sessions) = (session.so_far.subscribe(), self.clone());
        let done = so_far.borrow().cases.len();
        let first = futures_util::stream::iter([Ok(session.event(done))]);
        let next = move |place: Option<(watch::Receiver<SoFar>, usize)>| {
            let (session, sessions) = (session.clone(), sessions.clone());
            async move {
                let (mut receiver, done) = place?;
                let (case, end) = {
                    let so_far = receiver.wait_for(|it| it.cases.len() > done || it.end.is_some()).await.ok()?;
                    let case = so_far.cases.get(done).cloned();
                    let end = so_far.end.as_ref().filter(|_| case.is_none()).map(|(_, result)| result.clone());
                    (case, end)
                };
                let Some(result) = end else {
                    return Some((Ok(api::EvalEvent { case, ..session.event(done + 1) }), Some((receiver, done + 1))));
                };
                crate::lock(&sessions.detached).retain(|_, other| other.id != session.id);
                Some((result.map(|result| api::EvalEvent { result: Some(result), ..session.event(done) }), None))
            }
        };
        first.chain(futures_util::stream::unfold(Some((so_far, done)), next)).boxed()
    }
}
