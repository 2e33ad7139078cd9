//! Which adapters there are, and whether a workflow's are all there.

use std::collections::HashMap;

use binex_proto::{self as api, Error, Result};

use super::Service;
use super::workflows::{Opening, open, project_around};
use crate::adapters::{Scope, Site};
use crate::model::Failure;
use crate::runtime::Runtime;
use crate::workflow::{Agent, BUILT_IN_SCHEMES, Node, Purpose, PythonEntry};

impl Service {
    pub(crate) async fn list_plugins(&self, caller: api::Caller) -> Result<api::PluginList> {
        let project = project_around(&caller.cwd);
        let env = self.runtime.environments.assemble(&project, &caller.env)?;
        let unavailable = |failure: Failure| Error::unavailable(format!("cannot list plugins: {}", failure.message));
        let site = Site::of(&project, &env).map_err(unavailable)?;
        let found = self.runtime.adapters.python.plugins(&site, &*self.runtime.config.current()?).await;
        let plugins = found.map_err(unavailable)?;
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
        let scope = self.runtime.blocking(move |runtime: &Runtime| {
            let opening = Opening { needs_plugins: false, ..Opening::new(Purpose::Check) };
            open(runtime, Some(&path), &caller.unwrap_or_default(), &vars, opening)?
                .into_scope()
                .map(|(scope, _)| scope)
        });
        let scope = scope.await?;
        let mut known = HashMap::new();
        let mut nodes = Vec::new();
        for node in &scope.workflow.nodes {
            let key = (&node.uri, served_by(node), Vec::from_iter(node.python_paths()));
            if !known.contains_key(&key) {
                known.insert(key.clone(), self.problem_of(&scope, node).await);
            }
            let problem = known[&key].clone();
            nodes.push(api::NodeCheck {
                node: node.id.clone(),
                agent: scope.quote(&node.uri),
                adapter: key.1,
                problem,
            });
        }
        let site = scope.workflow.has_python().then(|| scope.python_site().ok()).flatten();
        let interpreter = site.map(|site| site.interpreter.to_string_lossy().into_owned());
        Ok(api::PluginCheck { ok: nodes.iter().all(|node| node.problem.is_none()), interpreter, nodes })
    }

    async fn problem_of(&self, scope: &Scope, node: &Node) -> Option<String> {
        let failure = self.runtime.adapters.python.check(scope, node).await.err()?;
        Some(scope.secrets.hide(&failure.message).into())
    }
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
