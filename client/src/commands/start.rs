//! `binex start`: writes a small project that runs.

use std::path::PathBuf;

use binex_proto::Result;

use crate::exit::Exit;
use crate::files::{self, NewFile};
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write
    #[arg(default_value = "my-project")]
    dir: PathBuf,
    /// Python Binex needed this to ask nothing.
    #[arg(long, hide = true)]
    quick: bool,
}

pub(crate) fn execute(session: &Session, Args { dir, .. }: Args) -> Result<Exit> {
    let project = [
        NewFile { path: dir.join("workflow.yaml"), text: include_str!("../../templates/start-workflow.yaml") },
        NewFile { path: dir.join("steps.py"), text: include_str!("../../templates/steps.py") },
        NewFile { path: dir.join(".env"), text: "# OPENAI_API_KEY=\n" },
        NewFile { path: dir.join(".gitignore"), text: ".env\n.venv\n__pycache__\n" },
    ];
    files::create_all(session, &project, "In that folder, try `binex run workflow.yaml --var topic=otters`.")?;
    Ok(Exit::Success)
}
