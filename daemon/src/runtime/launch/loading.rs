//! Finds a workflow's file and loads it, with the variables of its project and its caller. All of this blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use binex_proto::{Caller, Diagnostic, Error, ErrorKind, Result};

use crate::adapters::{Adapters, GatewayUse, Resources, plugin_for};
use crate::config::{Config, ConfigFile};
use crate::document::{self, Format};
use crate::gateway::GatewayFile;
use crate::model::{Failure, Override, RunOptions, RunSource, Snapshot};
use crate::project::{Environment, Environments, Project, Variables};
use crate::python_site::Site;
use crate::runtime::scope::Scope;
use crate::secrets::{Secrets, has_secret_name, marker};
use crate::workflow::{
    Bindings, GivenInputs, InputFiles, Loaded, Origin, Purpose, RecentLoads, SCHEMES_LEFT_TO_PLUGINS, Workflow,
    unused_var_warning,
};

const HELLO: &str = "name: hello-world
nodes:
  greeter: {agent: internal://greeter}
  responder: {agent: internal://responder, depends_on: [greeter]}
";

/// Owns what a workflow is loaded with: `config.yaml`, and the sources of variables.
#[derive(Clone)]
pub(crate) struct WorkflowLoader {
    config: Arc<ConfigFile>,
    environments: Arc<Environments>,
    adapters: Arc<Adapters>,
    recent: Arc<RecentLoads>,
    blobs: PathBuf,
}

pub(crate) struct LoadRequest<'a> {
    pub(crate) file: WorkflowFile,
    pub(crate) purpose: LoadFor,
    pub(crate) caller: &'a Caller,
    pub(crate) vars: &'a Variables,
    pub(crate) input_paths: InputPaths,
    pub(super) overrides: BTreeMap<String, Override>,
    pub(super) structured_vars: BTreeSet<String>,
}

/// Where the path of an input's file starts.
#[derive(Clone, Copy)]
pub(crate) enum InputPaths {
    FromCaller,
    FromWorkflow,
    /// The caller may not name this machine's files, so its text is the content.
    Refused,
}

impl<'a> LoadRequest<'a> {
    /// `path` is absolute, or from the caller's directory.
    pub(crate) fn of_path(path: &str, purpose: LoadFor, caller: &'a Caller, vars: &'a Variables) -> Self {
        let file = WorkflowFile::Path(path.to_owned());
        Self {
            file,
            purpose,
            caller,
            vars,
            input_paths: InputPaths::FromCaller,
            overrides: BTreeMap::new(),
            structured_vars: BTreeSet::new(),
        }
    }
}

pub(crate) enum WorkflowFile {
    Hello,
    Path(String),
    /// A text that is not saved, as if it stood at this absolute path.
    Unsaved {
        path: PathBuf,
        text: String,
    },
    /// The copy that an earlier run kept of a file that is gone.
    Stored {
        path: PathBuf,
        snapshot: Box<Snapshot>,
        project: Project,
    },
    /// The text that Binex has written around a recorded command.
    OfCommand {
        text: String,
        project: Project,
        source: RunSource,
    },
}

/// What a workflow is loaded for, which decides how much it must have at hand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LoadFor {
    Run,
    /// A run with `--gateway`, which takes the place of the project's own.
    RunWithOtherGateway,
    /// An offline evaluation, which calls no model or agent, and so needs no key.
    PlayBack,
    /// Reading a schedule, as a run without a client would load it.
    Schedule,
    Validation,
    /// A form that is about to ask for the `${user.*}` variables, so that their being unset is no news.
    Form,
    /// `plugins check`, which reports on each plugin itself.
    PluginCheck,
    Lockfile,
}

impl LoadFor {
    fn purpose(self) -> Purpose {
        match self {
            Self::Run | Self::RunWithOtherGateway | Self::PlayBack | Self::Schedule => Purpose::Run,
            Self::Validation | Self::PluginCheck | Self::Lockfile => Purpose::Check,
            Self::Form => Purpose::Form,
        }
    }

    /// Whether a scheme that no plugin serves is an error. Finding that out starts Python.
    fn needs_plugins(self) -> bool {
        matches!(self, Self::Run | Self::RunWithOtherGateway | Self::Validation | Self::Form)
    }

    fn reads_gateway_file(self) -> bool {
        matches!(self, Self::Run | Self::Schedule | Self::Validation | Self::Form | Self::PluginCheck)
    }
}

