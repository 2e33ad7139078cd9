//! Which adapters there are, and whether a workflow's are all there.

use std::collections::HashMap;
use std::sync::Arc;

use binex_proto::{self as api, Error, Result};

use crate::adapters::{PythonAdapter, Resources};
use crate::blocking::blocking;
use crate::model::Failure;
use crate::python_site::Site;
use crate::runtime::{LoadFor, LoadRequest, ValidWorkflow, WorkflowLoader, project_around};
use crate::workflow::{Agent, BUILT_IN_SCHEMES, Node, PythonEntry};

pub(crate) struct Plugins {
    loader: WorkflowLoader,
    python: Arc<PythonAdapter>,
}

/// Nodes that agree in all of this get the same result from a check, so only the first of them is checked.
#[derive(Clone, PartialEq, Eq, Hash)]
struct CheckKey<'a> {
    uri: &'a str,
    adapter: String,
    python_paths: Vec<&'a String>,
}

impl Plugins {
    pub(in crate::service) fn new(loader: WorkflowLoader, python: Arc<PythonAdapter>) -> Self {
        Self { loader, python }
    }

    pub(crate) async fn list_plugins(&self, caller: api::Caller) -> Result<api::PluginList> {
        let loader = self.loader.clone();
        let (site, config) = blocking(move || {
            let project = project_around(&caller.cwd);
            let env = loader.environments().assemble(&project, &caller.env)?;
            let site = Site::of(&project, &env).map_err(cannot_list)?;
            Ok::<_, Error>((site, loader.config().current()?))
        })
        .await?;
        let installed = self.python.plugins(&site, &config).await.map_err(cannot_list)?;
        let mut plugins = Vec::new();
        for plugin in &installed {
            let package_count = installed.iter().filter(|other| other.prefix == plugin.prefix).count();
            plugins.push(api::Plugin {
                prefix: plugin.prefix.clone(),
                package: plugin.package.clone(),
                version: plugin.version.clone(),
                problem: conflict_over(&plugin.prefix, package_count),
            });
        }
        Ok(api::PluginList {
            builtins: BUILT_IN_SCHEMES.iter().copied().map(built_in_adapter).collect(),
            plugins,
            interpreter: site.interpreter.to_string_lossy().into_owned(),
        })
    }

    pub(crate) async fn check_plugins(&self, request: api::ValidateRequest) -> Result<api::PluginCheck> {
        let api::ValidateRequest { caller, path, vars, .. } = request;
        let caller = caller.unwrap_or_default();
        let loader = self.loader.clone();
        let (valid, interpreter) = blocking(move || {
            let valid = loader.load(LoadRequest::of_path(&path, LoadFor::PluginCheck, &caller, &vars))?.into_valid()?;
            let interpreter = interpreter_of(&valid);
            Ok::<_, Error>((valid, interpreter))
        })
        .await?;
        let ValidWorkflow { workflow, resources, .. } = &valid;
        let mut problems = HashMap::new();
        let mut nodes = Vec::new();
        for node in &workflow.nodes {
            let key =
                CheckKey { uri: &node.uri, adapter: served_by(node), python_paths: node.python_paths().collect() };
            if !problems.contains_key(&key) {
                problems.insert(key.clone(), self.problem_of(resources, node).await);
            }
            nodes.push(api::NodeCheck {
                node: node.id.clone(),
                agent: resources.quote(&node.uri),
                problem: problems[&key].clone(),
                adapter: key.adapter,
            });
        }
        Ok(api::PluginCheck { ok: nodes.iter().all(|node| node.problem.is_none()), interpreter, nodes })
    }

    async fn problem_of(&self, resources: &Resources, node: &Node) -> Option<String> {
        let failure = self.python.check(&node.agent, resources).await.err()?;
        Some(resources.secrets.hide(&failure.message).into())
    }
}

fn built_in_adapter(scheme: &str) -> api::BuiltInAdapter {
    api::BuiltInAdapter { prefix: scheme.into(), adapter: format!("{scheme} (binexd)") }
}

/// Why a plugin cannot serve its scheme, which `package_count` packages offer to serve.
fn conflict_over(scheme: &str, package_count: usize) -> Option<String> {
    if BUILT_IN_SCHEMES.contains(&scheme) {
        Some("unused: the scheme is built in".to_owned())
    } else if package_count > 1 {
        Some(format!("unusable: {package_count} packages serve this scheme"))
    } else {
        None
    }
}

fn cannot_list(failure: Failure) -> Error {
    Error::unavailable(format!("cannot list plugins: {}", failure.message))
}

/// `None` for a workflow without Python, or if no interpreter is found. This blocks.
fn interpreter_of(valid: &ValidWorkflow) -> Option<String> {
    if !valid.workflow.has_python() {
        return None;
    }
    let site = valid.resources.python_site().ok()?;
    Some(site.interpreter.to_string_lossy().into_owned())
}

fn served_by(node: &Node) -> String {
    let Agent::Python(python) = &node.agent else { return "built in".to_owned() };
    match &python.entry {
        PythonEntry::Handler => "Python handler".to_owned(),
        PythonEntry::Inline(class) => class.clone(),
        PythonEntry::Installed => "plugin".to_owned(),
    }
}
