use std::io::Write;
use std::path::PathBuf;

use binex_proto::{Error, Result};
use serde_json::json;

use super::sketch;
use crate::print::{out, safe};
use crate::session::Session;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write a small remote agent, and a workflow that calls it
    Agent {
        #[arg(long, default_value = "my-agent")]
        name: String,
        /// The folder to write [default: the name]
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// Write a workflow from arrows, such as "plan -> search, read -> write"
    Workflow(sketch::Args),
}

#[derive(clap::Args)]
pub(crate) struct Start {
    /// The folder to write
    #[arg(default_value = "my-project")]
    dir: PathBuf,
    /// Python Binex needed this to ask nothing.
    #[arg(long, hide = true)]
    quick: bool,
}

pub(crate) fn execute(session: &Session, command: Command) -> Result<u8> {
    let (name, folder) = match command {
        Command::Workflow(args) => return sketch::execute(session, args),
        Command::Agent { name, dir } => (json!(name).to_string(), dir.unwrap_or(name.into())),
    };
    let workflow = include_str!("../../templates/agent-workflow.yaml").replace("NAME", &name);
    let files = [
        (folder.join("agent.py"), include_str!("../../templates/agent.py")),
        (folder.join("workflow.yaml"), &workflow),
    ];
    write_new(session, &files, "In that folder, start `python3 agent.py`, and then `binex run workflow.yaml`.")
}

pub(crate) fn start(session: &Session, Start { dir, .. }: Start) -> Result<u8> {
    let files = [
        (dir.join("workflow.yaml"), include_str!("../../templates/start-workflow.yaml")),
        (dir.join("steps.py"), include_str!("../../templates/steps.py")),
        (dir.join(".env"), "# OPENAI_API_KEY=\n"),
        (dir.join(".gitignore"), ".env\n.venv\n__pycache__\n"),
    ];
    write_new(session, &files, "In that folder, try `binex run workflow.yaml --var topic=otters`.")
}

/// Writes all the files, or none if one is there already.
pub(super) fn write_new(session: &Session, files: &[(PathBuf, &str)], next: &str) -> Result<u8> {
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.exists()) {
        return Err(
            Error::conflict(format!("{} exists already", taken.display())).with_hint("choose another name or folder")
        );
    }
    for (path, text) in files {
        std::fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| std::fs::File::create_new(path)?.write_all(text.as_bytes()))
            .map_err(|cause| Error::conflict(format!("cannot write {}: {cause}", path.display())))?;
    }
    let names: Vec<_> = files.iter().map(|(path, _)| path.to_string_lossy()).collect();
    session.show(&json!({"files": names}), |_| out!("Wrote {}.\n{next}", safe(&names.join(", "))));
    Ok(0)
}
