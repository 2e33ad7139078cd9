//! Where a run's Python runs: its interpreter, folders and variables. Runs share a worker only if all three are equal.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use binex_proto::UMASK_VARIABLE;

use super::import_roots::find_import_roots;
use super::modules::{Code, code_of};
use crate::model::{Failure, FailureKind};
use crate::project::{Environment, Project, Umask, Variables, find_interpreter, require_folder};

/// A shell changes these between any two commands, so they would keep runs from sharing workers.
const VOLATILE_VARIABLES: &[&str] = &["_", "OLDPWD", "PWD", "SHLVL"];

pub(crate) struct Site {
    pub(crate) interpreter: PathBuf,
    pub(crate) project: PathBuf,
    /// Where users' modules are looked for.
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) env: Variables,
    /// A hash of the interpreter, the folders and the variables.
    pub(crate) identity: blake3::Hash,
    /// A number that differs for each run.
    pub(crate) run: u64,
    revision: AtomicU64,
    import_roots: OnceLock<Vec<PathBuf>>,
    code_by_module: Mutex<HashMap<String, Arc<Code>>>,
}

impl Site {
    pub(crate) fn of(project: &Project, env: &Environment) -> Result<Self, Failure> {
        require_folder(&project.root).map_err(misconfigured)?;
        let interpreter = find_interpreter(project, env).map_err(misconfigured)?;
        let folders = module_folders(project);
        let env = worker_variables(env, &interpreter);
        let identity = blake3::hash(format!("{interpreter:?}{folders:?}{env:?}").as_bytes());
        Ok(Self {
            interpreter,
            project: project.root.clone(),
            folders,
            env,
            identity,
            run: unique_number(),
            revision: unique_number().into(),
            import_roots: OnceLock::new(),
            code_by_module: Mutex::default(),
        })
    }

    pub(crate) fn require_project(&self) -> Result<(), Failure> {
        require_folder(&self.project).map_err(misconfigured)
    }

    /// A number that differs for each run, and changes whenever the run finds that its code has changed. A worker's
    /// sources are checked once for each revision.
    pub(crate) fn revision(&self) -> u64 {
        self.revision.load(Ordering::Relaxed)
    }

    /// A hash of all the `module_files`.
    pub(crate) fn module_hash(&self, path: &str) -> Option<String> {
        self.code_at(path)?.hash.clone()
    }

    /// The project's own module that holds the object at a dotted path, and every module of the project that importing
    /// it may run, in no order. The paths that were looked for in vain are included.
    pub(crate) fn module_files(&self, path: &str) -> Vec<PathBuf> {
        self.code_at(path).map(|code| code.sources.paths()).unwrap_or_default()
    }

    /// `path` is `module:object` or `module.object`. The answer is remembered until one of its files changes.
    fn code_at(&self, path: &str) -> Option<Arc<Code>> {
        let (module, _) = path.split_once(':').or(path.rsplit_once('.'))?;
        let known = crate::lock(&self.code_by_module).get(module).cloned();
        if let Some(known) = &known
            && known.sources.are_current()
        {
            return Some(known.clone());
        }
        let code = Arc::new(code_of(module, self.import_roots()));
        // Without a new revision, a warm worker's old code could answer under the new code's hash.
        if known.is_some_and(|known| known.hash != code.hash) {
            self.revision.store(unique_number(), Ordering::Relaxed);
        }
        crate::lock(&self.code_by_module).insert(module.to_owned(), code.clone());
        Some(code)
    }

    fn import_roots(&self) -> &[PathBuf] {
        self.import_roots.get_or_init(|| find_import_roots(&self.project, &self.folders, &self.interpreter, &self.env))
    }

    /// The name by which a file would be imported from the nearest folder that modules are looked for in.
    pub(crate) fn module_name_of(&self, file: &Path) -> Option<String> {
        let relative_paths = self.folders.iter().filter_map(|folder| file.strip_prefix(folder).ok());
        let shortest = relative_paths.min_by_key(|relative| relative.components().count())?;
        let module = shortest.to_str()?.strip_suffix(".py")?;
        Some(module.strip_suffix("/__init__").unwrap_or(module).replace('/', "."))
    }

    /// The command that installs a package for this interpreter.
    pub(crate) fn install_command(&self, package: &str) -> String {
        let interpreter = self.interpreter.to_string_lossy();
        let interpreter = shlex::try_quote(&interpreter).unwrap_or_default();
        let has_pip = ["pip", "pip3"].iter().any(|pip| self.interpreter.with_file_name(pip).exists());
        if has_pip {
            format!("{interpreter} -m pip install {package}")
        } else {
            format!("uv pip install --python {interpreter} {package}")
        }
    }
}

/// The workflow's folder, the project's root, and the project's `src` if there is one.
fn module_folders(project: &Project) -> Vec<PathBuf> {
    let mut folders = vec![project.folder.clone(), project.root.clone()];
    folders.dedup();
    let src = project.root.join("src");
    if src.is_dir() {
        folders.push(src);
    }
    folders
}

fn worker_variables(env: &Environment, interpreter: &Path) -> Variables {
    let mut variables = env.0.clone();
    variables.retain(|name, _| !VOLATILE_VARIABLES.contains(&name.as_str()));
    variables.insert(UMASK_VARIABLE.into(), Umask::of(env).to_string());
    // A virtual environment's programs go first on the PATH, as if it had been activated, so that users' code finds
    // them.
    if let Some(programs) = interpreter.parent()
        && programs.with_file_name("pyvenv.cfg").exists()
    {
        let path = variables.entry("PATH".into()).or_default();
        *path = format!("{}:{path}", programs.display());
    }
    variables
}

fn unique_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn misconfigured(problem: String) -> Failure {
    Failure::new(FailureKind::Config, problem)
}
