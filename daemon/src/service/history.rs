//! `import binex`: the runs and baselines of Python Binex become ours.

use std::collections::HashMap;
use std::path::Path;

use binex_proto::{self as api, Error, ErrorKind, Result};
use tokio::runtime::Handle;

use super::Service;
use super::eval::imported_baseline_key;
use crate::model::{Definition, Ending, RunState};
use crate::model::{Git, Json, KeyedRequest, RunId, RunInfo, RunSetup, RunSource, Snapshot};
use crate::project::{Project, Variables};
use crate::python_binex::{History, Recovered, Row, events_of};
use crate::runtime::{Prepared, Runtime};
use crate::secrets::Secrets;
use crate::store::{Commit, Shelf};
use crate::workflow::{self, Bindings, Origin, Purpose};

struct Import<'a> {
    runtime: &'a Runtime,
    history: History,
    /// The folder from which Python Binex was run.
    folder: &'a Path,
    env: Variables,
    /// Our id for each run so far.
    ids: HashMap<String, RunId>,
    report: api::ImportedHistory,
}

impl Service {
    pub(crate) async fn import_history(&self, request: api::ImportRequest) -> Result<api::ImportedHistory> {
        let api::Caller { cwd, env } = request.caller.unwrap_or_default();
        let given = Path::new("/").join(cwd).join(request.path);
        let found = [given.join(".binex"), given.clone()].into_iter().find(|folder| folder.join("binex.db").is_file());
        let store = found.and_then(|folder| folder.canonicalize().ok()).ok_or_else(|| {
            Error::new(ErrorKind::FileNotFound, format!("{} holds no history of Python Binex", given.display()))
                .with_hint("name the folder that has .binex/binex.db")
        })?;
        let held = (self.turns.take("import").await, self.runtime.upkeep.clone().read_owned().await);
        let import = move |runtime: &Runtime| {
            let (_held, ids, report) = (held, HashMap::new(), api::ImportedHistory::default());
            Import {
                runtime,
                history: History::open(&store)?,
                folder: store.parent().unwrap_or(&store),
                env,
                ids,
                report,
            }
            .all()
        };
        self.runtime.blocking(import).await
    }
}

impl Import<'_> {
    fn all(mut self) -> Result<api::ImportedHistory> {
        for run in self.history.rows("runs", None)? {
            let name = run.text("run_id").unwrap_or_default();
            // A run that has ended since the last import comes again, whole.
            let key = format!(
                "{}\0{name}\0{:?}",
                api::name_of(RunSource::PythonBinex),
                ["started_at", "status", "completed_at"].map(|column| run.text(column))
            );
            let known = self.runtime.store.lookup(&key)?;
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
        Handle::current().block_on(self.runtime.store.shelve(baselines))?;
        self.runtime.changes.send_replace(());
        Ok(self.report)
    }

    fn add(&mut self, name: &str, run: &Row, key: String) -> Result<RunId> {
        let (runtime, store) = (self.runtime, &self.runtime.store);
        let id = runtime.free_id(RunId::range_of(name).map_or_else(RunId::random, |(id, _)| id))?;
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
            .and_then(|path| crate::document::read_text(path, runtime.config.last_good().limits.file_bytes).ok());
        let known = Secrets::of(&runtime.environments.assemble(&project, &self.env)?.0, |_| false);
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
        let mut setup =
            RunSetup::new(store.blobs().keep(secrets.seal(&Json::of(&snapshot), store.key()))?, project.folder);
        setup.vars =
            recovered.vars.iter().map(|(name, value)| (name.clone(), secrets.seal_text(value, store.key()))).collect();
        setup.options.starter.request = Some(KeyedRequest { key, content: String::new() });
        let commit = Commit {
            info: &info,
            setup: Some(&setup),
            at: 0,
            events: &converted.events,
            progress: &converted.state.progress,
            shelved: None,
        };
        Handle::current().block_on(store.commit(commit))?;
        self.report.warnings.extend(converted.warnings);
        self.report.warnings.extend((id.to_string() != name).then(|| format!("{name} is {id} here")));
        Ok(id)
    }
}

/// Python Binex kept no fingerprints, so an imported run's are made from its copy of the workflow. A node that this
/// cannot show to be unchanged counts as edited. Returns the ids of the completed nodes that do.
pub(super) fn fingerprint_nodes(runtime: &Runtime, old: &mut RunState, new: &Prepared) -> Result<Vec<String>> {
    let (scope, setup) = (&new.scope, runtime.store.setup(old.id)?);
    let bindings = Bindings { env: &scope.env, vars: &Variables::new(), has_gateway: true, find_plugin: None };
    let origin = Origin::Stored(Path::new("imported.json"));
    let snapshot =
        match runtime.opened_snapshot(&setup, &Secrets::default(), &|unopened| scope.secret_named(unopened))? {
            Ok(snapshot) => snapshot,
            Err(_) => runtime.shown_snapshot(&setup)?,
        };
    let loaded = workflow::load(snapshot, origin, bindings, Purpose::Check, scope.config.limits);
    let mut then = HashMap::new();
    if let Some(workflow) = &loaded.workflow {
        then.extend(workflow.nodes.iter().map(|node| (&node.id, workflow.definition_of(node, &scope.secrets))));
    }
    let now: HashMap<_, _> =
        new.ledger.state().nodes.iter().map(|node| (&node.plan.id, &node.plan.definition)).collect();
    let mut edited = Vec::new();
    for node in &mut old.nodes {
        let Some(Some(current)) = now.get(&node.plan.id) else { continue };
        let earlier = then.remove(&node.plan.id).unwrap_or_default();
        if earlier.differs_from(current) && matches!(node.ending(), Some(Ending::Completed(_))) {
            edited.push(node.plan.id.clone());
        }
        node.plan.definition = Some(Definition { code: current.code.clone(), ..earlier });
    }
    Ok(edited)
}
