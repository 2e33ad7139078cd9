//! Where a run's Python runs. Runs share a worker only when all of this is equal.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use binex_proto::UMASK_VARIABLE;

use super::modules::{Code, code_of};
use crate::model::{Failure, FailureKind};
use crate::project::{Environment, Project, Umask, Variables, find_interpreter, require_folder, uv_workspace_of};

/// A shell changes these between any two commands.
const VOLATILE: &[&str] = &["_", "OLDPWD", "PWD", "SHLVL"];

pub(crate) struct Site {
    pub(crate) interpreter: PathBuf,
    pub(crate) project: PathBuf,
    /// Where user modules are looked for.
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) env: Variables,
    pub(crate) identity: blake3::Hash,
    /// Differs for each run.
    pub(crate) run: u64,
    revision: AtomicU64,
    import_roots: OnceLock<Vec<PathBuf>>,
    /// By the name of the module.
    code: Mutex<HashMap<String, Arc<Code>>>,
}

fn new_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn misconfigured(problem: String) -> Failure {
    Failure::new(FailureKind::Config, problem)
}

impl Site {
    pub(crate) fn of(project: &Project, env: &Environment) -> Result<Self, Failure> {
        require_folder(&project.root).map_err(misconfigured)?;
        let (interpreter, umask) = (find_interpreter(project, env).map_err(misconfigured)?, Umask::of(env));
        let mut folders = vec![project.folder.clone(), project.root.clone()];
        folders.dedup();
        folders.extend(Some(project.root.join("src")).filter(|src| src.is_dir()));

        let mut env = env.0.clone();
        env.retain(|name, _| !VOLATILE.contains(&name.as_str()));
        env.insert(UMASK_VARIABLE.into(), umask.to_string());
        // As activating the virtual environment would, so that user code finds its programs.
        if let Some(programs) = interpreter.parent().filter(|programs| programs.with_file_name("pyvenv.cfg").exists()) {
            let path = env.entry("PATH".into()).or_default();
            *path = format!("{}:{path}", programs.display());
        }
        let identity = blake3::hash(format!("{interpreter:?}{folders:?}{env:?}").as_bytes());
        Ok(Self {
            interpreter,
            project: project.root.clone(),
            folders,
            env,
            identity,
            run: new_number(),
            revision: new_number().into(),
            import_roots: OnceLock::new(),
            code: Mutex::default(),
        })
    }

    pub(crate) fn require_project(&self) -> Result<(), Failure> {
        require_folder(&self.project).map_err(misconfigured)
    }

    /// Differs for each run, and changes when the run's code is seen to. A worker's sources are checked once for each.
    pub(crate) fn revision(&self) -> u64 {
        self.revision.load(Ordering::Relaxed)
    }

    /// A hash of all the `module_files`.
    pub(crate) fn module_hash(&self, path: &str) -> Option<String> {
        self.code_at(path)?.hash.clone()
    }

    /// The project's own module that holds the object at a dotted path, and then every module of the project's that
    /// importing it may run. It is empty for an object that is not the project's own.
    pub(crate) fn module_files(&self, path: &str) -> Vec<PathBuf> {
        self.code_at(path).map(|code| code.sources.paths()).unwrap_or_default()
    }

    fn code_at(&self, path: &str) -> Option<Arc<Code>> {
        let (module, _) = path.split_once(':').or(path.rsplit_once('.'))?;
        let known = crate::lock(&self.code).get(module).cloned();
        if let Some(code) = known.as_ref().filter(|code| code.sources.are_current()) {
            return Some(code.clone());
        }
        let code = Arc::new(code_of(module, self.import_roots.get_or_init(|| self.find_import_roots())));
        // Otherwise a warm worker's old code could answer under the new code's hash.
        if known.is_some_and(|known| known.hash != code.hash) {
            self.revision.store(new_number(), Ordering::Relaxed);
        }
        crate::lock(&self.code).insert(module.to_owned(), code.clone());
        Some(code)
    }

    /// Our own folders, and those of the project that `PYTHONPATH` or an editable install adds.
    fn find_import_roots(&self) -> Vec<PathBuf> {
        let mut added = Vec::from_iter(self.env.get("PYTHONPATH").into_iter().flat_map(std::env::split_paths));
        let entries = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
        let environment = self.interpreter.ancestors().nth(2).unwrap_or(Path::new("/"));
        if environment.join("pyvenv.cfg").exists() {
            let installed = entries(environment.join("lib")).flat_map(|python| entries(python.join("site-packages")));
            let mut lists = Vec::from_iter(installed.filter(|file| file.extension().is_some_and(|it| it == "pth")));
            lists.sort();
            for list in lists.iter().flat_map(std::fs::read_to_string) {
                added.extend(list.lines().filter(|line| line.starts_with('/')).map(PathBuf::from));
            }
        }
        let top = uv_workspace_of(&self.project).unwrap_or(&self.project);
        let (top, mut roots) = (top.canonicalize().unwrap_or(top.to_owned()), self.folders.clone());
        for folder in added.iter().flat_map(|folder| self.project.join(folder).canonicalize()) {
            if folder.starts_with(&top) && !folder.ends_with("site-packages") && !roots.contains(&folder) {
                roots.push(folder);
            }
        }
        roots
    }

    /// The name by which a file would be imported from the nearest folder that modules are looked for in.
    pub(crate) fn module_name_of(&self, file: &Path) -> Option<String> {
        let inside = self.folders.iter().filter_map(|folder| file.strip_prefix(folder).ok());
        let inside = inside.min_by_key(|inside| inside.components().count())?.to_str()?;
        let module = inside.strip_suffix(".py")?;
        Some(module.strip_suffix("/__init__").unwrap_or(module).replace('/', "."))
    }

    /// The command that installs a package for this interpreter.
    pub(crate) fn install_command(&self, package: &str) -> String {
        let interpreter = self.interpreter.to_string_lossy();
        let interpreter = shlex::try_quote(&interpreter).unwrap_or_default();
        let has_pip = ["pip", "pip3"].iter().any(|pip| self.interpreter.with_file_name(pip).exists());
        match has_pip {
            true => format!("{interpreter} -m pip install {package}"),
            false => format!("uv pip install --python {interpreter} {package}"),
        }
    }
}
