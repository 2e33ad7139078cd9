//! Where a run's Python runs. Runs share a worker only when all of this is equal.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::model::{Failure, FailureKind};
use crate::project::{Environment, Project, Variables, find_interpreter};

/// A shell changes these between any two commands.
const VOLATILE: &[&str] = &["_", "OLDPWD", "PWD", "SHLVL"];

pub(crate) struct Site {
    pub(crate) interpreter: PathBuf,
    pub(super) project: PathBuf,
    /// Where user modules are looked for.
    pub(super) folders: Vec<PathBuf>,
    pub(super) env: Variables,
    pub(super) identity: blake3::Hash,
    /// Differs for each run, which checks a worker's sources once.
    pub(super) serial: u64,
}

impl Site {
    pub(crate) fn of(project: &Project, env: &Environment) -> Result<Self, Failure> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let interpreter =
            find_interpreter(project, env).map_err(|problem| Failure::new(FailureKind::Config, problem))?;
        let mut folders = vec![project.folder.clone(), project.root.clone()];
        folders.dedup();
        folders.extend(Some(project.root.join("src")).filter(|src| src.is_dir()));

        let mut env = env.0.clone();
        env.retain(|name, _| !VOLATILE.contains(&name.as_str()));
        // As activating the virtual environment would, so that user code finds its programs.
        if let Some(programs) = interpreter.parent().filter(|programs| programs.with_file_name("pyvenv.cfg").exists()) {
            let path = env.entry("PATH".into()).or_default();
            *path = format!("{}:{path}", programs.display());
        }
        let identity = blake3::hash(format!("{interpreter:?}{folders:?}{env:?}").as_bytes());
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        Ok(Self { interpreter, project: project.root.clone(), folders, env, identity, serial })
    }

    /// A hash of the project's own module that holds the object at a dotted path.
    pub(crate) fn module_hash(&self, path: &str) -> Option<String> {
        Some(crate::model::short_hash(&std::fs::read_to_string(self.module_file(path)?).ok()?))
    }

    pub(crate) fn module_file(&self, path: &str) -> Option<PathBuf> {
        let module = path.split_once(':').or(path.rsplit_once('.'))?.0.replace('.', "/");
        let mut files = self
            .folders
            .iter()
            .flat_map(|folder| [format!("{module}.py"), format!("{module}/__init__.py")].map(|file| folder.join(file)));
        files.find(|file| file.is_file())
    }

    /// The name by which a file would be imported from the nearest folder that modules are looked for in.
    pub(crate) fn module_name_of(&self, file: &Path) -> Option<String> {
        let inside = self.folders.iter().filter_map(|folder| file.strip_prefix(folder).ok());
        let inside = inside.min_by_key(|inside| inside.components().count())?.to_str()?;
        let module = inside.strip_suffix(".py")?;
        Some(module.strip_suffix("/__init__").unwrap_or(module).replace('/', "."))
    }

    /// The command that installs a package for this interpreter.
    pub(super) fn install_command(&self, package: &str) -> String {
        let interpreter = self.interpreter.to_string_lossy();
        let interpreter = shlex::try_quote(&interpreter).unwrap_or_default();
        let has_pip = ["pip", "pip3"].iter().any(|pip| self.interpreter.with_file_name(pip).exists());
        match has_pip {
            true => format!("{interpreter} -m pip install {package}"),
            false => format!("uv pip install --python {interpreter} {package}"),
        }
    }
}
