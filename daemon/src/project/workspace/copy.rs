//! Copies a source's files into a new workspace, without its secrets or any way out of it.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::permissions::{OWNER_ALL, OWNER_READ_WRITE, set_mode};
use super::screening::secret_in_source;
use crate::project::private_files::is_private_file;
use crate::secrets::Secrets;

/// What became of one file, folder or link.
enum Outcome {
    Copied,
    LeftOut { reason: String },
}

/// Returns each file that was left out, with the reason. The copy is writable, whatever the source is.
pub(super) fn copy_files(from: &Path, to: &Path, secrets: &Secrets) -> io::Result<Vec<String>> {
    let from = from.canonicalize()?;
    let all_workspaces = to.with_file_name("").canonicalize()?;
    let mut left_out = Vec::new();
    let mut walk = WalkDir::new(&from).min_depth(1).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry?;
        let path = entry.path().strip_prefix(&from).map_err(io::Error::other)?;
        // Two things are left out without a word: the Binex home, if the source holds it, and a repository at the top,
        // which makes way for the workspace's own.
        let is_binex_home = entry.path() == all_workspaces || Some(entry.path()) == all_workspaces.parent();
        if is_binex_home || path == Path::new(".git") {
            skip_contents(&entry, &mut walk);
            continue;
        }
        let outcome = copy_entry(&entry, &from, &to.join(path), secrets)
            .map_err(|cause| io::Error::other(format!("`{}`: {cause}", path.display())))?;
        if let Outcome::LeftOut { reason } = outcome {
            left_out.push(format!("`{}` ({reason})", path.display()));
            skip_contents(&entry, &mut walk);
        }
    }
    Ok(left_out)
}

/// Keeps a walk out of the entry that it has just given, if that is a folder.
fn skip_contents(entry: &DirEntry, walk: &mut walkdir::IntoIter) {
    if entry.file_type().is_dir() {
        walk.skip_current_dir();
    }
}

fn copy_entry(entry: &DirEntry, source: &Path, target: &Path, secrets: &Secrets) -> io::Result<Outcome> {
    if is_private_file(entry.file_name()) {
        return Ok(Outcome::left_out("private by its name"));
    }
    if let Some(name) = secrets.found_in(entry.file_name().as_bytes()) {
        return Ok(Outcome::holds_secret(&name));
    }
    let kind = entry.file_type();
    let mode = entry.metadata()?.mode() & 0o777;
    if kind.is_dir() {
        std::fs::create_dir(target)?;
        set_mode(target, mode | OWNER_ALL)?;
    } else if kind.is_file() {
        if let Some(name) = secret_in_source(entry.path(), secrets)? {
            return Ok(Outcome::holds_secret(&name));
        }
        std::fs::copy(entry.path(), target)?;
        set_mode(target, mode | OWNER_READ_WRITE)?;
    } else if kind.is_symlink() {
        let Some(destination) = destination_within(entry, source)? else {
            return Ok(Outcome::left_out("a link that leads outside"));
        };
        if let Some(name) = secrets.found_in(destination.as_os_str().as_bytes()) {
            return Ok(Outcome::holds_secret(&name));
        }
        std::os::unix::fs::symlink(destination, target)?;
    } else {
        return Ok(Outcome::left_out("neither a file nor a folder"));
    }
    Ok(Outcome::Copied)
}

impl Outcome {
    fn left_out(reason: &str) -> Self {
        Self::LeftOut { reason: reason.to_owned() }
    }

    fn holds_secret(name: &str) -> Self {
        Self::LeftOut { reason: format!("holds {name}") }
    }
}

/// What a link must say in the copy to lead to the same place there, if that place is within the source.
///
/// Every link in the copy climbs no higher than the copy's top, and then only descends. So no chain of them leads
/// outside.
fn destination_within(link: &DirEntry, source: &Path) -> io::Result<Option<PathBuf>> {
    let written = link.path().read_link()?;
    if climbs_then_descends(&written, link.depth() - 1) {
        return Ok(Some(written));
    }
    let real = link.path().canonicalize().unwrap_or(written);
    if !real.starts_with(source) || real.components().any(|part| part == Component::ParentDir) {
        return Ok(None);
    }
    let links_folder = link.path().with_file_name("");
    let Some(relative) = pathdiff::diff_paths(real, links_folder) else { return Ok(None) };
    if relative.as_os_str().is_empty() {
        return Ok(Some(".".into()));
    }
    Ok(Some(relative))
}

/// Whether a path is relative, and is made of at most `max_levels` of `..` and then of nothing but names.
fn climbs_then_descends(path: &Path, max_levels: usize) -> bool {
    let parts: Vec<_> = path.components().filter(|part| *part != Component::CurDir).collect();
    let levels = parts.iter().take_while(|part| **part == Component::ParentDir).count();
    levels <= max_levels && parts[levels..].iter().all(|part| matches!(part, Component::Normal(_)))
}
