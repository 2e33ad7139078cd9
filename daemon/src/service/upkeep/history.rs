//! `import binex`: stores the runs and baselines of Python Binex as our own.
//!
//! Each run is stored under a key made from its row, so an import can be repeated and adds only what is new.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use binex_proto::{self as api, Error, ErrorKind, Result};
use tokio::runtime::Handle;

use crate::blocking::blocking;
use crate::document::read_text;
use crate::model::{Git, Json, KeyedRequest, RunId, RunInfo, RunSetup, RunSource, Snapshot};
use crate::project::{Project, Variables};
use crate::python_binex::{History, Recovered, Row, events_of};
use crate::runtime::{Import, RunReader, Upkeep, WorkflowLoader};
use crate::secrets::Secrets;
use crate::service::evals::imported_baseline_key;
use crate::store::{Shelf, ShelfChange};

#[derive(Clone)]
pub(crate) struct HistoryImports {
    reader: RunReader,
    loader: WorkflowLoader,
    upkeep: Upkeep,
}

/// One import that is under way. Its methods block.
struct Importer<'a> {
    reader: &'a RunReader,
    loader: &'a WorkflowLoader,
    import: Import,
    history: History,
    /// The folder from which Python Binex was run.
    folder: &'a Path,
    env: Variables,
    /// Our id for each run so far, by its id in Python Binex.
    ids: HashMap<String, RunId>,
    report: api::ImportedHistory,
}

impl HistoryImports {
    pub(in crate::service) fn new(reader: RunReader, loader: WorkflowLoader, upkeep: Upkeep) -> Self {
        Self { reader, loader, upkeep }
    }

    pub(crate) async fn import_history(&self, request: api::ImportRequest) -> Result<api::ImportedHistory> {
        let api::Caller { cwd, env } = request.caller.unwrap_or_default();
        let given = Path::new("/").join(cwd).join(request.path);
        let history_folder = blocking(move || find_history(&given)).await?;
        let import = self.upkeep.begin_import().await;
        let Self { reader, loader, .. } = self.clone();
        blocking(move || {
            let importer = Importer {
                reader: &reader,
                loader: &loader,
                import,
                history: History::open(&history_folder)?,
                folder: history_folder.parent().unwrap_or(&history_folder),
                env,
                ids: HashMap::new(),
                report: api::ImportedHistory::default(),
            };
            importer.import_all()
        })
        .await
    }
}

/// The folder that holds Python Binex's database: the given one, or the `.binex` in it.
fn find_history(given: &Path) -> Result<PathBuf> {
    let found = [given.join(".binex"), given.to_owned()].into_iter().find(|folder| folder.join("binex.db").is_file());
    found.and_then(|folder| folder.canonicalize().ok()).ok_or_else(|| {
        Error::new(ErrorKind::FileNotFound, format!("{} holds no history of Python Binex", given.display()))
            .with_hint("name the folder that has .binex/binex.db")
    })
}

