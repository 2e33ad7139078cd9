//! Looking inside a run: its nodes, timeline, graph and artifacts.

use std::collections::HashSet;

use binex_proto::{self as api, Error, Result};

use super::runs::{find_node, load, load_wanted};
use super::views::{self, Views};
use super::{Service, lookup};
use crate::analysis::{diagnose, graph, unified_diff};
use crate::model::{
    ArtifactId, Artifacts, BinaryEnvelope, ByNode, Ending, IndexRange, Json, NodeIndex, NodeRole, RunId, RunInfo,
    RunState, Snapshot, excerpt,
};
use crate::runtime::Runtime;

const PREVIEW_CHARS: usize = 500;
/// Protobuf nests no deeper than 100.
const MAX_LINEAGE_DEPTH: usize = 90;

impl Service {
    /// Runs a query on one run, off the async threads.
    pub(super) async fn query<T: Send + 'static>(
        &self,
        wanted: Option<api::RunRef>,
        query: impl FnOnce(&Runtime, &RunInfo, &RunState) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let on_loaded = move |runtime: &Runtime| {
            load_wanted(runtime, wanted.as_ref()).and_then(|(info, state)| query(runtime, &info, &state))
        };
        self.runtime.blocking(on_loaded).await
    }

    pub(crate) async fn debug(&self, request: api::DebugRequest) -> Result<api::DebugReport> {
        let api::DebugRequest { run, node, errors } = request;
        self.query(run, move |runtime, info, state| {
            let views = Views::of(runtime, info, state);
            let resumed_by = runtime.store.successor(info.id)?.map(|run| run.to_string());
            let run = api::Run { resumed_by, ..views::run(info, &state.progress) };
            let mut chosen =
                node.map_or_else(|| Ok(state.dependency_order()), |id| find_node(state, &id).map(|node| vec![node]))?;
            chosen.retain(|&node| !errors || matches!(state.nodes[node].ending(), Some(Ending::Failed { .. })));
            let blockers = blockers(state);
            let nodes =
                chosen.into_iter().map(|node| Ok(debug_node(views.record(node)?, node, &blockers[node], state)));
            let ended = state.progress.ended_at.unwrap_or_else(crate::model::Timestamp::now);
            Ok(api::DebugReport {
                duration_ms: ended.since(info.started_at).as_millis() as u64,
                nodes: nodes.collect::<Result<_>>()?,
                run: Some(run),
            })
        })
        .await
    }

    pub(crate) async fn diagnose(&self, wanted: api::RunRef) -> Result<api::Diagnosis> {
        self.query(Some(wanted), |_, info, state| Ok(diagnose::diagnose(info, state))).await
    }

    pub(crate) async fn get_timeline(&self, wanted: api::RunRef) -> Result<api::Timeline> {
        self.query(Some(wanted), |_, info, state| {
            let critical: HashSet<_> = graph::critical_path(state).into_iter().collect();
            let entry = |index: NodeIndex| {
                let (node, summary) = (&state.nodes[index], views::node_summary(state, index));
                api::TimelineEntry {
                    task_id: summary.node_id,
                    agent_id: summary.agent_id,
                    status: summary.status,
                    latency_ms: summary.latency_ms,
                    timestamp: node.ended_at().map(Into::into),
                    input_artifact_refs: views::input_ids(node),
                    output_artifact_refs: node.outputs().iter().map(|artifact| artifact.id.to_string()).collect(),
                    error: summary.error,
                    started_at: node.attempts.first().map(|attempt| attempt.started_at.into()),
                    critical: critical.contains(&index),
                    ready_at: node
                        .plan
                        .after
                        .iter()
                        .map(|&before| state.nodes[before].ended_at())
                        .try_fold(info.started_at, |last, at| Some(last.max(at?)))
                        .map(Into::into),
                    attempts: node.attempts.iter().map(views::span).collect(),
                }
            };
            let mut entries: Vec<_> = state.dependency_order().into_iter().map(entry).collect();
            entries.sort_by_key(|entry| entry.started_at.or(entry.timestamp).map_or(i64::MAX, |at| at.unix_micros));
            Ok(api::Timeline { run: Some(views::run(info, &state.progress)), entries })
        })
        .await
    }

    pub(crate) async fn get_graph(&self, wanted: api::RunRef) -> Result<api::Graph> {
        self.query(Some(wanted), |_, _, state| {
            let mut graph = api::Graph::default();
            for index in state.dependency_order() {
                let node = &state.nodes[index];
                let (id, status) = (&node.plan.id, crate::analysis::node_status(state, node).into());
                graph.nodes.push(api::GraphNode {
                    id: id.clone(),
                    agent: node.plan.agent.to_string(),
                    status,
                    group: group_of(state, index),
                });
                graph.edges.extend(
                    node.plan
                        .after
                        .iter()
                        .map(|&from| api::GraphEdge { from: state.nodes[from].plan.id.clone(), to: id.clone() }),
                );
            }
            Ok(graph)
        })
        .await
    }

    pub(crate) async fn list_artifacts(&self, wanted: api::RunRef) -> Result<api::ArtifactList> {
        self.query(Some(wanted), |runtime, info, state| {
            Ok(api::ArtifactList { artifacts: Views::of(runtime, info, state).artifacts()? })
        })
        .await
    }

    pub(crate) async fn get_artifact(&self, wanted: api::ArtifactRef) -> Result<api::Artifact> {
        self.runtime
            .blocking(move |runtime| {
                let (id, state) = origin_of(runtime, &wanted.id)?;
                let (producer, artifact) = state.artifacts()[&id];
                Views::of(runtime, &runtime.store.info(state.id)?, &state).artifact(producer, artifact)
            })
            .await
    }

    /// An artifact's text or bytes, in pieces that fit any gRPC client's default limit.
    pub(crate) async fn read_artifact(&self, wanted: api::ArtifactRef) -> Result<Vec<api::Chunk>> {
        let content = self.get_artifact(wanted).await?.content.unwrap_or_default();
        self.runtime
            .blocking(move |runtime| {
                let content = Json::parse(content.text).map_err(|cause| Error::internal(cause.to_string()))?;
                let bytes = match BinaryEnvelope::of(&content) {
                    Some(envelope) => runtime.store.blobs().get(&envelope.sha256)?,
                    None => content.text().into_owned().into_bytes(),
                };
                Ok(bytes.chunks(1 << 20).map(|data| api::Chunk { data: data.to_vec() }).collect())
            })
            .await
    }

    pub(crate) async fn get_lineage(&self, wanted: api::ArtifactRef) -> Result<api::LineageTree> {
        self.runtime
            .blocking(move |runtime| {
                let (id, state) = origin_of(runtime, &wanted.id)?;
                Ok(lineage(id, &state.artifacts(), &mut HashSet::new(), 0))
            })
            .await
    }

    pub(crate) async fn export(&self, request: api::ExportRequest) -> Result<api::Export> {
        self.runtime
            .blocking(move |runtime| {
                let wanted = request.run.unwrap_or_default();
                let ids = match request.last {
                    Some(last) => runtime
                        .store
                        .runs(lookup::list_scope(lookup::cwd_of(&wanted)).as_deref())
                        .take(last as usize)
                        .collect::<Result<_, _>>()?,
                    None => vec![lookup::find_run(runtime, &wanted)?],
                };
                let mut export = api::Export::default();
                for id in ids {
                    let (info, state) = (runtime.store.info(id)?, load(runtime, id)?);
                    let views = Views::of(runtime, &info, &state);
                    export.runs.push(views::run(&info, &state.progress));
                    for node in state.dependency_order() {
                        let mut record = views.record(node)?;
                        export.costs.append(&mut record.costs);
                        export.artifacts.extend(record.outputs.drain(..).filter(|_| request.with_artifacts));
                        export.records.push(record);
                    }
                }
                Ok(export)
            })
            .await
    }

    pub(crate) async fn compare_workflows(&self, request: api::DiffRequest) -> Result<api::WorkflowDiff> {
        self.runtime
            .blocking(move |runtime| {
                let [a, b] = [request.a, request.b].map(|wanted| {
                    let id = lookup::find_run(runtime, &wanted.unwrap_or_default())?;
                    Ok::<_, Error>((id, runtime.shown_snapshot(&runtime.store.setup(id)?)?))
                });
                let ((id_a, a), (id_b, b)) = (a?, b?);
                let files = |snapshot: Snapshot| {
                    let overrides = Some(Json::of(&snapshot.overrides).raw().to_owned() + "\n")
                        .filter(|_| !snapshot.overrides.is_empty());
                    let own = [("workflow".to_owned(), snapshot.text)]
                        .into_iter()
                        .chain(overrides.map(|text| ("overrides".into(), text)));
                    own.chain(snapshot.prompts).collect::<indexmap::IndexMap<_, _>>()
                };
                let (a, b) = (files(a), files(b));
                let compare = |name: &String| {
                    let [old, new] = [&a, &b].map(|files| files.get(name).map_or("", String::as_str));
                    unified_diff(old, new, &format!("{id_a}/{name}"), &format!("{id_b}/{name}"))
                };
                Ok(api::WorkflowDiff {
                    diff: a.keys().chain(b.keys().filter(|name| !a.contains_key(*name))).map(compare).collect(),
                })
            })
            .await
    }
}

