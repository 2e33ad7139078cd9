use std::io::Write;
use std::path::PathBuf;

use binex_proto::{Error, Result};
use serde_json::json;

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
}

pub(crate) fn execute(session: &Session, Command::Agent { name, dir }: Command) -> Result<u8> {
    let folder = dir.unwrap_or_else(|| name.clone().into());
    let workflow = include_str!("../../templates/agent-workflow.yaml").replace("NAME", &json!(name).to_string());
    let files = [
        (folder.join("agent.py"), include_str!("../../templates/agent.py")),
        (folder.join("workflow.yaml"), &workflow),
    ];
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.exists()) {
        return Err(Error::conflict(format!("{} exists already", taken.display())).with_hint("pass another --dir"));
    }
    for (path, text) in &files {
        std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::File::create_new(path)?.write_all(text.as_bytes()))
            .map_err(|cause| Error::conflict(format!("cannot write {}: {cause}", path.display())))?;
    }
    session.show(&json!({"files": files.each_ref().map(|(path, _)| path.to_string_lossy())}), |_| {
        out!("Wrote agent.py and workflow.yaml in {}.", safe(&folder.to_string_lossy()));
        out!("There, start `python3 agent.py`, and then `binex run workflow.yaml`.");
    });
    Ok(0)
}
