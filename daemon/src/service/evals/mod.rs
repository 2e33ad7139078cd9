//! Evaluation: each case of a suite is an ordinary run, checked by asserts and against a baseline.
//!
//! An evaluation runs in a task of its own (`evaluation.rs`), and its callers listen to its session (`sessions.rs`).
//! The `CaseRunner` starts each case's run, reads the ended run as an `Outcome`, checks the asserts, and measures the
//! `Drift` from the baseline. The results form a report (`report.rs`), which is stored when all cases have ended.
//! A baseline is the digest of an earlier run, which `bless.rs` writes to a file beside the suite.

mod add;
mod asserts;
mod baseline_run;
mod baselines;
mod bless;
mod case;
mod drift;
mod evaluation;
mod golden;
mod outcome;
mod problem;
mod report;
mod sessions;
mod stored_reports;
mod suite;
mod tapes;
mod unattended;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use binex_proto::{self as api, Result};
use futures_util::FutureExt;
use futures_util::stream::BoxStream;

pub(super) use self::baselines::imported_key as imported_baseline_key;
use self::case::CaseRunner;
use self::evaluation::Evaluation;
use self::sessions::{Joined, OnHangUp, Sessions};
use super::judge::Judges;
use super::lookup::query;
use crate::blocking::blocking;
use crate::runtime::{Launcher, RunReader, Upkeep, WorkflowLoader};

#[derive(Clone)]
pub(crate) struct Evals {
    reader: RunReader,
    loader: WorkflowLoader,
    launcher: Arc<Launcher>,
    upkeep: Upkeep,
    runner: CaseRunner,
    sessions: Arc<Sessions>,
}

impl Evals {
    pub(super) fn new(
        reader: RunReader,
        loader: WorkflowLoader,
        launcher: Arc<Launcher>,
        upkeep: Upkeep,
        judges: Judges,
    ) -> Self {
        let runner = CaseRunner::new(reader.clone(), loader.clone(), launcher.clone(), judges);
        Self { reader, loader, launcher, upkeep, runner, sessions: Arc::default() }
    }

    /// Starts an evaluation, or joins a detached one that was started by the same request.
    pub(crate) async fn run_eval(
        &self,
        request: api::EvalRequest,
    ) -> Result<BoxStream<'static, Result<api::EvalEvent>>> {
        let on_hang_up = if request.detached { OnHangUp::Continue } else { OnHangUp::Stop };
        let loader = self.loader.clone();
        let evaluation = blocking(move || Evaluation::read(&loader, request)).await?;
        let key = evaluation.key.clone();
        let Joined { events, new_session } = self.sessions.join(key, evaluation.case_count(), on_hang_up);
        if let Some(session) = new_session {
            let Self { runner, upkeep, .. } = self.clone();
            tokio::spawn(async move {
                // A session that never ended would keep its listeners waiting for ever.
                let report = AssertUnwindSafe(evaluation.run(&runner, &upkeep, &session)).catch_unwind().await;
                let fault = || api::Error::internal("a fault in Binex ended the evaluation; binexd.log says where");
                session.end(report.unwrap_or_else(|_| Err(fault())));
            });
        }
        Ok(events)
    }

    pub(crate) async fn list_evals(&self, caller: api::Caller) -> Result<api::EvalList> {
        let reader = self.reader.clone();
        blocking(move || stored_reports::list(&reader, &caller)).await
    }

    pub(crate) async fn get_eval(&self, wanted: api::EvalRef) -> Result<api::EvalResult> {
        let reader = self.reader.clone();
        blocking(move || stored_reports::read(&reader, &wanted.id)).await
    }

    pub(crate) async fn golden(&self, request: api::GoldenRequest) -> Result<api::GoldenResult> {
        golden::golden(&self.reader, &self.loader, &self.launcher, request).await
    }

    pub(crate) async fn list_baselines(&self, request: api::SuiteRef) -> Result<api::Baselines> {
        let Self { reader, loader, .. } = self.clone();
        blocking(move || baselines::list(&reader, &loader, &request)).await
    }

    /// If one of the chosen cases is refused, none is blessed.
    pub(crate) async fn bless(&self, request: api::BlessRequest) -> Result<api::Baselines> {
        let Self { reader, loader, .. } = self.clone();
        blocking(move || bless::bless(&reader, &loader, &request)).await
    }

    pub(crate) async fn add_case(&self, mut request: api::AddCaseRequest) -> Result<api::Baselines> {
        let loader = self.loader.clone();
        let run = request.run.take();
        let added =
            query(&self.reader, run, move |reader, info, state| add::add(reader, &loader, info, state, request))
                .await?;
        self.reader.store().remember_run(&added.newest_run_key, added.run).await?;
        Ok(added.baselines)
    }
}