/// The `foreach` of which a node is a worker.
pub(super) fn fan_out_of(state: &RunState, index: NodeIndex) -> Option<api::FanOut> {
    let parent = &state.nodes[state.nodes[index].plan.splitter_of_worker()?];
    Some(api::FanOut { node: parent.plan.id.clone(), items: parent.workers.indexes().len() as u32 })
}

fn group_of(state: &RunState, index: NodeIndex) -> Option<String> {
    let plan = &state.nodes[index].plan;
    match plan.role {
        NodeRole::Single => plan.group.clone(),
        NodeRole::Splitter { .. } => Some(plan.id.clone()),
        NodeRole::Worker { splitter, .. } | NodeRole::Gatherer { splitter } => {
            Some(state.nodes[splitter].plan.id.clone())
        }
    }
}

/// For each blocked node, the failed nodes that it would have needed.
fn blockers(state: &RunState) -> ByNode<Vec<NodeIndex>> {
    const MAX_NAMED: usize = 20;
    let mut found = ByNode::from(vec![Vec::new(); state.nodes.len()]);
    for node in state
        .dependency_order()
        .into_iter()
        .filter(|&node| matches!(state.nodes[node].ending(), Some(Ending::Blocked(_))))
    {
        let causes = |&before: &NodeIndex| {
            if state.nodes[before].failure().is_some() { vec![before] } else { found[before].clone() }
        };
        let all: std::collections::BTreeSet<_> = state.nodes[node].plan.after.iter().flat_map(causes).collect();
        found[node] = all.into_iter().take(MAX_NAMED).collect();
    }
    found
}

