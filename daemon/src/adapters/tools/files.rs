//! Files for a model: those under one folder, without the ones that hold secrets.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use super::outcome::Outcome;
use crate::project::{Umask, is_private_file};

const MAX_BYTES: usize = 10 << 20;
const MAX_LISTED: usize = 10_000;

/// The folder that tools may use. Its methods take a path as the model has written it.
pub(super) struct Root {
    pub(super) path: PathBuf,
    /// The Binex home, which is off limits. `None` for a workspace, since that lies within the home.
    pub(super) home: Option<PathBuf>,
}

impl Root {
    pub(super) fn new(path: &Path, home: &Path) -> Outcome<Self> {
        let path = path.canonicalize().map_err(|cause| format!("the project's folder cannot be used: {cause}"))?;
        let is_workspace = path.starts_with(home.join("workspaces"));
        let home = if is_workspace { None } else { Some(home.to_owned()) };
        Ok(Self { path, home })
    }

    /// Where a path really leads, if that is allowed. The file need not exist.
    pub(super) fn resolve(&self, written: &str) -> Outcome<PathBuf> {
        let only_descends =
            Path::new(written).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if !only_descends {
            return Err(outside_root(written));
        }
        let real = follow_links(&self.path.join(written)).ok_or_else(|| outside_root(written))?;
        let relative = real.strip_prefix(&self.path).map_err(|_| outside_root(written))?;
        let is_private = relative.iter().chain(Path::new(written)).any(is_private_file);
        let is_in_home = self.home.as_ref().is_some_and(|home| real.starts_with(home));
        if is_private || is_in_home {
            return Err(format!("`{written}` is off limits"));
        }
        Ok(real)
    }

    pub(super) fn read(&self, written: &str) -> Outcome {
        let path = self.resolve(written)?;
        if let Ok(metadata) = path.metadata() {
            if !metadata.is_file() {
                return Err(format!("`{written}` is not a file"));
            }
            if metadata.len() > MAX_BYTES as u64 {
                return Err(format!("`{written}` is over {} MiB", MAX_BYTES >> 20));
            }
        }
        std::fs::read_to_string(path).map_err(|cause| format!("cannot read `{written}`: {cause}"))
    }

    pub(super) fn write(&self, written: &str, content: &str, umask: Umask) -> Outcome {
        let path = self.resolve(written)?;
        if content.len() > MAX_BYTES || path.metadata().is_ok_and(|file| !file.is_file()) {
            return Err(format!("`{written}` is not a file, or the content is over {} MiB", MAX_BYTES >> 20));
        }
        write_and_sync(&path, content, umask).map_err(|cause| format!("cannot write `{written}`: {cause}"))?;
        Ok(format!("Wrote {} bytes to {written}", content.len()))
    }

    pub(super) fn list(&self, written: &str) -> Outcome {
        let walk = WalkDir::new(self.resolve(written)?).sort_by_file_name().into_iter();
        let mut names = Vec::new();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_private_file(entry.file_name())) {
            let entry = entry.map_err(|_| format!("cannot list `{written}`"))?;
            if names.len() == MAX_LISTED {
                names.push(format!("[cut at {MAX_LISTED} files]"));
                break;
            }
            if !entry.file_type().is_dir()
                && let Ok(name) = entry.path().strip_prefix(&self.path)
            {
                names.push(name.to_string_lossy().into_owned());
            }
        }
        Ok(if names.is_empty() { "There are no files.".into() } else { names.join("\n") })
    }
}

fn outside_root(written: &str) -> String {
    format!("`{written}` is outside the folder that tools may use; give a relative path without `..`")
}

/// Follows the links in the part of a path that exists, and keeps the rest as it is. `None` for a broken link.
fn follow_links(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    let mut real = existing.canonicalize().ok()?;
    real.extend(path.strip_prefix(existing).ok()?);
    Some(real)
}

/// The file is synced because the call is about to be recorded as done, and will not be made again after a crash.
fn write_and_sync(path: &Path, content: &str, umask: Umask) -> io::Result<()> {
    let mut file = umask.create_file(path)?;
    file.write_all(content.as_bytes())?;
    file.sync_all()
}
