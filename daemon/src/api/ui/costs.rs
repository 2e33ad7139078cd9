//! Spending over time, by workflow or by model.

use binex_proto::{self as api, Result, figures};
use indexmap::IndexMap;
use maud::html;

use super::Visit;
use super::frame::{Page, empty, table};

/// The last colour stands for all the rest.
const COLOURS: usize = 6;
const HEIGHT: f64 = 180.0;

pub(super) async fn page(visit: &Visit) -> Result<Page> {
    let request = api::SpendingRequest { cwd: visit.caller().cwd, days: visit.get("days").parse().unwrap_or(0) };
    let api::Spending { days, entries } = visit.service.costs.get_spending(request).await?;
    let by_model = visit.get("by") == "model";
    let name_of = |entry: &api::SpendingEntry| if by_model { entry.model.clone() } else { entry.workflow.clone() };
    let mut totals = IndexMap::<_, (f64, u32, u32)>::new();
    for entry in &entries {
        let (cost, calls, unpriced) = totals.entry(name_of(entry)).or_default();
        (*cost, *calls, *unpriced) = (*cost + entry.cost, *calls + entry.calls, *unpriced + entry.unpriced_calls);
    }
    totals.sort_by(|_, a, _, b| b.0.total_cmp(&a.0));
    let mut stacks: IndexMap<_, _> = days.iter().map(|day| (day, [0.0; COLOURS])).collect();
    for entry in &entries {
        let colour = totals.get_index_of(&name_of(entry)).unwrap_or(0).min(COLOURS - 1);
        stacks.entry(&entry.day).or_default()[colour] += entry.cost;
    }
    let (most, slot) = (
        stacks.values().map(|stack| stack.iter().sum()).fold(f64::MIN_POSITIVE, f64::max),
        100.0 / stacks.len() as f64,
    );
    let known: f64 = entries.iter().map(|entry| entry.cost).sum();
    let unpriced: u32 = entries.iter().map(|entry| entry.unpriced_calls).sum();
    let row = |(place, (name, &(cost, calls, unpriced))): (usize, (&String, _))| {
        vec![
            html! { i.swatch data-colour=(place.min(COLOURS - 1)) {} (name) },
            html! { (calls) },
            html! { (figures::cost(cost, unpriced)) },
        ]
    };
    let body = html! {
        div.heading { h1 { "Costs" } }
        form.filters {
            input type="hidden" name="project" value=(visit.get("project"));
            select name="by" aria-label="Grouping" { option value="workflow" { "By workflow" } option value="model" selected[by_model] { "By model" } }
            select name="days" aria-label="Period" { @for count in [7, 30, 90, 365] { option value=(count) selected[count == days.len()] { "Last " (count) " days" } } }
        }
        div #spending .stack { @if entries.is_empty() {
            (empty("Nothing was spent in this period", html! { "Calls to models, and costs that agents report, add up here." }))
        } @else {
            section.card {
                header {
                    h2 { (figures::cost(known, unpriced)) " in all" }
                    @if unpriced > 0 { span.muted { "Calls with no known price, which the chart leaves out: " (unpriced) } }
                    @else { span.muted { "The highest day: " (figures::dollars(if known > 0.0 { most } else { 0.0 })) } }
                }
                div.padded { svg.chart height=(HEIGHT + 22.0) role="img" aria-label="Cost by day" {
                    line x1="0" x2="100%" y1=(HEIGHT) y2=(HEIGHT) {}
                    @for (place, (day, stack)) in stacks.iter().enumerate() { @for colour in (0..COLOURS).filter(|&colour| stack[colour] > 0.0) {
                        rect data-colour=(colour) x={ ((place as f64 + 0.1) * slot) "%" } width={ (0.8 * slot) "%" }
                            y=(HEIGHT * (1.0 - stack[..=colour].iter().sum::<f64>() / most)) height=(HEIGHT * stack[colour] / most) {
                            title { (day) ": " (figures::dollars(stack[colour])) }
                        }
                    } }
                    text y=(HEIGHT + 18.0) { (days[0]) }
                    text x="100%" y=(HEIGHT + 18.0) text-anchor="end" { "Today" }
                } }
            }
            (table(&[if by_model { "Model" } else { "Workflow" }, ">Calls", ">Cost"], totals.iter().enumerate().map(row)))
        } }
    };
    Ok(Page::new("Costs", body))
}
