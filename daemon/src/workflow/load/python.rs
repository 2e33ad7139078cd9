//! Reads the nodes that run users' Python: handlers and plugins.

use super::loader::Loader;
use super::placeholder::Place;
use crate::document::{Fields, Item, Read};
use crate::model::Json;
use crate::workflow::{BUILT_IN_SCHEMES, FRAMEWORK_SCHEMES, InputValue, PythonEntry, PythonSettings};

/// The keys of a node that Python code finds in its `config` too.
const KEYS_COPIED_TO_CONFIG: [&str; 2] = ["heartbeat_timeout_ms", "fallbacks"];

impl Loader<'_> {
    pub(super) fn python(&mut self, item: &Item, scheme: &str, target: &str, node: Fields) -> Option<PythonSettings> {
        let entry = if scheme == "local" {
            self.dotted_path(item, target).map(|_| PythonEntry::Handler)
        } else if let Some(class) = adapter_class(node) {
            let path = self.text(class)?;
            self.dotted_path(class, &path).map(PythonEntry::Inline)
        } else if FRAMEWORK_SCHEMES.contains(&scheme) {
            self.dotted_path(item, target).map(|_| PythonEntry::Installed)
        } else {
            self.installed_plugin(item, scheme)
        };
        let config = self.python_config(node);
        Some(PythonSettings { scheme: scheme.to_owned(), target: target.to_owned(), entry: entry?, config })
    }

    /// Gives `path` back if it can name a Python object. If not, that is reported at `item`.
    pub(super) fn dotted_path(&mut self, item: &Item, path: &str) -> Option<String> {
        if is_dotted_path(path) {
            return Some(path.to_owned());
        }
        self.findings
            .error(&item.span, format!("`{path}` is not the dotted path of a Python object"))
            .hint("write it as `package.module.name`, with no slash and no `.py`");
        None
    }

    /// Where plugins are not looked for, there may be one.
    pub(super) fn has_plugin(&mut self, scheme: &str) -> bool {
        let Some(find_plugin) = self.bindings.find_plugin else { return true };
        self.plugin_lookups.entry(scheme.to_owned()).or_insert_with(|| find_plugin(scheme)).is_ok()
    }

    /// Python is asked only about a scheme that Binex does not know, so that other workflows load without Python.
    fn installed_plugin(&mut self, item: &Item, scheme: &str) -> Option<PythonEntry> {
        if let Some(find_plugin) = self.bindings.find_plugin
            && let Err(problem) = self.plugin_lookups.entry(scheme.to_owned()).or_insert_with(|| find_plugin(scheme))
        {
            self.findings
                .error(&item.span, format!("no adapter for `{scheme}://`"))
                .hint(problem.as_str())
                .suggest(scheme, [BUILT_IN_SCHEMES, FRAMEWORK_SCHEMES].concat());
            return None;
        }
        Some(PythonEntry::Installed)
    }

    fn python_config(&mut self, node: Fields) -> Json {
        let mut config = self.input_values(node.get("config"), Place::Config);
        for key in KEYS_COPIED_TO_CONFIG {
            if let Some(item) = node.get(key) {
                config.push((key.to_owned(), self.input_value(item, Place::Config)));
            }
        }
        InputValue::Map(config).render_without_references()
    }
}

/// The plugin class that a node names for itself.
pub(super) fn adapter_class(node: Fields<'_>) -> Option<&Item> {
    node.get("config")?.get("adapter_class")
}

/// Such as `package.module.name` or `package.module:name`.
fn is_dotted_path(path: &str) -> bool {
    const SEPARATORS: [char; 2] = ['.', ':'];
    let is_name = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let names_a_file = path.contains(".py:");
    path.contains(SEPARATORS) && path.split(SEPARATORS).all(is_name) && !names_a_file
}
