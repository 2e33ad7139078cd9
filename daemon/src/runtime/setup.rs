//! From a loaded workflow to what is stored of it, without its secrets; and back again after a restart.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use binex_proto::{Error, Result};

use super::Runtime;
use super::driver::mask_answer;
use crate::adapters::Scope;
use crate::model::{Json, RunId, RunInfo, RunSetup, Snapshot, Timestamp, sha256_hex};
use crate::project::{Environment, Project, Secrets, Variables};
use crate::workflow::{self, Bindings, Loaded, Origin, Purpose};

/// A run that is ready to start.
pub(crate) struct Prepared {
    pub(crate) info: RunInfo,
    pub(super) setup: RunSetup,
    pub(super) scope: Scope,
}

/// A workflow that has loaded without errors, and where it came from.
pub(crate) struct Draft {
    pub(crate) scope: Scope,
    pub(crate) snapshot: Snapshot,
    pub(crate) variables: std::collections::BTreeSet<String>,
    pub(crate) vars: Variables,
    pub(crate) path: Option<PathBuf>,
    pub(crate) project: Project,
    pub(crate) started_from: PathBuf,
}

/// What a client offers to a run that was recovered without it.
#[derive(Default)]
pub(crate) struct Brought {
    pub(crate) env: Variables,
    pub(crate) vars: Variables,
    /// Accept values that differ from those that the run started with.
    pub(crate) force: bool,
}

impl Runtime {
    pub(crate) fn prepare(&self, draft: Draft) -> Result<Prepared> {
        let Draft { mut scope, mut snapshot, variables, mut vars, path, project, started_from } = draft;
        let mut masked = BTreeMap::new();
        for text in [&mut snapshot.text].into_iter().chain(snapshot.prompts.values_mut()).chain(vars.values_mut()) {
            let present = scope.secrets.iter().filter(|(_, value)| text.contains(value));
            masked.extend(present.map(|(name, value)| (name.to_owned(), self.store.fingerprint(value))));
            if let std::borrow::Cow::Owned(without_secrets) = scope.secrets.mask(text) {
                *text = without_secrets;
            }
        }
        scope.options.answers.values_mut().for_each(|answer| *answer = mask_answer(answer.clone(), &scope.secrets));
        let snapshot = Json::of(&snapshot);
        let info = RunInfo {
            id: RunId::random(),
            workflow_name: scope.secrets.mask(&scope.workflow.name).into_owned(),
            workflow_path: path,
            workflow_hash: sha256_hex(snapshot.raw().as_bytes()),
            project: project.root,
            started_from,
            started_at: Timestamp::now(),
            git: None,
            budget: scope.workflow.budget.map(|budget| budget.max_cost),
        };
        let fingerprint = |name: &String| scope.env.0.get(name).map(|value| self.store.fingerprint(value));
        let setting = |&name: &&str| Some((name.to_owned(), scope.env.setting(name)?.to_owned()));
        let setup = RunSetup {
            snapshot: self.store.blobs().keep(snapshot)?,
            vars,
            folder: project.folder,
            variables: variables
                .into_iter()
                .map(|name| (fingerprint(&name), name))
                .map(|(hash, name)| (name, hash))
                .collect(),
            masked,
            settings: workflow::SETTINGS.iter().filter_map(setting).collect(),
            options: scope.options.clone(),
        };
        Ok(Prepared { info, setup, scope })
    }

    /// Loads a stored run's workflow with the very variables that it started with, or says which are missing.
    pub(super) fn restore(&self, info: &RunInfo, brought: &Brought) -> Result<Scope> {
        let mut setup = self.store.setup(info.id)?;
        let config = self.config.last_good();
        let project = Project { folder: setup.folder.clone(), root: info.project.clone() };
        let mut env = self.environments.assemble(&project, &brought.env)?;
        // The client that is here now may have a value of its own where the run used the one in a `.env`.
        let from_files = self.environments.assemble(&project, &Variables::new())?;
        let mut snapshot: Snapshot = serde_json::from_str(self.store.blobs().fetch(&setup.snapshot)?.raw())
            .map_err(|cause| Error::internal(format!("the run's workflow cannot be read: {cause}")))?;

        let mut missing = Vec::new();
        let mut recognise = |name: &str, fingerprint: &str, candidates: Vec<&str>| {
            let same = candidates.iter().find(|value| self.store.fingerprint(value) == fingerprint);
            let found = same.or(candidates.first().filter(|_| brought.force)).map(|&value| value.to_owned());
            missing.extend(found.is_none().then(|| describe_variable(name)));
            found
        };
        let in_env = |env: &'_ Environment, name: &str| env.0.get(name).cloned();
        for (name, fingerprint) in &setup.variables {
            let candidates: Vec<_> = [&env, &from_files].iter().filter_map(|env| in_env(env, name)).collect();
            // One that was unset stays unset, so that the run never moves to another endpoint or key.
            match fingerprint.as_ref().and_then(|hash| recognise(name, hash, candidates.iter().map(|v| &**v).collect()))
            {
                Some(value) => env.0.insert(name.clone(), value),
                None => env.0.remove(name),
            };
        }
        let in_file = info.workflow_path.as_deref().filter(|_| !setup.masked.is_empty());
        let in_file = in_file.and_then(|path| workflow::literal_api_keys(path, config.limits)).unwrap_or_default();
        let mut unmasked = Vec::new();
        for (name, fingerprint) in &setup.masked {
            let candidates: Vec<_> = match name.split_once('.') {
                Some(("user", var)) => brought.vars.get(var).into_iter().collect(),
                Some(("api_key", _)) => in_file.iter().collect(),
                _ => env.0.get(name).into_iter().chain(from_files.0.get(name)).chain(&in_file).collect(),
            };
            let value = recognise(name, fingerprint, candidates.into_iter().map(|value| value.trim()).collect());
            unmasked.extend(value.map(|value| (name, value)));
        }
        if !missing.is_empty() {
            let id = info.id;
            return Err(Error::conflict(format!("it needs {} as when it started", missing.join(", "))).with_hint(
                format!("set that and run `binex resume {id}`, with --force if the value has changed on purpose"),
            ));
        }
        for text in [&mut snapshot.text].into_iter().chain(snapshot.prompts.values_mut()).chain(setup.vars.values_mut())
        {
            unmasked.iter().for_each(|(name, value)| *text = text.replace(&Secrets::marker(name), value));
        }
        env.0.retain(|name, _| !workflow::SETTINGS.contains(&name.as_str()));
        env.0.extend(setup.settings);

        let origin = info.workflow_path.as_deref().map_or(Origin::BuiltIn, Origin::Stored);
        let bindings = Bindings { env: &env, vars: &setup.vars };
        let Loaded { workflow, mut secrets, diagnostics, .. } =
            workflow::load(snapshot, origin, bindings, Purpose::Run, config.limits);
        let file = info.workflow_path.as_deref().unwrap_or(Path::new("")).to_string_lossy();
        let workflow = workflow.ok_or_else(|| crate::document::refusal(&file, diagnostics))?;
        unmasked.iter().for_each(|(name, value)| secrets.add(name, value));
        Ok(Scope { workflow: Arc::new(workflow), env, secrets, config, options: setup.options })
    }
}

fn describe_variable(name: &str) -> String {
    match name.split_once('.') {
        Some(("user", var)) => format!("`--var {var}`"),
        Some(("api_key", _)) => "the `api_key` in its workflow file".to_owned(),
        _ => name.to_owned(),
    }
}
