//! Evaluations: their history, and one with its verdicts.

use binex_proto::{self as api, Result, figures};
use maud::{Markup, html};

use super::Visit;
use super::frame::{Page, action, badge, empty, facts, run_link, table, time, with_code};

const SHOWN: usize = 200;

fn verdict(result: &api::EvalResult) -> Markup {
    badge(if result.failed > 0 {
        "fail"
    } else if result.no_baseline > 0 {
        "no_baseline"
    } else {
        "pass"
    })
}

fn passed(result: &api::EvalResult) -> u32 {
    result.passed + result.passed_without_baseline
}

fn offline_tag(result: &api::EvalResult) -> Markup {
    html! { @if result.offline { " " span.tag { "offline" } } }
}

pub(super) async fn list(visit: &Visit) -> Result<Page> {
    let evals = visit.service.evals.list_evals(visit.caller()).await?.evals;
    let row = |eval: &api::EvalResult| {
        vec![
            html! { a.name href=(visit.link("eval", &[("id", &eval.eval_id)])) { (eval.suite_name) } (offline_tag(eval)) },
            verdict(eval),
            html! { progress max=(eval.total) value=(passed(eval)) {} " " (passed(eval)) "/" (eval.total) },
            html! { (eval.failed) },
            html! { (figures::cost(eval.total_cost, eval.unpriced_calls)) },
            time(eval.executed_at),
        ]
    };
    let body = html! {
        div.heading { h1 { "Evals" } }
        @if evals.is_empty() { (empty("No evaluations yet", with_code("`binex eval run SUITE` runs one, and `binex eval add RUN` makes a suite from a run."))) }
        @else { (table(&["Suite", "Verdict", "Passed", ">~Failed", ">~Cost", ">~When"], evals.iter().take(SHOWN).map(row))) }
    };
    Ok(Page::new("Evals", body))
}

pub(super) async fn page(visit: &Visit) -> Result<Page> {
    let eval = visit.service.evals.get_eval(api::EvalRef { id: visit.get("id").into() }).await?;
    let suite = api::SuiteRef { caller: None, path: eval.suite_path.clone() };
    let baselines = visit.service.evals.list_baselines(suite).await.unwrap_or_default().baselines;
    let row = |case: &api::CaseResult| {
        let failed = case.assert_results.iter().filter(|assert| assert.status != "passed").map(|assert| &assert.reason);
        let is_blessed =
            baselines.iter().any(|baseline| baseline.case_id == case.case_id && baseline.run_id == case.run_id);
        vec![
            html! { strong { (case.case_id) } @for reason in case.error.iter().chain(failed).chain(&case.violated_thresholds).chain(&case.warnings) { div.muted.wraps { (with_code(reason)) } } },
            html! { (badge(&case.verdict)) @if case.flaky { " " span.tag { "flaky" } } },
            html! { @if let Some(run) = &case.run_id { (run_link(visit, run)) } },
            html! { @if let (Some(a), Some(b), Some(similarity)) = (&case.baseline_run_id, &case.run_id, case.similarity) {
                a href=(visit.link("compare", &[("a", a), ("b", b)])) { (format!("{:.0}%", (similarity * 100.0).floor())) }
            } },
            html! { @if let Some(run) = &case.run_id {
                @if is_blessed { span.tag { "baseline" } }
                // An offline run has only played its baseline back, at no cost and in no time.
                @else if !eval.offline { (action(visit, "bless", &[("eval", &eval.eval_id), ("case", &case.case_id), ("run", run)], html! { button { "Bless" } })) }
            } },
        ]
    };
    let body = html! {
        div.heading { h1 { (eval.suite_name) " " (verdict(&eval)) (offline_tag(&eval)) } }
        (facts(&[
            ("Suite", html! { span.id { (eval.suite_path) } }),
            ("When", time(eval.executed_at)),
            ("Passed", html! { (passed(&eval)) " of " (eval.total) }),
            ("Cost", html! { (figures::cost(eval.total_cost, eval.unpriced_calls)) }),
        ]))
        (table(&["Case", "Verdict", "~Run", ">Like its baseline", ">"], eval.cases.iter().map(row)))
    };
    Ok(Page::new(&eval.suite_name, body))
}
