//! What `binex validate` says of a workflow, and of the health of its agents.

use std::collections::BTreeSet;

use binex_proto::{self as api, Result, Severity};
use futures_util::StreamExt;

use crate::adapters::{Adapters, Health, Resources};
use crate::runtime::{LoadedFile, Scope, ValidWorkflow, WorkflowLoader};
use crate::workflow::Node;

const PROBES_AT_ONCE: usize = 32;

/// This blocks.
pub(super) fn validate(file: LoadedFile) -> api::Validation {
    let mut validation = problems_of(&file);
    if let Ok(valid) = file.into_valid() {
        add_outline(&mut validation, valid);
    }
    validation
}

/// Like [`validate`]. If the workflow is valid, also returns it with the project's gateway attached, so that its agents
/// can be probed. This blocks.
pub(super) fn validate_to_probe(loader: &WorkflowLoader, file: LoadedFile) -> Result<(api::Validation, Option<Scope>)> {
    let mut validation = problems_of(&file);
    let Ok(mut valid) = file.into_valid() else { return Ok((validation, None)) };
    loader.attach_gateway(&mut valid)?;
    let scope = add_outline(&mut validation, valid);
    Ok((validation, Some(scope)))
}

fn problems_of(file: &LoadedFile) -> api::Validation {
    let diagnostics = file.diagnostics();
    let errors = lines_of(&diagnostics, Severity::Error);
    let warnings = lines_of(&diagnostics, Severity::Warning);
    api::Validation { errors, warnings, diagnostics, ..api::Validation::default() }
}

fn lines_of(diagnostics: &[api::Diagnostic], severity: Severity) -> Vec<String> {
    diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.severity() == severity)
        .map(|diagnostic| format!("{}:{}: {}", diagnostic.file, diagnostic.line, diagnostic.message))
        .collect()
}

/// Adds a valid workflow's name, agents, size and source files. Finding the source files reads its Python modules.
fn add_outline(validation: &mut api::Validation, valid: ValidWorkflow) -> Scope {
    let ValidWorkflow { workflow, resources, snapshot, .. } = &valid;
    let agents: BTreeSet<_> =
        workflow.nodes.iter().map(|node| String::from(resources.secrets.hide(&node.uri))).collect();
    validation.valid = true;
    validation.name = resources.secrets.hide(&workflow.name).into();
    validation.agents = agents.into_iter().filter(|uri| !uri.is_empty()).collect();
    validation.node_count = workflow.nodes.len() as u32;
    validation.edge_count = workflow.nodes.iter().map(|node| node.dependencies.len() as u32).sum();
    let mut sources: BTreeSet<_> = snapshot.prompts.keys().map(|path| resources.project.folder.join(path)).collect();
    sources.extend(workflow.children.iter().cloned());
    let scope = valid.into_scope();
    sources.extend(scope.python_files());
    validation.sources = sources.iter().map(|path| path.to_string_lossy().into_owned()).collect();
    scope
}

/// Asks each distinct agent for its health.
pub(super) async fn probe_agents(adapters: &Adapters, scope: &Scope) -> Vec<api::AgentProbe> {
    let mut seen = BTreeSet::new();
    let mut probes = Vec::new();
    for node in &scope.workflow.nodes {
        if !node.uri.is_empty() && seen.insert(&node.uri) {
            probes.push(probe(adapters, node, &scope.resources));
        }
    }
    futures_util::stream::iter(probes).buffered(PROBES_AT_ONCE).collect().await
}

async fn probe(adapters: &Adapters, node: &Node, resources: &Resources) -> api::AgentProbe {
    let found = match adapters.of(&node.agent) {
        Some(adapter) => adapter.health(&node.agent, resources).await,
        None => Health::Alive,
    };
    let (health, detail) = match found {
        Health::Alive => (api::Health::Alive, None),
        Health::Degraded(detail) => (api::Health::Degraded, Some(resources.quote(&detail))),
        Health::Down(detail) => (api::Health::Down, Some(resources.quote(&detail))),
    };
    api::AgentProbe { agent: resources.quote(&node.uri), health: health.into(), detail }
}
