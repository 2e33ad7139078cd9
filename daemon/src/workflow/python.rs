//! The settings of nodes that run users' Python: handlers and plugins.

use serde::{Deserialize, Serialize};

use crate::model::Json;

/// The plugins that come with Binex's Python worker.
pub(crate) const FRAMEWORK_SCHEMES: &[&str] = &["autogen", "crewai", "langchain"];

#[derive(Serialize, Deserialize)]
pub(crate) struct PythonSettings {
    pub(crate) scheme: String,
    /// The text after `://`.
    pub(crate) target: String,
    pub(crate) entry: PythonEntry,
    /// The node's whole `config`.
    pub(crate) config: Json,
}

/// Which Python code a node runs.
#[derive(Serialize, Deserialize)]
pub(crate) enum PythonEntry {
    /// The target is a function.
    Handler,
    /// The plugin class that `config.adapter_class` names.
    Inline(String),
    /// The plugin that is registered for the scheme.
    Installed,
}

impl PythonSettings {
    /// The dotted path of the Python object that the node names.
    pub(super) fn dotted_path(&self) -> &String {
        match &self.entry {
            PythonEntry::Inline(class) => class,
            PythonEntry::Handler | PythonEntry::Installed => &self.target,
        }
    }
}
