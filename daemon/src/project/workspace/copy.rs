//! Copies a source's files into a new workspace, without its secrets or any way out of it.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::folder::set_mode;
use super::screen::secret_in_source;
use crate::project::is_private_file;
use crate::secrets::Secrets;

/// Gives each file that was left out, with the reason. The copy is writable, whatever the source is.
pub(super) fn copy_files(from: &Path, to: &Path, secrets: &Secrets) -> io::Result<Vec<String>> {
    let (from, workspaces) = (from.canonicalize()?, to.with_file_name("").canonicalize()?);
    let (mut walk, mut left_out) = (WalkDir::new(&from).min_depth(1).sort_by_file_name().into_iter(), Vec::new());
    while let Some(entry) = walk.next() {
        let entry = entry?;
        let path = entry.path().strip_prefix(&from).map_err(io::Error::other)?;
        let is_home = entry.path() == workspaces || Some(entry.path()) == workspaces.parent();
        // A repository at the top makes way for the workspace's own, which needs no telling.
        if !is_home && path != Path::new(".git") {
            let copied = copy_entry(&entry, &from, &to.join(path), secrets);
            match copied.map_err(|cause| io::Error::other(format!("`{}`: {cause}", path.display())))? {
                Copied::Done => continue,
                Copied::LeftOut(reason) => left_out.push(format!("`{}` ({reason})", path.display())),
            }
        }
        if entry.file_type().is_dir() {
            walk.skip_current_dir();
        }
    }
    Ok(left_out)
}

enum Copied {
    Done,
    LeftOut(String),
}

fn copy_entry(entry: &DirEntry, source: &Path, target: &Path, secrets: &Secrets) -> io::Result<Copied> {
    let holds = |name: String| Ok(Copied::LeftOut(format!("holds {name}")));
    if is_private_file(entry.file_name()) {
        return Ok(Copied::LeftOut("private by its name".into()));
    }
    if let Some(name) = secrets.found_in(entry.file_name().as_bytes()) {
        return holds(name);
    }
    let (kind, mode) = (entry.file_type(), entry.metadata()?.mode() & 0o777);
    if kind.is_dir() {
        std::fs::create_dir(target)?;
        set_mode(target, mode | 0o700)?;
    } else if kind.is_file() {
        if let Some(name) = secret_in_source(entry.path(), secrets)? {
            return holds(name);
        }
        std::fs::copy(entry.path(), target)?;
        set_mode(target, mode | 0o600)?;
    } else if kind.is_symlink() {
        let Some(within) = target_within(entry, source)? else {
            return Ok(Copied::LeftOut("a link that leads outside".into()));
        };
        if let Some(name) = secrets.found_in(within.as_os_str().as_bytes()) {
            return holds(name);
        }
        std::os::unix::fs::symlink(within, target)?;
    } else {
        return Ok(Copied::LeftOut("neither a file nor a folder".into()));
    }
    Ok(Copied::Done)
}

/// What a link must say in the copy to lead to the same place there, if that place is within the source.
///
/// Every link in the copy climbs no higher than its top, and then only descends. So no chain of them leads outside.
fn target_within(link: &DirEntry, source: &Path) -> io::Result<Option<PathBuf>> {
    let (written, folder) = (link.path().read_link()?, link.path().with_file_name(""));
    let mut parts = written.components().filter(|part| *part != Component::CurDir).peekable();
    let climbed = std::iter::from_fn(|| parts.next_if_eq(&Component::ParentDir)).count();
    if climbed < link.depth() && parts.all(|part| matches!(part, Component::Normal(_))) {
        return Ok(Some(written));
    }
    let real = link.path().canonicalize().unwrap_or(written);
    if !real.starts_with(source) || real.components().any(|part| part == Component::ParentDir) {
        return Ok(None);
    }
    Ok(pathdiff::diff_paths(real, folder).map(|path| if path.as_os_str().is_empty() { ".".into() } else { path }))
}
