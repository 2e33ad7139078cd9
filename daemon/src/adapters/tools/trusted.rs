//! What `write_file` must not change in a project: the files that Binex itself runs or trusts.
//!
//! Otherwise a model, or whoever wrote the text that it read, could rewrite the run's own approvals and checks, or
//! plant code that the next Python worker imports.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::adapters::{Host, TrustedFiles};
use crate::document::{self, Findings, Format};
use crate::python_site::Site;

/// `path` has its links followed, and lies under `root`. Says what the file is, if it may not be written. This blocks.
pub(super) fn why_protected(path: &Path, root: &Path, content: &str, host: &Host) -> Option<&'static str> {
    let inside = path.strip_prefix(root).unwrap_or(path).to_string_lossy().to_lowercase();
    let (names, name) = (Vec::from_iter(inside.split('/')), inside.rsplit('/').next().unwrap_or_default());
    if matches!(name, "gateway.yaml" | "gateway.yml") {
        return Some("the gateway's settings");
    }
    if name.ends_with(".lock") {
        return Some("a lockfile");
    }
    if names.iter().any(|name| name.ends_with(".baselines")) {
        return Some("a baseline");
    }
    if let Some(format) = Format::of(path) {
        let limit = host.resources.config.limits.file_bytes;
        let present = document::read_text(path, limit).unwrap_or_default();
        for text in [&present, content] {
            let Some(root) = document::parse(text, format, limit, &mut Findings::default()) else { continue };
            let has = |key| root.get(key).is_some();
            if has("nodes") && has("schedule") {
                return Some("a workflow that runs on a schedule");
            }
            if has("workflow") && has("cases") && path.exists() {
                return Some("an evaluation's suite");
            }
        }
    }
    let is_environment = |folder: &Path| folder.join("pyvenv.cfg").exists() || folder.join("conda-meta").is_dir();
    let mut folders = path.ancestors().take_while(|folder| folder.starts_with(root) && *folder != root);
    if name == "pyvenv.cfg" || names.contains(&".venv") || folders.any(is_environment) {
        return Some("part of a virtual environment");
    }
    let TrustedFiles { paths: trusted, has_python_nodes } = host.files.trusted();
    if trusted.iter().any(|file| is_same_file(file, path)) {
        return Some("one of the files that this run is made of");
    }
    let runs_python = trusted.iter().any(|file| file.extension().is_some_and(|it| it == "py")) || has_python_nodes;
    if let (true, Ok(site)) = (runs_python, host.resources.python_site()) {
        let replaces = |module: &str| trusted.iter().any(|file| site.module_name_of(file).as_deref() == Some(module));
        let is_imported = match site.module_name_of(path) {
            Some(module) if !path.exists() => replaces(&module) || is_provided_already(&module, site),
            _ => false,
        };
        if is_imported || names.contains(&"__pycache__") {
            return Some("code that Python would import in place of a module that it has");
        }
    }
    None
}

/// A hard link, or a name in another case on some file systems, leads to the same file.
fn is_same_file(one: &Path, other: &Path) -> bool {
    match (one.metadata(), other.metadata()) {
        (Ok(one), Ok(other)) => (one.dev(), one.ino()) == (other.dev(), other.ino()),
        _ => one == other,
    }
}

/// Whether the standard library or an installed package has a module of this name. If Python cannot say, it may.
fn is_provided_already(module: &str, site: &Site) -> bool {
    const FIND: &str = "import importlib.util, sys; sys.exit(importlib.util.find_spec(sys.argv[1]) is not None)";
    if module.contains('.') {
        return false;
    }
    let mut python = Command::new(&site.interpreter);
    python.args(["-I", "-c", FIND, module]).env_clear().stdin(Stdio::null()).stderr(Stdio::null());
    matches!(module, "sitecustomize" | "usercustomize" | "binex") || !python.status().is_ok_and(|ended| ended.success())
}
