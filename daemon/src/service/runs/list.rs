//! One page of the list of runs, newest first. This blocks.

use std::collections::HashSet;
use std::path::Path;

use binex_proto::{self as api, Error, Result};

use crate::model::{Progress, RunId, RunInfo, RunStatus};
use crate::runtime::RunReader;
use crate::service::lookup::list_scope;
use crate::service::views;

const DEFAULT_LIST_LIMIT: usize = 20;

pub(super) fn page(reader: &RunReader, request: &api::ListRunsRequest) -> Result<api::RunList> {
    let filter = Filter::of(request)?;
    let start = parse_page_token(request.page_token.as_deref())?;
    let limit = if request.limit == 0 { DEFAULT_LIST_LIMIT } else { request.limit as usize };
    let project = if request.all { None } else { list_scope(&request.cwd) };
    let mut unseen_candidates = live_candidates(reader, filter.status, project.as_deref());
    let mut list = api::RunList::default();
    let mut last_listed = start;
    for entry in reader.store().runs_before(project.as_deref(), start) {
        let (position, id) = entry?;
        if let Some(unseen) = &mut unseen_candidates {
            if unseen.is_empty() {
                break;
            }
            let is_candidate = unseen.remove(&id);
            if !is_candidate {
                continue;
            }
        }
        let (info, progress) = reader.summary(id)?;
        if !filter.accepts(&info, &progress) {
            continue;
        }
        if list.runs.len() == limit {
            list.next_page_token = Some(last_listed.to_string());
            break;
        }
        list.runs.push(views::run(&info, &progress));
        last_listed = position;
    }
    Ok(list)
}

/// The conditions that a run must meet to be listed.
struct Filter<'a> {
    workflow: Option<&'a str>,
    with_children: bool,
    status: Option<RunStatus>,
    /// Text to find in the run's id or its workflow's name, in lower case.
    text: Option<String>,
}

impl<'a> Filter<'a> {
    fn of(request: &'a api::ListRunsRequest) -> Result<Self> {
        Ok(Self {
            workflow: request.workflow.as_deref(),
            with_children: request.with_children,
            status: request.status.as_deref().map(parse_status).transpose()?,
            text: request.text.as_deref().map(str::to_lowercase),
        })
    }

    fn accepts(&self, info: &RunInfo, progress: &Progress) -> bool {
        let fits_workflow = self.workflow.is_none_or(|name| *name == *info.workflow_name);
        let fits_nesting = self.with_children || info.parent.is_none();
        let fits_status = self.status.is_none_or(|status| status == progress.status);
        fits_workflow && fits_nesting && fits_status && self.fits_text(info)
    }

    fn fits_text(&self, info: &RunInfo) -> bool {
        let Some(text) = &self.text else { return true };
        info.name().contains(text) || info.workflow_name.to_lowercase().contains(text)
    }
}

/// For a status that only live runs have, the runs that have it, so that the search can end with the last of them.
/// `None` means that any stored run may fit.
fn live_candidates(reader: &RunReader, status: Option<RunStatus>, project: Option<&Path>) -> Option<HashSet<RunId>> {
    let status = status?;
    if !matches!(status, RunStatus::Running | RunStatus::Waiting) {
        return None;
    }
    let mut candidates = HashSet::new();
    for run in reader.live_runs() {
        if run.committed().progress.status == status && run.info().is_in(project) {
            candidates.insert(run.info().id);
        }
    }
    Some(candidates)
}

/// The position in the store's list before which the page starts.
fn parse_page_token(token: Option<&str>) -> Result<i64> {
    let Some(token) = token else { return Ok(i64::MAX) };
    token.parse().map_err(|_| Error::invalid("`page_token` is not one that a list gave"))
}

fn parse_status(name: &str) -> Result<RunStatus> {
    serde_json::from_value(name.into()).map_err(|cause| Error::invalid(format!("no such status: {cause}")))
}
