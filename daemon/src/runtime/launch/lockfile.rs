//! Lockfiles, in Python Binex's format: hashes of what each node asks, and of whom. All of this blocks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use binex_proto::{Caller, Error, ErrorKind, Result};
use fancy_regex::Regex;
use serde_json::{Map, Value, json};

use super::loading::{LoadFor, LoadRequest, WorkflowLoader};
use crate::model::{Json, SpecIndex, python_hash};
use crate::project::Variables;
use crate::runtime::scope::Scope;
use crate::workflow::{Agent, Node};

/// The keys of an entry that must match, each with the word for it in a message.
const COMPARED: [(&str, &str); 5] = [
    ("agent", "agent"),
    ("prompt_hash", "prompt"),
    ("params_hash", "config"),
    ("tools_hash", "tools"),
    ("depends_on", "dependencies"),
];

/// A lockfile that Python Binex or format 1 wrote has none of these, and is not held to them.
const COMPARED_IF_LOCKED: [(&str, &str); 2] = [("code_hash", "code"), ("workflow_hash", "workflow")];

/// What a lockfile would say of a workflow as it is now.
pub(crate) struct Lock {
    scope: Scope,
    /// By node id.
    entries: BTreeMap<String, Value>,
}

/// Where a lockfile is. An empty name stands for the usual one.
pub(crate) fn lockfile_path(name: &str, caller: &Caller) -> PathBuf {
    Path::new("/").join(&caller.cwd).join(if name.is_empty() { "binex.lock" } else { name })
}

impl Lock {
    pub(crate) fn of(loader: &WorkflowLoader, workflow: &str, caller: &Caller) -> Result<Self> {
        let file = loader.load(LoadRequest::of_path(workflow, LoadFor::Lockfile, caller, &Variables::new()))?;
        let scope = file.into_valid()?.into_scope();
        let mut entries = BTreeMap::new();
        // A gatherer is not written in the file, and its splitter stands for the whole `foreach`.
        for node in scope.workflow.nodes.iter().filter(|node| node.splitter().is_none()) {
            entries.insert(node.id.clone(), entry_of(node, &scope));
        }
        Ok(Self { scope, entries })
    }

    pub(crate) fn node_count(&self) -> usize {
        self.entries.len()
    }

    /// The nodes whose model's name has no date or digest, and so may come to mean another model.
    pub(crate) fn unpinned(&self) -> Vec<String> {
        self.entries.iter().filter(|(_, entry)| entry["pinned"] == false).map(|(id, _)| id.clone()).collect()
    }

    /// The text of the lockfile.
    pub(crate) fn text(&self) -> String {
        let name = self.scope.resources.secrets.hide(&self.scope.workflow.name);
        format!("{:#}\n", json!({"version": 1, "workflow": name, "nodes": self.entries}))
    }

    /// Each way in which the workflow differs from a lockfile.
    pub(crate) fn drift_from(&self, lockfile: &Path) -> Result<Vec<String>> {
        let locked = self.read_entries(lockfile)?;
        let mut drift = Vec::new();
        for id in locked.keys().filter(|&id| !self.entries.contains_key(id)) {
            drift.push(format!("`{id}` was removed"));
        }
        for (id, entry) in &self.entries {
            let Some(old) = locked.get(id) else {
                drift.push(format!("`{id}` was added"));
                continue;
            };
            let compared = COMPARED.iter().chain(COMPARED_IF_LOCKED.iter().filter(|(key, _)| !old[key].is_null()));
            let changed: Vec<_> = compared.filter(|(key, _)| old[key] != entry[key]).map(|&(_, word)| word).collect();
            if !changed.is_empty() {
                drift.push(format!("`{id}` changed its {}", changed.join(", ")));
            }
        }
        Ok(drift)
    }

    pub(super) fn require_no_drift(&self, lockfile: &Path) -> Result<()> {
        let drift = self.drift_from(lockfile)?;
        if drift.is_empty() {
            return Ok(());
        }
        let message = format!("the workflow differs from {}: {}", lockfile.display(), drift.join("; "));
        Err(Error::new(ErrorKind::WorkflowDrift, message).with_hint("`binex freeze` it again, if that is meant"))
    }

    fn read_entries(&self, lockfile: &Path) -> Result<Map<String, Value>> {
        let unusable = |problem: String| Error::conflict(problem).with_hint("`binex freeze FILE` writes a lockfile");
        let resources = &self.scope.resources;
        let text = crate::document::read_text(lockfile, 4 * resources.config.limits.file_bytes)
            .map_err(|error| unusable(error.message))?;
        // An older lockfile may have a password in an agent's address, which today's entries hide.
        let mut whole: Value = serde_json::from_str(&resources.secrets.hide(&text)).map_err(|cause| {
            Error::conflict(format!("{} is not JSON: {cause}", lockfile.display()))
                .with_hint("restore it from version control")
        })?;
        if whole["version"] == 1
            && let Value::Object(entries) = whole["nodes"].take()
        {
            return Ok(entries);
        }
        Err(unusable(format!("{} is not a lockfile", lockfile.display())))
    }
}

fn entry_of(node: &Node, scope: &Scope) -> Value {
    static PINNED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\d{4}-\d\d-\d\d|\d{8}|@sha256:|:[0-9a-f]{12}").expect("a tested pattern"));
    let prompt = node.system_prompt.as_ref().map(|prompt| {
        prompt.render(&mut |reference| Json::of(&reference.canonical(written_id(reference.node, scope))))
    });
    let mut depends_on: Vec<_> = node.declared().map(|index| written_id(index, scope)).collect();
    depends_on.sort_unstable();
    let mut entry = json!({
        "agent": scope.resources.secrets.hide(&node.uri),
        "prompt_hash": hash_of(&json!(prompt), scope),
        "params_hash": hash_of(&json!(node.public_config()), scope),
        "tools_hash": hash_of(&json!(sorted_tools(node)), scope),
        "depends_on": depends_on,
    });
    if let Agent::Llm(llm) = &node.agent {
        entry["model"] = json!(llm.model.written);
        entry["pinned"] = json!(PINNED.is_match(&llm.model.written).unwrap_or(false));
    }
    entry["node_hash"] = hash_of(&entry, scope).into();
    let definition = scope.definition_of(node);
    if let Some(hash) = definition.code {
        entry["code_hash"] = hash.into();
    }
    if let Some(hash) = definition.nested {
        entry["workflow_hash"] = hash.into();
    }
    entry
}

/// The id by which the file names a node. For a gatherer, that is the id of its `foreach`.
fn written_id(index: SpecIndex, scope: &Scope) -> &str {
    let nodes = &scope.workflow.nodes;
    &nodes[nodes[index].splitter().unwrap_or(index)].id
}

fn sorted_tools(node: &Node) -> Vec<String> {
    let Some(written) = node.setting("tools") else { return Vec::new() };
    let entries: Vec<Json> = serde_json::from_str(written.raw()).unwrap_or_else(|_| vec![written.clone()]);
    let mut tools: Vec<_> = entries.iter().map(|entry| entry.text().into_owned()).collect();
    tools.sort();
    tools
}

/// Python Binex's hash, with each secret standing by its name.
fn hash_of(value: &Value, scope: &Scope) -> String {
    let without_secrets = scope.resources.secrets.by_name(&Json::of(value));
    python_hash(&serde_json::from_str(without_secrets.raw()).unwrap_or_default())[..16].to_owned()
}