fn debug_node(record: api::Record, index: NodeIndex, blockers: &[NodeIndex], state: &RunState) -> api::DebugNode {
    let preview = |artifact: api::Artifact| {
        let content = artifact.content.and_then(|content| Json::parse(content.text).ok()).unwrap_or_else(Json::null);
        let (envelope, text) = (BinaryEnvelope::of(&content), content.text());
        let cut = excerpt(&text, PREVIEW_CHARS);
        api::ArtifactPreview {
            id: artifact.id,
            r#type: artifact.r#type,
            content: if cut == text { cut } else { format!("{}...", cut.trim_end_matches('…')) },
            binary: envelope.as_ref().map(|_| true),
            size: envelope.as_ref().map(|envelope| envelope.size),
            mime: envelope.map(|envelope| envelope.mime),
        }
    };
    api::DebugNode {
        node_id: record.task_id,
        agent_id: record.agent_id,
        status: record.status,
        latency_ms: record.latency_ms,
        prompt: record.prompt,
        model: record.model,
        error: record.error,
        blocked_by: blockers.iter().map(|&node| state.nodes[node].plan.id.clone()).collect(),
        input_artifacts: record.input_artifact_refs,
        output_artifacts: record.outputs.into_iter().map(preview).collect(),
        reason: record.reason,
        cost: record.cost,
        unpriced_calls: record.costs.iter().filter(|cost| cost.cost.is_none()).count() as u32,
        attempts: record.attempts,
        reused_from: record.reused_from,
        tool_calls: record.tool_calls,
        cached_from: record.cached_from,
        child_run_id: record.child_run_id,
        fan_out: fan_out_of(state, index),
    }
}

/// The run that made an artifact, which its id leads to.
fn origin_of(runtime: &Runtime, name: &str) -> Result<(ArtifactId, RunState)> {
    let not_found = || {
        Error::not_found(format!("Artifact '{name}' not found")).with_hint("`binex artifacts list RUN` lists a run's")
    };
    let id = ArtifactId::parse(name.trim()).ok_or_else(not_found)?;
    let run: RunId = runtime.store.first_run_in(id.run_range())?.ok_or_else(not_found)?;
    let state = load(runtime, run)?;
    if state.artifacts().contains_key(&id) { Ok((id, state)) } else { Err(not_found()) }
}

/// An artifact that is met again is not expanded again, or a ladder of diamonds would double at each rung.
fn lineage(id: ArtifactId, artifacts: &Artifacts, seen: &mut HashSet<ArtifactId>, depth: usize) -> api::LineageTree {
    let (node, artifact) = artifacts[&id];
    let inputs: Vec<_> = node.inputs_of(id).iter().filter(|id| artifacts.contains_key(id)).collect();
    let truncated = !inputs.is_empty() && (depth == MAX_LINEAGE_DEPTH || !seen.insert(id));
    let parents = inputs.into_iter().filter(|_| !truncated).map(|&parent| lineage(parent, artifacts, seen, depth + 1));
    let (artifact_id, r#type) = (id.to_string(), artifact.output.kind.clone());
    api::LineageTree { artifact_id, r#type, produced_by: node.plan.id.clone(), parents: parents.collect(), truncated }
}
