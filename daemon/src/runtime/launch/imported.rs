//! Fingerprints for a run that was imported from Python Binex, which kept none. They are made from its copy of the workflow.

use std::collections::HashMap;
use std::path::Path;

use binex_proto::{Error, ErrorKind, Result};

use super::inherit::EarlierRun;
use crate::model::{Definition, RunState};
use crate::project::Variables;
use crate::runtime::reader::RunReader;
use crate::runtime::scope::Scope;
use crate::runtime::spec::RerunKind;
use crate::secrets::Secrets;
use crate::workflow::{self, Bindings, Origin, Purpose};

/// A node that this cannot show to be unchanged counts as edited. A resume would silently repeat such a node if it had
/// completed, and is refused.
pub(super) fn fingerprint_nodes(
    reader: &RunReader,
    earlier: &mut EarlierRun,
    scope: &Scope,
    new: &RunState,
) -> Result<()> {
    let mut then = definitions_then(reader, earlier, scope)?;
    let now: HashMap<_, _> =
        new.nodes.iter().filter_map(|node| Some((&node.plan.id, node.plan.definition.as_ref()?))).collect();
    let mut first_in_doubt = None;
    for node in &mut earlier.state.nodes {
        let Some(current) = now.get(&node.plan.id) else { continue };
        let old = then.remove(&node.plan.id).unwrap_or_default();
        if old.differs_from(current) && node.has_completed() {
            first_in_doubt.get_or_insert_with(|| node.plan.id.clone());
        }
        // What its code was then is unknown, so that never counts as an edit.
        node.plan.definition = Some(Definition { code: current.code.clone(), ..old });
    }
    if let RerunKind::Resume { .. } = earlier.kind
        && let Some(node) = first_in_doubt
    {
        let first_unfinished = earlier.state.nodes.iter().find(|node| !node.has_completed());
        let from = first_unfinished.map_or("NODE", |node| &node.plan.id);
        return Err(Error::new(ErrorKind::WorkflowDrift, format!("`{node}` may have changed since this imported run"))
            .with_hint(format!(
                "replay it from `{node}`, or from `{from}` with --allow-drift to keep the old output"
            )));
    }
    Ok(())
}

/// By node id. It is empty if the copy does not load.
fn definitions_then(reader: &RunReader, earlier: &EarlierRun, scope: &Scope) -> Result<HashMap<String, Definition>> {
    let resources = &scope.resources;
    let snapshot =
        match reader.opened_snapshot(&earlier.setup, &Secrets::default(), &|unopened| scope.secret_named(unopened))? {
            Ok(snapshot) => snapshot,
            Err(_) => reader.shown_snapshot(&earlier.setup)?,
        };
    let bindings = Bindings {
        env: &resources.env,
        vars: &Variables::new(),
        has_gateway: true,
        find_plugin: None,
        input_files: None,
    };
    let origin = Origin::Stored(Path::new("imported.json"));
    let mut definitions = HashMap::new();
    if let Some(workflow) = workflow::load(snapshot, origin, bindings, Purpose::Check, resources.config.limits).workflow
    {
        for node in &workflow.nodes {
            definitions.insert(node.id.clone(), workflow.definition_of(node, &resources.secrets));
        }
    }
    Ok(definitions)
}
