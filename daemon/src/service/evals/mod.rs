//! Evaluation: each case of a suite is an ordinary run, checked by asserts and against a baseline.
//!
//! An evaluation runs in a task of its own (`evaluation.rs`), and its callers listen to its session (`sessions.rs`).
//! Each case is started by the `CaseRunner`, and read as an `Outcome`. Baselines are files beside their suite.

mod add;
mod asserts;
mod baselines;
mod case;
mod drift;
mod evaluation;
mod golden;
mod outcome;
mod results;
mod sessions;
mod suite;
mod unattended;

use std::sync::Arc;

use binex_proto::{self as api, Result};
use futures_util::stream::BoxStream;

pub(super) use self::baselines::imported_key as imported_baseline_key;
use self::case::CaseRunner;
use self::sessions::{Joined, Sessions};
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

    /// Unless the evaluation is detached, no further case starts once nobody listens.
    pub(crate) async fn run_eval(
        &self,
        request: api::EvalRequest,
    ) -> Result<BoxStream<'static, Result<api::EvalEvent>>> {
        let loader = self.loader.clone();
        let asked = request.clone();
        let (key, suite) = blocking(move || evaluation::read_suite(&loader, asked)).await?;
        let Joined { events, new_session } = self.sessions.join(key, suite.cases.len() as u32, request.detached);
        if let Some(session) = new_session {
            let Self { runner, upkeep, .. } = self.clone();
            tokio::spawn(async move {
                session.end(evaluation::evaluate(&runner, &upkeep, &Arc::new(suite), &request, &session).await);
            });
        }
        Ok(events)
    }

    pub(crate) async fn list_evals(&self, caller: api::Caller) -> Result<api::EvalList> {
        let reader = self.reader.clone();
        blocking(move || results::list(&reader, &caller)).await
    }

    pub(crate) async fn get_eval(&self, wanted: api::EvalRef) -> Result<api::EvalResult> {
        let reader = self.reader.clone();
        blocking(move || results::read(&reader, &wanted.id)).await
    }

    pub(crate) async fn golden(&self, request: api::GoldenRequest) -> Result<api::GoldenResult> {
        golden::golden(&self.reader, &self.loader, &self.launcher, request).await
    }

    pub(crate) async fn list_baselines(&self, request: api::SuiteRef) -> Result<api::Baselines> {
        let Self { reader, loader, .. } = self.clone();
        blocking(move || baselines::list(&reader, &loader, &request)).await
    }

    /// All the chosen cases are blessed, or none.
    pub(crate) async fn bless(&self, request: api::BlessRequest) -> Result<api::Baselines> {
        let Self { reader, loader, .. } = self.clone();
        blocking(move || baselines::bless(&reader, &loader, &request)).await
    }

    pub(crate) async fn add_case(&self, mut request: api::AddCaseRequest) -> Result<api::Baselines> {
        let loader = self.loader.clone();
        let run = request.run.take();
        let added =
            query(&self.reader, run, move |reader, info, state| add::add(reader, &loader, info, state, request))
                .await?;
        self.reader.store().remember(&added.newest_key, &added.run).await?;
        Ok(added.baselines)
    }
}
