//! An evaluation's result for a terminal, for GitHub Actions and as JUnit.

use std::path::Path;

use binex_proto::figures::eval_summary;
use binex_proto::{CaseResult, Error, EvalResult, Result};
use console::style;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::files;
use crate::print::{out, safe};

enum Verdict {
    Pass,
    Fail,
    NoBaseline,
}

impl Verdict {
    fn of(case: &CaseResult) -> Self {
        match case.verdict.as_str() {
            "pass" => Self::Pass,
            "fail" => Self::Fail,
            _ => Self::NoBaseline,
        }
    }
}

pub(super) fn print_text(result: &EvalResult) {
    for case in &result.cases {
        print_case(case);
    }
    out!("\n{}: {}", safe(&result.suite_name), eval_summary(result));
}

fn print_case(case: &CaseResult) {
    let (mark, verdict) = match Verdict::of(case) {
        Verdict::Pass => (style("✓").green(), "pass"),
        Verdict::Fail => (style("✗").red(), "fail"),
        Verdict::NoBaseline if case.assert_results.is_empty() => (style("?").yellow(), case.verdict.as_str()),
        Verdict::NoBaseline => (style("✓").green(), "no_baseline, and its asserts passed"),
    };
    out!("{mark} {}  {verdict}  {}", safe(&case.case_id), case.run_id.as_deref().unwrap_or(""));
    let mut remarks = problems(case);
    if let Some(node) = case.ended_at_approvals.first() {
        remarks.push(format!("it ends at the approval of `{node}`"));
    }
    for warning in &case.warnings {
        remarks.push(format!("warning: {warning}"));
    }
    for line in remarks.iter().flat_map(|remark| remark.lines()) {
        // The bar keeps a model's text from the start of a line, where CI would take `::` for a command.
        out!("  │ {}", safe(line));
    }
}

/// Everything that kept a case from a clean pass.
fn problems(case: &CaseResult) -> Vec<String> {
    let mut problems = Vec::new();
    if case.flaky {
        problems.push(format!("flaky: {} of {} runs failed", case.failures, case.runs));
    }
    if let Some(error) = &case.error {
        problems.push(error.clone());
    }
    for assert in case.assert_results.iter().filter(|assert| assert.status != "passed") {
        problems.push(format!("{} {}: {}", assert.r#type, assert.status, assert.reason));
    }
    problems.extend_from_slice(&case.violated_thresholds);
    problems
}

/// A workflow command of GitHub Actions for each case that did not pass.
pub(super) fn github_annotations(result: &EvalResult, suite_file: &str) -> Vec<String> {
    let mut annotations = Vec::new();
    for case in &result.cases {
        let (level, message) = match Verdict::of(case) {
            Verdict::Pass => continue,
            Verdict::Fail => ("error", problems(case).join("\n")),
            Verdict::NoBaseline => ("warning", "no baseline".to_owned()),
        };
        let file = escape_github_property(suite_file);
        let title = escape_github_property(&case.case_id);
        annotations.push(format!("::{level} file={file},title={title}::{}", escape_github_message(&message)));
    }
    annotations
}

fn escape_github_message(text: &str) -> String {
    safe(text).replace('%', "%25").replace('\n', "%0A")
}

fn escape_github_property(text: &str) -> String {
    escape_github_message(text).replace(':', "%3A").replace(',', "%2C")
}

pub(super) fn write_junit(result: &EvalResult, path: &Path) -> Result<()> {
    let mut suite = TestSuite::new(&result.suite_name);
    for case in &result.cases {
        let mut test_case = TestCase::new(&case.case_id, junit_status(case));
        test_case.set_classname(&result.suite_name);
        suite.add_test_case(test_case);
    }
    let mut report = Report::new("binex");
    report.add_test_suite(suite);
    let xml = report.to_string().map_err(|cause| Error::internal(cause.to_string()))?;
    files::overwrite(path, &xml).map_err(|cause| files::cannot_write(path, &cause))
}

fn junit_status(case: &CaseResult) -> TestCaseStatus {
    match Verdict::of(case) {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::Fail => {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_message(problems(case).join("\n"));
            status
        }
        Verdict::NoBaseline => {
            let mut status = TestCaseStatus::skipped();
            status.set_message("no baseline");
            status
        }
    }
}
