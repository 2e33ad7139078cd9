//! The paths of schedules. They are kept with their links, so that a schedule follows `current` from one release to
//! the next, and they are compared by the files that they lead to now.

use std::path::{Component, Path, PathBuf};

use binex_proto as api;

/// The absolute path that a request names, through the links that the caller went through.
pub(super) fn as_named(request: &api::ScheduleRequest) -> PathBuf {
    let folder = request.caller.as_ref().map_or(PathBuf::from("/"), current_folder);
    let mut path = PathBuf::new();
    for part in folder.join(&request.path).components() {
        if part == Component::ParentDir {
            // Above a link is the folder that holds its target.
            if path.is_symlink() {
                path = resolved(&path);
            }
            path.pop();
        } else {
            path.push(part);
        }
    }
    path
}

/// After `cd current`, only the shell's `PWD` still knows of the link.
fn current_folder(caller: &api::Caller) -> PathBuf {
    let folder = Path::new("/").join(&caller.cwd);
    match caller.env.get("PWD").map(PathBuf::from) {
        Some(named) if named.is_absolute() && resolved(&named) == resolved(&folder) => named,
        _ => folder,
    }
}

/// Where a path leads now. One that leads nowhere stands for itself.
pub(super) fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

pub(super) fn is_under(path: &Path, folder: &Path) -> bool {
    path.starts_with(folder) || resolved(path).starts_with(resolved(folder))
}
