//! What a client tells the daemon about its own process: its directory, its variables and its umask.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use crate::{Caller, Error, Result};

/// The variable in which a client reports its umask, in octal.
pub const UMASK_VARIABLE: &str = "BINEX_UMASK";

/// The settings of the daemon itself.
pub const DAEMON_VARIABLES: &[&str] = &["BINEX_HTTP_PORT", "BINEX_LOG", "BINEX_LOG_FORMAT"];

/// Each names a file of certificates that a run trusts.
pub const CERTIFICATE_FILE_VARIABLES: [&str; 2] = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"];
/// Names folders of such files, with `:` between them.
pub const CERTIFICATE_FOLDERS_VARIABLE: &str = "SSL_CERT_DIR";

/// A variable that leads a program to the recorder. `BINEX_REPLACED` holds these by name, as JSON.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Replaced {
    pub old: Option<String>,
    pub new: String,
}

impl Caller {
    /// This process's directory and variables, with its umask as one more variable.
    pub fn current() -> Result<Self> {
        let cwd = std::env::current_dir().map_err(|cause| {
            Error::invalid(format!("cannot read the current directory: {cause}")).with_hint("change to one that exists")
        })?;
        let mut env = current_variables();
        leave_recording(&mut env);
        resolve_certificate_paths(&mut env, &cwd);
        if let Some(umask) = current_umask() {
            env.insert(UMASK_VARIABLE.to_owned(), format!("{umask:03o}"));
        }
        Ok(Self { cwd: cwd.to_string_lossy().into_owned(), env })
    }
}

/// A client that a recorded program has started must not send its own run's calls to that program's recorder.
fn leave_recording(variables: &mut BTreeMap<String, String>) {
    let replaced = variables.remove("BINEX_REPLACED").unwrap_or_default();
    let replaced: BTreeMap<String, Replaced> = serde_json::from_str(&replaced).unwrap_or_default();
    for (name, Replaced { old, new }) in replaced {
        if variables.get(&name) == Some(&new) {
            variables.remove(&name);
            variables.extend(old.map(|old| (name, old)));
        }
    }
    variables.retain(|name, _| !["BINEX_RECORDER", "BINEX_RECORD", "BINEX_BLOCK"].contains(&name.as_str()));
}

/// This process's variables, without those that are not UTF-8.
pub fn current_variables() -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        if let Ok(name) = name.into_string()
            && let Ok(value) = value.into_string()
        {
            variables.insert(name, value);
        }
    }
    variables
}

/// This process's umask. The system call would change it for a moment, for every thread, so Linux is asked through
/// `/proc` and other systems through a shell.
pub fn current_umask() -> Option<u32> {
    let octal = umask_from_proc().or_else(umask_from_shell)?;
    u32::from_str_radix(octal.trim(), 8).ok()
}

fn umask_from_proc() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let octal = status.lines().find_map(|line| line.strip_prefix("Umask:"))?;
    Some(octal.to_owned())
}

fn umask_from_shell() -> Option<String> {
    let output = Command::new("/bin/sh").args(["-c", "umask"]).output().ok()?;
    String::from_utf8(output.stdout).ok()
}

pub fn is_certificate_variable(name: &str) -> bool {
    CERTIFICATE_FILE_VARIABLES.contains(&name) || name == CERTIFICATE_FOLDERS_VARIABLE
}

/// Makes the paths of certificates absolute, since the daemon does not work in the folder where they were written.
pub fn resolve_certificate_paths(variables: &mut BTreeMap<String, String>, folder: &Path) {
    let resolve = |path: &str| match path.trim() {
        "" => String::new(),
        path => folder.join(path).to_string_lossy().into_owned(),
    };
    for name in CERTIFICATE_FILE_VARIABLES {
        if let Some(path) = variables.get_mut(name) {
            *path = resolve(path);
        }
    }
    if let Some(paths) = variables.get_mut(CERTIFICATE_FOLDERS_VARIABLE) {
        *paths = Vec::from_iter(paths.split(':').map(resolve)).join(":");
    }
}

/// Whether a variable describes the machine, and so may be shared by every project's runs.
pub fn is_base_variable(name: &str, value: &str) -> bool {
    const NAMES: &[&str] = &[
        "PATH",
        "HOME",
        "USER",
        "LOGNAME",
        "TMPDIR",
        "TZ",
        "LANG",
        "LANGUAGE",
        "LC_ALL",
        "LC_CTYPE",
        "LC_COLLATE",
        "LC_MESSAGES",
        "LC_MONETARY",
        "LC_NUMERIC",
        "LC_TIME",
    ];
    let is_proxy = matches!(name.to_lowercase().as_str(), "http_proxy" | "https_proxy" | "all_proxy" | "no_proxy");
    // A proxy address with a password in it is a secret.
    let is_public_proxy = is_proxy && !value.contains('@');
    NAMES.contains(&name) || is_public_proxy || is_certificate_variable(name) || name == "CURL_CA_BUNDLE"
}
