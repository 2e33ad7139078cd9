//! A run's variables: the client's, then the project's `.env`, then the home's, then the stored base.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use binex_proto::{Diagnostic, Error, Result, Severity, is_base_variable};

use super::{Project, dotenv};
use crate::document::read_text;

const MAX_DOTENV_BYTES: u64 = 1 << 20;
const MAX_WARNINGS_PER_FILE: usize = 20;

pub(crate) type Variables = BTreeMap<String, String>;

/// It holds secrets, so it has neither `Debug` nor `Serialize`.
#[derive(Clone, Default)]
pub(crate) struct Environment(pub(crate) Variables);

impl Environment {
    /// A setting's value. For a setting, blank means unset.
    pub(crate) fn setting(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The first of several names that is set, and its value.
    pub(crate) fn first_of<'a>(&self, names: &[&'a str]) -> Option<(&'a str, &str)> {
        names.iter().find_map(|&name| Some((name, self.setting(name)?)))
    }
}

pub(crate) struct Environments {
    home_dotenv: PathBuf,
    base_file: PathBuf,
    /// `None` until a client has supplied one.
    base: Mutex<Option<Variables>>,
}

impl Environments {
    pub(crate) fn open(home: &Path) -> Self {
        let base_file = home.join("base-environment.json");
        let base = std::fs::read(&base_file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { home_dotenv: home.join(".env"), base_file, base: Mutex::new(base) }
    }

    pub(crate) fn set_base(&self, client: &Variables) -> Result<()> {
        let base = base_of(client.clone());
        let mut stored = crate::lock(&self.base);
        crate::files::write_durably(&self.base_file, crate::model::Json::of(&base).raw().as_bytes())
            .map_err(|cause| Error::unavailable(format!("cannot write {}: {cause}", self.base_file.display())))?;
        *stored = Some(base);
        Ok(())
    }

    pub(crate) fn assemble(&self, project: &Project, client: &Variables) -> Result<Environment> {
        self.assemble_with_warnings(project, client).map(|(environment, _)| environment)
    }

    /// The warnings are about what the `.env` files seem meant to set, and do not.
    pub(crate) fn assemble_with_warnings(
        &self,
        project: &Project,
        client: &Variables,
    ) -> Result<(Environment, Vec<Diagnostic>)> {
        if client.contains_key("PATH") && crate::lock(&self.base).is_none() {
            self.set_base(client)?;
        }
        let base = crate::lock(&self.base).clone().unwrap_or_else(|| base_of(std::env::vars()));
        let (mut variables, mut warnings) = (client.clone(), Vec::new());
        let project_dotenv = project.folders().find_map(|folder| usable(folder.join(".env"), &mut warnings));
        for path in [project_dotenv, usable(self.home_dotenv.clone(), &mut warnings)].into_iter().flatten() {
            let lost = dotenv::load(&read_text(&path, MAX_DOTENV_BYTES)?, &mut variables, &base);
            for dotenv::Lost { first_line, last_line, reason } in lost.into_iter().take(MAX_WARNINGS_PER_FILE) {
                let message = if first_line == last_line {
                    format!("this line sets no usable variable, since {reason}")
                } else {
                    format!("lines {first_line} to {last_line} are read as one that sets nothing, since {reason}")
                };
                warnings.push(warning(&path, first_line, message, "write NAME=value or NAME=\"value\""));
            }
        }
        for (name, value) in base {
            match variables.get_mut(&name) {
                Some(path) if name == "PATH" => extend_path(path, &value),
                Some(_) => {}
                None => _ = variables.insert(name, value),
            }
        }
        Ok((Environment(variables), warnings))
    }
}

/// The path, if there is a file to read. `.env` is also a common name for a virtual environment's folder.
fn usable(path: PathBuf, warnings: &mut Vec<Diagnostic>) -> Option<PathBuf> {
    path.symlink_metadata().ok()?;
    if path.is_file() {
        return Some(path);
    }
    if !path.is_dir() {
        let message = "this is ignored, since it is a broken link, a pipe or a device".to_owned();
        warnings.push(warning(&path, 1, message, "make it a file, or a link to one"));
    }
    None
}

/// It shows no source, which may be a secret.
fn warning(path: &Path, line: usize, message: String, hint: &str) -> Diagnostic {
    Diagnostic {
        severity: Severity::Warning.into(),
        rendered: format!("warning: {}:{line}: {message}\nhint: {hint}", path.display()),
        message,
        file: path.to_string_lossy().into_owned(),
        line: line as u32,
        column: 1,
        hint: Some(hint.to_owned()),
    }
}

fn base_of(variables: impl IntoIterator<Item = (String, String)>) -> Variables {
    variables.into_iter().filter(|(name, value)| is_base_variable(name, value)).collect()
}

/// Desktop programs start their children with a bare `PATH`.
fn extend_path(path: &mut String, base: &str) {
    for folder in base.split(':') {
        if !path.split(':').any(|present| present == folder) {
            path.extend([":", folder]);
        }
    }
}
