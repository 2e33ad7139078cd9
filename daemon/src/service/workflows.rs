//! Finding, reading and validating workflow files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use binex_proto::{self as api, Error, ErrorKind, Result, Severity};
use futures_util::StreamExt;

use super::Service;
use crate::adapters::{Health, Scope, Site, plugin_for};
use crate::config::Config;
use crate::document::{self, Format};
use crate::gateway::GatewayFile;
use crate::model::{BySpec, Override, Snapshot};
use crate::project::{Environment, Project, Variables};
use crate::runtime::Runtime;
use crate::secrets::has_secret_name;
use crate::workflow::{self, Bindings, Dependency, Loaded, Origin, Purpose};

const HELLO: &str = "name: hello-world
nodes:
  greeter: {agent: internal://greeter}
  responder: {agent: internal://responder, depends_on: [greeter]}
";
const PROBES_AT_ONCE: usize = 32;

/// A workflow, loaded with the variables of its project and its caller.
pub(super) struct Opened {
    pub(super) loaded: Loaded,
    pub(super) path: Option<PathBuf>,
    pub(super) project: Project,
    pub(super) env: Environment,
    pub(super) config: Arc<Config>,
    gateway: Option<GatewayFile>,
    /// The warnings about `gateway.yaml` and the `.env` files.
    project_warnings: Vec<api::Diagnostic>,
}

impl Opened {
    /// The workflow ready to use, and the rest of what was loaded; or its errors.
    pub(super) fn into_scope(self) -> Result<(Scope, Remainder)> {
        let Self { loaded, path, project, env, config, gateway, project_warnings } = self;
        let Loaded { workflow, diagnostics, file, snapshot, variables, user_vars, unused_vars, secrets, .. } = loaded;
        let warnings = Warnings { of_workflow: diagnostics, unused_vars, file, of_project: project_warnings };
        let Some(workflow) = workflow else {
            let name = path.as_deref().and_then(Path::file_name).unwrap_or_default();
            return Err(document::refusal(&name.to_string_lossy(), warnings.into_diagnostics()));
        };
        let remainder = Remainder {
            warnings,
            snapshot,
            variables,
            user_vars,
            path,
            gateway: gateway.filter(|_| workflow.has_remote_agents()),
        };
        Ok((Scope::new(workflow, project, env, secrets, config), remainder))
    }
}

/// What loading a workflow found, in the order in which it is shown.
#[derive(Default)]
pub(super) struct Warnings {
    of_workflow: Vec<api::Diagnostic>,
    pub(super) unused_vars: Vec<String>,
    file: String,
    of_project: Vec<api::Diagnostic>,
}

impl Warnings {
    pub(super) fn into_diagnostics(self) -> Vec<api::Diagnostic> {
        let mut diagnostics = self.of_workflow;
        diagnostics.extend(self.unused_vars.iter().map(|name| workflow::unused_var_warning(name, &self.file)));
        diagnostics.extend(self.of_project);
        diagnostics
    }
}

pub(super) struct Remainder {
    pub(super) warnings: Warnings,
    pub(super) snapshot: Snapshot,
    pub(super) variables: BTreeSet<String>,
    pub(super) user_vars: BTreeSet<String>,
    /// The gateway that its remote agents go through.
    pub(super) gateway: Option<GatewayFile>,
    pub(super) path: Option<PathBuf>,
}

pub(super) struct Opening {
    pub(super) purpose: Purpose,
    /// Whether a scheme that no plugin serves is an error.
    pub(super) needs_plugins: bool,
    /// Whether another gateway takes the place of the project's own.
    pub(super) external_gateway: bool,
    /// Whether no model or agent will be called, so that no key is needed.
    pub(super) is_offline: bool,
    pub(super) overrides: BTreeMap<String, Override>,
    pub(super) structured_vars: BTreeSet<String>,
    /// Used in place of the file.
    pub(super) stored: Option<(Snapshot, Project)>,
}

impl Opening {
    pub(super) fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            needs_plugins: true,
            external_gateway: false,
            is_offline: false,
            overrides: BTreeMap::new(),
            structured_vars: BTreeSet::new(),
            stored: None,
        }
    }
}