impl Importer<'_> {
    fn import_all(mut self) -> Result<api::ImportedHistory> {
        for run in self.history.rows("runs", None)? {
            self.import_run(&run)?;
        }
        let rows = self.history.rows("eval_baselines", None)?;
        let baselines: Vec<_> = rows.iter().filter_map(|row| self.baseline_of(row)).collect();
        self.report.baselines = baselines.len() as u32;
        Handle::current().block_on(self.reader.store().write_shelves(baselines))?;
        Ok(self.report)
    }

    fn import_run(&mut self, run: &Row) -> Result<()> {
        let name = run.text("run_id").unwrap_or_default();
        let key = import_key(&name, run);
        let id = match self.reader.store().lookup(&key)? {
            Some(id) => {
                self.report.unchanged += 1;
                id
            }
            None => {
                self.report.imported += 1;
                self.add_run(&name, run, key)?
            }
        };
        self.ids.insert(name, id);
        Ok(())
    }

    /// Returns `None` for a row that is incomplete, or whose run is not in the history.
    fn baseline_of(&self, row: &Row) -> Option<ShelfChange> {
        let key = imported_baseline_key(self.folder, &row.text("suite_name")?, &row.text("case_id")?);
        let run = self.run_named_in(row, "run_id")?;
        Shelf::Baselines.put(&key, &run).ok()
    }

    /// The run keeps `name`, its id in Python Binex, if that is a valid id here and is free.
    fn add_run(&mut self, name: &str, run: &Row, key: String) -> Result<RunId> {
        let wanted_id = match RunId::range_of(name) {
            Some((id, _)) => id,
            None => RunId::random(),
        };
        let reserved = self.import.reserve_id(wanted_id);
        let id = reserved.id();
        let path = self.workflow_path_of(run);
        let project = Project::around(path.as_deref().and_then(Path::parent).unwrap_or(self.folder));
        let recovered = self.recover_workflow(run, path.as_deref(), &project)?;
        let keep = |content| Ok(self.import.keep(content)?);
        let converted = events_of(&self.history, run, id, &recovered, self.reader.store(), &keep)?;
        let info = RunInfo { workflow_path: path, ..self.info_of(run, id, &recovered, project.root) };
        let setup = self.setup_of(&recovered, project.folder, key)?;
        self.import.add_run(&info, &setup, &converted.events, &converted.state)?;
        self.report.warnings.extend(converted.warnings);
        if id.to_string() != name {
            self.report.warnings.push(format!("{name} is {id} here"));
        }
        Ok(id)
    }

    fn workflow_path_of(&self, run: &Row) -> Option<PathBuf> {
        let path = self.folder.join(run.text("workflow_path")?);
        Some(path.canonicalize().unwrap_or(path))
    }

    /// Finds a run's variables and secrets, from its stored workflow and from the workflow's file if that still exists.
    fn recover_workflow(&self, run: &Row, path: Option<&Path>, project: &Project) -> Result<Recovered> {
        let hash = run.text("workflow_hash").unwrap_or_default();
        let snapshots = self.history.rows("workflow_snapshots", Some(("hash", &hash)))?;
        let stored_text = snapshots.last().and_then(|row| row.text("content")).unwrap_or_default();
        let file_text = match path {
            Some(path) => read_text(path, self.loader.config().last_good().limits.file_bytes).unwrap_or_default(),
            None => String::new(),
        };
        let env = self.loader.environments().assemble(project, &self.env)?;
        let known_secrets = Secrets::of(&env.0, |_| false);
        Ok(Recovered::from(&stored_text, &file_text, known_secrets))
    }

    fn info_of(&self, run: &Row, id: RunId, recovered: &Recovered, project_root: PathBuf) -> RunInfo {
        let workflow_name = recovered.secrets.hide(&run.text("workflow_name").unwrap_or_default());
        let started_at = run.time("started_at").unwrap_or_default();
        RunInfo {
            workflow_hash: run.text("workflow_hash").unwrap_or_default(),
            started_from: Project::around(self.folder).root,
            git: run.text("git_sha").map(|sha| Git { sha, dirty: run.number("git_dirty") == Some(1.0) }),
            budget: recovered.workflow["budget"]["max_cost"].as_f64(),
            forked_from: self.fork_point_of(run),
            resumed_from: self.run_named_in(run, "resumed_from"),
            eval: eval_case_of(run),
            source: Some(RunSource::PythonBinex),
            ..RunInfo::new(id, workflow_name, project_root, started_at)
        }
    }

    fn setup_of(&self, recovered: &Recovered, folder: PathBuf, import_key: String) -> Result<RunSetup> {
        let secrets = &recovered.secrets;
        let seal_key = self.reader.store().key();
        let snapshot = Snapshot::of_text(format!("{:#}\n", recovered.workflow));
        let stored_snapshot = self.import.keep(secrets.seal(&Json::of(&snapshot), seal_key))?;
        let mut setup = RunSetup::new(stored_snapshot, folder);
        for (name, value) in &recovered.vars {
            setup.vars.insert(name.clone(), secrets.seal_text(value, seal_key));
        }
        setup.options.starter.request = Some(KeyedRequest { key: import_key, content: String::new() });
        Ok(setup)
    }

    /// The run that a replay was made from, and the node at which it began.
    fn fork_point_of(&self, run: &Row) -> Option<(RunId, String)> {
        Some((self.run_named_in(run, "forked_from")?, run.text("forked_at_step")?))
    }

    /// Our id for the run that a column names, if that run has been imported.
    fn run_named_in(&self, row: &Row, column: &str) -> Option<RunId> {
        self.ids.get(&row.text(column)?).copied()
    }
}

/// The key includes the run's status and times, so a run that has ended since the last import is imported again, whole.
/// Keys are stored, so their form must not change.
fn import_key(name: &str, run: &Row) -> String {
    let progress = ["started_at", "status", "completed_at"].map(|column| run.text(column));
    format!("{}\0{name}\0{progress:?}", api::name_of(RunSource::PythonBinex))
}

/// The suite and the case that a run was made for.
fn eval_case_of(run: &Row) -> Option<(String, String)> {
    Some((run.text("eval_suite_id")?, run.text("eval_case_id")?))
}
