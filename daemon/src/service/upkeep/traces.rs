//! Stores OpenTelemetry traces as runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use binex_proto::{self as api, Error, Result};
use tokio::runtime::Handle;

use crate::blocking::blocking;
use crate::model::{Json, Payload, RunId, RunInfo, RunSetup, RunSource, RunState, Snapshot, short_hash};
use crate::otel::{self, Span};
use crate::runtime::{Import, RunReader, Upkeep, WorkflowLoader, project_around};
use crate::secrets::Secrets;

#[derive(Clone)]
pub(crate) struct TraceImports {
    reader: RunReader,
    loader: WorkflowLoader,
    upkeep: Upkeep,
}

impl TraceImports {
    pub(in crate::service) fn new(reader: RunReader, loader: WorkflowLoader, upkeep: Upkeep) -> Self {
        Self { reader, loader, upkeep }
    }

    pub(crate) async fn import_traces(&self, request: api::ImportRequest) -> Result<api::ImportedRuns> {
        let caller = request.caller.unwrap_or_default();
        let path = Path::new(&caller.cwd).join(&request.path);
        let loader = self.loader.clone();
        let read = move || {
            let text = crate::document::read_text(&path, loader.config().current()?.limits.artifact_bytes as u64)?;
            let problem = match otel::read_spans(text.as_bytes(), true) {
                Ok(spans) if !spans.is_empty() => return Ok(spans),
                Ok(_) => "it has no `resourceSpans` with spans".to_owned(),
                Err(cause) => cause,
            };
            Err(Error::conflict(format!("{} is not an OTLP/JSON trace: {problem}", path.display()))
                .with_hint("`binex collect` takes traces straight from an SDK"))
        };
        let mut traces: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for span in blocking(read).await? {
            traces.entry(span.trace.clone()).or_default().push(span);
        }
        let mut runs = Vec::new();
        for spans in traces.into_values() {
            runs.push(self.store_trace(spans, false, &caller).await?);
        }
        Ok(api::ImportedRuns { first: runs.first().cloned(), runs })
    }

    /// The same spans always give the same run. More spans of a stored trace give another.
    pub(super) async fn store_trace(
        &self,
        spans: Vec<Span>,
        is_partial: bool,
        caller: &api::Caller,
    ) -> Result<api::ImportedRun> {
        let import = self.upkeep.begin_import().await;
        let traces = self.clone();
        let caller = caller.clone();
        blocking(move || traces.store_once(&import, spans, is_partial, &caller)).await
    }

    /// This blocks.
    fn store_once(
        &self,
        import: &Import,
        spans: Vec<Span>,
        is_partial: bool,
        caller: &api::Caller,
    ) -> Result<api::ImportedRun> {
        let trace = spans.first().map(|span| span.trace.clone()).unwrap_or_default();
        let ids: BTreeSet<_> = spans.iter().map(|span| &span.id).collect();
        let key = format!("otel\0{}", short_hash(&format!("{trace}{ids:?}")));
        let (store, mut warnings) = (self.reader.store(), vec!["this trace was imported before".to_owned()]);
        let id = match store.lookup(&key)? {
            Some(id) => id,
            None => {
                let own = trace.get(..12).and_then(RunId::range_of).map(|(id, _)| id);
                let reserved = import.reserve_id(own.unwrap_or_else(RunId::random))?;
                warnings = self.add_run(import, reserved.id(), spans, is_partial, caller)?;
                Handle::current().block_on(store.remember(&key, &reserved.id()))?;
                reserved.id()
            }
        };
        let info = store.info(id)?;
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
        id: RunId,
        spans: Vec<Span>,
        is_partial: bool,
        caller: &api::Caller,
    ) -> Result<Vec<String>> {
        let store = self.reader.store();
        let project = project_around(&caller.cwd);
        let secrets = Secrets::of(&self.loader.environments().assemble(&project, &caller.env)?.0, |_| false);
        let config = self.loader.config().current()?;
        let keep = |json: Json| import.keep(secrets.seal(&json, store.key()));
        let imported = otel::import::to_events(id, spans, is_partial, &config, keep, |text| secrets.hide(text))?;
        let mut state = RunState::new(id);
        imported.events.iter().for_each(|event| state.apply(event.clone()));
        let source = Some(if is_partial { RunSource::OtelCollectorPartial } else { RunSource::OtelImport });
        let started_at = imported.events.first().map(|event| event.0).unwrap_or_default();
        let info = RunInfo { source, ..RunInfo::new(id, imported.name, project.root, started_at) };
        let setup = RunSetup::new(
            Payload::Inline(Secrets::default().seal(&Json::of(&Snapshot::default()), store.key())),
            project.folder,
        );
        import.add_run(&info, &setup, &imported.events, &state.progress)?;
        Ok(imported.warnings)
    }
}
