//! Reads a `workflow://` node. Its file must be there, and must not lead back to itself.

use std::path::{Path, PathBuf};

use super::loader::Loader;
use super::options::Origin;
use crate::document::{self, Fields, Findings, Format, Item, Map};
use crate::workflow::inputs::declared_inputs;

impl Loader<'_> {
    /// The path of the child workflow's file.
    pub(super) fn child(&mut self, item: &Item, target: &str, node: Fields) -> Option<PathBuf> {
        let own_path = self.origin.path()?;
        let path = own_path.with_file_name("").join(target);
        let visited = self.visit_child(&path, &mut vec![own_path.to_owned()]);
        // A stored run must load whatever has become of its children's files.
        if let Err(problem) = visited
            && matches!(self.origin, Origin::File(_))
        {
            self.findings.error(&item.span, problem).hint("a relative path starts at the workflow's folder");
        }
        let path = path.canonicalize().unwrap_or(path);
        if let Origin::File(_) = self.origin {
            self.require_inputs_of_child(item, &path, node);
        }
        Some(path)
    }

    /// A node passes its `item` and its loop's `feedback` by itself.
    fn require_inputs_of_child(&mut self, item: &Item, child: &Path, node: Fields) {
        let is_passed = |name: &str| {
            let is_written = node.get("inputs").and_then(Item::as_map).is_some_and(|inputs| inputs.contains_key(name));
            is_written || name == "feedback" || (name == "item" && node.get("foreach").is_some())
        };
        for name in self.required_by_children.get(child).into_iter().flatten().filter(|name| !is_passed(name)) {
            self.findings
                .error(&item.span, format!("its workflow needs the input `{name}`"))
                .hint(format!("add `{name}` to this node's `inputs`"));
        }
    }

    /// Adds a file to `Loader::children`, and all that it leads to. `callers` are the files on the way to it.
    fn visit_child(&mut self, path: &Path, callers: &mut Vec<PathBuf>) -> Result<(), String> {
        let path = path.canonicalize().unwrap_or(path.to_owned());
        if callers.contains(&path) {
            let names: Vec<_> = callers.iter().chain([&path]).filter_map(|path| path.file_name()?.to_str()).collect();
            return Err(format!("these workflows run each other in a cycle: {}", names.join(" -> ")));
        }
        if let Some(outcome) = self.children.get(&path) {
            return outcome.clone();
        }
        let outcome = self.read_child(&path, callers);
        self.children.insert(path, outcome.clone());
        outcome
    }

    /// Reads a file, and visits all its children. The error is the first in the order of its nodes.
    fn read_child(&mut self, path: &Path, callers: &mut Vec<PathBuf>) -> Result<(), String> {
        let max_bytes = self.limits.file_bytes;
        let text = document::read_text(path, max_bytes).map_err(|error| error.message)?;
        let format = Format::of(path);
        let root = format.and_then(|format| document::parse(&text, format, max_bytes, &mut Findings::default()));
        let Some(nodes) = root.as_ref().and_then(|root| root.get("nodes")?.as_map()) else {
            return Err(format!("{} is not a workflow", path.display()));
        };
        if let Some(inputs) = root.as_ref().and_then(|root| root.get("inputs")) {
            let required = declared_inputs(inputs, &mut Findings::default()).into_iter().filter(|it| it.is_required);
            self.required_by_children.insert(path.to_owned(), required.map(|input| input.name).collect());
        }
        let folder = path.with_file_name("");
        let mut outcome = Ok(());
        callers.push(path.to_owned());
        for target in child_targets(nodes) {
            let visited = self.visit_child(&folder.join(target), callers);
            if outcome.is_ok() {
                outcome = visited;
            }
        }
        callers.pop();
        outcome
    }
}

/// The paths in these nodes' `workflow://` agents. A path with a variable in it is only checked when its node runs.
fn child_targets(nodes: &Map) -> Vec<&str> {
    let agents = nodes.values().filter_map(|node| node.item.get("agent")?.as_written());
    let targets = agents.filter_map(|agent| agent.trim().strip_prefix("workflow://"));
    targets.filter(|target| !target.contains("${")).collect()
}

#[cfg(test)]
mod tests {
    use crate::config::Config;
    use crate::model::Snapshot;
    use crate::project::{Environment, Variables};
    use crate::workflow::{Bindings, Origin, Purpose, load};

    /// A workflow with one node for each of these files.
    fn calling(files: &[&str]) -> String {
        let mut text = "name: test\nnodes:\n".to_owned();
        for (index, file) in files.iter().enumerate() {
            text += &format!("  n{index}: {{agent: 'workflow://{file}'}}\n");
        }
        text
    }

    /// The problems of a workflow that calls some files, beside a `child.yaml` that calls others.
    fn problems(own_calls: &[&str], childs_calls: &[&str]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("child.yaml"), calling(childs_calls)).unwrap();
        let path = folder.path().join("parent.yaml");
        let bindings = Bindings {
            env: &Environment::default(),
            vars: &Variables::new(),
            has_gateway: false,
            find_plugin: None,
            input_files: None,
        };
        let snapshot = Snapshot::of_text(calling(own_calls));
        let loaded = load(snapshot, Origin::File(&path), bindings, Purpose::Run, Config::default().limits);
        loaded.diagnostics.into_iter().map(|diagnostic| diagnostic.message).collect()
    }

    #[test]
    fn every_node_that_leads_to_a_missing_file_gets_an_error() {
        let problems = problems(&["gone.yaml", "gone.yaml", "child.yaml", "child.yaml"], &["gone.yaml"]);
        assert_eq!(problems.iter().filter(|problem| problem.contains("gone.yaml")).count(), 4, "{problems:?}");
    }

    #[test]
    fn the_first_problem_in_a_child_is_the_one_shown() {
        for _ in 0..10 {
            let problems = problems(&["child.yaml"], &["first.yaml", "a.yaml", "b.yaml", "c.yaml"]);
            assert!(problems[0].contains("first.yaml"), "{problems:?}");
        }
    }
}
