//! One page of the list of runs, newest first. This blocks.

use std::collections::HashSet;

use binex_proto::{self as api, Error, Result};

use crate::model::RunStatus;
use crate::runtime::RunReader;
use crate::service::lookup::list_scope;
use crate::service::views;

const DEFAULT_LIST_LIMIT: usize = 20;

pub(super) fn page(reader: &RunReader, request: &api::ListRunsRequest) -> Result<api::RunList> {
    let status = request.status.as_deref().map(parse_status).transpose()?;
    let before = request.page_token.as_deref().map_or(Ok(i64::MAX), str::parse);
    let before = before.map_err(|_| Error::invalid("`page_token` is not one that a list gave"))?;
    let limit = if request.limit == 0 { DEFAULT_LIST_LIMIT } else { request.limit as usize };
    let text = request.text.as_deref().map(str::to_lowercase);
    let project = list_scope(&request.cwd).filter(|_| !request.all);
    // Only live runs have these statuses, so the search ends with the last of them.
    let mut live = status.filter(|status| matches!(status, RunStatus::Running | RunStatus::Waiting)).map(|status| {
        let fitting = reader
            .live_runs()
            .into_iter()
            .filter(|run| run.committed().progress.status == status && run.info().is_in(project.as_deref()));
        HashSet::<_>::from_iter(fitting.map(|run| run.info().id))
    });
    let (mut list, mut last) = (api::RunList::default(), before);
    for entry in reader.store().runs_before(project.as_deref(), before) {
        let (position, id) = entry?;
        if live.as_ref().is_some_and(HashSet::is_empty) {
            break;
        }
        if live.as_mut().is_some_and(|unseen| !unseen.remove(&id)) {
            continue;
        }
        let (info, progress) = reader.summary(id)?;
        let is_named = request.workflow.as_ref().is_none_or(|name| *name == *info.workflow_name);
        let has_text = |text: &String| info.name().contains(text) || info.workflow_name.to_lowercase().contains(text);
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
}

fn parse_status(name: &str) -> Result<RunStatus> {
    serde_json::from_value(name.into()).map_err(|cause| Error::invalid(format!("no such status: {cause}")))
}
