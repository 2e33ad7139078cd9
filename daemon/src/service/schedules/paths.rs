//! The paths of schedules.
//!
//! A path is stored with its symbolic links unresolved, so that a schedule follows a link such as `current` from one
//! release to the next. Two paths are compared by the files that they lead to at that moment.

use std::path::{Component, Path, PathBuf};

use binex_proto as api;

/// The absolute path that a request names, with the symbolic links that the caller went through.
pub(super) fn requested_path(request: &api::ScheduleRequest) -> PathBuf {
    let folder = request.caller.as_ref().map_or(PathBuf::from("/"), current_folder);
    let mut path = PathBuf::new();
    for part in folder.join(&request.path).components() {
        if part == Component::ParentDir {
            // After a link, `..` leads to the folder that holds the link's target.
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

/// The caller's folder. If the caller entered it through a link, only the shell's `PWD` still has that link in it.
fn current_folder(caller: &api::Caller) -> PathBuf {
    let folder = Path::new("/").join(&caller.cwd);
    if let Some(shell_folder) = caller.env.get("PWD").map(PathBuf::from)
        && shell_folder.is_absolute()
        && resolved(&shell_folder) == resolved(&folder)
    {
        return shell_folder;
    }
    folder
}

/// The path with its links resolved, or the path as it is if it leads nowhere.
pub(super) fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

pub(super) fn is_under(path: &Path, folder: &Path) -> bool {
    path.starts_with(folder) || resolved(path).starts_with(resolved(folder))
}
