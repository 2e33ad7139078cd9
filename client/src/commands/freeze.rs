//! `binex freeze`: writes a workflow's lockfile, or compares the workflow with it.

use binex_proto::{FreezeRequest, Frozen, Result};

use crate::exit::Exit;
use crate::print::{note, out, safe};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    file: String,
    /// The lockfile
    #[arg(short, long, default_value = "binex.lock")]
    output: String,
    /// Compare with the lockfile; exit 1 if they differ
    #[arg(long)]
    check: bool,
}

pub(crate) async fn execute(session: &Session, Args { file, output, check }: Args) -> Result<Exit> {
    let request = FreezeRequest { caller: Some(session.caller.clone()), path: file, lockfile: output.clone(), check };
    let frozen = session.daemon().await?.freeze(request).await?.into_inner();
    if check {
        session.show(&frozen, |frozen| print_comparison(frozen, &output));
    } else {
        session.show(&frozen, |frozen| print_written(frozen, &output));
    }
    Ok(if frozen.drift.is_empty() { Exit::Success } else { Exit::Failure })
}

fn print_comparison(frozen: &Frozen, lockfile: &str) {
    if frozen.drift.is_empty() {
        out!("The workflow matches {}.", safe(lockfile));
    }
    for change in &frozen.drift {
        out!("{}", safe(change));
    }
}

fn print_written(frozen: &Frozen, lockfile: &str) {
    out!("Wrote {} ({} nodes).", safe(lockfile), frozen.nodes);
    if !frozen.unpinned.is_empty() {
        let nodes = frozen.unpinned.join(", ");
        note!("warning: the provider may change the model behind: {}; name a dated version", safe(&nodes));
    }
}
