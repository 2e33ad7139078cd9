//! Finds again the values that a run kept only keyed hashes of, among those that are at hand now.

use std::collections::BTreeSet;

use binex_proto::{Error, Result};

use crate::model::{RunId, RunSetup};
use crate::project::{Environment, Variables};
use crate::runtime::mailbox::RecoveryInputs;
use crate::secrets::is_credential;
use crate::store::Store;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// The very value that the run started with.
    Same,
    /// For a credential, any value. A shell may give each of its windows another `…_SESSION_KEY`.
    Present,
}

pub(super) struct Search<'a> {
    store: &'a Store,
    inputs: &'a RecoveryInputs,
    /// Where to look, best first.
    environments: Vec<Environment>,
    /// What has not been found, in the words of a message.
    missing: BTreeSet<String>,
}

impl<'a> Search<'a> {
    pub(super) fn new(store: &'a Store, inputs: &'a RecoveryInputs, environments: Vec<Environment>) -> Self {
        Self { store, inputs, environments, missing: BTreeSet::new() }
    }

    /// Gives a variable of `env` the value that the run started with. `hash` is `None` for one that was unset, which
    /// stays unset so that the run never moves to another endpoint or key.
    pub(super) fn restore(&mut self, name: &str, hash: Option<&str>, need: Need, env: &mut Environment) {
        env.0.remove(name);
        let Some(hash) = hash else { return };
        if self.inputs.force
            && let Some(value) = self.inputs.env.get(name)
        {
            env.0.insert(name.to_owned(), value.clone());
            return;
        }
        let candidates = self.in_environments(name);
        let is_a_credential = candidates.first().is_some_and(|value| is_credential(name, value));
        let need = if is_a_credential { need } else { Need::Same };
        if let Some(value) = self.choose(name, hash, candidates, need) {
            env.0.insert(name.to_owned(), value);
        }
    }

    /// For a variable of which the run has no hash.
    pub(super) fn require_present(&mut self, name: &str, env: &Environment) {
        if !env.0.contains_key(name) && !self.inputs.force {
            self.missing.insert(name.to_owned());
        }
    }

    /// The secrets of a run's files and `--var`s, by label, from wherever they first came. This is for a run whose own
    /// copy of them cannot be opened: one that was started in format 1, or restored into another home.
    pub(super) fn written_secrets(&mut self, setup: &RunSetup, keys_in_files: &[(String, String)]) -> Variables {
        let mut found = Variables::new();
        for (label, hash) in &setup.secret_hashes {
            let (what, mut candidates) = match label.split_once('.') {
                Some(("user", var)) => (format!("`--var {var}`"), Vec::from_iter(self.inputs.vars.get(var).cloned())),
                Some(("api_key", node)) => (format!("the `api_key` of `{node}` in its workflow file"), Vec::new()),
                Some(("gateway", entry)) => (format!("`{entry}` in gateway.yaml"), Vec::new()),
                // No variable has such a name, and opening the text will say what is lacking.
                _ if label.contains([' ', '.']) => continue,
                _ => (label.clone(), self.in_environments(label)),
            };
            // A key may have moved within the file. A changed one is taken only from its own node, never from another's.
            for (owner, key) in keys_in_files {
                if owner == label || self.store.fingerprint(key) == *hash {
                    candidates.push(key.clone());
                }
            }
            let candidates = candidates.iter().map(|value| value.trim().to_owned()).collect();
            if let Some(value) = self.choose(&what, hash, candidates, Need::Same) {
                found.insert(label.clone(), value);
            }
        }
        found
    }

    fn in_environments(&self, name: &str) -> Vec<String> {
        self.environments.iter().filter_map(|env| env.0.get(name).cloned()).collect()
    }

    /// The candidate with this hash, or else the best one if any will do. If there is none, `what` counts as missing.
    fn choose(&mut self, what: &str, hash: &str, candidates: Vec<String>, need: Need) -> Option<String> {
        let mut chosen = candidates.iter().find(|value| self.store.fingerprint(value) == hash);
        if chosen.is_none() && (need == Need::Present || self.inputs.force) {
            chosen = candidates.first();
        }
        if chosen.is_none() {
            self.missing.insert(what.to_owned());
        }
        chosen.cloned()
    }

    pub(super) fn require_all_found(&self, run: RunId) -> Result<()> {
        if self.missing.is_empty() {
            return Ok(());
        }
        let missing = Vec::from_iter(self.missing.iter().map(String::as_str)).join(", ");
        Err(Error::conflict(format!("it needs {missing} as when it started")).with_hint(format!(
            "set that and run `binex resume {run}`, with --force if the value has changed on purpose"
        )))
    }
}
