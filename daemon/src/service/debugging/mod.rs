//! Looking inside runs: their nodes, timelines, graphs and artifacts, what they cost, and how two of them differ.
//!
//! [`Debugging`] loads a run off the async threads, and the files below make each view from its state.

mod artifacts;
mod compare;
mod costs;
mod export;
mod graph;
mod overview;
mod report;
mod resend;
mod semantic;
mod simulation;
mod spending;
mod timeline;
mod workflow_diff;

use binex_proto::{self as api, Result};

pub(super) use self::compare::Comparisons;
pub(super) use self::costs::Costs;
pub(crate) use self::overview::{NodeDetails, RunOverview};
pub(super) use self::resend::Resending;
use super::lookup::query;
use super::views::Views;
use crate::analysis::diagnose::diagnose;
use crate::blocking::blocking;
use crate::runtime::RunReader;

pub(crate) struct Debugging {
    reader: RunReader,
}

impl Debugging {
    pub(super) fn new(reader: RunReader) -> Self {
        Self { reader }
    }

    pub(crate) async fn debug(&self, mut request: api::DebugRequest) -> Result<api::DebugReport> {
        query(&self.reader, request.run.take(), move |reader, info, state| report::of(reader, info, state, request))
            .await
    }

    pub(crate) async fn diagnose(&self, wanted: api::RunRef) -> Result<api::Diagnosis> {
        query(&self.reader, Some(wanted), |_, info, state| Ok(diagnose(info, state))).await
    }

    pub(crate) async fn get_timeline(&self, wanted: api::RunRef) -> Result<api::Timeline> {
        query(&self.reader, Some(wanted), |_, info, state| Ok(timeline::of(info, state))).await
    }

    pub(crate) async fn get_graph(&self, wanted: api::RunRef) -> Result<api::Graph> {
        query(&self.reader, Some(wanted), |_, _, state| Ok(graph::of(state))).await
    }

    /// All that a run's page shows. Without a `node`, the most relevant one is shown in detail.
    pub(crate) async fn get_overview(&self, wanted: api::RunRef, node: Option<String>) -> Result<RunOverview> {
        query(&self.reader, Some(wanted), move |reader, info, state| overview::of(reader, info, state, node)).await
    }

    pub(crate) async fn list_artifacts(&self, wanted: api::RunRef) -> Result<api::ArtifactList> {
        query(&self.reader, Some(wanted), |reader, info, state| {
            Ok(api::ArtifactList { artifacts: Views::of(reader, info, state).artifacts()? })
        })
        .await
    }

    pub(crate) async fn get_artifact(&self, wanted: api::ArtifactRef) -> Result<api::Artifact> {
        let reader = self.reader.clone();
        blocking(move || artifacts::find(&reader, &wanted.id)).await
    }

    /// An artifact's text or bytes, in pieces that fit any gRPC client's default limit.
    pub(crate) async fn read_artifact(&self, wanted: api::ArtifactRef) -> Result<Vec<api::Chunk>> {
        let reader = self.reader.clone();
        blocking(move || artifacts::read_in_chunks(&reader, &wanted.id)).await
    }

    pub(crate) async fn get_lineage(&self, wanted: api::ArtifactRef) -> Result<api::LineageTree> {
        let reader = self.reader.clone();
        blocking(move || artifacts::find_lineage(&reader, &wanted.id)).await
    }

    pub(crate) async fn export(&self, request: api::ExportRequest) -> Result<api::Export> {
        let reader = self.reader.clone();
        blocking(move || export::export(&reader, request)).await
    }
}
