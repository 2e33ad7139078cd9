//! The last few workflows that were loaded, so that many runs of one share the work and the result.
//!
//! A load is used again only if all that it was given is the same, and it has looked at nothing else: no prompt file, no
//! other workflow and no plugin.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::options::{Bindings, Origin, Purpose};
use super::whole::{Loaded, load};
use crate::config::Limits;
use crate::model::Snapshot;
use crate::project::Variables;

const MAX_LOADS: usize = 8;
/// For a workflow's text and its `--var`s together.
const MAX_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct RecentLoads(Mutex<VecDeque<Arc<RecentLoad>>>);

struct RecentLoad {
    path: Option<PathBuf>,
    snapshot: Snapshot,
    /// Whether a value could have been a path.
    reads_paths: bool,
    env: Variables,
    vars: Variables,
    has_gateway: bool,
    purpose: Purpose,
    limits: Limits,
    loaded: Loaded,
}

impl RecentLoads {
    /// Gives what [`load`] gives.
    pub(crate) fn load(
        &self,
        snapshot: Snapshot,
        origin: Origin,
        bindings: Bindings,
        purpose: Purpose,
        limits: Limits,
    ) -> Loaded {
        let Bindings { env, vars, has_gateway, .. } = bindings;
        let reads_paths = bindings.input_files.is_some_and(|files| files.given_from.is_some());
        let is_same = |earlier: &&Arc<RecentLoad>| {
            earlier.path.as_deref() == origin.path()
                && earlier.reads_paths == reads_paths
                && (earlier.has_gateway, earlier.purpose, earlier.limits) == (has_gateway, purpose, limits)
                && (&earlier.vars, &earlier.env, &earlier.snapshot) == (vars, &env.0, &snapshot)
        };
        let found = crate::lock(&self.0).iter().find(is_same).cloned();
        if let Some(earlier) = found {
            return earlier.loaded.clone();
        }
        let loaded = load(snapshot.clone(), origin, bindings, purpose, limits);
        let bytes = loaded.snapshot.text.len() + vars.values().map(String::len).sum::<usize>();
        if loaded.stands_alone && bytes <= MAX_BYTES {
            let path = origin.path().map(Path::to_owned);
            let (env, vars) = (env.0.clone(), vars.clone());
            let new = Arc::new(RecentLoad {
                path,
                snapshot,
                reads_paths,
                env,
                vars,
                has_gateway,
                purpose,
                limits,
                loaded: loaded.clone(),
            });
            let mut recent = crate::lock(&self.0);
            recent.push_front(new);
            recent.truncate(MAX_LOADS);
        }
        loaded
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::project::Environment;

    #[test]
    fn a_load_is_shared_only_while_all_that_it_reads_is_the_same() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("prompt.md"), "Hi").unwrap();
        std::fs::write(folder.path().join("child.yaml"), "name: c\nnodes: {a: {agent: local://echo}}").unwrap();
        let recent = RecentLoads::default();
        let load = |node: &str, variable: &str, var: &str| {
            let bindings = Bindings {
                env: &Environment([("A".into(), variable.into())].into()),
                vars: &[("b".into(), var.into())].into(),
                has_gateway: false,
                find_plugin: None,
                input_files: None,
            };
            let snapshot = Snapshot::of_text(format!("name: w\nnodes: {{a: {{{node}}}}}"));
            let path = folder.path().join("w.yaml");
            recent
                .load(snapshot, Origin::File(&path), bindings, Purpose::Run, Config::default().limits)
                .workflow
                .unwrap()
        };
        let plain = "agent: local://echo";
        let first = load(plain, "1", "1");
        assert!(Arc::ptr_eq(&first, &load(plain, "1", "1")));
        for other in [load(plain, "2", "1"), load(plain, "1", "2"), load("agent: human://input", "1", "1")] {
            assert!(!Arc::ptr_eq(&first, &other));
        }
        for node in
            ["agent: local://echo, system_prompt: file://prompt.md", "agent: workflow://child.yaml", "agent: x://y"]
        {
            assert!(!Arc::ptr_eq(&load(node, "1", "1"), &load(node, "1", "1")), "{node}");
        }
    }
}