/// `path` is `None` for the built-in demonstration. This blocks.
pub(super) fn open(
    runtime: &Runtime,
    path: Option<&str>,
    caller: &api::Caller,
    vars: &Variables,
    opening: Opening,
) -> Result<Opened> {
    let config = runtime.config.current()?;
    let is_stored = opening.stored.is_some();
    let path = path.map(|path| if is_stored { Ok(path.into()) } else { locate(path, &caller.cwd) }).transpose()?;
    let (mut snapshot, project) = match (opening.stored, &path) {
        (Some(stored), _) => stored,
        (_, Some(path)) => (
            Snapshot::of_text(document::read_text(path, config.limits.file_bytes)?),
            Project::around(path.parent().unwrap_or(path)),
        ),
        _ => (Snapshot::of_text(HELLO.to_owned()), project_around(&caller.cwd)),
    };
    (snapshot.overrides, snapshot.gateway) = (opening.overrides, None);
    snapshot.structured_vars = opening.structured_vars;
    let (mut env, dotenv_warnings) = runtime.environments.assemble_with_warnings(&project, &caller.env)?;
    if opening.is_offline {
        stand_in_for_secrets(&snapshot.text, &mut env);
    }
    let origin = path.as_deref().map_or(Origin::BuiltIn, if is_stored { Origin::Stored } else { Origin::File });
    let gateway = GatewayFile::locate(&project).filter(|_| path.is_some() && !opening.external_gateway);
    let gateway = gateway.map(|path| GatewayFile::read(&path, &env, config.limits)).transpose()?;
    let has_gateway = gateway.is_some() || opening.external_gateway;
    let find_plugin = |scheme: &str| {
        let found = Site::of(&project, &env).and_then(|site| {
            let plugins =
                tokio::runtime::Handle::current().block_on(runtime.adapters.python.plugins(&site, &config))?;
            plugin_for(scheme, &plugins, &site).map(drop)
        });
        found.map_err(|failure| failure.message)
    };
    let bindings = Bindings {
        env: &env,
        vars,
        has_gateway,
        find_plugin: (opening.needs_plugins && !opening.is_offline).then_some(&find_plugin),
    };
    let loaded = workflow::load(snapshot, origin, bindings, opening.purpose, config.limits);
    let project_warnings = gateway.iter().flat_map(|file| file.warnings.clone()).chain(dotenv_warnings).collect();
    Ok(Opened { loaded, path, project, env, config, gateway, project_warnings })
}