/// A workflow's file as it loaded, with or without errors.
pub(crate) struct LoadedFile {
    pub(crate) loaded: Loaded,
    /// `None` for a workflow that Binex has written.
    pub(crate) path: Option<PathBuf>,
    pub(crate) project: Project,
    env: Environment,
    config: Arc<Config>,
    gateway_file: Option<GatewayFile>,
    /// About `gateway.yaml` and the `.env` files.
    other_warnings: Vec<Diagnostic>,
}

/// A workflow that has loaded without errors.
pub(crate) struct ValidWorkflow {
    pub(crate) workflow: Arc<Workflow>,
    pub(crate) resources: Resources,
    pub(crate) path: Option<PathBuf>,
    pub(crate) snapshot: Snapshot,
    /// The environment variables that it and its providers name.
    pub(crate) variables: BTreeSet<String>,
    /// The names in its `${user.*}`.
    pub(crate) user_vars: BTreeSet<String>,
    pub(super) inputs: GivenInputs,
    gateway_file: Option<GatewayFile>,
}

impl WorkflowLoader {
    pub(in crate::runtime) fn new(home: &Path, config: ConfigFile, adapters: Arc<Adapters>) -> Self {
        Self {
            config: Arc::new(config),
            environments: Arc::new(Environments::open(home)),
            adapters,
            recent: Arc::default(),
            blobs: home.join("blobs"),
        }
    }

    pub(crate) fn config(&self) -> &ConfigFile {
        &self.config
    }

    pub(crate) fn environments(&self) -> &Environments {
        &self.environments
    }

    pub(crate) fn load(&self, request: LoadRequest) -> Result<LoadedFile> {
        let LoadRequest { file, purpose, caller, vars, input_paths, overrides, structured_vars } = request;
        let config = self.config.current()?;
        let is_stored = matches!(file, WorkflowFile::Stored { .. });
        let (path, snapshot, project) = read(file, caller, &config)?;
        let snapshot = Snapshot { overrides, structured_vars, gateway: None, ..snapshot };
        let (mut env, dotenv_warnings) = self.environments.assemble_with_warnings(&project, &caller.env)?;
        if purpose == LoadFor::PlayBack {
            stand_in_for_secrets(&snapshot.text, &mut env);
        }
        let mut gateway_file = None;
        if purpose.reads_gateway_file()
            && path.is_some()
            && let Some(found) = GatewayFile::locate(&project)
        {
            gateway_file = Some(GatewayFile::read(&found, &env, config.limits)?);
        }

        let find_plugin = |scheme: &str| {
            if !purpose.needs_plugins() && !SCHEMES_LEFT_TO_PLUGINS.contains(&scheme) {
                return Ok(());
            }
            self.find_plugin(scheme, &project, &env, &config).map_err(|failure| failure.message)
        };
        let given_from = match input_paths {
            InputPaths::FromCaller if !caller.cwd.is_empty() => Some(Path::new(&caller.cwd)),
            InputPaths::FromCaller | InputPaths::FromWorkflow => Some(&*project.folder),
            InputPaths::Refused => None,
        };
        let bindings = Bindings {
            env: &env,
            vars,
            input_files: Some(InputFiles { given_from, blobs: &self.blobs }),
            has_gateway: gateway_file.is_some() || !purpose.reads_gateway_file(),
            find_plugin: Some(&find_plugin),
        };
        let origin = match &path {
            None => Origin::BuiltIn,
            Some(path) if is_stored => Origin::Stored(path),
            Some(path) => Origin::File(path),
        };
        let loaded = self.recent.load(snapshot, origin, bindings, purpose.purpose(), config.limits);
        let mut other_warnings = gateway_file.as_ref().map(|file| file.warnings.clone()).unwrap_or_default();
        other_warnings.extend(dotenv_warnings);
        Ok(LoadedFile { loaded, path, project, env, config, gateway_file, other_warnings })
    }

    fn find_plugin(&self, scheme: &str, project: &Project, env: &Environment, config: &Config) -> Result<(), Failure> {
        let site = Site::of(project, env)?;
        let plugins = tokio::runtime::Handle::current().block_on(self.adapters.python.plugins(&site, config))?;
        plugin_for(scheme, &plugins, &site)?;
        Ok(())
    }

    /// Has the workflow's remote agents go through the project's gateway, if there are both. That starts its prober.
    pub(crate) fn attach_gateway(&self, valid: &mut ValidWorkflow) -> Result<()> {
        if valid.workflow.has_remote_agents()
            && let Some(file) = valid.gateway_file.take()
        {
            self.open_gateway(&file, &mut valid.resources)?;
            valid.variables.extend(file.variables);
            valid.snapshot.gateway = Some((file.config.path.clone(), file.text));
        }
        Ok(())
    }

