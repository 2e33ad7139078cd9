//! Finds the workflow files under a folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use binex_proto::{WorkflowEntry, WorkflowList};
use walkdir::{DirEntry, WalkDir};

use crate::config::Limits;
use crate::document::{self, Findings, Format};

const DEPENDENCY_FOLDERS: &[&str] = &["node_modules", "venv", "__pycache__", "site-packages", "target", "vendor"];
const MAX_DEPTH: usize = 12;
const MAX_ENTRIES: usize = 200_000;

pub(crate) fn discover(folders: &[PathBuf], limits: Limits) -> WorkflowList {
    let mut entries = folders.iter().flat_map(|folder| {
        // Searching all of `/` or of the home folder would take minutes.
        let depth = if crate::project::is_outside_projects(folder) { 1 } else { MAX_DEPTH };
        let walk = WalkDir::new(folder).min_depth(1).max_depth(depth).sort_by_file_name();
        walk.into_iter().filter_entry(is_searched).flatten().map(move |entry| (folder, entry))
    });
    let (mut found, mut seen) = (WorkflowList::default(), HashSet::new());
    for (folder, entry) in entries.by_ref().take(MAX_ENTRIES) {
        let list =
            if entry.path().starts_with(folder.join("examples")) { &mut found.examples } else { &mut found.local };
        // One project can lie inside another.
        list.extend(describe(entry.path(), limits).filter(|found| seen.insert(found.path.clone())));
    }
    found.truncated = entries.next().is_some();
    found
}

fn is_searched(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let holds_dependencies = || DEPENDENCY_FOLDERS.contains(&&*name) || entry.path().join("pyvenv.cfg").exists();
    !(name.starts_with('.') || entry.file_type().is_dir() && holds_dependencies())
}

fn describe(path: &Path, limits: Limits) -> Option<WorkflowEntry> {
    let format = Format::of(path)?;
    let text = document::read_text(path, limits.file_bytes).ok().filter(|text| text.contains("nodes"))?;
    let Some(root) = document::parse(&text, format, limits.file_bytes, &mut Findings::default()) else {
        // A scheduled workflow that has been broken must not drop out of sight.
        let schedule = Some(text.lines().find_map(|line| line.strip_prefix("schedule:"))?.trim().to_owned());
        let (name, path) = (path.file_stem()?.to_string_lossy().into_owned(), path.to_string_lossy().into_owned());
        return Some(WorkflowEntry {
            name,
            path,
            schedule,
            description: "This file is not well formed.".into(),
            nodes: 0,
        });
    };
    let text_of = |key| root.get(key)?.as_written().map(String::from);
    Some(WorkflowEntry {
        nodes: root.get("nodes")?.as_map()?.len() as u32,
        name: text_of("name").or_else(|| Some(path.file_stem()?.to_string_lossy().into_owned()))?,
        description: text_of("description").unwrap_or_default(),
        schedule: root.get("schedule").and_then(|item| item.get("cron").unwrap_or(item).as_written().map(String::from)),
        path: path.to_string_lossy().into_owned(),
    })
}
