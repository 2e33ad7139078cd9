//! `diff` and `bisect`.

use binex_proto::{Bisection, Client, Diff, DiffRequest, DiffSpan, DiffStep, Result, Semantic, SemanticVerdict};
use console::style;

use super::workflow::diff_line;
use crate::print::{self, note, out, safe, write_err};
use crate::session::Session;

const MAX_FIELDS_SHOWN: usize = 50;

#[derive(clap::Args)]
pub(crate) struct Args {
    run_a: String,
    run_b: String,
    #[command(flatten)]
    judging: Judging,
}

#[derive(clap::Args)]
pub(crate) struct BisectArgs {
    /// The good run, then the bad one
    #[arg(num_args = 2..=3, required = true, value_names = ["GOOD", "BAD"])]
    runs: Vec<String>,
    /// The similarity below which content has diverged
    #[arg(long, default_value_t = 0.9)]
    threshold: f64,
    /// Show how the first diverging output differs
    #[arg(long)]
    diff: bool,
    #[command(flatten)]
    judging: Judging,
}

#[derive(clap::Args)]
struct Judging {
    /// Ask a model whether each change is one of meaning
    #[arg(long)]
    semantic: bool,
    /// The judge [default: $BINEX_JUDGE_MODEL, else gpt-4o-mini]
    #[arg(long, value_name = "MODEL")]
    semantic_model: Option<String>,
    /// Do not ask before spending on the judge
    #[arg(short, long)]
    yes: bool,
}

/// The request, with judging only if the person has agreed to its cost.
async fn request(session: &Session, daemon: &mut Client, [a, b]: [&str; 2], judging: Judging) -> Result<DiffRequest> {
    let mut request = DiffRequest { a: Some(session.run_ref(a)), b: Some(session.run_ref(b)), ..Default::default() };
    if !judging.semantic {
        return Ok(request);
    }
    request.semantic = Some(Semantic { model: judging.semantic_model.clone(), estimate_only: true });
    let estimate = daemon.diff_runs(request.clone()).await?.into_inner().estimate.unwrap_or_default();
    let cost = estimate.cost.map_or("an unknown price".into(), |cost| format!("about {}", print::dollars(cost)));
    note!("Judging takes up to {} call(s) to {}, at {cost}.", estimate.calls, safe(&estimate.model));
    let is_agreed = judging.yes || estimate.calls == 0 || {
        write_err("Go on? [y/N] ");
        std::io::stdin()
            .lines()
            .next()
            .and_then(Result::ok)
            .is_some_and(|line| matches!(line.trim().to_lowercase().as_str(), "y" | "yes"))
    };
    request.semantic = is_agreed.then_some(Semantic { model: judging.semantic_model, estimate_only: false });
    Ok(request)
}

pub(crate) async fn execute(session: &Session, Args { run_a, run_b, judging }: Args) -> Result<u8> {
    let mut daemon = session.daemon().await?;
    let request = request(session, &mut daemon, [&run_a, &run_b], judging).await?;
    session.show(&daemon.diff_runs(request).await?.into_inner(), show);
    Ok(0)
}

fn show(diff: &Diff) {
    let summary = diff.summary.unwrap_or_default();
    out!("{} ({}) → {} ({})", diff.run_a, diff.status_a, diff.run_b, diff.status_b);
    out!(
        "{} of {} nodes changed; similarity {}",
        summary.changed_nodes,
        summary.total_nodes,
        summary.content_similarity
    );
    let cost = if summary.unpriced_calls == 0 { format!("{:+.6}", summary.cost_delta) } else { "unknown".into() };
    out!("Latency {:+} ms, cost {cost}", summary.latency_delta_ms);
    for step in diff.steps.iter().filter(|step| step.status_changed || step.artifacts_changed || step.agent_changed) {
        show_step(step);
        diff.semantic.iter().filter(|verdict| verdict.node_id == step.task_id).for_each(show_verdict);
    }
}

fn show_step(step: &DiffStep) {
    out!("\n{}", style(print::heading(&format!("{} (similarity {})", step.task_id, step.content_similarity))).bold());
    for (label, a, b) in [
        ("status", &step.status_a, &step.status_b),
        ("agent", &step.agent_a, &step.agent_b),
        ("error", &step.error_a, &step.error_b),
    ] {
        if a != b {
            let [a, b] = [a, b].map(|side| print::brief(side.as_deref().unwrap_or("none"), 200));
            out!("{label}: {} → {}", style(a).red(), style(b).green());
        }
    }
    let changes = step.field_changes.as_ref().map_or(&[][..], |fields| &fields.changes);
    for change in changes.iter().take(MAX_FIELDS_SHOWN) {
        let [before, after] = [&change.before, &change.after]
            .map(|side| print::brief(side.as_ref().map_or("(absent)", |json| &json.text), 200));
        out!("{}: {} → {}", safe(&change.path), style(before).red(), style(after).green());
    }
    if changes.len() > MAX_FIELDS_SHOWN {
        out!("and {} more fields; --json has them all", changes.len() - MAX_FIELDS_SHOWN);
    }
    // The brackets carry the meaning where there is no colour.
    let word = |span: &DiffSpan| match span.change.as_str() {
        "removed" => style(format!("[-{}-]", safe(&span.text))).red().to_string(),
        "added" => style(format!("{{+{}+}}", safe(&span.text))).green().to_string(),
        _ => safe(&span.text).into_owned(),
    };
    if !step.words.is_empty() {
        out!("{}", step.words.iter().map(word).collect::<Vec<_>>().join(" "));
    }
}

fn show_verdict(verdict: &SemanticVerdict) {
    let label =
        verdict.meaningful.map_or("The judge failed", |meaningful| if meaningful { "Meaningful" } else { "Cosmetic" });
    out!(
        "{}: {}",
        style(label).cyan(),
        safe(verdict.summary.as_ref().or(verdict.error.as_ref()).map_or("", String::as_str))
    );
}

pub(crate) async fn bisect(session: &Session, args: BisectArgs) -> Result<u8> {
    let runs: Vec<_> = args.runs.iter().map(String::as_str).collect();
    let (["runs", good, bad] | [good, bad]) = runs[..] else {
        return Err(binex_proto::Error::invalid("name two runs: the good one, then the bad one"));
    };
    let mut daemon = session.daemon().await?;
    let request = DiffRequest {
        threshold: Some(args.threshold),
        ..request(session, &mut daemon, [good, bad], args.judging).await?
    };
    session.show(&daemon.bisect(request).await?.into_inner(), |found| show_bisection(found, args.diff));
    Ok(0)
}

fn show_bisection(found: &Bisection, with_diff: bool) {
    let Some(at) = &found.divergence else { return out!("No divergence found.") };
    let how = match at.divergence_type.as_str() {
        "content" => format!("its output differs (similarity {})", at.similarity),
        _ => format!("it was {}, and is {}", at.good_status, at.bad_status),
    };
    out!("The runs first part at {}: {how}.", style(safe(&at.node_id)).bold());
    found.error_context.iter().for_each(|cause| out!("Error: {}", safe(&cause.error_message)));
    if !found.downstream_impact.is_empty() {
        out!("It affects: {}", safe(&found.downstream_impact.join(", ")));
    }
    for node in found.node_map.iter().filter(|node| node.node_id == at.node_id) {
        node.semantic_verdict.iter().for_each(show_verdict);
        node.content_diff.iter().filter(|_| with_diff).for_each(|line| diff_line(line));
    }
}
