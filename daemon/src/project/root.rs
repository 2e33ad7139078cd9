//! Finds the root of the project that a folder is in.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The nearest folder with one of these is the root.
const ROOT_MARKERS: &[&str] = &[".git", "pyproject.toml"];
/// These mark the root only where no folder has one of `ROOT_MARKERS`.
const FALLBACK_MARKERS: &[&str] = &[".env", "gateway.yaml", ".venv"];

/// A folder, and the project that it is in.
#[derive(Debug, Clone)]
pub(crate) struct Project {
    pub(crate) folder: PathBuf,
    pub(crate) root: PathBuf,
}

impl Project {
    /// A folder with no marker in it or above it is its own root.
    pub(crate) fn around(folder: &Path) -> Self {
        let marked = nearest_with(folder, ROOT_MARKERS).or_else(|| nearest_with(folder, FALLBACK_MARKERS));
        Self { folder: folder.to_owned(), root: marked.unwrap_or(folder).to_owned() }
    }

    /// The folder and those above it, up to the root.
    pub(crate) fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folder.ancestors().take_while(|folder| folder.starts_with(&self.root))
    }
}

/// The nearest folder, from `start` upwards, that holds an entry with one of these names.
pub(super) fn nearest_with<'a>(start: &'a Path, names: &[&str]) -> Option<&'a Path> {
    let mut folders = start.ancestors().take_while(|folder| !is_outside_projects(folder));
    folders.find(|folder| names.iter().any(|name| folder.join(name).exists()))
}

/// Whether a folder is the user's home or `/`. Their files belong to no one project, so a search stops short of them.
pub(crate) fn is_outside_projects(folder: &Path) -> bool {
    static HOME: LazyLock<Option<PathBuf>> = LazyLock::new(std::env::home_dir);
    folder.parent().is_none() || HOME.as_deref() == Some(folder)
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