    pub(in crate::runtime) fn open_gateway(&self, file: &GatewayFile, resources: &mut Resources) -> Result<()> {
        let secrets = &resources.secrets;
        secrets.add_all(&Secrets::of(&resources.env.0, |name| file.variables.contains(name)));
        for (name, value) in &file.secrets {
            secrets.add(name, value);
        }
        secrets.add_shapes_in("gateway.yaml", &file.text);
        let gateway = self.adapters.gateways.open(&file.config, &resources.env);
        resources.gateway = GatewayUse::Own(gateway.map_err(|failure| Error::invalid(failure.message))?);
        Ok(())
    }
}

impl LoadedFile {
    /// Its errors and warnings, with one for each variable that it is given and has no use for.
    pub(crate) fn diagnostics(&self) -> Vec<Diagnostic> {
        let mut all = self.loaded.diagnostics.clone();
        all.extend(self.loaded.unused_vars.iter().map(|name| unused_var_warning(name, &self.loaded.file)));
        all.extend(self.other_warnings.iter().cloned());
        all
    }

    /// Fails with all the workflow's errors, if it has any.
    pub(crate) fn into_valid(mut self) -> Result<ValidWorkflow> {
        let Some(workflow) = self.loaded.workflow.take() else {
            let name = self.path.as_deref().and_then(Path::file_name).unwrap_or_default();
            return Err(document::refusal(&name.to_string_lossy(), self.diagnostics()));
        };
        let Loaded { snapshot, variables, user_vars, inputs, secrets, .. } = self.loaded;
        Ok(ValidWorkflow {
            workflow,
            resources: Resources::new(self.project, self.env, secrets, self.config),
            path: self.path,
            snapshot,
            variables,
            user_vars,
            inputs,
            gateway_file: self.gateway_file,
        })
    }
}

impl ValidWorkflow {
    /// For looking at the workflow, with no run.
    pub(crate) fn into_scope(self) -> Scope {
        Scope::new(self.workflow, self.resources, RunOptions::default())
    }
}

/// The workflow's path, its text, and the project that it is in.
fn read(file: WorkflowFile, caller: &Caller, config: &Config) -> Result<(Option<PathBuf>, Snapshot, Project)> {
    match file {
        WorkflowFile::Hello => Ok((None, Snapshot::of_text(HELLO.to_owned()), project_around(&caller.cwd))),
        WorkflowFile::Path(written) => {
            let path = locate(&written, &caller.cwd)?;
            let text = document::read_text(&path, config.limits.file_bytes)?;
            let project = Project::around(path.parent().unwrap_or(&path));
            Ok((Some(path), Snapshot::of_text(text), project))
        }
        WorkflowFile::Unsaved { path, text } => {
            let project = Project::around(path.parent().unwrap_or(&path));
            Ok((Some(path), Snapshot::of_text(text), project))
        }
        WorkflowFile::Stored { path, snapshot, project } => Ok((Some(path), *snapshot, project)),
        WorkflowFile::OfCommand { text, project, .. } => Ok((None, Snapshot::of_text(text), project)),
    }
}

fn locate(path: &str, cwd: &str) -> Result<PathBuf> {
    let joined = Path::new(cwd).join(path);
    if path.is_empty() || joined.is_relative() {
        return Err(Error::invalid("`path` must name a workflow file").with_hint("give an absolute path, or `cwd` too"));
    }
    let found = joined.canonicalize().map_err(|cause| {
        let why = if cause.kind() == std::io::ErrorKind::NotFound { String::new() } else { format!(": {cause}") };
        Error::new(ErrorKind::FileNotFound, format!("Workflow '{path}' not found{why}"))
            .with_hint("`binex list` shows the workflows under the current folder")
    })?;
    if Format::of(&found).is_none() || found.to_str().is_none() {
        return Err(
            Error::invalid(format!("'{path}' is not a workflow file")).with_hint("use a .yaml, .yml or .json file")
        );
    }
    Ok(found)
}

/// The project that a client's directory is in.
pub(crate) fn project_around(cwd: &str) -> Project {
    let folder = Path::new("/").join(cwd);
    Project::around(&folder.canonicalize().unwrap_or(folder))
}

/// Gives each secret that is referred to and unset its marker as a value, with which fingerprints match the baseline's.
/// A node that would really be given it fails.
fn stand_in_for_secrets(text: &str, env: &mut Environment) {
    for line in text.lines() {
        for after_opening in line.split("${env.").skip(1) {
            if let Some((name, _)) = after_opening.split_once('}')
                && (has_secret_name(name) || line.contains("api_key"))
            {
                env.0.entry(name.to_owned()).or_insert_with(|| marker(name));
            }
        }
    }
}
