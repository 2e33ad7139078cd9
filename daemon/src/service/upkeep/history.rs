//! `import binex`: the runs and baselines of Python Binex become ours.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use binex_proto::{self as api, Error, ErrorKind, Result};
use tokio::runtime::Handle;

use crate::blocking::blocking;
use crate::model::{Git, Json, KeyedRequest, RunId, RunInfo, RunSetup, RunSource, Snapshot};
use crate::project::{Project, Variables};
use crate::python_binex::{History, Recovered, Row, events_of};
use crate::runtime::{Import, RunReader, Upkeep, WorkflowLoader};
use crate::secrets::Secrets;
use crate::service::evals::imported_baseline_key;
use crate::store::Shelf;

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
    /// Our id for each run so far.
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
        let store = blocking(move || find_history(&given)).await?;
        let import = self.upkeep.begin_import().await;
        let Self { reader, loader, .. } = self.clone();
        blocking(move || {
            let importer = Importer {
                reader: &reader,
                loader: &loader,
                import,
                history: History::open(&store)?,
                folder: store.parent().unwrap_or(&store),
                env,
                ids: HashMap::new(),
                report: api::ImportedHistory::default(),
            };
            importer.all()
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
    fn all(mut self) -> Result<api::ImportedHistory> {
        for run in self.history.rows("runs", None)? {
            let name = run.text("run_id").unwrap_or_default();
            // A run that has ended since the last import comes again, whole.
            let key = format!(
                "{}\0{name}\0{:?}",
                api::name_of(RunSource::PythonBinex),
                ["started_at", "status", "completed_at"].map(|column| run.text(column))
            );
            let known = self.reader.store().lookup(&key)?;
            let id = match known {
                Some(id) => id,
                None => self.add(&name, &run, key)?,
            };
            *if known.is_some() { &mut self.report.unchanged } else { &mut self.report.imported } += 1;
            self.ids.insert(name, id);
        }
        let baseline = |row: &Row| {
            let key = imported_baseline_key(self.folder, &row.text("suite_name")?, &row.text("case_id")?);
            Shelf::Baselines.put(&key, self.ids.get(&row.text("run_id")?)?).ok()
        };
        let baselines: Vec<_> = self.history.rows("eval_baselines", None)?.iter().filter_map(baseline).collect();
        self.report.baselines = baselines.len() as u32;
        Handle::current().block_on(self.reader.store().shelve(baselines))?;
        Ok(self.report)
    }

    fn add(&mut self, name: &str, run: &Row, key: String) -> Result<RunId> {
        let Self { loader, import, .. } = self;
        let store = self.reader.store();
        let reserved = import.reserve_id(RunId::range_of(name).map_or_else(RunId::random, |(id, _)| id))?;
        let id = reserved.id();
        let path = run
            .text("workflow_path")
            .map(|path| self.folder.join(path))
            .map(|path| path.canonicalize().unwrap_or(path));
        let project = Project::around(path.as_deref().and_then(Path::parent).unwrap_or(self.folder));
        let hash = run.text("workflow_hash").unwrap_or_default();
        let snapshot =
            self.history.rows("workflow_snapshots", Some(("hash", &hash)))?.pop().and_then(|row| row.text("content"));
        let file = path
            .as_ref()
            .and_then(|path| crate::document::read_text(path, loader.config().last_good().limits.file_bytes).ok());
        let known = Secrets::of(&loader.environments().assemble(&project, &self.env)?.0, |_| false);
        let recovered = Recovered::from(&snapshot.unwrap_or_default(), &file.unwrap_or_default(), known);
        let (secrets, converted) = (&recovered.secrets, events_of(&self.history, run, id, &recovered, store)?);
        let earlier = |column| self.ids.get(&run.text(column)?).copied();
        let workflow_name = secrets.hide(&run.text("workflow_name").unwrap_or_default());
        let info = RunInfo {
            workflow_path: path,
            workflow_hash: hash,
            started_from: Project::around(self.folder).root,
            git: run.text("git_sha").map(|sha| Git { sha, dirty: run.number("git_dirty") == Some(1.0) }),
            budget: recovered.workflow["budget"]["max_cost"].as_f64(),
            forked_from: earlier("forked_from").zip(run.text("forked_at_step")),
            resumed_from: earlier("resumed_from"),
            eval: run.text("eval_suite_id").zip(run.text("eval_case_id")),
            source: Some(RunSource::PythonBinex),
            ..RunInfo::new(id, workflow_name, project.root, run.time("started_at").unwrap_or_default())
        };
        let snapshot = Snapshot::of_text(format!("{:#}\n", recovered.workflow));
        let mut setup = RunSetup::new(import.keep(secrets.seal(&Json::of(&snapshot), store.key()))?, project.folder);
        setup.vars =
            recovered.vars.iter().map(|(name, value)| (name.clone(), secrets.seal_text(value, store.key()))).collect();
        setup.options.starter.request = Some(KeyedRequest { key, content: String::new() });
        import.add_run(&info, &setup, &converted.events, &converted.state.progress)?;
        self.report.warnings.extend(converted.warnings);
        self.report.warnings.extend((id.to_string() != name).then(|| format!("{name} is {id} here")));
        Ok(id)
    }
}
