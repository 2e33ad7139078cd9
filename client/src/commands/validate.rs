use binex_proto::{Health, Result, ValidateRequest, name_of};

use super::Vars;
use crate::print::{self, out, safe};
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

pub(crate) async fn execute(session: &Session, Args { file, vars, probe }: Args) -> Result<u8> {
    let request =
        ValidateRequest { caller: Some(session.caller.clone()), path: file.clone(), vars: vars.into_map(), probe };
    let found = session.daemon().await?.validate(request).await?.into_inner();
    session.show(&found, |found| {
        print::diagnostics(&found.diagnostics);
        if !found.valid {
            let count = found.errors.len();
            return print::note!("Error: {} has {count} error{}", safe(&file), if count == 1 { "" } else { "s" });
        }
        out!("{} is valid: {} nodes, {} edges", safe(&file), found.node_count, found.edge_count);
        out!("Agents: {}", safe(&found.agents.join(", ")));
        for probe in &found.health {
            let detail = probe.detail.as_ref().map_or(String::new(), |detail| format!(" ({detail})"));
            out!("  {}: {}{}", safe(&probe.agent), name_of(probe.health()), safe(&detail));
        }
    });
    let is_any_down = found.health.iter().any(|probe| probe.health() != Health::Alive);
    Ok(if found.valid { is_any_down.into() } else { 2 })
}
