//! Where a workflow lives, and the variables that it runs with.

mod dotenv;
mod environment;
mod git;
mod interpreter;
mod private_files;
mod process;
mod umask;
mod uv;
mod workspace;

use std::path::{Path, PathBuf};

pub(crate) use environment::{Environment, Environments, Variables};
pub(crate) use git::GitProbe;
pub(crate) use interpreter::find_interpreter;
pub(crate) use private_files::{PRIVATE_FILES, is_private_file};
pub(crate) use process::ProcessGroup;
pub(crate) use umask::Umask;
pub(crate) use uv::uv_workspace_of;
pub(crate) use workspace::{Changes, Role, Seed, StoppingProcess, Visit, Workspace, remove_all, unusable_workspace};

/// A folder, and the project that it is in.
#[derive(Debug, Clone)]
pub(crate) struct Project {
    pub(crate) folder: PathBuf,
    pub(crate) root: PathBuf,
}

impl Project {
    /// The search stops short of the user's home folder and of `/`, whose files belong to no one project.
    pub(crate) fn around(folder: &Path) -> Self {
        let nearest_with = |markers: &[&str]| {
            let mut candidates = folder.ancestors().take_while(|candidate| !is_outside_projects(candidate));
            candidates.find(|candidate| markers.iter().any(|marker| candidate.join(marker).exists()))
        };
        let root = nearest_with(&[".git", "pyproject.toml"])
            .or_else(|| nearest_with(&[".env", "gateway.yaml", ".venv"]))
            .unwrap_or(folder);
        Self { folder: folder.to_owned(), root: root.to_owned() }
    }

    /// The folder and those above it, up to the root.
    pub(crate) fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folder.ancestors().take_while(|folder| folder.starts_with(&self.root))
    }
}

/// Starting a program in a folder that is gone fails just as a missing program does, so this is checked first.
pub(crate) fn require_folder(folder: &Path) -> Result<(), String> {
    if folder.is_dir() {
        return Ok(());
    }
    Err(format!(
        "the project's folder {} is gone; put it back, or start a new run from where it is now",
        folder.display()
    ))
}

pub(crate) fn is_outside_projects(folder: &Path) -> bool {
    folder.parent().is_none() || std::env::home_dir().is_some_and(|home| home == folder)
}
