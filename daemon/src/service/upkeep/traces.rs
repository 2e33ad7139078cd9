//! Stores OpenTelemetry traces as runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use binex_proto::{self as api, Error, Result};

use crate::blocking::blocking;
use crate::document::read_text;
use crate::model::{
    Event, Json, KeyedRequest, Payload, RunId, RunInfo, RunSetup, RunSource, RunState, Snapshot, short_hash,
};
use crate::otel::{self, Span};
use crate::runtime::{Import, RunReader, Upkeep, WorkflowLoader, project_around};
use crate::secrets::Secrets;

const RUN_ID_DIGITS: usize = 12;

#[derive(Clone)]
pub(crate) struct TraceImports {
    reader: RunReader,
    loader: WorkflowLoader,
    upkeep: Upkeep,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Completeness {
    Whole,
    /// The collector gave up waiting for the trace's root span.
    Partial,
}

impl TraceImports {
    pub(in crate::service) fn new(reader: RunReader, loader: WorkflowLoader, upkeep: Upkeep) -> Self {
        Self { reader, loader, upkeep }
    }

    pub(crate) async fn import_traces(&self, request: api::ImportRequest) -> Result<api::ImportedRuns> {
        let caller = request.caller.unwrap_or_default();
        let path = Path::new(&caller.cwd).join(&request.path);
        let loader = self.loader.clone();
        let spans = blocking(move || read_trace_file(&loader, &path)).await?;
        let mut traces: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for span in spans {
            traces.entry(span.trace.clone()).or_default().push(span);
        }
        let mut runs = Vec::new();
        for spans in traces.into_values() {
            runs.push(self.store_trace(spans, Completeness::Whole, &caller).await?);
        }
        Ok(api::ImportedRuns { first: runs.first().cloned(), runs })
    }

    /// The same spans always give the same run. A stored trace that comes again with more spans gives another run.
    pub(super) async fn store_trace(
        &self,
        spans: Vec<Span>,
        completeness: Completeness,
        caller: &api::Caller,
    ) -> Result<api::ImportedRun> {
        let import = self.upkeep.begin_import().await;
        let traces = self.clone();
        let caller = caller.clone();
        blocking(move || traces.store_once(&import, spans, completeness, &caller)).await
    }

    /// Adds the trace as a run, unless these spans were imported before. This blocks.
    fn store_once(
        &self,
        import: &Import,
        spans: Vec<Span>,
        completeness: Completeness,
        caller: &api::Caller,
    ) -> Result<api::ImportedRun> {
        let trace_id = spans.first().map(|span| span.trace.clone()).unwrap_or_default();
        let span_ids: BTreeSet<_> = spans.iter().map(|span| &span.id).collect();
        let key = format!("otel\0{}", short_hash(&format!("{trace_id}{span_ids:?}")));
        let store = self.reader.store();
        if let Some(id) = store.lookup(&key)? {
            return self.summary(id, vec!["this trace was imported before".to_owned()]);
        }
        let reserved = import.reserve_id(run_id_like(&trace_id).unwrap_or_else(RunId::random))?;
        let id = reserved.id();
        let warnings = self.add_run(import, NewTrace { id, key, spans, completeness }, caller)?;
        drop(reserved);
        self.summary(id, warnings)
    }

    /// This blocks.
    fn summary(&self, id: RunId, warnings: Vec<String>) -> Result<api::ImportedRun> {
        let info = self.reader.store().info(id)?;
        let state = self.reader.state(id)?;
        Ok(api::ImportedRun {
            run_id: info.name(),
            workflow_name: info.workflow_name.into(),
            node_count: state.progress.total,
            warning_count: warnings.len() as u32,
            warnings,
            artifact_count: state.artifact_count,
            cost_record_count: state.costs.len() as u32,
        })
    }

    /// Returns the warnings about the trace. This blocks.
    fn add_run(
        &self,
        import: &Import,
        NewTrace { id, key, spans, completeness }: NewTrace,
        caller: &api::Caller,
    ) -> Result<Vec<String>> {
        let store = self.reader.store();
        let project = project_around(&caller.cwd);
        let env = self.loader.environments().assemble(&project, &caller.env)?;
        let secrets = Secrets::of(&env.0, |_| false);
        let config = self.loader.config().current()?;
        let keep = |json: Json| import.keep(secrets.seal(&json, store.key()));
        let is_partial = completeness == Completeness::Partial;
        let imported = otel::import::to_events(id, spans, is_partial, &config, keep, |text| secrets.hide(text))?;
        let mut state = RunState::new(id);
        for event in &imported.events {
            state.apply(event.clone());
        }
        let source = match completeness {
            Completeness::Whole => RunSource::OtelImport,
            Completeness::Partial => RunSource::OtelCollectorPartial,
        };
        let started_at = imported.events.first().map(|Event(at, _)| *at).unwrap_or_default();
        let info = RunInfo { source: Some(source), ..RunInfo::new(id, imported.name, project.root, started_at) };
        let empty_snapshot = Secrets::default().seal(&Json::of(&Snapshot::default()), store.key());
        let mut setup = RunSetup::new(Payload::Inline(empty_snapshot), project.folder);
        // The key is stored in the run's own commit, so no crash can let the trace be imported twice.
        setup.options.starter.request = Some(KeyedRequest { key, content: String::new() });
        import.add_run(&info, &setup, &imported.events, &state.progress)?;
        Ok(imported.warnings)
    }
}

/// A trace that is about to become a run.
struct NewTrace {
    id: RunId,
    /// By this, the same spans are known when they come again.
    key: String,
    spans: Vec<Span>,
    completeness: Completeness,
}

/// Reads a file of OTLP/JSON, which must have at least one span. This blocks.
fn read_trace_file(loader: &WorkflowLoader, path: &Path) -> Result<Vec<Span>> {
    let max_bytes = loader.config().current()?.limits.artifact_bytes as u64;
    let text = read_text(path, max_bytes)?;
    let problem = match otel::read_spans(text.as_bytes(), true) {
        Ok(spans) if !spans.is_empty() => return Ok(spans),
        Ok(_) => "it has no `resourceSpans` with spans".to_owned(),
        Err(cause) => cause,
    };
    Err(Error::conflict(format!("{} is not an OTLP/JSON trace: {problem}", path.display()))
        .with_hint("`binex collect` takes traces straight from an SDK"))
}

/// The run id that has the first digits of a trace's id.
fn run_id_like(trace_id: &str) -> Option<RunId> {
    let (id, _) = RunId::range_of(trace_id.get(..RUN_ID_DIGITS)?)?;
    Some(id)
}
