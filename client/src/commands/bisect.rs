//! `binex bisect`: finds the first node at which two runs differ.

use binex_proto::{Bisection, Error, Result};
use console::style;

use super::judging::{JudgeFlags, print_verdict};
use crate::exit::Exit;
use crate::print::{self, out, safe};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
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
    judge_flags: JudgeFlags,
}

/// Whether to print how the first diverging output differs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ContentDiff {
    Shown,
    Hidden,
}

pub(crate) async fn execute(session: &Session, args: Args) -> Result<Exit> {
    let words: Vec<_> = args.runs.iter().map(String::as_str).collect();
    // The word `runs` may come before the two runs.
    let (["runs", good, bad] | [good, bad]) = words[..] else {
        return Err(Error::invalid("name two runs: the good one, then the bad one"));
    };
    let mut daemon = session.daemon().await?;
    let mut request = args.judge_flags.request(session, &mut daemon, good, bad).await?;
    request.threshold = Some(args.threshold);
    let bisection = daemon.bisect(request).await?.into_inner();
    let content_diff = if args.diff { ContentDiff::Shown } else { ContentDiff::Hidden };
    session.show(&bisection, |bisection| print_bisection(bisection, content_diff));
    Ok(Exit::Success)
}

fn print_bisection(bisection: &Bisection, content_diff: ContentDiff) {
    let Some(divergence) = &bisection.divergence else {
        out!("No divergence found.");
        return;
    };
    let difference = if divergence.divergence_type == "content" {
        format!("its output differs (similarity {})", divergence.similarity)
    } else {
        format!("it was {}, and is {}", divergence.good_status, divergence.bad_status)
    };
    out!("The runs first part at {}: {difference}.", style(safe(&divergence.node_id)).bold());
    if let Some(call) = &divergence.call {
        print::call_diff(call);
    }
    if let Some(cause) = &bisection.error_context {
        out!("Error: {}", safe(&cause.error_message));
    }
    if !bisection.downstream_impact.is_empty() {
        out!("It affects: {}", safe(&bisection.downstream_impact.join(", ")));
    }
    for node in bisection.node_map.iter().filter(|node| node.node_id == divergence.node_id) {
        if let Some(verdict) = &node.semantic_verdict {
            print_verdict(verdict);
        }
        if content_diff == ContentDiff::Shown {
            for line in &node.content_diff {
                out!("{}", print::coloured_diff_line(line));
            }
        }
    }
}
