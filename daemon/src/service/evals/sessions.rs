//! Evaluations in progress, and the callers that listen to them.
//!
//! The task that runs an evaluation adds each ended case to its `Session`, and at last the whole report. A listener
//! gets one event at once that says how far the evaluation is, one for each case that ends later, and one with the
//! report. An ordinary session has a single listener, and is abandoned when that one hangs up. A detached session goes
//! on, and the same request joins it again, until a listener has received its report or the report has expired.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use binex_proto::{self as api, Result};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::watch;

use super::report::{CaseReport, EvalReport};
use super::stored_reports::EVAL_PREFIX;
use crate::model::Timestamp;

/// How long a detached evaluation's report waits for its caller to come back.
const REPORT_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Sessions {
    /// The key includes hashes of the evaluation's files, so that an edit is never answered with an older report.
    detached: Mutex<HashMap<String, Arc<Session>>>,
    /// The number in the newest evaluation's id.
    newest_serial: AtomicI64,
}

/// What an evaluation does once nobody listens to it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnHangUp {
    /// No further case starts, and no report is stored.
    Stop,
    /// The evaluation is detached, and runs to its end.
    Continue,
}

pub(super) struct Joined {
    pub(super) events: BoxStream<'static, Result<api::EvalEvent>>,
    /// The session that the caller must now run. `None` if the caller has joined one that is under way.
    pub(super) new_session: Option<Arc<Session>>,
}

pub(super) struct Session {
    pub(super) id: String,
    case_count: u32,
    on_hang_up: OnHangUp,
    progress: watch::Sender<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The cases that have ended, in the order of their ends.
    cases: Vec<CaseReport>,
    end: Option<End>,
}

struct End {
    at: Instant,
    report: Result<EvalReport>,
}

impl Sessions {
    /// Starts a session, unless the request is detached and a detached session has the same key.
    pub(super) fn join(self: &Arc<Self>, key: String, case_count: u32, on_hang_up: OnHangUp) -> Joined {
        let is_detached = on_hang_up == OnHangUp::Continue;
        let mut detached = crate::lock(&self.detached);
        detached.retain(|_, session| !session.has_expired());
        if is_detached && let Some(session) = detached.get(&key) {
            return Joined { events: self.listen(session.clone()), new_session: None };
        }
        let session =
            Arc::new(Session { id: self.new_id(), case_count, on_hang_up, progress: watch::Sender::default() });
        if is_detached {
            detached.insert(key, session.clone());
        }
        Joined { events: self.listen(session.clone()), new_session: Some(session) }
    }

    fn new_id(&self) -> String {
        // The serial is the time in milliseconds, or one more than the last if the clock has not moved on.
        let now = Timestamp::now().0 / 1000;
        let serial_after = |previous: i64| now.max(previous + 1);
        let previous = self.newest_serial.update(Ordering::Relaxed, Ordering::Relaxed, serial_after);
        format!("{EVAL_PREFIX}{:012x}", serial_after(previous))
    }

    fn listen(self: &Arc<Self>, session: Arc<Session>) -> BoxStream<'static, Result<api::EvalEvent>> {
        let progress = session.progress.subscribe();
        let cases_done = progress.borrow().cases.len();
        let listener = Listener { sessions: self.clone(), session, progress, cases_done };
        let first_event = stream::iter([Ok(listener.progress_event())]);
        // The state becomes `None` after the final event, which ends the stream.
        let later_events = stream::unfold(Some(listener), |listener| async move {
            let mut listener = listener?;
            match listener.next_update().await? {
                Update::CaseEnded(case) => Some((Ok(listener.case_event(case)), Some(listener))),
                Update::EvaluationEnded(report) => Some((listener.finish(report), None)),
            }
        });
        first_event.chain(later_events).boxed()
    }
}

impl Session {
    pub(super) fn is_abandoned(&self) -> bool {
        self.on_hang_up == OnHangUp::Stop && self.progress.is_closed()
    }

    pub(super) fn report(&self, case: CaseReport) {
        self.progress.send_modify(|progress| progress.cases.push(case));
    }

    pub(super) fn end(&self, report: Result<EvalReport>) {
        self.progress.send_modify(|progress| progress.end = Some(End { at: Instant::now(), report }));
    }

    fn has_expired(&self) -> bool {
        self.progress.borrow().end.as_ref().is_some_and(|end| end.at.elapsed() > REPORT_LIFETIME)
    }
}

/// One caller's position in a session.
struct Listener {
    sessions: Arc<Sessions>,
    session: Arc<Session>,
    progress: watch::Receiver<Progress>,
    /// How many ended cases the caller has been told of.
    cases_done: usize,
}

enum Update {
    CaseEnded(CaseReport),
    EvaluationEnded(Result<EvalReport>),
}

impl Listener {
    /// Waits for the next thing to tell the caller. Every ended case comes before the end of the evaluation.
    async fn next_update(&mut self) -> Option<Update> {
        let done = self.cases_done;
        let has_news = |progress: &Progress| progress.cases.len() > done || progress.end.is_some();
        let progress = self.progress.wait_for(has_news).await.ok()?;
        if let Some(case) = progress.cases.get(done) {
            self.cases_done += 1;
            return Some(Update::CaseEnded(case.clone()));
        }
        Some(Update::EvaluationEnded(progress.end.as_ref()?.report.clone()))
    }

    fn progress_event(&self) -> api::EvalEvent {
        api::EvalEvent {
            eval_id: self.session.id.clone(),
            total: self.session.case_count,
            done: self.cases_done as u32,
            ..Default::default()
        }
    }

    fn case_event(&self, case: CaseReport) -> api::EvalEvent {
        api::EvalEvent { case: Some(case.into()), ..self.progress_event() }
    }

    /// Returns the final event, and forgets the session, so that the same request starts a new evaluation.
    fn finish(self, report: Result<EvalReport>) -> Result<api::EvalEvent> {
        crate::lock(&self.sessions.detached).retain(|_, session| session.id != self.session.id);
        Ok(api::EvalEvent { result: Some(report?.into()), ..self.progress_event() })
    }
}
