//! An evaluation's result for a terminal, for GitHub Actions and as JUnit.

use std::path::Path;

use binex_proto::figures::eval_summary;
use binex_proto::{CaseResult, Error, EvalResult, Result};
use console::style;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::print::{out, safe};

fn reasons(case: &CaseResult) -> Vec<String> {
    let flaky = case.flaky.then(|| format!("flaky: {} of {} runs failed", case.failures, case.runs));
    let asserts = case.assert_results.iter().filter(|assert| assert.status != "passed");
    let asserts = asserts.map(|assert| format!("{} {}: {}", assert.r#type, assert.status, assert.reason));
    flaky.into_iter().chain(case.error.clone()).chain(asserts).chain(case.violated_thresholds.clone()).collect()
}

pub(super) fn show(result: &EvalResult) {
    for case in &result.cases {
        let (mark, verdict) = match case.verdict.as_str() {
            "pass" => (style("✓").green(), "pass"),
            "fail" => (style("✗").red(), "fail"),
            _ if !case.assert_results.is_empty() => (style("✓").green(), "no_baseline, and its asserts passed"),
            other => (style("?").yellow(), other),
        };
        out!("{mark} {}  {verdict}  {}", safe(&case.case_id), case.run_id.as_deref().unwrap_or(""));
        let mut remarks = reasons(case);
        if let Some(first) = case.ended_at_approvals.first() {
            remarks.push(format!("it ends at the approval of `{first}`"));
        }
        remarks.extend(case.warnings.iter().map(|warning| format!("warning: {warning}")));
        // The bar keeps a model's text from the start of a line, where CI would take `::` for a command.
        remarks.iter().flat_map(|remark| remark.lines()).for_each(|line| out!("  │ {}", safe(line)));
    }
    out!("\n{}: {}", safe(&result.suite_name), eval_summary(result));
}

pub(super) fn annotations(result: &EvalResult, file: &str) -> impl Iterator<Item = String> {
    let data = |text: &str| safe(text).replace('%', "%25").replace('\n', "%0A");
    let property = move |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    result.cases.iter().filter(|case| case.verdict != "pass").map(move |case| {
        let (level, why) = if case.verdict == "fail" {
            ("error", reasons(case).join("\n"))
        } else {
            ("warning", "no baseline".into())
        };
        format!("::{level} file={},title={}::{}", property(file), property(&case.case_id), data(&why))
    })
}

pub(super) fn write_junit(result: &EvalResult, path: &Path) -> Result<()> {
    let mut suite = TestSuite::new(&result.suite_name);
    for case in &result.cases {
        let mut status = match case.verdict.as_str() {
            "pass" => TestCaseStatus::success(),
            "fail" => TestCaseStatus::non_success(NonSuccessKind::Failure),
            _ => TestCaseStatus::skipped(),
        };
        status.set_message(if case.verdict == "fail" { reasons(case).join("\n") } else { "no baseline".into() });
        let mut entry = TestCase::new(&case.case_id, status);
        entry.set_classname(&result.suite_name);
        suite.add_test_case(entry);
    }
    let mut report = Report::new("binex");
    let xml = report.add_test_suite(suite).to_string().map_err(|cause| Error::internal(cause.to_string()))?;
    let written = std::fs::create_dir_all(path.with_file_name("")).and_then(|()| std::fs::write(path, xml));
    written.map_err(|cause| Error::conflict(format!("cannot write {}: {cause}", path.display())))
}
