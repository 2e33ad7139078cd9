//! How every command shows a run: its summary, its warnings, and what to do next.

use binex_proto::figures::{cost, dollars};
use binex_proto::{ImportedRun, Question, QuestionKind, Run, RunStatus, name_of};
use console::Style;

use super::streams::{note, out};
use super::text::{brief, safe};

const WARNINGS_SHOWN: usize = 20;
const IMPORT_WARNINGS_SHOWN: usize = 10;
const QUESTIONS_SHOWN: usize = 20;

/// Prints the lines that sum a run up.
pub(crate) fn run(run: &Run) {
    let id_label = if run.forked_from.is_some() {
        "Replay Run ID"
    } else if run.resumed_from.is_some() {
        "Resume Run ID"
    } else {
        "Run ID"
    };
    let reason = run.reason.as_ref().map_or(String::new(), |reason| format!(" ({})", safe(reason)));
    let budget = run.budget.map_or(String::new(), |budget| format!(" of {}", dollars(budget)));
    out!("{id_label}: {}", run.run_id);
    out!("Workflow: {}", safe(&run.workflow_name));
    out!("Status: {}{reason}", status_style(run.status()).apply_to(name_of(run.status())));
    out!("Nodes: {}", node_counts(run));
    out!("Cost: {}{budget}", cost(run.total_cost, run.unpriced_calls));
    if let Some(successor) = &run.resumed_by {
        out!("Resumed by: {successor}");
    }
}

fn status_style(status: RunStatus) -> Style {
    match status {
        RunStatus::Completed => Style::new().green(),
        RunStatus::Failed | RunStatus::OverBudget => Style::new().red(),
        RunStatus::Running
        | RunStatus::Waiting
        | RunStatus::Interrupted
        | RunStatus::Cancelled
        | RunStatus::Partial => Style::new().yellow(),
    }
}

fn node_counts(run: &Run) -> String {
    let mut text = format!("{}/{} completed", run.completed_nodes, run.total_nodes);
    let other_counts = [
        (run.failed_nodes, "failed"),
        (run.blocked_nodes, "blocked"),
        (run.skipped_nodes, "skipped"),
        (run.cancelled_nodes, "cancelled"),
    ];
    for (count, status) in other_counts {
        if count > 0 {
            text += &format!(", {count} {status}");
        }
    }
    text
}

pub(crate) fn warnings(warnings: &[String]) {
    for warning in warnings.iter().take(WARNINGS_SHOWN) {
        out!("Warning: {}", safe(warning));
    }
    if warnings.len() > WARNINGS_SHOWN {
        out!("And {} more warnings; --json has them all.", warnings.len() - WARNINGS_SHOWN);
    }
}

/// Prints on stderr the commands that answer a run's questions, follow it, resume it or explain its failure.
pub(crate) fn next_steps(run: &Run) {
    let id = &run.run_id;
    for question in run.questions.iter().take(QUESTIONS_SHOWN) {
        note!("`{}` asks: {}\n  {}", safe(&question.node), brief(&question.text, 200), answer_command(id, question));
    }
    if let Some(successor) = &run.resumed_by {
        note!("It was resumed: `binex status {successor}` shows how that went.");
        return;
    }
    match run.status() {
        RunStatus::Failed | RunStatus::OverBudget => note!("`binex diagnose {id}` says why, and what to do."),
        RunStatus::Interrupted if run.source() == "python-binex" => {
            note!("`binex resume {id}` finishes it, as a new run.");
        }
        RunStatus::Interrupted => note!("Carry on with `binex resume {id}`, or stop with `binex cancel {id}`."),
        RunStatus::Running | RunStatus::Waiting => {
            note!("Follow it with `binex attach {id}`, or stop it with `binex cancel {id}`.");
        }
        RunStatus::Completed | RunStatus::Cancelled | RunStatus::Partial => {}
    }
}

fn answer_command(run_id: &str, question: &Question) -> String {
    // A node's id is the user's text, and could mean something to a shell. The question's id stands in for such a one.
    let target = if is_plain_argument(&question.node) { &question.node } else { &question.id };
    let text = match question.kind() {
        QuestionKind::Approval => "yes    (or no, or 'no: feedback')",
        QuestionKind::Input => "'TEXT'",
    };
    format!("binex answer {run_id} {target} {text}")
}

/// Whether a word needs no quotes in a shell, and would not be taken for a flag.
fn is_plain_argument(word: &str) -> bool {
    let needs_no_quotes = word.chars().all(|character| character.is_ascii_alphanumeric() || "_.-".contains(character));
    needs_no_quotes && !word.starts_with('-')
}

/// The text that describes a run made from a trace, with its first warnings.
pub(crate) fn imported_run(run: &ImportedRun) -> String {
    let mut text = format!("{}: {}, {} nodes", run.run_id, safe(&run.workflow_name), run.node_count);
    for warning in run.warnings.iter().take(IMPORT_WARNINGS_SHOWN) {
        text += &format!("\n  warning: {}", safe(warning));
    }
    text
}
