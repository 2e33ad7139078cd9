//! One page of the list of runs, newest first, with nested runs under their parents. This blocks.
//!
//! A search first reads the newest runs one by one, which fills a page at once if the text is common. Failing that, the store
//! looks through its whole log, and only the runs that may hold the text are read.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use binex_proto::{self as api, Error, Result};

use super::filter::Filter;
use crate::analysis::search::Search;
use crate::model::{Progress, RunId, RunInfo, Timestamp};
use crate::runtime::RunReader;
use crate::service::views;
use crate::store::{ListPosition, ListedRun};

const DEFAULT_LIST_LIMIT: usize = 20;
/// How long a search reads runs one by one.
const TIME_BEFORE_SCAN: Duration = Duration::from_millis(20);

pub(super) fn page(reader: &RunReader, request: &api::ListRunsRequest) -> Result<api::RunList> {
    let filter = Filter::of(request)?;
    let limit = if request.limit == 0 { DEFAULT_LIST_LIMIT } else { request.limit as usize };
    let mut start = ListPosition::at_time(filter.until);
    if let Some(token) = &request.page_token {
        start = start.min(parse_page_token(token)?);
    }
    let search = request.grep.as_deref().map(Search::of).transpose()?;
    let mut lister = Lister { reader, filter: &filter, search, candidates: None, started: Instant::now() };

    let mut list = api::RunList::default();
    let mut listed = 0;
    let mut last_listed = start;
    let admitted = reader.store().runs_before(start, |series, status| filter.admits(series, status));
    for run in admitted.take_while(|run| run.position.at >= filter.since) {
        if !lister.may_be_listed(&run)? || !filter.fits(&run) || lister.stands_under_another(&run) {
            continue;
        }
        let family = lister.with_nested_runs(&run)?;
        if family.is_empty() {
            continue;
        }
        if listed == limit {
            list.next_page_token = Some(format!("{}.{}", last_listed.at.0, last_listed.run));
            break;
        }
        list.runs.extend(family);
        listed += 1;
        last_listed = run.position;
    }
    Ok(list)
}

struct Lister<'a> {
    reader: &'a RunReader,
    filter: &'a Filter<'a>,
    search: Option<Search>,
    /// Once the log has been looked through: the runs that may hold the text, and those above them.
    candidates: Option<HashSet<RunId>>,
    started: Instant,
}

impl Lister<'_> {
    fn may_be_listed(&mut self, run: &ListedRun) -> Result<bool> {
        if let Some(search) = &self.search
            && self.candidates.is_none()
            && self.started.elapsed() > TIME_BEFORE_SCAN
        {
            let mut candidates = self.reader.store().runs_that_may_hold(search)?;
            for id in Vec::from_iter(candidates.iter().copied()) {
                candidates.extend(self.ancestors_of(id).map(|ancestor| ancestor.id));
            }
            self.candidates = Some(candidates);
        }
        Ok(self.candidates.as_ref().is_none_or(|candidates| candidates.contains(&run.id)))
    }

    fn ancestors_of(&self, id: RunId) -> impl Iterator<Item = ListedRun> {
        let store = self.reader.store();
        std::iter::successors(store.listed(id), |run| store.listed(run.parent?)).skip(1)
    }

    fn stands_under_another(&self, run: &ListedRun) -> bool {
        run.parent.is_some() && self.ancestors_of(run.id).any(|ancestor| self.filter.fits(&ancestor))
    }

    /// The run, and then the runs below it that are listed. Empty if a search finds nothing in any of them.
    fn with_nested_runs(&mut self, run: &ListedRun) -> Result<Vec<api::Run>> {
        let mut below = Vec::new();
        if self.filter.with_children || self.search.is_some() {
            for child in self.reader.store().children_of(run.id) {
                if self.may_be_listed(&child)? {
                    below.extend(self.with_nested_runs(&child)?);
                }
            }
        }
        // Without `with_children`, the filter is for the top run alone, and a search covers all that it ran.
        if self.filter.with_children && !self.filter.fits(run) {
            return Ok(below);
        }
        let mut found = None;
        if let Some(search) = &self.search {
            found = search.first_in(self.reader.store(), run.id)?;
            if found.is_none() && below.is_empty() {
                return Ok(below);
            }
        }
        let mut family = vec![api::Run { found, ..self.summary_of(run) }];
        family.append(&mut below);
        Ok(family)
    }

    /// A run that cannot be read is listed with what the index knows of it.
    fn summary_of(&self, run: &ListedRun) -> api::Run {
        match self.reader.summary(run.id) {
            Ok((info, progress)) => views::run(&info, &progress),
            Err(error) => {
                let name = run.series.workflow_name.clone();
                let info = RunInfo::new(run.id, name, run.series.project.clone(), run.started_at);
                let known = views::run(&info, &Progress { status: run.status, ..Progress::default() });
                api::Run { reason: Some(error.message), ..known }
            }
        }
    }
}

/// The position in the store's list before which the page starts.
fn parse_page_token(token: &str) -> Result<ListPosition> {
    let position = token.split_once('.').and_then(|(at, run)| {
        let (run, _) = RunId::range_of(run)?;
        Some(ListPosition { at: Timestamp(at.parse().ok()?), run })
    });
    position.ok_or_else(|| Error::invalid("`page_token` is not one that a list gave"))
}
