//! Reading and steering runs.

use std::collections::HashSet;

use binex_proto::{self as api, Error, Result};

use super::Service;
use super::lookup::{find_run, find_sole_run, list_scope};
use super::views::{self, Views};
use crate::model::{NodeIndex, RunId, RunInfo, RunState, RunStatus};
use crate::runtime::{Brought, LiveRun, Runtime, already_ended};

const DEFAULT_LIST_LIMIT: usize = 20;
const NODES_IN_HINT: usize = 20;

impl Service {
    pub(crate) async fn list_runs(&self, request: api::ListRunsRequest) -> Result<api::RunList> {
        let status = request.status.as_deref().map(parse_status).transpose()?;
        let before = request.page_token.as_deref().map_or(Ok(i64::MAX), str::parse);
        let before = before.map_err(|_| Error::invalid("`page_token` is not one that a list gave"))?;
        let list = move |runtime: &Runtime| {
            let limit = if request.limit == 0 { DEFAULT_LIST_LIMIT } else { request.limit as usize };
            let text = request.text.as_deref().map(str::to_lowercase);
            let project = list_scope(&request.cwd).filter(|_| !request.all);
            // Only live runs have these statuses, so the search ends with the last of them.
            let mut live =
                status.filter(|status| matches!(status, RunStatus::Running | RunStatus::Waiting)).map(|status| {
                    let fitting = runtime.live_runs().into_iter().filter(|run| {
                        run.committed().progress.status == status && run.info().is_in(project.as_deref())
                    });
                    HashSet::<_>::from_iter(fitting.map(|run| run.info().id))
                });
            let (mut list, mut last) = (api::RunList::default(), before);
            for entry in runtime.store.runs_before(project.as_deref(), before) {
                let (position, id) = entry?;
                if live.as_ref().is_some_and(HashSet::is_empty) {
                    break;
                }
                if live.as_mut().is_some_and(|unseen| !unseen.remove(&id)) {
                    continue;
                }
                let (info, progress) = runtime.summary(id)?;
                let is_named = request.workflow.as_ref().is_none_or(|name| *name == *info.workflow_name);
                let has_text =
                    |text: &String| info.name().contains(text) || info.workflow_name.to_lowercase().contains(text);
                if is_named
                    && (request.with_children || info.parent.is_none())
                    && status.is_none_or(|status| status == progress.status)
                    && text.as_ref().is_none_or(has_text)
                {
                    if list.runs.len() == limit {
                        list.next_page_token = Some(last.to_string());
                        break;
                    }
                    list.runs.push(views::run(&info, &progress));
                    last = position;
                }
            }
            Ok(list)
        };
        self.runtime.blocking(list).await
    }

    pub(crate) async fn list_projects(&self, _: api::Empty) -> Result<api::ProjectList> {
        let mut projects =
            Vec::from_iter(self.runtime.store.projects()?.iter().map(|root| root.to_string_lossy().into_owned()));
        projects.sort();
        Ok(api::ProjectList { projects })
    }

    /// Ticks whenever a run starts or changes its status.
    pub(crate) fn changes(&self) -> tokio::sync::watch::Receiver<()> {
        self.runtime.changes.subscribe()
    }

    pub(crate) async fn get_run(&self, wanted: api::RunRef) -> Result<api::Run> {
        self.describe(find_run(&self.runtime, &wanted)?).await
    }

    /// The run as it stands, with its open questions.
    pub(super) async fn describe(&self, id: RunId) -> Result<api::Run> {
        let (info, progress) = self.runtime.summary(id)?;
        if progress.open_questions == 0 {
            let resumed_by = self.runtime.store.successor(id)?.map(|run| run.to_string());
            return Ok(api::Run { resumed_by, ..views::run(&info, &progress) });
        }
        self.runtime.blocking(move |runtime| Views::of(runtime, &info, &load(runtime, id)?).run()).await
    }

