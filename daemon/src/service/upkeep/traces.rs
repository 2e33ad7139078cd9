//! Stores OpenTelemetry traces as runs.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use binex_proto::{self as api, Error, Result};

use crate::blocking::blocking;
use crate::config::Limits;
use crate::document::read_text;
use crate::model::{
    Event, Json, KeyedRequest, Payload, RunId, RunInfo, RunSetup, RunSource, RunState, Snapshot, short_hash,
};
use crate::otel::{self, Format, Trace, Unreadable};
use crate::runtime::{Import, RunReader, Upkeep, WorkflowLoader, project_around};
use crate::secrets::Secrets;

const RUN_ID_DIGITS: usize = 12;
const LATE_SPANS: &str = "the earlier spans of this trace are in another run; raise --quiet-period or --timeout";

#[derive(Clone)]
pub(crate) struct TraceImports {
    reader: RunReader,
    loader: WorkflowLoader,
    upkeep: Upkeep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Completeness {
    Whole,
    /// The collector gave up waiting for the trace's root span.
    WithoutRoot,
    /// The collector rejected the spans past `limits.nodes`.
    OverLimit,
    /// The collector has stored the earlier spans as another run.
    Late,
}

impl TraceImports {
    pub(in crate::service) fn new(reader: RunReader, loader: WorkflowLoader, upkeep: Upkeep) -> Self {
        Self { reader, loader, upkeep }
    }

    pub(crate) async fn import_traces(&self, request: api::ImportRequest) -> Result<api::ImportedRuns> {
        let caller = request.caller.unwrap_or_default();
        let path = Path::new(&caller.cwd).join(&request.path);
        let loader = self.loader.clone();
        let traces = blocking(move || read_trace_file(&loader, &path)).await?;
        let mut runs = Vec::new();
        for trace in traces {
            runs.push(self.store_trace(trace, Completeness::Whole, &caller).await?);
        }
        Ok(api::ImportedRuns { first: runs.first().cloned(), runs })
    }

    /// This blocks.
    pub(super) fn limits(&self) -> Result<Limits> {
        Ok(self.loader.config().current()?.limits)
    }

    /// The same spans always give the same run. A stored trace that comes again with more spans, or with log records,
    /// gives another run.
    pub(super) async fn store_trace(
        &self,
        trace: Trace,
        completeness: Completeness,
        caller: &api::Caller,
    ) -> Result<api::ImportedRun> {
        let import = self.upkeep.begin_import().await;
        let traces = self.clone();
        let caller = caller.clone();
        blocking(move || traces.store_once(&import, trace, completeness, &caller)).await
    }

    /// Adds the trace as a run, unless these spans were imported before. This blocks.
    fn store_once(
        &self,
        import: &Import,
        trace: Trace,
        completeness: Completeness,
        caller: &api::Caller,
    ) -> Result<api::ImportedRun> {
        let key = key_of(&trace);
        let store = self.reader.store();
        if let Some(id) = store.lookup(&key)? {
            return self.summary(id, vec!["this trace was imported before".to_owned()]);
        }
        let reserved = import.reserve_id(run_id_like(&trace.id).unwrap_or_else(RunId::random));
        let id = reserved.id();
        let warnings = self.add_run(import, NewTrace { id, key, trace, completeness }, caller)?;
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
        NewTrace { id, key, trace, completeness }: NewTrace,
        caller: &api::Caller,
    ) -> Result<Vec<String>> {
        let store = self.reader.store();
        let project = project_around(&caller.cwd);
        let env = self.loader.environments().assemble(&project, &caller.env)?;
        let secrets = Secrets::of(&env.0, |_| false);
        // Collected spans cannot be asked for again, so a slip in `config.yaml` must not lose them.
        let config = self.loader.config().last_good();
        let keep = |content| import.keep(content);
        let importer = otel::Importer { run: id, config: &config, secrets: &secrets, key: store.key(), keep: &keep };
        let mut imported = importer.import(trace, completeness != Completeness::Whole)?;
        match completeness {
            Completeness::Whole | Completeness::WithoutRoot => {}
            Completeness::OverLimit => imported.warnings.insert(0, too_many_spans(config.limits.nodes)),
            Completeness::Late => imported.warnings.insert(0, LATE_SPANS.to_owned()),
        }
        let mut state = RunState::new(id);
        for event in &imported.events {
            state.apply(event.clone());
        }
        let source = match completeness {
            Completeness::Whole => RunSource::OtelImport,
            Completeness::WithoutRoot | Completeness::OverLimit | Completeness::Late => RunSource::OtelCollectorPartial,
        };
        let started_at = imported.events.first().map(|Event(at, _)| *at).unwrap_or_default();
        let info = RunInfo { source: Some(source), ..RunInfo::new(id, imported.name, project.root, started_at) };
        let empty_snapshot = Secrets::default().seal(&Json::of(&Snapshot::default()), store.key());
        let mut setup = RunSetup::new(Payload::Inline(empty_snapshot), project.folder);
        // The key is stored in the run's own commit, so no crash can let the trace be imported twice.
        setup.options.starter.request = Some(KeyedRequest { key, content: String::new() });
        import.add_run(&info, &setup, &imported.events, &state)?;
        Ok(imported.warnings)
    }
}

/// A trace that is about to become a run.
struct NewTrace {
    id: RunId,
    /// By this, the same spans are known when they come again.
    key: String,
    trace: Trace,
    completeness: Completeness,
}

pub(super) fn too_many_spans(limit: usize) -> String {
    format!("a trace has more spans than the limit of {limit}; raise `limits.nodes` in config.yaml")
}

fn key_of(trace: &Trace) -> String {
    let span_ids: BTreeSet<_> = trace.spans.iter().map(|span| &span.id).collect();
    let mut contents = format!("{}{span_ids:?}", trace.id);
    let log_ids: HashSet<_> = trace.logs.iter().map(|record| record.id).collect();
    if !log_ids.is_empty() {
        contents += &log_ids.len().to_string();
    }
    format!("otel\0{}", short_hash(&contents))
}

/// Reads a file of OTLP/JSON, which must have at least one span. This blocks.
fn read_trace_file(loader: &WorkflowLoader, path: &Path) -> Result<Vec<Trace>> {
    let limits = loader.config().current()?.limits;
    let text = read_text(path, limits.artifact_bytes as u64)?;
    let problem = match otel::read_traces(text.as_bytes(), Format::Json, limits.nodes) {
        Ok(mut traces) => {
            traces.retain(|trace| !trace.spans.is_empty());
            if !traces.is_empty() {
                return Ok(traces);
            }
            "it has no `resourceSpans` with spans".to_owned()
        }
        Err(Unreadable::Malformed(cause)) => cause,
        Err(Unreadable::TooManySpans) => {
            return Err(Error::conflict(format!("{}: {}", path.display(), too_many_spans(limits.nodes))));
        }
    };
    Err(Error::conflict(format!("{} is not an OTLP/JSON trace: {problem}", path.display()))
        .with_hint("`binex collect` takes traces straight from an SDK"))
}

/// The run id that has the first digits of a trace's id.
fn run_id_like(trace_id: &str) -> Option<RunId> {
    let (id, _) = RunId::range_of(trace_id.get(..RUN_ID_DIGITS)?)?;
    Some(id)
}
