//! Lockfiles, in Python Binex's format: hashes of what each node asks, and of whom.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use binex_proto::{self as api, Error, ErrorKind, Result};
use fancy_regex::Regex;
use serde_json::{Value, json};

use super::Service;
use super::workflows::{Opening, open};
use crate::adapters::Scope;
use crate::model::{Json, SpecIndex, python_hash};
use crate::project::Variables;
use crate::runtime::Runtime;
use crate::workflow::{Agent, Node, Purpose};

const COMPARED: [(&str, &str); 5] = [
    ("agent", "agent"),
    ("prompt_hash", "prompt"),
    ("params_hash", "config"),
    ("tools_hash", "tools"),
    ("depends_on", "dependencies"),
];

/// A lockfile that Python Binex or format 1 wrote has none of these, and is not held to them.
const COMPARED_IF_LOCKED: [(&str, &str); 2] = [("code_hash", "code"), ("workflow_hash", "workflow")];

impl Service {
    pub(crate) async fn freeze(&self, request: api::FreezeRequest) -> Result<api::Frozen> {
        self.runtime.blocking(move |runtime| freeze(runtime, &request)).await
    }
}

/// Returns the lockfile's path.
pub(super) fn require_no_drift(runtime: &Runtime, request: &api::FreezeRequest) -> Result<PathBuf> {
    let api::Frozen { lockfile, drift, .. } = freeze(runtime, request)?;
    if drift.is_empty() {
        return Ok(lockfile.into());
    }
    let message = format!("the workflow differs from {lockfile}: {}", drift.join("; "));
    Err(Error::new(ErrorKind::WorkflowDrift, message).with_hint("`binex freeze` it again, if that is meant"))
}

fn freeze(runtime: &Runtime, request: &api::FreezeRequest) -> Result<api::Frozen> {
    let caller = request.caller.clone().unwrap_or_default();
    let opening = Opening { needs_plugins: false, external_gateway: true, ..Opening::new(Purpose::Check) };
    let (scope, _) = open(runtime, Some(&request.path), &caller, &Variables::new(), opening)?.into_scope()?;
    let written = scope.workflow.nodes.iter().filter(|node| !matches!(node.agent, Agent::Gather));
    let nodes: BTreeMap<_, _> = written.map(|node| (node.id.clone(), entry_of(node, &scope))).collect();
    let path: PathBuf = Path::new("/").join(&caller.cwd).join(if request.lockfile.is_empty() {
        "binex.lock"
    } else {
        &request.lockfile
    });
    let mut frozen = api::Frozen {
        lockfile: path.to_string_lossy().into_owned(),
        nodes: nodes.len() as u32,
        unpinned: nodes.iter().filter(|(_, entry)| entry["pinned"] == false).map(|(id, _)| id.clone()).collect(),
        drift: Vec::new(),
    };
    if !request.check {
        let text = format!(
            "{:#}\n",
            json!({"version": 1, "workflow": scope.secrets.hide(&scope.workflow.name), "nodes": nodes})
        );
        return std::fs::write(&path, text)
            .map(|()| frozen)
            .map_err(|cause| Error::conflict(format!("cannot write {}: {cause}", path.display())));
    }
    let unusable = |problem: String| Error::conflict(problem).with_hint("`binex freeze FILE` writes a lockfile");
    let text = crate::document::read_text(&path, 4 * scope.config.limits.file_bytes)
        .map_err(|error| unusable(error.message))?;
    let broken = |cause| {
        Error::conflict(format!("{} is not JSON: {cause}", path.display())).with_hint("restore it from version control")
    };
    // An older lockfile may have a password in an agent's address, which is hidden now.
    let locked = Some(serde_json::from_str::<Value>(&scope.secrets.hide(&text)).map_err(broken)?)
        .filter(|lock| lock["version"] == 1);
    let locked = locked
        .as_ref()
        .and_then(|lock| lock["nodes"].as_object())
        .ok_or_else(|| unusable(format!("{} is not a lockfile", path.display())))?;
    frozen.drift.extend(locked.keys().filter(|&id| !nodes.contains_key(id)).map(|id| format!("`{id}` was removed")));
    for (id, entry) in &nodes {
        let changed = |old: &Value| {
            let compared = COMPARED.iter().chain(COMPARED_IF_LOCKED.iter().filter(|(key, _)| !old[key].is_null()));
            Vec::from_iter(compared.filter(|(key, _)| old[key] != entry[key]).map(|&(_, what)| what))
        };
        frozen.drift.extend(match locked.get(id).map(changed) {
            None => Some(format!("`{id}` was added")),
            Some(parts) => (!parts.is_empty()).then(|| format!("`{id}` changed its {}", parts.join(", "))),
        });
    }
    Ok(frozen)
}

fn entry_of(node: &Node, scope: &Scope) -> Value {
    static PINNED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\d{4}-\d\d-\d\d|\d{8}|@sha256:|:[0-9a-f]{12}").expect("a tested pattern"));
    let hash = |value: &Value| {
        python_hash(&serde_json::from_str(scope.secrets.by_name(&Json::of(value)).raw()).unwrap_or_default())[..16]
            .to_owned()
    };
    let nodes = &scope.workflow.nodes;
    // In the file, a gatherer's result goes by the id of its `foreach`.
    let id_of = |index: SpecIndex| &nodes[nodes[index].splitter().unwrap_or(index)].id;
    let prompt = node
        .system_prompt
        .as_ref()
        .map(|prompt| prompt.render(&mut |reference| Json::of(&reference.canonical(id_of(reference.node)))));
    let tools = node
        .setting("tools")
        .map_or(Vec::new(), |tools| serde_json::from_str(tools.raw()).unwrap_or(vec![tools.clone()]));
    let mut tools: Vec<_> = tools.iter().map(Json::text).collect();
    let mut depends_on: Vec<_> = node.declared().map(id_of).collect();
    tools.sort();
    depends_on.sort();
    let mut entry = json!({
        "agent": scope.secrets.hide(&node.uri),
        "prompt_hash": hash(&json!(prompt)),
        "params_hash": hash(&json!(node.public_config())),
        "tools_hash": hash(&json!(tools)),
        "depends_on": depends_on,
    });
    if let Agent::Llm(llm) = &node.agent {
        (entry["model"], entry["pinned"]) =
            (json!(llm.model.written), json!(PINNED.is_match(&llm.model.written).unwrap_or(false)));
    }
    entry["node_hash"] = hash(&entry).into();
    let definition = scope.definition_of(node);
    for (key, hash) in [("code_hash", definition.code), ("workflow_hash", definition.nested)] {
        if let Some(hash) = hash {
            entry[key] = hash.into();
        }
    }
    entry
}
