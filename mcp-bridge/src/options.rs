//! The bridge's command-line options, and the command with which a host passes them.

use std::path::PathBuf;

use binex_proto::{Error, Home, Result};
use serde_json::{Value, json};

const DEFAULT_WAIT: u32 = 50;

#[derive(clap::Args)]
pub struct Options {
    /// Use this folder in place of the working directory
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// How long a call waits for its run before it returns `running`; 0 for no limit
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_WAIT)]
    pub(crate) wait: u32,
    /// Let the model approve and reject, without asking the person
    #[arg(long)]
    pub(crate) allow_approvals: bool,
    /// Let the model save workflows, without asking the person
    #[arg(long)]
    pub(crate) allow_edits: bool,
}

impl Options {
    /// The entry for a host's settings that starts the bridge with these options, from any folder and with no `PATH`.
    pub fn entry(&self) -> Result<Value> {
        let program = std::env::current_exe().map_err(|cause| Error::internal(cause.to_string()))?;
        let mut arguments = vec!["mcp".to_owned(), "serve".to_owned()];
        if let Some(folder) = self.project_folder()? {
            arguments.push("--project".to_owned());
            arguments.push(folder);
        }
        if self.wait != DEFAULT_WAIT {
            arguments.push(format!("--wait={}", self.wait));
        }
        if self.allow_approvals {
            arguments.push("--allow-approvals".to_owned());
        }
        if self.allow_edits {
            arguments.push("--allow-edits".to_owned());
        }
        let mut entry = json!({"command": program.to_string_lossy(), "args": arguments});
        if std::env::var_os("BINEX_HOME").is_some() {
            entry["env"] = json!({"BINEX_HOME": Home::locate()?.path().to_string_lossy()});
        }
        Ok(entry)
    }

    /// The absolute path of `--project`, if it was given.
    pub(crate) fn project_folder(&self) -> Result<Option<String>> {
        let Some(given) = &self.project else { return Ok(None) };
        match given.canonicalize() {
            Ok(folder) if folder.is_dir() => Ok(Some(folder.to_string_lossy().into_owned())),
            _ => Err(Error::invalid(format!("--project {} is not a folder", given.display()))),
        }
    }
}
