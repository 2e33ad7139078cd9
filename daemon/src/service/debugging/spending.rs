//! What a project has spent in its last days, by day, workflow and model. This blocks.

use std::collections::BTreeMap;
use std::path::Path;

use binex_proto::{self as api, Result};
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::model::{BilledCall, Cost, Spend, Timestamp};
use crate::runtime::RunReader;
use crate::service::judge::JudgeCall;
use crate::service::lookup::list_scope;
use crate::store::Shelf;

const DEFAULT_DAYS: u32 = 30;
const MAX_DAYS: u32 = 3660;

pub(super) fn add_up(reader: &RunReader, request: &api::SpendingRequest) -> Result<api::Spending> {
    let day_count = if request.days == 0 { DEFAULT_DAYS } else { request.days.min(MAX_DAYS) };
    let mut totals = Totals::for_last_days(day_count);
    let project = list_scope(&request.cwd);
    totals.add_judge_calls(reader, project.as_deref())?;
    totals.add_runs(reader, project.as_deref())?;
    Ok(totals.into_spending())
}

struct Totals {
    zone: TimeZone,
    /// The days that are covered, oldest first. There is at least one.
    days: Vec<Date>,
    by_group: BTreeMap<Group, Total>,
}

/// The report is sorted by these fields, in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    day: Date,
    workflow: String,
    model: String,
}

#[derive(Default)]
struct Total {
    spend: Spend,
    calls: u32,
}

impl Totals {
    fn for_last_days(count: u32) -> Self {
        let zone = TimeZone::system();
        let today = day_of(Timestamp::now(), &zone);
        let newest_first = std::iter::successors(Some(today), |day| day.yesterday().ok());
        let mut days: Vec<_> = newest_first.take(count as usize).collect();
        days.reverse();
        Self { zone, days, by_group: BTreeMap::new() }
    }

    fn add_judge_calls(&mut self, reader: &RunReader, project: Option<&Path>) -> Result<()> {
        let store = reader.store();
        for JudgeCall { run, at, cost } in store.all(Shelf::JudgeCalls)? {
            // A clean-up can take a run away while it is being judged.
            if store.first_run_in((run, run))?.is_none() {
                continue;
            }
            let info = store.info(run)?;
            if info.is_in(project) {
                self.add_call(at, &info.workflow_name, "judge", &cost);
            }
        }
        Ok(())
    }

    fn add_runs(&mut self, reader: &RunReader, project: Option<&Path>) -> Result<()> {
        for id in reader.store().runs(project) {
            let id = id?;
            let progress = reader.committed(id)?.progress;
            let spent_nothing = progress.spend == Spend::default();
            if spent_nothing || progress.ended_at.is_some_and(|at| self.is_before_first_day(at)) {
                continue;
            }
            let info = reader.store().info(id)?;
            let state = reader.state(id)?;
            // A nested run's costs are also its parent's, and are counted there.
            if info.parent.is_some() {
                continue;
            }
            for BilledCall { node, at, cost } in &state.costs {
                self.add_call(*at, &info.workflow_name, &state.nodes[*node].plan.agent, cost);
            }
        }
        Ok(())
    }

    /// A call that names no model is listed under its `agent`.
    fn add_call(&mut self, at: Timestamp, workflow: &str, agent: &str, cost: &Cost) {
        let is_free = cost.amount == Some(0.0);
        if is_free || self.is_before_first_day(at) {
            return;
        }
        let model = cost.model.as_deref().unwrap_or(agent);
        let group = Group { day: day_of(at, &self.zone), workflow: workflow.to_owned(), model: model.to_owned() };
        let total = self.by_group.entry(group).or_default();
        total.spend.add(cost);
        total.calls += 1;
    }

    fn is_before_first_day(&self, at: Timestamp) -> bool {
        day_of(at, &self.zone) < self.days[0]
    }

    fn into_spending(self) -> api::Spending {
        let entries = self.by_group.into_iter().map(|(group, total)| api::SpendingEntry {
            day: group.day.to_string(),
            workflow: group.workflow,
            model: group.model,
            cost: total.spend.known,
            calls: total.calls,
            unpriced_calls: total.spend.unpriced_calls,
        });
        api::Spending { entries: entries.collect(), days: self.days.iter().map(ToString::to_string).collect() }
    }
}

fn day_of(at: Timestamp, zone: &TimeZone) -> Date {
    zone.to_datetime(api::Timestamp::from(at).instant()).date()
}
