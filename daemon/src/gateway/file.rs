//! Finds and loads a project's `gateway.yaml`, and keeps its secrets out of the diagnostics.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use binex_proto::{Diagnostic, Error, Result, name_of};

use super::config::GatewayConfig;
use super::config_reader::ConfigReader;
use crate::config::Limits;
use crate::document;
use crate::project::{Environment, Project};
use crate::secrets::Secrets;

/// Where the file may stand in a folder, in the order in which it is looked for.
const LOCATIONS: [&str; 2] = [".binex/gateway.yaml", "gateway.yaml"];

/// A configuration, and what a run must keep or hide of it.
pub(crate) struct GatewayFile {
    pub(crate) config: Arc<GatewayConfig>,
    pub(crate) text: String,
    /// The names of the variables that the text refers to.
    pub(crate) variables: BTreeSet<String>,
    /// The name and the value of each key and credential.
    pub(crate) secrets: Vec<(String, String)>,
    pub(crate) warnings: Vec<Diagnostic>,
}

impl GatewayFile {
    /// The nearest file, from a workflow's folder up to the root of its project.
    pub(crate) fn locate(project: &Project) -> Option<PathBuf> {
        for folder in project.folders() {
            for location in LOCATIONS {
                let path = folder.join(location);
                if path.is_file() {
                    return Some(path);
                }
            }
        }
        None
    }

    pub(crate) fn read(path: &Path, env: &Environment, limits: Limits) -> Result<Self> {
        Self::parse(path, document::read_text(path, limits.file_bytes)?, env, limits)
    }

    pub(crate) fn parse(path: &Path, text: String, env: &Environment, limits: Limits) -> Result<Self> {
        let mut reader = ConfigReader::new(env);
        let config = reader.read(path, &text, limits);
        let ConfigReader { findings, variables, secrets, .. } = reader;

        let to_hide = Secrets::of(&env.0, |name| variables.contains(name));
        for (name, value) in &secrets {
            to_hide.add(name, value);
        }
        let file = path.to_string_lossy();
        let has_errors = findings.has_errors();
        let diagnostics = findings.diagnostics(&file, &text, |text| String::from(to_hide.hide(text)).into());
        if let Some(mut config) = config
            && !has_errors
        {
            config.identity = identity_of(&text, &variables, env);
            return Ok(Self { config: Arc::new(config), text, variables, secrets, warnings: diagnostics });
        }
        Err(refusal_without_source(&file, diagnostics))
    }
}

/// The secrets that a file holds now, which recovery needs because a run's copy masks them.
pub(crate) fn literal_secrets(path: &Path, env: &Environment, limits: Limits) -> Vec<(String, String)> {
    let text = document::read_text(path, limits.file_bytes).unwrap_or_default();
    let mut reader = ConfigReader::new(env);
    reader.read(path, &text, limits);
    reader.secrets
}

fn identity_of(text: &str, variables: &BTreeSet<String>, env: &Environment) -> blake3::Hash {
    let values: Vec<_> = variables.iter().map(|name| env.0.get(name)).collect();
    blake3::hash(format!("{text}{values:?}").as_bytes())
}

/// The error for a broken file. It quotes no line, since any may hold a key that the reader never reached.
fn refusal_without_source(file: &str, mut diagnostics: Vec<Diagnostic>) -> Error {
    for diagnostic in &mut diagnostics {
        let severity = name_of(diagnostic.severity());
        diagnostic.rendered = format!("{severity}: {}\n --> {file}:{}", diagnostic.message, diagnostic.line);
        if let Some(hint) = &diagnostic.hint {
            diagnostic.rendered.push_str(&format!("\n  = hint: {hint}"));
        }
    }
    document::refusal(file, diagnostics)
}
