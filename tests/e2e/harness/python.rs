//! Real Python environments, and the fixtures in `tests/e2e/python`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Outcome, REPOSITORY, Runnable, World, files_under};

/// The variables that keep frameworks and peers from calling home.
pub(crate) const NO_TELEMETRY: &str = "CREWAI_DISABLE_TELEMETRY=true
CREWAI_TRACING_ENABLED=false
CREWAI_DISABLE_VERSION_CHECK=true
OTEL_SDK_DISABLED=true
LANGSMITH_TRACING=false
ANONYMIZED_TELEMETRY=false
LITELLM_LOCAL_MODEL_COST_MAP=True
";

/// The virtual environment of `tests/requirements/NAME.txt`, made on first use.
pub(crate) fn venv(name: &str) -> PathBuf {
    installed("test-venv", name)
}

/// The packages of `tests/requirements/package.json`, installed on first use.
pub(crate) fn node_modules() -> PathBuf {
    installed("test-node", "")
}

pub(crate) fn grpcurl() -> PathBuf {
    installed("test-grpcurl", "")
}

fn installed(script: &str, name: &str) -> PathBuf {
    let turn = std::fs::File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("venvs.lock")).unwrap();
    turn.lock().unwrap();
    let mut script = Command::new(format!("{REPOSITORY}/scripts/{script}"));
    let child = script.arg(name).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    Outcome::of(child).exits(0).stdout.trim().into()
}

impl World {
    /// The real Python Binex, in the project.
    pub(crate) fn python_binex(&self, arguments: &str) -> Command {
        let mut command = self.program(venv("python-binex").join("bin/binex"));
        command
            .args(arguments.split_whitespace())
            .envs(NO_TELEMETRY.split_whitespace().filter_map(|pair| pair.split_once('=')));
        command
    }

    /// Copies a folder of the repository into the project.
    pub(crate) fn copy(&self, from: &str, to: &str) {
        let from = Path::new(REPOSITORY).join(from);
        for file in files_under(&from).iter().filter(|file| file.extension().is_none_or(|kind| kind != "pyc")) {
            let name = Path::new(to).join(file.strip_prefix(&from).unwrap());
            self.write(name.to_str().unwrap(), &std::fs::read_to_string(file).unwrap());
        }
    }

    pub(crate) fn use_venv(&self, name: &str) {
        std::os::unix::fs::symlink(venv(name), self.project.join(".venv")).unwrap();
    }
}

pub(crate) fn is_alive(pid: u64) -> bool {
    let state = Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .outcome()
        .stdout;
    state.trim().chars().next().is_some_and(|state| state != 'Z')
}
