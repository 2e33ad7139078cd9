//! Evaluations: their history, and one with its verdicts.

use binex_proto::{self as api, Result, figures};
use maud::{Markup, html};

use super::components::{action_form, badge, empty_card, facts, optional_run_link, percentage, time, with_code};
use super::frame::Page;
use super::request::PageRequest;
use super::table::{Column, table};

const MAX_EVALS: usize = 200;

pub(super) async fn list(request: &PageRequest) -> Result<Page> {
    let evals = request.service.evals.list_evals(request.caller()).await?.evals;
    let columns = [
        Column::text("Suite"),
        Column::text("Verdict"),
        Column::text("Passed"),
        Column::number("Failed").minor(),
        Column::number("Cost").minor(),
        Column::number("When").minor(),
    ];
    let body = html! {
        div.heading { h1 { "Evals" } }
        @if evals.is_empty() {
            @let advice = "`binex eval run SUITE` runs one, and `binex eval add RUN` makes a suite from a run.";
            (empty_card("No evaluations yet", with_code(advice)))
        } @else {
            (table(columns, evals.iter().take(MAX_EVALS).map(|eval| eval_row(request, eval))))
        }
    };
    Ok(Page::new("Evals", body))
}

fn eval_row(request: &PageRequest, eval: &api::EvalResult) -> [Markup; 6] {
    let passed = passed_count(eval);
    [
        html! {
            a.name href=(request.link_to("eval", &[("id", &eval.eval_id)])) { (eval.suite_name) }
            (offline_tag(eval))
        },
        verdict_badge(eval),
        html! { progress max=(eval.total) value=(passed) {} " " (passed) "/" (eval.total) },
        html! { (eval.failed) },
        html! { (figures::cost(eval.total_cost, eval.unpriced_calls)) },
        time(eval.executed_at),
    ]
}

pub(super) async fn page(request: &PageRequest) -> Result<Page> {
    let eval = request.service.evals.get_eval(api::EvalRef { id: request.field("id").into() }).await?;
    let suite = api::SuiteRef { caller: None, path: eval.suite_path.clone() };
    let baselines = request.service.evals.list_baselines(suite).await.unwrap_or_default().baselines;
    let columns = [
        Column::text("Case"),
        Column::text("Verdict"),
        Column::text("Run").minor(),
        Column::number("Like its baseline"),
        Column::number(""),
    ];
    let body = html! {
        div.heading { h1 { (eval.suite_name) " " (verdict_badge(&eval)) (offline_tag(&eval)) } }
        (facts(&[
            ("Suite", html! { span.id { (eval.suite_path) } }),
            ("When", time(eval.executed_at)),
            ("Passed", html! { (passed_count(&eval)) " of " (eval.total) }),
            ("Cost", html! { (figures::cost(eval.total_cost, eval.unpriced_calls)) }),
        ]))
        (table(columns, eval.cases.iter().map(|case| case_row(request, &eval, case, &baselines))))
    };
    Ok(Page::new(&eval.suite_name, body))
}

fn case_row(
    request: &PageRequest,
    eval: &api::EvalResult,
    case: &api::CaseResult,
    baselines: &[api::Baseline],
) -> [Markup; 5] {
    [
        html! {
            strong { (case.case_id) }
            @for problem in problems_of(case) { div.muted.wraps { (with_code(problem)) } }
        },
        html! { (badge(&case.verdict)) @if case.flaky { " " span.tag { "flaky" } } },
        optional_run_link(request, case.run_id.as_deref()),
        similarity_link(request, case),
        bless_control(request, eval, case, baselines),
    ]
}

fn problems_of(case: &api::CaseResult) -> Vec<&String> {
    let mut problems = Vec::new();
    if let Some(error) = &case.error {
        problems.push(error);
    }
    for assertion in &case.assert_results {
        if assertion.status != "passed" {
            problems.push(&assertion.reason);
        }
    }
    problems.extend(&case.violated_thresholds);
    problems.extend(&case.warnings);
    problems
}

/// How like its baseline a case's run is, as a link to the comparison of the two.
fn similarity_link(request: &PageRequest, case: &api::CaseResult) -> Markup {
    if let Some(baseline_id) = &case.baseline_run_id
        && let Some(run_id) = &case.run_id
        && let Some(similarity) = case.similarity
    {
        let comparison = request.link_to("compare", &[("a", baseline_id), ("b", run_id)]);
        return html! { a href=(comparison) { (percentage(similarity)) } };
    }
    html! {}
}

/// A button that makes a case's run its baseline, or a tag if the run is the baseline already.
fn bless_control(
    request: &PageRequest,
    eval: &api::EvalResult,
    case: &api::CaseResult,
    baselines: &[api::Baseline],
) -> Markup {
    let Some(run_id) = &case.run_id else { return html! {} };
    if baselines.iter().any(|baseline| baseline.case_id == case.case_id && baseline.run_id == case.run_id) {
        return html! { span.tag { "baseline" } };
    }
    // An offline run has only played its baseline back, at no cost and in no time, so it would be a false baseline.
    if eval.offline {
        return html! {};
    }
    let fields = [("eval", eval.eval_id.as_str()), ("case", &case.case_id), ("run", run_id)];
    action_form(request, "bless", &fields, html! { button { "Bless" } })
}

fn verdict_badge(eval: &api::EvalResult) -> Markup {
    if eval.failed > 0 {
        badge("fail")
    } else if eval.no_baseline > 0 {
        badge("no_baseline")
    } else {
        badge("pass")
    }
}

fn passed_count(eval: &api::EvalResult) -> u32 {
    eval.passed + eval.passed_without_baseline
}

fn offline_tag(eval: &api::EvalResult) -> Markup {
    html! { @if eval.offline { " " span.tag { "offline" } } }
}
