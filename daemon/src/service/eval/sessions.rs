//! Evaluations in progress, and those who listen to them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use binex_proto::{self as api, Result};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::watch;

use super::suite::Suite;
use super::{EVAL_PREFIX, baselines};
use crate::model::{Timestamp, sha256_hex};
use crate::runtime::Runtime;
use crate::service::Service;

/// How long a detached evaluation's result waits for its caller to come back.
const UNCOLLECTED_FOR: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(in crate::service) struct Evaluations {
    /// By a hash of their files, so that an edit is never answered with an older result.
    detached: Mutex<HashMap<String, Arc<Session>>>,
    newest: AtomicI64,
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

    fn is_stale(&self) -> bool {
        self.so_far.borrow().end.as_ref().is_some_and(|(at, _)| at.elapsed() > UNCOLLECTED_FOR)
    }

    fn event(&self, done: usize) -> api::EvalEvent {
        api::EvalEvent { eval_id: self.id.clone(), total: self.total, done: done as u32, ..Default::default() }
    }
}

impl Service {
    /// Unless the evaluation is detached, no further case starts once nobody listens.
    pub(crate) async fn run_eval(
        self: &Arc<Self>,
        request: api::EvalRequest,
    ) -> Result<BoxStream<'static, Result<api::EvalEvent>>> {
        let wanted = request.suite.clone().unwrap_or_default();
        let settings = format!("{:?}", (request.repeat, request.offline));
        let read = move |runtime: &Runtime| {
            let suite =
                Suite::read(&baselines::suite_path(&wanted), runtime.config.current()?.limits).map_err(|error| {
                    match error.kind() {
                        api::ErrorKind::FileNotFound => {
                            api::Error { message: format!("Suite file '{}' not found", wanted.path), ..error }
                        }
                        _ => error,
                    }
                })?;
            let files = [&suite.path, &suite.workflow].map(|path| sha256_hex(&std::fs::read(path).unwrap_or_default()));
            Ok::<_, api::Error>((format!("{:?}{files:?}{settings}", suite.path), suite))
        };
        let (key, suite) = self.runtime.blocking(read).await?;

        let mut detached = crate::lock(&self.evaluations.detached);
        detached.retain(|_, session| !session.is_stale());
        if let Some(session) = detached.get(&key).filter(|_| request.detached) {
            return Ok(self.listen(session.clone()));
        }
        let after = |newest: i64| (Timestamp::now().0 / 1000).max(newest + 1);
        let serial = after(self.evaluations.newest.update(Ordering::Relaxed, Ordering::Relaxed, after));
        let session = Arc::new(Session {
            id: format!("{EVAL_PREFIX}{serial:012x}"),
            total: suite.cases.len() as u32,
            is_detached: request.detached,
            so_far: watch::Sender::default(),
        });
        detached.extend(request.detached.then(|| (key, session.clone())));
        let (events, service) = (self.listen(session.clone()), self.clone());
        tokio::spawn(async move {
            let result = service.evaluate(&suite, &request, &session).await;
            session.so_far.send_modify(|so_far| so_far.end = Some((Instant::now(), result)));
        });
        Ok(events)
    }

    /// Once a listener has the result, the same request starts a new evaluation.
    fn listen(self: &Arc<Self>, session: Arc<Session>) -> BoxStream<'static, Result<api::EvalEvent>> {
        let (so_far, service) = (session.so_far.subscribe(), self.clone());
        let done = so_far.borrow().cases.len();
        let first = futures_util::stream::iter([Ok(session.event(done))]);
        let next = move |place: Option<(watch::Receiver<SoFar>, usize)>| {
            let (session, service) = (session.clone(), service.clone());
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
                crate::lock(&service.evaluations.detached).retain(|_, other| other.id != session.id);
                Some((result.map(|result| api::EvalEvent { result: Some(result), ..session.event(done) }), None))
            }
        };
        first.chain(futures_util::stream::unfold(Some((so_far, done)), next)).boxed()
    }
}
