//! `binex artifacts`: lists a run's artifacts, and shows one's content or lineage.

use std::io::{self, IsTerminal, Write};

use binex_proto::{Artifact, ArtifactRef, Client, Error, LineageTree, Result};

use crate::exit::Exit;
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

pub(crate) async fn execute(session: &Session, command: Command) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    match command {
        Command::List { run } => {
            let artifacts = daemon.list_artifacts(session.run_ref(&run)).await?.into_inner().artifacts;
            session.show(artifacts.as_slice(), print_list);
        }
        Command::Show { id, raw: true } => copy_to_stdout(&mut daemon, id).await?,
        Command::Show { id, raw: false } => {
            let artifact = daemon.get_artifact(ArtifactRef { id }).await?.into_inner();
            session.show(&artifact, print_artifact);
        }
        Command::Lineage { id } => {
            let lineage = daemon.get_lineage(ArtifactRef { id }).await?.into_inner();
            session.show(&lineage, |lineage| print_lineage(lineage, 0));
        }
    }
    Ok(Exit::Success)
}

fn print_list(artifacts: &[Artifact]) {
    print::table(&["ARTIFACT", "NODE", "TYPE", "CONTENT"], artifacts.iter().map(row));
}

fn row(artifact: &Artifact) -> Vec<String> {
    let content = artifact.content.as_ref().map_or("", |json| &json.text);
    vec![brief(&artifact.id, 60), brief(producer(artifact), 60), brief(&artifact.r#type, 60), brief(content, 60)]
}

fn print_artifact(artifact: &Artifact) {
    let Artifact { id, run_id, status, .. } = artifact;
    out!("{id} ({}, {status}) from `{}` in {run_id}\n", safe(&artifact.r#type), safe(producer(artifact)));
    if let Some(content) = &artifact.content {
        out!("{}", safe(&content.readable()));
    }
}

/// The node that produced an artifact.
fn producer(artifact: &Artifact) -> &str {
    artifact.lineage.as_ref().map_or("", |lineage| &lineage.produced_by)
}

async fn copy_to_stdout(daemon: &mut Client, id: String) -> Result<()> {
    if io::stdout().is_terminal() {
        let error = Error::invalid("--raw would write unfiltered bytes to the terminal");
        return Err(error.with_hint("redirect it to a file"));
    }
    let mut chunks = daemon.read_artifact(ArtifactRef { id }).await?.into_inner();
    while let Some(chunk) = chunks.message().await? {
        match write_and_flush(&chunk.data) {
            Ok(()) => {}
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => break,
            Err(cause) => return Err(Error::internal(format!("cannot write the output: {cause}"))),
        }
    }
    Ok(())
}

fn write_and_flush(bytes: &[u8]) -> io::Result<()> {
    io::stdout().write_all(bytes)?;
    io::stdout().flush()
}

fn print_lineage(tree: &LineageTree, depth: usize) {
    let indent = "  ".repeat(depth);
    let ellipsis = if tree.truncated { " …" } else { "" };
    out!("{indent}{} ({}) from {}{ellipsis}", tree.artifact_id, safe(&tree.r#type), safe(&tree.produced_by));
    for parent in &tree.parents {
        print_lineage(parent, depth + 1);
    }
}
