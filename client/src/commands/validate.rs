//! `binex validate`: checks a workflow without running it.

use binex_proto::{Health, Result, ValidateRequest, Validation, name_of};

use super::vars::Vars;
use crate::exit::Exit;
use crate::print::{self, note, out, safe};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    file: String,
    #[command(flatten)]
    vars: Vars,
    /// Also check that remote agents answer and that models have keys; exit 1 if not
    #[arg(long)]
    probe: bool,
}

pub(crate) async fn execute(session: &Session, Args { file, vars, probe }: Args) -> Result<Exit> {
    let request = ValidateRequest {
        caller: Some(session.caller.clone()),
        path: file.clone(),
        vars: vars.to_map()?,
        probe,
        text: None,
    };
    let validation = session.daemon().await?.validate(request).await?.into_inner();
    session.show(&validation, |validation| print_validation(&file, validation));
    if !validation.valid {
        return Ok(Exit::InvalidInput);
    }
    let are_all_alive = validation.health.iter().all(|probe| probe.health() == Health::Alive);
    Ok(if are_all_alive { Exit::Success } else { Exit::Failure })
}

fn print_validation(file: &str, validation: &Validation) {
    print::diagnostics(&validation.diagnostics);
    if !validation.valid {
        let count = validation.errors.len();
        let noun = if count == 1 { "error" } else { "errors" };
        note!("Error: {} has {count} {noun}", safe(file));
        return;
    }
    out!("{} is valid: {} nodes, {} edges", safe(file), validation.node_count, validation.edge_count);
    out!("Agents: {}", safe(&validation.agents.join(", ")));
    for probe in &validation.health {
        let detail = probe.detail.as_ref().map_or(String::new(), |detail| format!(" ({detail})"));
        out!("  {}: {}{}", safe(&probe.agent), name_of(probe.health()), safe(&detail));
    }
}