    pub(crate) async fn wait_run(&self, wanted: api::RunRef) -> Result<api::Run> {
        let id = find_run(&self.runtime, &wanted)?;
        if let Some(run) = self.join(id, wanted).await {
            run.wait_until(|committed| committed.progress.status != RunStatus::Running).await?;
        }
        self.describe(id).await
    }

    /// A live run, which has first been offered the caller's variables in case it was recovered without them.
    pub(super) async fn join(&self, id: RunId, wanted: api::RunRef) -> Option<LiveRun> {
        let run = self.runtime.live_run(id)?;
        // If they do not fit, the run stays interrupted and says why.
        let _ = run.supply(Brought { env: wanted.caller.unwrap_or_default().env, ..Brought::default() }).await;
        Some(run)
    }

    pub(crate) async fn get_report(&self, mut request: api::ReportRequest) -> Result<api::RunReport> {
        self.query(request.run.take(), move |runtime, info, state| Views::of(runtime, info, state).report(&request))
            .await
    }

    pub(crate) async fn get_record(
        &self,
        api::NodeRef { run, node, with_inputs }: api::NodeRef,
    ) -> Result<api::Record> {
        self.query(run, move |runtime, info, state| {
            let (views, node) = (Views::of(runtime, info, state), find_node(state, &node)?);
            let inputs = if with_inputs { views.inputs(node)? } else { Vec::new() };
            Ok(api::Record { inputs, ..views.record(node)? })
        })
        .await
    }

    pub(crate) async fn cancel_run(&self, wanted: api::RunRef) -> Result<api::Run> {
        let id = find_sole_run(&self.runtime, &wanted, |progress| !progress.status.is_final())?;
        self.unfinished(id)?.cancel().await?;
        self.describe(id).await
    }

    pub(super) fn unfinished(&self, id: RunId) -> Result<LiveRun> {
        self.runtime.live_run(id).ok_or_else(|| match self.runtime.summary(id) {
            Ok((info, progress)) if progress.status.is_final() => already_ended(&info, progress.status),
            Ok(_) => Error::conflict(format!("Run '{id}' is not running here"))
                .with_hint(format!("`binex resume {id}` finishes it")),
            Err(error) => error,
        })
    }
}

pub(super) fn still_interrupted(id: RunId, error: Error) -> Error {
    match error.hint {
        Some(_) if error.kind() == api::ErrorKind::Conflict => {
            Error { message: format!("Run '{id}' is interrupted: {}", error.message), ..error }
        }
        _ => error,
    }
}

/// A run's state, as far as it is on disk.
pub(super) fn load(runtime: &Runtime, id: RunId) -> Result<RunState> {
    Ok(runtime.store.state(id, runtime.committed(id)?.position)?.0)
}

pub(super) fn load_wanted(runtime: &Runtime, wanted: Option<&api::RunRef>) -> Result<(RunInfo, RunState)> {
    let id = find_run(runtime, wanted.unwrap_or(&api::RunRef::default()))?;
    Ok((runtime.store.info(id)?, load(runtime, id)?))
}

pub(super) fn find_node(state: &RunState, id: &str) -> Result<NodeIndex> {
    state.node_named(id).ok_or_else(|| {
        let hint = match crate::document::nearest(id, state.nodes.iter().map(|node| node.plan.id.as_str())) {
            Some(near) => format!("did you mean `{near}`?"),
            None => {
                let names: Vec<_> = state.nodes.iter().take(NODES_IN_HINT).map(|node| node.plan.id.as_str()).collect();
                let more = if state.nodes.len() > NODES_IN_HINT { ", …" } else { "" };
                format!("its nodes: {}{more}", names.join(", "))
            }
        };
        Error::not_found(format!("Node '{id}' not found in run '{}'", state.id)).with_hint(hint)
    })
}

fn parse_status(name: &str) -> Result<RunStatus> {
    serde_json::from_value(name.into()).map_err(|cause| Error::invalid(format!("no such status: {cause}")))
}
