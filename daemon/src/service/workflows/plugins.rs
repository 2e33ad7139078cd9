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
        let plugins = self.python.plugins(&site, &config).await.map_err(cannot_list)?;
        let conflict = |prefix: &String| match plugins.iter().filter(|plugin| plugin.prefix == *prefix).count() {
            _ if BUILT_IN_SCHEMES.contains(&prefix.as_str()) => Some("unused: the scheme is built in".to_owned()),
            1 => None,
            count => Some(format!("unusable: {count} packages serve this scheme")),
        };
        let built_in =
            |&prefix: &&str| api::BuiltInAdapter { prefix: prefix.into(), adapter: format!("{prefix} (binexd)") };
        Ok(api::PluginList {
            builtins: BUILT_IN_SCHEMES.iter().map(built_in).collect(),
            plugins: Vec::from_iter(plugins.iter().map(|plugin| api::Plugin {
                prefix: plugin.prefix.clone(),
                package: plugin.package.clone(),
                version: plugin.version.clone(),
                problem: conflict(&plugin.prefix),
            })),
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
        let mut known = HashMap::new();
        let mut nodes = Vec::new();
        for node in &workflow.nodes {
            let key = (&node.uri, served_by(node), Vec::from_iter(node.python_paths()));
            if !known.contains_key(&key) {
                known.insert(key.clone(), self.problem_of(resources, node).await);
            }
            let problem = known[&key].clone();
            nodes.push(api::NodeCheck {
                node: node.id.clone(),
                agent: resources.quote(&node.uri),
                adapter: key.1,
                problem,
            });
        }
        Ok(api::PluginCheck { ok: nodes.iter().all(|node| node.problem.is_none()), interpreter, nodes })
    }

    async fn problem_of(&self, resources: &Resources, node: &Node) -> Option<String> {
        let failure = self.python.check(&node.agent, resources).await.err()?;
        Some(resources.secrets.hide(&failure.message).into())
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
    match &node.agent {
        Agent::Python(python) => match &python.entry {
            PythonEntry::Handler => "Python handler".to_owned(),
            PythonEntry::Inline(class) => class.clone(),
            PythonEntry::Installed => "plugin".to_owned(),
        },
        _ => "built in".to_owned(),
    }
}
