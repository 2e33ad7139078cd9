//! A run's variables: the client's, then the project's `.env`, then the home's, then the stored base.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use binex_proto::{Error, Result, is_base_variable};

use super::{Project, dotenv};
use crate::document::read_text;

const MAX_DOTENV_BYTES: u64 = 1 << 20;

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
        if client.contains_key("PATH") && crate::lock(&self.base).is_none() {
            self.set_base(client)?;
        }
        let mut variables = client.clone();
        // `.env` is also a common name for a virtual environment's folder.
        let project_dotenv = project.folders().map(|folder| folder.join(".env")).find(|path| path.is_file());
        for path in project_dotenv.iter().chain(Some(&self.home_dotenv).filter(|path| path.is_file())) {
            dotenv::load(&read_text(path, MAX_DOTENV_BYTES)?, &mut variables).map_err(|(line, problem)| {
                Error::invalid(format!("{}:{line}: {problem}", path.display()))
                    .with_hint("write each variable as NAME=value or NAME=\"value\"")
            })?;
        }
        let base = crate::lock(&self.base).clone().unwrap_or_else(|| base_of(std::env::vars()));
        for (name, value) in base {
            match variables.get_mut(&name) {
                Some(path) if name == "PATH" => extend_path(path, &value),
                Some(_) => {}
                None => _ = variables.insert(name, value),
            }
        }
        Ok(Environment(variables))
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
