//! Finds the workflow files under a folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use binex_proto::{WorkflowEntry, WorkflowList};
use walkdir::{DirEntry, WalkDir};

use super::inputs::declared_inputs;
use crate::config::Limits;
use crate::document::{self, Findings, Format, Item};
use crate::project::is_outside_projects;
use crate::secrets::has_secret_name;

const DEPENDENCY_FOLDERS: &[&str] = &["node_modules", "venv", "__pycache__", "site-packages", "target", "vendor"];
const MAX_DEPTH: usize = 12;
/// The most files and folders that one search looks at.
const MAX_ENTRIES: usize = 200_000;

pub(crate) fn discover(folders: &[PathBuf], limits: Limits) -> WorkflowList {
    let mut found = WorkflowList::default();
    // One project can lie inside another, so a file may be met twice.
    let mut seen_paths = HashSet::new();
    let mut entry_count = 0;
    for folder in folders {
        let examples = folder.join("examples");
        for entry in entries_under(folder) {
            if entry_count == MAX_ENTRIES {
                found.truncated = true;
                return found;
            }
            entry_count += 1;
            let Some(workflow) = describe_file(entry.path(), limits) else { continue };
            if !seen_paths.insert(workflow.path.clone()) {
                continue;
            }
            if entry.path().starts_with(&examples) {
                found.examples.push(workflow);
            } else {
                found.local.push(workflow);
            }
        }
    }
    found
}

/// Entries that cannot be read are left out.
fn entries_under(folder: &Path) -> impl Iterator<Item = DirEntry> {
    // Searching all of `/` or of the home folder would take minutes.
    let depth = if is_outside_projects(folder) { 1 } else { MAX_DEPTH };
    let walk = WalkDir::new(folder).min_depth(1).max_depth(depth).sort_by_file_name();
    walk.into_iter().filter_entry(is_searched).filter_map(Result::ok)
}

/// Hidden entries are passed over, and so are folders of installed dependencies.
fn is_searched(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    if name.starts_with('.') {
        return false;
    }
    if !entry.file_type().is_dir() {
        return true;
    }
    let holds_dependencies = DEPENDENCY_FOLDERS.contains(&&*name) || entry.path().join("pyvenv.cfg").exists();
    !holds_dependencies
}

/// `None` if the file is no workflow.
fn describe_file(path: &Path, limits: Limits) -> Option<WorkflowEntry> {
    let format = Format::of(path)?;
    let text = document::read_text(path, limits.file_bytes).ok()?;
    if !text.contains("nodes") {
        return None;
    }
    match document::parse(&text, format, limits.file_bytes, &mut Findings::default()) {
        Some(root) => describe_workflow(path, &root),
        None => describe_malformed(path, &text),
    }
}

fn describe_workflow(path: &Path, root: &Item) -> Option<WorkflowEntry> {
    let nodes = root.get("nodes")?.as_map()?;
    let text_of = |key| root.get(key)?.as_written().map(String::from);
    let cron = root.get("schedule").map(|schedule| schedule.get("cron").unwrap_or(schedule));
    Some(WorkflowEntry {
        nodes: nodes.len() as u32,
        inputs: root.get("inputs").map(listed_inputs).unwrap_or_default(),
        name: text_of("name").or_else(|| name_of_file(path))?,
        description: text_of("description").unwrap_or_default(),
        schedule: cron.and_then(Item::as_written).map(String::from),
        path: path.to_string_lossy().into_owned(),
    })
}

/// A file that does not parse is listed only if it has a schedule. A scheduled workflow that someone has broken must
/// not drop out of sight.
fn describe_malformed(path: &Path, text: &str) -> Option<WorkflowEntry> {
    let schedule = text.lines().find_map(|line| line.strip_prefix("schedule:"))?;
    Some(WorkflowEntry {
        nodes: 0,
        inputs: Vec::new(),
        name: name_of_file(path)?,
        description: "This file is not well formed.".into(),
        schedule: Some(schedule.trim().to_owned()),
        path: path.to_string_lossy().into_owned(),
    })
}

/// A list has no workflow's secrets at hand, so it leaves out the default of an input that is named like one.
fn listed_inputs(item: &Item) -> Vec<binex_proto::Input> {
    let mut listed =
        Vec::from_iter(declared_inputs(item, &mut Findings::default()).iter().map(|it| it.shown(str::to_owned)));
    for input in listed.iter_mut().filter(|input| has_secret_name(&input.name)) {
        input.default = None;
    }
    listed
}

fn name_of_file(path: &Path) -> Option<String> {
    Some(path.file_stem()?.to_string_lossy().into_owned())
}
