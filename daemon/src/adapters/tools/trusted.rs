//! What `write_file` must not change in a project: the files that Binex itself runs or trusts.
//!
//! Otherwise a model, or whoever wrote the text that it read, could rewrite the run's own approvals and checks, or
//! plant code that the next Python worker imports.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::adapters::{Host, TrustedFiles};
use crate::document::{self, Findings, Format};
use crate::http::TrustPaths;
use crate::python_site::Site;

/// How long Python gets to say whether it has a module. At its start it runs installed packages' code, which may hang.
const PYTHON_TIME_LIMIT: Duration = Duration::from_secs(10);
const POLL_PERIOD: Duration = Duration::from_millis(5);

/// A path from the project's root. It is in lower case, since some file systems ignore case.
struct LowerCasePath(String);

/// Says what a file is, if it may not be written. `path` has its links followed, and lies under `root`. This blocks.
pub(super) fn why_protected(path: &Path, root: &Path, content: &str, host: &Host) -> Option<&'static str> {
    let relative = LowerCasePath::of(path, root);
    if let Some(reason) = why_protected_by_name(&relative) {
        return Some(reason);
    }
    if let Some(reason) = why_protected_by_content(path, content, host.resources.config.limits.file_bytes) {
        return Some(reason);
    }
    if is_in_virtual_environment(path, root, &relative) {
        return Some("part of a virtual environment");
    }
    if TrustPaths::of(&host.resources.env).includes(path) {
        return Some("among the certificates that this run trusts");
    }
    let trusted = host.files.trusted();
    if trusted.paths.iter().any(|file| is_same_file(file, path)) {
        return Some("one of the files that this run is made of");
    }
    if runs_python(&trusted)
        && let Ok(site) = host.resources.python_site()
        && (would_shadow_module(path, &trusted.paths, site) || relative.has_part("__pycache__"))
    {
        return Some("code that Python would import in place of a module that it has");
    }
    None
}

impl LowerCasePath {
    fn of(path: &Path, root: &Path) -> Self {
        Self(path.strip_prefix(root).unwrap_or(path).to_string_lossy().to_lowercase())
    }

    fn parts(&self) -> impl Iterator<Item = &str> {
        self.0.split('/')
    }

    fn has_part(&self, name: &str) -> bool {
        self.parts().any(|part| part == name)
    }

    fn file_name(&self) -> &str {
        self.parts().last().unwrap_or_default()
    }
}

fn why_protected_by_name(path: &LowerCasePath) -> Option<&'static str> {
    let name = path.file_name();
    if matches!(name, "gateway.yaml" | "gateway.yml") {
        Some("the gateway's settings")
    } else if name.ends_with(".lock") {
        Some("a lockfile")
    } else if path.parts().any(|part| part.ends_with(".baselines")) {
        Some("a baseline")
    } else {
        None
    }
}

/// Looks at a YAML or JSON file both as it is and as it would be.
fn why_protected_by_content(path: &Path, new_text: &str, max_bytes: u64) -> Option<&'static str> {
    let format = Format::of(path)?;
    let old_text = document::read_text(path, max_bytes).unwrap_or_default();
    for text in [&old_text, new_text] {
        let Some(document) = document::parse(text, format, max_bytes, &mut Findings::default()) else { continue };
        let has = |key| document.get(key).is_some();
        if has("nodes") && has("schedule") {
            return Some("a workflow that runs on a schedule");
        }
        if has("workflow") && has("cases") && path.exists() {
            return Some("an evaluation's suite");
        }
    }
    None
}

fn is_in_virtual_environment(path: &Path, root: &Path, relative: &LowerCasePath) -> bool {
    if relative.file_name() == "pyvenv.cfg" || relative.has_part(".venv") {
        return true;
    }
    let mut below_root = path.ancestors().take_while(|folder| folder.starts_with(root) && *folder != root);
    below_root.any(|folder| folder.join("pyvenv.cfg").exists() || folder.join("conda-meta").is_dir())
}

/// A hard link, or a name in another case on some file systems, leads to the same file.
fn is_same_file(one: &Path, other: &Path) -> bool {
    match (one.metadata(), other.metadata()) {
        (Ok(one), Ok(other)) => one.dev() == other.dev() && one.ino() == other.ino(),
        _ => one == other,
    }
}

fn runs_python(trusted: &TrustedFiles) -> bool {
    trusted.has_python_nodes || trusted.paths.iter().any(|file| file.extension().is_some_and(|it| it == "py"))
}

/// Whether a new file would have the name of a module that the run uses, or that Python finds elsewhere.
fn would_shadow_module(path: &Path, trusted: &[PathBuf], site: &Site) -> bool {
    let Some(module) = site.module_name_of(path) else { return false };
    if path.exists() {
        return false;
    }
    let is_used_by_run = trusted.iter().any(|file| site.module_name_of(file).as_ref() == Some(&module));
    is_used_by_run || is_provided_already(&module, site)
}

/// Whether the standard library or an installed package has a module of this name. If Python cannot be asked, the
/// answer is yes.
fn is_provided_already(module: &str, site: &Site) -> bool {
    const FAIL_IF_FOUND: &str =
        "import importlib.util, sys; sys.exit(importlib.util.find_spec(sys.argv[1]) is not None)";
    if module.contains('.') {
        return false;
    }
    // Every worker imports these, though the query below may not find them.
    if matches!(module, "sitecustomize" | "usercustomize" | "binex") {
        return true;
    }
    let mut python = Command::new(&site.interpreter);
    python.args(["-I", "-c", FAIL_IF_FOUND, module]).env_clear();
    let is_name_free = succeeds_within(PYTHON_TIME_LIMIT, &mut python);
    !is_name_free
}

/// Runs a command with no input or output, and kills it at the time limit.
fn succeeds_within(time_limit: Duration, command: &mut Command) -> bool {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let Ok(mut child) = command.spawn() else { return false };
    let deadline = Instant::now() + time_limit;
    while Instant::now() < deadline {
        if let Ok(Some(status)) = child.try_wait() {
            return status.success();
        }
        std::thread::sleep(POLL_PERIOD);
    }
    let _ = child.kill();
    let _ = child.wait();
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_that_takes_too_long_fails() {
        assert!(!succeeds_within(Duration::from_millis(20), Command::new("sleep").arg("30")));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_query_does_not_get_the_daemons_stdout() {
        assert!(succeeds_within(PYTHON_TIME_LIMIT, Command::new("sh").args(["-c", "test /dev/stdout -ef /dev/null"])));
    }
}
