use binex_proto::{FreezeRequest, Result};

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

pub(crate) async fn execute(session: &Session, Args { file, output, check }: Args) -> Result<u8> {
    let request = FreezeRequest { caller: Some(session.caller.clone()), path: file, lockfile: output.clone(), check };
    let frozen = session.daemon().await?.freeze(request).await?.into_inner();
    session.show(&frozen, |frozen| {
        match (check, &frozen.drift[..]) {
            (false, _) => out!("Wrote {} ({} nodes).", safe(&output), frozen.nodes),
            (true, []) => out!("The workflow matches {}.", safe(&output)),
            (true, drift) => drift.iter().for_each(|change| out!("{}", safe(change))),
        }
        if !check && !frozen.unpinned.is_empty() {
            note!(
                "warning: the provider may change the model behind: {}; name a dated version",
                safe(&frozen.unpinned.join(", "))
            );
        }
    });
    Ok((!frozen.drift.is_empty()).into())
}
