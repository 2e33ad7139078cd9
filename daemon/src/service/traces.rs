//! Stores OpenTelemetry traces as runs.

use std::collections::BTreeMap;
use std::path::Path;

use binex_proto::{self as api, Error, Result};

use super::Service;
use super::runs::load;
use super::workflows::project_around;
use crate::model::{Json, Payload, RunId, RunInfo, RunSetup, RunSource, RunState, Snapshot, short_hash};
use crate::otel::{self, Span, import};
use crate::runtime::Runtime;
use crate::secrets::Secrets;
use crate::store::Commit;

impl Service {
    pub(crate) async fn import_traces(&self, request: api::ImportRequest) -> Result<api::ImportedRuns> {
        let caller = request.caller.unwrap_or_default();
        let path = Path::new(&caller.cwd).join(&request.path);
        let read = move |runtime: &Runtime| {
            let text = crate::document::read_text(&path, runtime.config.current()?.limits.artifact_bytes as u64)?;
            let problem = match otel::read_spans(text.as_bytes(), true) {
                Ok(spans) if !spans.is_empty() => return Ok(spans),
                Ok(_) => "it has no `resourceSpans` with spans".to_owned(),
                Err(cause) => cause,
            };
            Err(Error::conflict(format!("{} is not an OTLP/JSON trace: {problem}", path.display()))
                .with_hint("`binex collect` takes traces straight from an SDK"))
        };
        let mut traces: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.runtime
            .blocking(read)
            .await?
            .into_iter()
            .for_each(|span| traces.entry(span.trace.clone()).or_default().push(span));
        let mut runs = Vec::new();
        for spans in traces.into_values() {
            runs.push(self.store_trace(spans, false, &caller).await?);
        }
        Ok(api::ImportedRuns { first: runs.first().cloned(), runs })
    }

    /// The same spans always give the same run. More spans of a stored trace give another.
    pub(crate) async fn store_trace(
        &self,
        spans: Vec<Span>,
        is_partial: bool,
        caller: &api::Caller,
    ) -> Result<api::ImportedRun> {
        let _held = (self.turns.take("import").await, self.runtime.upkeep.read().await);
        let trace = spans.first().map(|span| span.trace.clone()).unwrap_or_default();
        let ids: std::collections::BTreeSet<_> = spans.iter().map(|span| &span.id).collect();
        let key = format!("otel\0{}", short_hash(&format!("{trace}{ids:?}")));
        let (store, mut warnings) = (&self.runtime.store, vec!["this trace was imported before".to_owned()]);
        let id = match store.lookup(&key)? {
            Some(id) => id,
            None => {
                let own = trace.get(..12).and_then(RunId::range_of).map(|(id, _)| id);
                let id = self.runtime.free_id(own.unwrap_or_else(RunId::random))?;
                let (project, env) = (project_around(&caller.cwd), caller.env.clone());
                let convert = move |runtime: &Runtime| {
                    let secrets = Secrets::of(&runtime.environments.assemble(&project, &env)?.0, |_| false);
                    let keep = |json: Json| runtime.store.blobs().keep(secrets.seal(&json, runtime.store.key()));
                    let imported =
                        import::to_events(id, spans, is_partial, &*runtime.config.current()?, keep, |text| {
                            secrets.hide(text)
                        })?;
                    Ok::<_, Error>((imported, project))
                };
                let (imported, project) = self.runtime.blocking(convert).await?;
                let mut state = RunState::new(id);
                imported.events.iter().for_each(|event| state.apply(event.clone()));
                let source = Some(if is_partial { RunSource::OtelCollectorPartial } else { RunSource::OtelImport });
                let started_at = imported.events.first().map(|event| event.0).unwrap_or_default();
                let info = RunInfo { source, ..RunInfo::new(id, imported.name, project.root, started_at) };
                let setup = RunSetup::new(
                    Payload::Inline(Secrets::default().seal(&Json::of(&Snapshot::default()), store.key())),
                    project.folder,
                );
                store
                    .commit(Commit {
                        info: &info,
                        setup: Some(&setup),
                        at: 0,
                        events: &imported.events,
                        progress: &state.progress,
                        shelved: None,
                    })
                    .await?;
                store.remember(&key, &id).await?;
                warnings = imported.warnings;
                id
            }
        };
        let (info, state) = (store.info(id)?, self.runtime.blocking(move |runtime| load(runtime, id)).await?);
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
}
