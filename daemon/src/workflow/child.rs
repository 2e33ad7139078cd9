//! `workflow://` nodes: the file must be there, and must not lead back to itself.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::load::{Loader, Origin};
use crate::document::{self, Findings, Format, Item};

impl Loader<'_> {
    pub(super) fn child(&mut self, item: &Item, target: &str) -> Option<PathBuf> {
        let (Origin::File(own) | Origin::Stored(own)) = self.origin else { return None };
        let path = own.with_file_name("").join(target);
        if let (Origin::File(_), Err(problem)) = (self.origin, self.follow(&path, &mut vec![own.to_owned()])) {
            self.findings.error(&item.span, problem).hint("a relative path starts at the workflow's folder");
        }
        Some(path.canonicalize().unwrap_or(path))
    }

    fn follow(&mut self, path: &Path, callers: &mut Vec<PathBuf>) -> Result<(), String> {
        let path = path.canonicalize().unwrap_or(path.to_owned());
        if callers.contains(&path) {
            let names: Vec<_> = callers.iter().chain([&path]).filter_map(|path| path.file_name()?.to_str()).collect();
            return Err(format!("these workflows run each other in a cycle: {}", names.join(" -> ")));
        }
        if !self.children.insert(path.clone()) {
            return Ok(());
        }
        let text = document::read_text(&path, self.limits.file_bytes).map_err(|error| error.message)?;
        let root = Format::of(&path)
            .and_then(|format| document::parse(&text, format, self.limits.file_bytes, &mut Findings::default()));
        let nodes = root
            .as_ref()
            .and_then(|root| root.get("nodes")?.as_map())
            .ok_or(format!("{} is not a workflow", path.display()))?;
        let targets =
            nodes.values().filter_map(|node| node.item.get("agent")?.as_written()?.trim().strip_prefix("workflow://"));
        // A path with a variable in it is checked when its node runs.
        let targets: HashSet<_> = targets.filter(|target| !target.contains("${")).collect();
        callers.push(path.clone());
        targets.into_iter().try_for_each(|target| self.follow(&path.with_file_name("").join(target), callers))?;
        callers.pop();
        Ok(())
    }
}
