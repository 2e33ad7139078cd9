//! Which Python runs a project's code.

use std::path::{Path, PathBuf};

use super::{Environment, Project, uv_workspace_of};

/// `BINEX_PYTHON`, the active virtual environment, the project's `.venv`, that of its uv workspace, then `python3` on the
/// run's `PATH`. Links are not followed, since a virtual environment's Python is one.
pub(crate) fn find_interpreter(project: &Project, env: &Environment) -> Result<PathBuf, String> {
    let on_path = |name: &str| {
        let folders = std::env::split_paths(env.setting("PATH")?).filter(|folder| folder.is_absolute());
        folders.map(|folder| folder.join(name)).find(|path| path.is_file())
    };
    if let Some(chosen) = env.setting("BINEX_PYTHON") {
        let found = if chosen.contains('/') { Some(project.root.join(chosen)) } else { on_path(chosen) };
        let missing = || format!("BINEX_PYTHON is `{chosen}`, and there is no such program; correct it, or unset it");
        return found.filter(|path| path.is_file()).ok_or_else(missing);
    }
    let active = env.setting("VIRTUAL_ENV").map(|folder| Path::new(folder).to_owned());
    let folders = project.folders().chain(uv_workspace_of(&project.root));
    let environments = active.into_iter().chain(folders.map(|folder| folder.join(".venv")));
    environments
        .map(|folder| folder.join("bin/python"))
        .find(|path| path.is_file())
        .or_else(|| on_path("python3"))
        .ok_or_else(|| "no Python was found; install Python 3.10 or later, or set BINEX_PYTHON".to_owned())
}
