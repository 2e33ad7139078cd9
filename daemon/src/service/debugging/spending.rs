//! What a project has spent in its last days, by day, workflow and model. The store keeps the sums. This blocks.

use std::collections::BTreeMap;

use binex_proto::{self as api, Result};

use crate::model::Spend;
use crate::runtime::RunReader;
use crate::service::lookup::list_scope;

const DEFAULT_DAYS: u32 = 30;
const MAX_DAYS: u32 = 3660;

/// The report is sorted by these fields, in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    day: String,
    workflow: String,
    model: String,
}

#[derive(Default)]
struct Total {
    spend: Spend,
    calls: u32,
}

pub(super) fn add_up(reader: &RunReader, request: &api::SpendingRequest) -> Result<api::Spending> {
    let day_count = if request.days == 0 { DEFAULT_DAYS } else { request.days.min(MAX_DAYS) };
    let newest_first = std::iter::successors(Some(reader.store().today()), |day| day.yesterday().ok());
    let mut days: Vec<_> = newest_first.take(day_count as usize).collect();
    days.reverse();

    let project = list_scope(&request.cwd);
    let mut totals = BTreeMap::<Group, Total>::new();
    for (series, spent) in reader.store().spending_since(days[0])? {
        if series.is_in(project.as_deref()) {
            let group = Group { day: spent.day, workflow: series.workflow_name.to_string(), model: spent.model };
            let total = totals.entry(group).or_default();
            total.spend = total.spend.plus(spent.spend);
            total.calls += spent.calls;
        }
    }
    let entries = totals.into_iter().map(|(Group { day, workflow, model }, total)| api::SpendingEntry {
        day,
        workflow,
        model,
        cost: total.spend.known,
        calls: total.calls,
        unpriced_calls: total.spend.unpriced_calls,
    });
    Ok(api::Spending { entries: entries.collect(), days: days.iter().map(ToString::to_string).collect() })
}
