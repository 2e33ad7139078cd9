//! Reads a `workflow://` node. Its file must be there, and must not lead back to itself.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::loader::Loader;
use super::options::Origin;
use crate::document::{self, Findings, Format, Item, Map};

impl Loader<'_> {
    /// The path of the child workflow's file.
    pub(super) fn child(&mut self, item: &Item, target: &str) -> Option<PathBuf> {
        let own_path = self.origin.path()?;
        let path = own_path.with_file_name("").join(target);
        let visited = self.visit_child(&path, &mut vec![own_path.to_owned()]);
        // A stored run must load whatever has become of its children's files.
        if let Err(problem) = visited
            && matches!(self.origin, Origin::File(_))
        {
            self.findings.error(&item.span, problem).hint("a relative path starts at the workflow's folder");
        }
        Some(path.canonicalize().unwrap_or(path))
    }

    /// Adds a file to `Loader::children`, and all that it leads to. `callers` are the files on the way to it.
    fn visit_child(&mut self, path: &Path, callers: &mut Vec<PathBuf>) -> Result<(), String> {
        let path = path.canonicalize().unwrap_or(path.to_owned());
        if callers.contains(&path) {
            let names: Vec<_> = callers.iter().chain([&path]).filter_map(|path| path.file_name()?.to_str()).collect();
            return Err(format!("these workflows run each other in a cycle: {}", names.join(" -> ")));
        }
        let is_new = self.children.insert(path.clone());
        if !is_new {
            return Ok(());
        }
        let max_bytes = self.limits.file_bytes;
        let text = document::read_text(&path, max_bytes).map_err(|error| error.message)?;
        let format = Format::of(&path);
        let root = format.and_then(|format| document::parse(&text, format, max_bytes, &mut Findings::default()));
        let Some(nodes) = root.as_ref().and_then(|root| root.get("nodes")?.as_map()) else {
            return Err(format!("{} is not a workflow", path.display()));
        };
        let folder = path.with_file_name("");
        callers.push(path);
        for target in child_targets(nodes) {
            self.visit_child(&folder.join(target), callers)?;
        }
        callers.pop();
        Ok(())
    }
}

/// The paths in these nodes' `workflow://` agents. A path with a variable in it is only checked when its node runs.
fn child_targets(nodes: &Map) -> HashSet<&str> {
    let agents = nodes.values().filter_map(|node| node.item.get("agent")?.as_written());
    let targets = agents.filter_map(|agent| agent.trim().strip_prefix("workflow://"));
    targets.filter(|target| !target.contains("${")).collect()
}
