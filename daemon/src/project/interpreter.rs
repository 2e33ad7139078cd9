//! Which Python runs a project's code.

use std::path::{Path, PathBuf};

use super::environment::Environment;
use super::root::Project;
use super::uv::uv_workspace_of;

/// The Python that `BINEX_PYTHON` names, or else that of a virtual environment, or else `python3` on the run's `PATH`.
/// Links are not followed, since a virtual environment's Python is one.
pub(crate) fn find_interpreter(project: &Project, env: &Environment) -> Result<PathBuf, String> {
    if let Some(chosen) = env.setting("BINEX_PYTHON") {
        return find_chosen(chosen, project, env).ok_or_else(|| {
            format!("BINEX_PYTHON is `{chosen}`, and there is no such program; correct it, or unset it")
        });
    }
    for folder in virtual_environments(project, env) {
        let python = folder.join("bin/python");
        if python.is_file() {
            return Ok(python);
        }
    }
    find_on_path("python3", env)
        .ok_or_else(|| "no Python was found; install Python 3.10 or later, or set BINEX_PYTHON".to_owned())
}

/// `chosen` is a program's name, or its path from the project's root.
fn find_chosen(chosen: &str, project: &Project, env: &Environment) -> Option<PathBuf> {
    if !chosen.contains('/') {
        return find_on_path(chosen, env);
    }
    let path = project.root.join(chosen);
    if path.is_file() { Some(path) } else { None }
}

/// Where a virtual environment may be, best first: the active one, the project's `.venv`, and that of its uv workspace.
fn virtual_environments(project: &Project, env: &Environment) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    if let Some(active) = env.setting("VIRTUAL_ENV") {
        folders.push(Path::new(active).to_owned());
    }
    for folder in project.folders() {
        folders.push(folder.join(".venv"));
    }
    if let Some(workspace) = uv_workspace_of(&project.root) {
        folders.push(workspace.join(".venv"));
    }
    folders
}

fn find_on_path(program: &str, env: &Environment) -> Option<PathBuf> {
    let folders = std::env::split_paths(env.setting("PATH")?).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(program)).find(|path| path.is_file())
}
