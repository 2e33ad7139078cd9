//! Nodes that run users' Python: handlers and plugins.

use serde::{Deserialize, Serialize};

use super::agent::BUILT_IN_SCHEMES;
use super::load::Loader;
use super::references::Place;
use super::template::InputValue;
use crate::document::{Fields, Item, Read};
use crate::model::Json;

/// The plugins that come with the worker.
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

#[derive(Serialize, Deserialize)]
pub(crate) enum PythonEntry {
    /// The target is a function.
    Handler,
    /// The plugin class that `config.adapter_class` names.
    Inline(String),
    /// The plugin that is registered for the scheme.
    Installed,
}

impl Loader<'_> {
    pub(super) fn python(&mut self, item: &Item, scheme: &str, target: &str, node: Fields) -> Option<PythonSettings> {
        let entry = match node.get("config").and_then(|config| config.get("adapter_class")) {
            _ if scheme == "local" => self.dotted_path(item, target).map(|()| PythonEntry::Handler),
            Some(class) => {
                let path = self.text(class)?;
                self.dotted_path(class, &path).map(|()| PythonEntry::Inline(path))
            }
            None if FRAMEWORK_SCHEMES.contains(&scheme) => {
                self.dotted_path(item, target).map(|()| PythonEntry::Installed)
            }
            None => self.installed_plugin(item, scheme).map(|()| PythonEntry::Installed),
        };
        let mut config = Vec::new();
        for (key, entry) in node.get("config").and_then(|config| self.map(config)).into_iter().flatten() {
            config.push((key.clone(), self.input_value(&entry.item, Place::Config)));
        }
        for key in ["heartbeat_timeout_ms", "fallbacks"] {
            config.extend(node.get(key).map(|item| (key.to_owned(), self.input_value(item, Place::Config))));
        }
        let config = InputValue::Map(config).render(&mut |_| Json::null());
        Some(PythonSettings { scheme: scheme.to_owned(), target: target.to_owned(), entry: entry?, config })
    }

    pub(super) fn dotted_path(&mut self, item: &Item, path: &str) -> Option<()> {
        let is_name = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        if path.contains(['.', ':']) && path.split(['.', ':']).all(is_name) && !path.contains(".py:") {
            return Some(());
        }
        let finding = self.findings.error(&item.span, format!("`{path}` is not the dotted path of a Python object"));
        finding.hint("write it as `package.module.name`, with no slash and no `.py`");
        None
    }

    /// Asks Python only when a scheme is none of ours, so that other workflows need no Python.
    fn installed_plugin(&mut self, item: &Item, scheme: &str) -> Option<()> {
        let Some(find) = self.bindings.find_plugin else { return Some(()) };
        let found = self.plugin_lookups.entry(scheme.to_owned()).or_insert_with(|| find(scheme));
        let Err(problem) = found else { return Some(()) };
        self.findings
            .error(&item.span, format!("no adapter for `{scheme}://`"))
            .hint(&*problem)
            .suggest(scheme, [BUILT_IN_SCHEMES, FRAMEWORK_SCHEMES].concat());
        None
    }
}
