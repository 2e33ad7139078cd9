//! Spending over time, by workflow or by model: a chart with one stacked bar for each day, and a table of totals.

use binex_proto::{self as api, Result, figures};
use indexmap::IndexMap;
use maud::{Markup, html};

use super::components::{carried_field, empty_card};
use super::frame::Page;
use super::request::PageRequest;
use super::table::{Column, table};

/// The dearest groups get a colour each, and the last colour stands for all the rest.
const COLOURS: usize = 6;
const CHART_HEIGHT: f64 = 180.0;
const PERIODS_IN_DAYS: [usize; 4] = [7, 30, 90, 365];

/// The total of each workflow or model, dearest first.
type Totals<'a> = IndexMap<&'a str, Total>;
/// What was spent on each day, for each colour.
type DailyCosts<'a> = IndexMap<&'a str, [f64; COLOURS]>;

#[derive(Default)]
struct Total {
    cost: f64,
    calls: u32,
    unpriced_calls: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Grouping {
    Workflow,
    Model,
}

impl Grouping {
    fn group_of(self, entry: &api::SpendingEntry) -> &str {
        match self {
            Self::Workflow => &entry.workflow,
            Self::Model => &entry.model,
        }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Workflow => "Workflow",
            Self::Model => "Model",
        }
    }
}

pub(super) async fn page(request: &PageRequest) -> Result<Page> {
    let query = api::SpendingRequest { cwd: request.caller().cwd, days: request.field("days").parse().unwrap_or(0) };
    let spending = request.service.costs.get_spending(query).await?;
    let grouping = if request.field("by") == "model" { Grouping::Model } else { Grouping::Workflow };
    let totals = totals(&spending, grouping);
    let body = html! {
        div.heading { h1 { "Costs" } }
        (filter_form(request, grouping, spending.days.len()))
        div #spending .stack {
            @if spending.entries.is_empty() {
                @let advice = html! { "Calls to models, and costs that agents report, add up here." };
                (empty_card("Nothing was spent in this period", advice))
            } @else {
                (chart_card(&spending, &daily_costs(&spending, grouping, &totals)))
                (totals_table(grouping, &totals))
            }
        }
    };
    Ok(Page::new("Costs", body))
}

fn totals(spending: &api::Spending, grouping: Grouping) -> Totals<'_> {
    let mut totals = Totals::new();
    for entry in &spending.entries {
        let total = totals.entry(grouping.group_of(entry)).or_default();
        total.cost += entry.cost;
        total.calls += entry.calls;
        total.unpriced_calls += entry.unpriced_calls;
    }
    totals.sort_by(|_, left, _, right| right.cost.total_cmp(&left.cost));
    totals
}

fn daily_costs<'a>(spending: &'a api::Spending, grouping: Grouping, totals: &Totals) -> DailyCosts<'a> {
    let mut daily: DailyCosts = spending.days.iter().map(|day| (day.as_str(), [0.0; COLOURS])).collect();
    for entry in &spending.entries {
        let rank = totals.get_index_of(grouping.group_of(entry)).unwrap_or(0);
        let costs = daily.entry(&entry.day).or_default();
        costs[colour_of(rank)] += entry.cost;
    }
    daily
}

fn colour_of(rank: usize) -> usize {
    rank.min(COLOURS - 1)
}

fn filter_form(request: &PageRequest, grouping: Grouping, days_shown: usize) -> Markup {
    html! {
        form.filters {
            (carried_field(request, "project"))
            select name="by" aria-label="Grouping" {
                option value="workflow" { "By workflow" }
                option value="model" selected[grouping == Grouping::Model] { "By model" }
            }
            select name="days" aria-label="Period" {
                @for days in PERIODS_IN_DAYS {
                    option value=(days) selected[days == days_shown] { "Last " (days) " days" }
                }
            }
        }
    }
}

fn chart_card(spending: &api::Spending, daily: &DailyCosts) -> Markup {
    let known_cost: f64 = spending.entries.iter().map(|entry| entry.cost).sum();
    let unpriced_calls: u32 = spending.entries.iter().map(|entry| entry.unpriced_calls).sum();
    // The bars' heights are divided by this, so it must not be zero.
    let mut highest_day = f64::MIN_POSITIVE;
    for costs in daily.values() {
        highest_day = highest_day.max(costs.iter().sum());
    }
    html! {
        section.card {
            header {
                h2 { (figures::cost(known_cost, unpriced_calls)) " in all" }
                @if unpriced_calls > 0 {
                    span.muted { "Calls with no known price, which the chart leaves out: " (unpriced_calls) }
                } @else {
                    @let highest_cost = if known_cost > 0.0 { highest_day } else { 0.0 };
                    span.muted { "The highest day: " (figures::dollars(highest_cost)) }
                }
            }
            div.padded {
                svg.chart height=(CHART_HEIGHT + 22.0) role="img" aria-label="Cost by day" {
                    line x1="0" x2="100%" y1=(CHART_HEIGHT) y2=(CHART_HEIGHT) {}
                    (bars(daily, highest_day))
                    text y=(CHART_HEIGHT + 18.0) { (spending.days[0]) }
                    text x="100%" y=(CHART_HEIGHT + 18.0) text-anchor="end" { "Today" }
                }
            }
        }
    }
}

/// Each day gets an equal share of the chart's width, and its bar takes the middle four fifths of that.
fn bars(daily: &DailyCosts, highest_day: f64) -> Markup {
    let percent_per_day = 100.0 / daily.len() as f64;
    let width = 0.8 * percent_per_day;
    html! {
        @for (position, (day, costs)) in daily.iter().enumerate() {
            @let left = (position as f64 + 0.1) * percent_per_day;
            @for (colour, &cost) in costs.iter().enumerate() {
                @if cost > 0.0 {
                    @let stacked_cost = costs[..=colour].iter().sum::<f64>();
                    @let top = CHART_HEIGHT * (1.0 - stacked_cost / highest_day);
                    @let height = CHART_HEIGHT * cost / highest_day;
                    rect data-colour=(colour) x={ (left) "%" } width={ (width) "%" } y=(top) height=(height) {
                        title { (day) ": " (figures::dollars(cost)) }
                    }
                }
            }
        }
    }
}

fn totals_table(grouping: Grouping, totals: &Totals) -> Markup {
    let columns = [Column::text(grouping.heading()), Column::number("Calls"), Column::number("Cost")];
    table(columns, totals.iter().enumerate().map(|(rank, (name, total))| row(rank, name, total)))
}

fn row(rank: usize, name: &str, total: &Total) -> [Markup; 3] {
    [
        html! { i.swatch data-colour=(colour_of(rank)) {} (name) },
        html! { (total.calls) },
        html! { (figures::cost(total.cost, total.unpriced_calls)) },
    ]
}
