//! Files for a model: those under one folder, without the ones that hold secrets.

use std::io::Write;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use super::outcome::Outcome;
use crate::project::{Umask, is_private_file};

const MAX_BYTES: usize = 10 << 20;
const MAX_LISTED: usize = 10_000;

pub(super) struct Root {
    pub(super) path: PathBuf,
    /// The Binex home, unless this is a workspace within it.
    pub(super) home: Option<PathBuf>,
}

impl Root {
    pub(super) fn new(path: &Path, home: &Path) -> Outcome<Self> {
        let path = path.canonicalize().map_err(|cause| format!("the project's folder cannot be used: {cause}"))?;
        Ok(Self { home: (!path.starts_with(home.join("workspaces"))).then(|| home.to_owned()), path })
    }

    /// Where a path really leads, if that is allowed. It need not exist.
    pub(super) fn resolve(&self, written: &str) -> Outcome<PathBuf> {
        let outside =
            || format!("`{written}` is outside the folder that tools may use; give a relative path without `..`");
        if !Path::new(written).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        let joined = self.path.join(written);
        let existing = joined.ancestors().find(|path| path.symlink_metadata().is_ok()).ok_or_else(outside)?;
        let mut real = existing.canonicalize().map_err(|_| outside())?;
        real.extend(joined.strip_prefix(existing).map_err(|_| outside())?);
        let inside = real.strip_prefix(&self.path).map_err(|_| outside())?;
        let is_private = inside.iter().chain(Path::new(written)).any(is_private_file);
        if is_private || self.home.as_ref().is_some_and(|home| real.starts_with(home)) {
            return Err(format!("`{written}` is off limits"));
        }
        Ok(real)
    }

    pub(super) fn read(&self, written: &str) -> Outcome {
        let path = self.resolve(written)?;
        match path.metadata() {
            Ok(file) if !file.is_file() => Err(format!("`{written}` is not a file")),
            Ok(file) if file.len() > MAX_BYTES as u64 => Err(format!("`{written}` is over {} MiB", MAX_BYTES >> 20)),
            _ => std::fs::read_to_string(path).map_err(|cause| format!("cannot read `{written}`: {cause}")),
        }
    }

    pub(super) fn write(&self, written: &str, content: &str, umask: Umask) -> Outcome {
        let path = self.resolve(written)?;
        if content.len() > MAX_BYTES || path.metadata().is_ok_and(|file| !file.is_file()) {
            return Err(format!("`{written}` is not a file, or the content is over {} MiB", MAX_BYTES >> 20));
        }
        let write = || {
            let mut file = umask.create_file(&path)?;
            file.write_all(content.as_bytes())?;
            // The call is about to be recorded as done.
            file.sync_all()
        };
        write().map_err(|cause| format!("cannot write `{written}`: {cause}"))?;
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
            let name = entry.path().strip_prefix(&self.path).ok().filter(|_| !entry.file_type().is_dir());
            names.extend(name.map(|name| name.to_string_lossy().into_owned()));
        }
        Ok(if names.is_empty() { "There are no files.".into() } else { names.join("\n") })
    }
}
