//! Assembles a run's variables from their four sources.
//!
//! The first source to set a variable wins: the client's own variables, the project's `.env`, the home's `.env`, and
//! the *base*. The base is those of a client's variables that describe the machine, such as `PATH`. It is stored in the
//! home, and is shared by the runs of all projects.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use binex_proto::{
    Diagnostic, Error, Result, Severity, current_variables, is_base_variable, resolve_certificate_paths,
};

use super::dotenv::{self, UnusableStatement};
use super::environment::{Environment, Variables};
use super::root::Project;
use crate::document::read_text;
use crate::files::write_durably;
use crate::model::Json;

const MAX_DOTENV_BYTES: u64 = 1 << 20;
const MAX_WARNINGS_PER_FILE: usize = 20;

/// The sources of variables that belong to the home.
pub(crate) struct Environments {
    home_dotenv: PathBuf,
    base_file: PathBuf,
    /// `None` until a client has supplied one.
    base: Mutex<Option<Arc<Variables>>>,
    daemons_base: Arc<Variables>,
}

impl Environments {
    pub(crate) fn open(home: &Path) -> Self {
        let base_file = home.join("base-environment.json");
        let base = std::fs::read(&base_file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let daemons_base = Arc::new(base_variables_of(current_variables()));
        Self { home_dotenv: home.join(".env"), base_file, base: Mutex::new(base), daemons_base }
    }

    pub(crate) fn set_base(&self, client: &Variables) -> Result<()> {
        let base = base_variables_of(client.clone());
        let mut stored = crate::lock(&self.base);
        write_durably(&self.base_file, Json::of(&base).raw().as_bytes())
            .map_err(|cause| Error::unavailable(format!("cannot write {}: {cause}", self.base_file.display())))?;
        *stored = Some(Arc::new(base));
        Ok(())
    }

    pub(crate) fn assemble(&self, project: &Project, client: &Variables) -> Result<Environment> {
        let (environment, _warnings) = self.assemble_with_warnings(project, client)?;
        Ok(environment)
    }

    /// The warnings are about what the `.env` files seem meant to set, and do not.
    pub(crate) fn assemble_with_warnings(
        &self,
        project: &Project,
        client: &Variables,
    ) -> Result<(Environment, Vec<Diagnostic>)> {
        let base = self.base_for(client)?;
        let mut variables = client.clone();
        resolve_certificate_paths(&mut variables, &project.folder);
        let mut warnings = Vec::new();
        for path in self.dotenv_files(project, &mut warnings) {
            let unusable = dotenv::load(&read_text(&path, MAX_DOTENV_BYTES)?, &mut variables, &base);
            resolve_certificate_paths(&mut variables, path.parent().unwrap_or(&project.folder));
            for statement in unusable.iter().take(MAX_WARNINGS_PER_FILE) {
                warnings.push(statement_warning(&path, statement));
            }
        }
        add_base(&mut variables, &base);
        Ok((Environment(variables), warnings))
    }

    /// The stored base. The first client that has a `PATH` supplies it, and until then the daemon's variables stand in.
    fn base_for(&self, client: &Variables) -> Result<Arc<Variables>> {
        if client.contains_key("PATH") && crate::lock(&self.base).is_none() {
            self.set_base(client)?;
        }
        let stored = crate::lock(&self.base).clone();
        Ok(stored.unwrap_or_else(|| self.daemons_base.clone()))
    }

    /// The project's nearest `.env` and then the home's, as far as they exist.
    fn dotenv_files(&self, project: &Project, warnings: &mut Vec<Diagnostic>) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for folder in project.folders() {
            let path = folder.join(".env");
            if is_file_to_read(&path, warnings) {
                files.push(path);
                break;
            }
        }
        if is_file_to_read(&self.home_dotenv, warnings) {
            files.push(self.home_dotenv.clone());
        }
        files
    }
}

/// Whether there is a file at this path. Anything else that is there gets a warning, except for a folder, since `.env`
/// is also a common name for a virtual environment.
fn is_file_to_read(path: &Path, warnings: &mut Vec<Diagnostic>) -> bool {
    if path.symlink_metadata().is_err() {
        return false;
    }
    if path.is_file() {
        return true;
    }
    if !path.is_dir() {
        let message = "this is ignored, since it is a broken link, a pipe or a device".to_owned();
        warnings.push(warning(path, 1, message, "make it a file, or a link to one"));
    }
    false
}

fn statement_warning(path: &Path, statement: &UnusableStatement) -> Diagnostic {
    let UnusableStatement { first_line, last_line, reason } = *statement;
    let message = if first_line == last_line {
        format!("this line sets no usable variable, since {reason}")
    } else {
        format!("lines {first_line} to {last_line} are read as one that sets nothing, since {reason}")
    };
    warning(path, first_line, message, "write NAME=value or NAME=\"value\"")
}

/// A warning that does not quote its line, since that may hold a secret.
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

fn base_variables_of(variables: impl IntoIterator<Item = (String, String)>) -> Variables {
    variables.into_iter().filter(|(name, value)| is_base_variable(name, value)).collect()
}

/// Adds the base variables that are not set yet. A `PATH` that is set gets the base's folders too, since desktop
/// programs start their children with a bare one.
fn add_base(variables: &mut Variables, base: &Variables) {
    for (name, value) in base {
        if name == "PATH"
            && let Some(path) = variables.get_mut(name)
        {
            extend_path(path, value);
        } else if !variables.contains_key(name) {
            variables.insert(name.clone(), value.clone());
        }
    }
}

fn extend_path(path: &mut String, more_folders: &str) {
    for folder in more_folders.split(':') {
        if !path.split(':').any(|present| present == folder) {
            path.push(':');
            path.push_str(folder);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::process::Command;

    use super::*;

    /// A process cannot safely set its own variables, so this test runs itself again with one that is not UTF-8.
    #[test]
    fn a_variable_of_the_daemon_that_is_not_utf8_is_left_out() {
        let not_utf8 = OsStr::from_bytes(b"\xff");
        if std::env::var_os("LANGUAGE").as_deref() != Some(not_utf8) {
            let mut again = Command::new(std::env::current_exe().unwrap());
            again.arg("a_variable_of_the_daemon_that_is_not_utf8").env("LANGUAGE", not_utf8);
            assert!(again.output().unwrap().status.success());
            return;
        }
        let home = tempfile::tempdir().unwrap();
        let base = Environments::open(home.path()).base_for(&Variables::new()).unwrap();
        assert!(!base.contains_key("LANGUAGE"));
    }
}
