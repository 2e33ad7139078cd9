//! What has been spent, summed by day, series of runs, and model.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::tables::{Table, Tables};
use crate::model::{Spend, Timestamp};
use crate::store::error::Result;
use crate::store::log::Spent;

#[derive(Serialize, Deserialize)]
pub(crate) struct SpendingTotal {
    /// As `2027-01-31`.
    pub(crate) day: String,
    pub(in crate::store) series: u32,
    pub(crate) model: String,
    pub(crate) spend: Spend,
    pub(crate) calls: u32,
}

/// Sums that are not in the tables yet, by their keys there.
#[derive(Default)]
pub(in crate::store) struct Totals(BTreeMap<Vec<u8>, SpendingTotal>);

impl Totals {
    pub(super) fn count(&mut self, Spent { at, model, spend }: Spent, series: u32, zone: &TimeZone) {
        let day = day_of(at, zone).to_string();
        let key = [day.as_bytes(), &series.to_be_bytes(), &blake3::hash(model.as_bytes()).as_bytes()[..12]].concat();
        let total =
            self.0.entry(key).or_insert(SpendingTotal { day, series, model, spend: Spend::default(), calls: 0 });
        total.spend = total.spend.plus(spend);
        total.calls += 1;
    }

    pub(super) fn add_to(self, tables: &Tables) -> Result<()> {
        for (key, mut total) in self.0 {
            if let Some(earlier) = tables.get(Table::Spending, &key)? {
                let earlier: SpendingTotal = serde_json::from_slice(&earlier)?;
                total.spend = earlier.spend.plus(total.spend);
                total.calls += earlier.calls;
            }
            tables.set(Table::Spending, &key, Some(serde_json::to_vec(&total)?));
        }
        Ok(())
    }

    pub(super) fn replace_all_in(self, tables: &Tables) -> Result<()> {
        for (key, _) in tables.range(Table::Spending, &[], &[])? {
            tables.set(Table::Spending, &key, None);
        }
        self.add_to(tables)
    }
}

pub(super) fn totals_since(first_day: Date, tables: &Tables) -> Result<Vec<SpendingTotal>> {
    let mut totals = Vec::new();
    for (_, total) in tables.range(Table::Spending, &[], first_day.to_string().as_bytes())? {
        totals.push(serde_json::from_slice(&total)?);
    }
    Ok(totals)
}

pub(in crate::store) fn day_of(at: Timestamp, zone: &TimeZone) -> Date {
    zone.to_datetime(jiff::Timestamp::from_microsecond(at.0).unwrap_or_default()).date()
}

/// Differs between zones whose days begin at other moments, in winter or in summer.
pub(super) fn offsets_of(zone: &TimeZone) -> [i32; 2] {
    const JANUARY_AND_JULY: [i64; 2] = [1_767_225_600, 1_782_864_000];
    JANUARY_AND_JULY.map(|second| zone.to_offset(jiff::Timestamp::constant(second, 0)).seconds())
}
