use std::io::{IsTerminal, Write};

use binex_proto::{Artifact, ArtifactRef, Error, LineageTree, Result};

use crate::print::{self, brief, out, safe};
use crate::session::Session;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List a run's artifacts
    List { run: String },
    /// Show an artifact whole
    Show {
        id: String,
        /// Write only its text or bytes, to a file or a pipe
        #[arg(long, conflicts_with = "json")]
        raw: bool,
    },
    /// Show what an artifact was made from
    Lineage { id: String },
}

pub(crate) async fn execute(session: &Session, command: Command) -> Result<u8> {
    let mut daemon = session.daemon().await?;
    let producer =
        |artifact: &Artifact| artifact.lineage.as_ref().map_or(String::new(), |lineage| lineage.produced_by.clone());
    match command {
        Command::List { run } => {
            session.show(&daemon.list_artifacts(session.run_ref(&run)).await?.into_inner().artifacts, |all| {
                let row = |it: &Artifact| {
                    [it.id.as_str(), &producer(it), &it.r#type, it.content.as_ref().map_or("", |json| &json.text)]
                        .map(|cell| brief(cell, 60))
                        .to_vec()
                };
                print::table(&["ARTIFACT", "NODE", "TYPE", "CONTENT"], all.iter().map(row));
            })
        }
        Command::Show { raw: true, .. } if std::io::stdout().is_terminal() => {
            return Err(
                Error::invalid("--raw would write unfiltered bytes to the terminal").with_hint("redirect it to a file")
            );
        }
        Command::Show { id, raw: true } => {
            let mut chunks = daemon.read_artifact(ArtifactRef { id }).await?.into_inner();
            while let Some(chunk) = chunks.message().await? {
                match std::io::stdout().write_all(&chunk.data).and_then(|()| std::io::stdout().flush()) {
                    Err(cause) if cause.kind() == std::io::ErrorKind::BrokenPipe => break,
                    outcome => outcome.map_err(|cause| Error::internal(format!("cannot write the output: {cause}")))?,
                }
            }
        }
        Command::Show { id, .. } => session.show(&daemon.get_artifact(ArtifactRef { id }).await?.into_inner(), |it| {
            out!("{} ({}, {}) from `{}` in {}\n", it.id, safe(&it.r#type), it.status, safe(&producer(it)), it.run_id);
            it.content.iter().for_each(|content| out!("{}", safe(&content.readable())));
        }),
        Command::Lineage { id } => {
            session.show(&daemon.get_lineage(ArtifactRef { id }).await?.into_inner(), |it| tree(it, 0))
        }
    }
    Ok(0)
}

fn tree(artifact: &LineageTree, depth: usize) {
    let (indent, more) = ("  ".repeat(depth), if artifact.truncated { " …" } else { "" });
    out!("{indent}{} ({}) from {}{more}", artifact.artifact_id, safe(&artifact.r#type), safe(&artifact.produced_by));
    artifact.parents.iter().for_each(|parent| tree(parent, depth + 1));
}