/// Gives each secret that is referred to and unset its marker as a value, with which fingerprints match the baseline's.
/// A node that would really be given it fails.
fn stand_in_for_secrets(text: &str, env: &mut Environment) {
    for line in text.lines() {
        let names = line.split("${env.").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        for name in names.filter(|name| has_secret_name(name) || line.contains("api_key")) {
            env.0.entry(name.to_owned()).or_insert_with(|| crate::secrets::marker(name));
        }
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
    match Format::of(&found) {
        Some(_) if found.to_str().is_some() => Ok(found),
        _ => {
            Err(Error::invalid(format!("'{path}' is not a workflow file")).with_hint("use a .yaml, .yml or .json file"))
        }
    }
}

pub(super) fn project_around(cwd: &str) -> Project {
    let folder = Path::new("/").join(cwd);
    Project::around(&folder.canonicalize().unwrap_or(folder))
}

impl Service {
    pub(crate) async fn list_workflows(&self, caller: api::Caller) -> Result<api::WorkflowList> {
        let list = move |runtime: &Runtime| {
            let mut folders = vec![PathBuf::from(caller.cwd)];
            if crate::project::is_outside_projects(&folders[0]) {
                folders.extend(runtime.store.projects()?);
                folders[1..].sort();
            }
            Ok(workflow::discover(&folders, runtime.config.last_good().limits))
        };
        self.runtime.blocking(list).await
    }

    pub(crate) async fn get_schema(&self, _: api::Empty) -> Result<api::Json> {
        Ok(api::Json { text: workflow::json_schema().to_string() })
    }

    pub(crate) async fn validate(&self, request: api::ValidateRequest) -> Result<api::Validation> {
        let probe = request.probe;
        self.validation_of(self.open_to_check(request, Purpose::Check).await?, probe).await
    }

    pub(crate) async fn get_workflow(&self, request: api::ValidateRequest) -> Result<api::WorkflowFile> {
        self.workflow_file(request, Purpose::Check).await
    }

    /// As `get_workflow`, without the warnings about the `${user.*}` values that a form is about to ask for.
    pub(crate) async fn get_workflow_for_form(&self, request: api::ValidateRequest) -> Result<api::WorkflowFile> {
        self.workflow_file(request, Purpose::Form).await
    }

    async fn workflow_file(&self, request: api::ValidateRequest, purpose: Purpose) -> Result<api::WorkflowFile> {
        let opened = self.open_to_check(request, purpose).await?;
        let Loaded { workflow, snapshot, secrets, user_vars, .. } = &opened.loaded;
        let (mask, mut graph) = (|text| String::from(secrets.hide(text)), api::Graph::default());
        let no_nodes = BySpec::new();
        let nodes = workflow.as_ref().map_or(&no_nodes, |workflow| &workflow.nodes);
        for (index, node) in nodes.iter_enumerated() {
            let splitter = Some(&nodes[node.splitter().unwrap_or(index)]).filter(|node| node.fan_out().is_some());
            let group = splitter.map(|node| &node.id).or(node.pattern.as_ref().map(|pattern| &pattern.id)).cloned();
            graph.nodes.push(api::GraphNode {
                id: node.id.clone(),
                agent: mask(&node.uri),
                group,
                ..Default::default()
            });
            graph.edges.extend(node.dependencies.iter().map(|&Dependency { node: from, .. }| api::GraphEdge {
                from: nodes[from].id.clone(),
                to: node.id.clone(),
            }));
        }
        let (source, description) =
            (mask(&snapshot.text), mask(workflow.as_ref().map_or("", |workflow| &workflow.description)));
        let vars = user_vars.iter().cloned().collect();
        Ok(api::WorkflowFile {
            source,
            description,
            vars,
            graph: Some(graph),
            validation: Some(self.validation_of(opened, false).await?),
        })
    }

    async fn open_to_check(
        &self,
        api::ValidateRequest { caller, path, vars, .. }: api::ValidateRequest,
        purpose: Purpose,
    ) -> Result<Opened> {
        self.runtime
            .blocking(move |runtime| {
                open(runtime, Some(&path), &caller.unwrap_or_default(), &vars, Opening::new(purpose))
            })
            .await
    }

    async fn validation_of(
        &self,
        Opened { loaded, project, env, config, gateway, project_warnings, .. }: Opened,
        probe: bool,
    ) -> Result<api::Validation> {
        let diagnostics = Warnings {
            of_workflow: loaded.diagnostics,
            unused_vars: loaded.unused_vars,
            file: loaded.file,
            of_project: project_warnings,
        }
        .into_diagnostics();
        let lines = |severity| {
            let found = diagnostics.iter().filter(move |found| found.severity() == severity);
            found.map(|found| format!("{}:{}: {}", found.file, found.line, found.message)).collect()
        };
        let (errors, warnings) = (lines(Severity::Error), lines(Severity::Warning));
        let mut validation = api::Validation { errors, warnings, diagnostics, ..Default::default() };
        let Some(workflow) = loaded.workflow else { return Ok(validation) };

        let agents: BTreeSet<_> =
            workflow.nodes.iter().map(|node| String::from(loaded.secrets.hide(&node.uri))).collect();
        validation.valid = true;
        validation.name = loaded.secrets.hide(&workflow.name).into();
        validation.agents = agents.into_iter().filter(|uri| !uri.is_empty()).collect();
        validation.node_count = workflow.nodes.len() as u32;
        validation.edge_count = workflow.nodes.iter().map(|node| node.dependencies.len() as u32).sum();
        let mut scope = Scope::new(workflow, project, env, loaded.secrets, config);
        let prompts = loaded.snapshot.prompts.keys().map(|path| scope.project.folder.join(path));
        let modules: BTreeSet<_> = scope.workflow.nodes.iter().flat_map(|node| node.python_paths()).collect();
        let modules =
            modules.into_iter().filter_map(|path| Some(scope.python_site().ok()?.module_files(path))).flatten();
        let sources: BTreeSet<_> = prompts.chain(modules).chain(scope.workflow.children.clone()).collect();
        validation.sources = sources.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        if probe {
            gateway.iter().try_for_each(|file| self.runtime.attach_gateway(&mut scope, file))?;
            validation.health = self.probe_agents(&scope).await;
        }
        Ok(validation)
    }

    async fn probe_agents(&self, scope: &Scope) -> Vec<api::AgentProbe> {
        let mut seen = BTreeSet::new();
        let distinct = scope.workflow.nodes.iter().filter(|node| !node.uri.is_empty() && seen.insert(&node.uri));
        let probes: Vec<_> = distinct
            .map(|node| async move {
                let (health, detail) = match self.runtime.adapters.of(&node.agent).health(scope, node).await {
                    Health::Alive => (api::Health::Alive, None),
                    Health::Degraded(detail) => (api::Health::Degraded, Some(scope.quote(&detail))),
                    Health::Down(detail) => (api::Health::Down, Some(scope.quote(&detail))),
                };
                api::AgentProbe { agent: scope.quote(&node.uri), health: health.into(), detail }
            })
            .collect();
        futures_util::stream::iter(probes).buffered(PROBES_AT_ONCE).collect().await
    }
}
