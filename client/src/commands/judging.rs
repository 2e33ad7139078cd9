//! Having a model judge whether two runs differ in meaning, for `diff` and `bisect`.

use binex_proto::{Client, DiffRequest, Result, Semantic, SemanticVerdict};
use console::style;

use crate::print::{self, note, out, safe};
use crate::prompt;
use crate::session::Session;

#[derive(clap::Args)]
pub(super) struct JudgeFlags {
    /// Ask a model whether each change is one of meaning
    #[arg(long)]
    semantic: bool,
    /// The judge [default: $BINEX_JUDGE_MODEL, else the second run's first model]
    #[arg(long, value_name = "MODEL")]
    semantic_model: Option<String>,
    /// Do not ask before spending on the judge
    #[arg(short, long)]
    yes: bool,
}

impl JudgeFlags {
    /// The request to compare two runs. It asks for a judge only if the person wants one, and has agreed to its cost.
    pub(super) async fn request(
        self,
        session: &Session,
        daemon: &mut Client,
        run_a: &str,
        run_b: &str,
    ) -> Result<DiffRequest> {
        let mut request =
            DiffRequest { a: Some(session.run_ref(run_a)), b: Some(session.run_ref(run_b)), ..Default::default() };
        if !self.semantic {
            return Ok(request);
        }
        let estimate_only = Semantic { model: self.semantic_model.clone(), estimate_only: true };
        let estimate_request = DiffRequest { semantic: Some(estimate_only), ..request.clone() };
        let estimate = daemon.diff_runs(estimate_request).await?.into_inner().estimate.unwrap_or_default();
        let cost = match estimate.cost {
            Some(cost) => format!("about {}", print::dollars(cost)),
            None => "an unknown price".to_owned(),
        };
        note!("Judging takes up to {} call(s) to {}, at {cost}.", estimate.calls, safe(&estimate.model));
        if self.yes || estimate.calls == 0 || person_agrees() {
            request.semantic = Some(Semantic { model: self.semantic_model, estimate_only: false });
        }
        Ok(request)
    }
}

fn person_agrees() -> bool {
    matches!(prompt::ask("Go on? [y/N] ").to_lowercase().as_str(), "y" | "yes")
}

pub(super) fn print_verdict(verdict: &SemanticVerdict) {
    let label = match verdict.meaningful {
        Some(true) => "Meaningful",
        Some(false) => "Cosmetic",
        None => "The judge failed",
    };
    let explanation = verdict.summary.as_deref().or(verdict.error.as_deref()).unwrap_or("");
    out!("{}: {}", style(label).cyan(), safe(explanation));
}
