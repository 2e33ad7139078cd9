//! The folders of a project from which Python imports, found without starting Python.

use std::path::{Path, PathBuf};

use crate::project::{Variables, uv_workspace_of};

/// Binex's own `folders`, and those that `PYTHONPATH` or an editable install adds within the project or its uv
/// workspace.
pub(super) fn find_import_roots(
    project: &Path,
    folders: &[PathBuf],
    interpreter: &Path,
    env: &Variables,
) -> Vec<PathBuf> {
    let mut added = Vec::new();
    if let Some(python_path) = env.get("PYTHONPATH") {
        added.extend(std::env::split_paths(python_path));
    }
    added.extend(editable_installs(interpreter));

    let top = uv_workspace_of(project).unwrap_or(project);
    let top = top.canonicalize().unwrap_or_else(|_| top.to_owned());
    let mut roots = folders.to_vec();
    for folder in added {
        let Ok(folder) = project.join(folder).canonicalize() else { continue };
        let has_own_code = folder.starts_with(&top) && !folder.ends_with("site-packages");
        if has_own_code && !roots.contains(&folder) {
            roots.push(folder);
        }
    }
    roots
}

/// The folders that the `.pth` files of an interpreter's virtual environment name.
fn editable_installs(interpreter: &Path) -> Vec<PathBuf> {
    // The interpreter is `ENVIRONMENT/bin/python`.
    let environment = interpreter.ancestors().nth(2).unwrap_or(Path::new("/"));
    if !environment.join("pyvenv.cfg").exists() {
        return Vec::new();
    }
    let mut pth_files = Vec::new();
    for python_version in entries_of(&environment.join("lib")) {
        let installed = entries_of(&python_version.join("site-packages"));
        pth_files.extend(installed.into_iter().filter(|file| file.extension().is_some_and(|it| it == "pth")));
    }
    pth_files.sort();

    let mut folders = Vec::new();
    for file in pth_files {
        let text = std::fs::read_to_string(file).unwrap_or_default();
        folders.extend(text.lines().filter(|line| line.starts_with('/')).map(PathBuf::from));
    }
    folders
}

/// A folder that cannot be read counts as empty.
fn entries_of(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(folder) else { return Vec::new() };
    entries.flatten().map(|entry| entry.path()).collect()
}
