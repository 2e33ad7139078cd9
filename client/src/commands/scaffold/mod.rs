//! `binex scaffold`: writes files to start from, either a remote agent or a workflow.
//!
//! Neither needs the daemon, and neither overwrites a file.

mod arrows;
mod workflow;

use std::path::PathBuf;

use binex_proto::Result;
use serde_json::json;

use crate::exit::Exit;
use crate::files::{self, NewFile};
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
    Workflow(workflow::Args),
}

pub(crate) fn execute(session: &Session, command: Command) -> Result<Exit> {
    match command {
        Command::Agent { name, dir } => write_agent(session, &name, dir)?,
        Command::Workflow(args) => workflow::execute(session, args)?,
    }
    Ok(Exit::Success)
}

fn write_agent(session: &Session, name: &str, folder: Option<PathBuf>) -> Result<()> {
    let folder = folder.unwrap_or(name.into());
    let quoted_name = json!(name).to_string();
    let workflow = include_str!("../../../templates/agent-workflow.yaml").replace("NAME", &quoted_name);
    let project = [
        NewFile { path: folder.join("agent.py"), text: include_str!("../../../templates/agent.py") },
        NewFile { path: folder.join("workflow.yaml"), text: &workflow },
    ];
    let next_step = "In that folder, start `python3 agent.py`, and then `binex run workflow.yaml`.";
    files::create_all(session, &project, next_step)
}
