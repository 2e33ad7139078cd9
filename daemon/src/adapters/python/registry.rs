//! Which plugin serves a scheme.

use serde::Deserialize;

use super::frames::Target;
use crate::model::{Failure, FailureKind};
use crate::python_site::Site;
use crate::workflow::FRAMEWORK_SCHEMES;

const FRAMEWORKS_PACKAGE: &str = "binex._frameworks.";
const SDK_PACKAGE: &str = "binex-sdk";
/// Python Binex registers its own adapters for the frameworks, in modules that our `binex` package hides.
const PYTHON_BINEX: &str = "binex";

#[derive(Clone, Deserialize)]
pub(crate) struct Plugin {
    pub(crate) prefix: String,
    /// The plugin's class, as `module:name`.
    pub(super) path: String,
    pub(crate) package: String,
    pub(crate) version: String,
}

/// Adds the bundled plugins to the installed ones, and sorts all by prefix.
pub(super) fn with_bundled(mut installed: Vec<Plugin>) -> Vec<Plugin> {
    installed.retain(|plugin| plugin.package != PYTHON_BINEX);
    installed.extend(FRAMEWORK_SCHEMES.iter().map(|&prefix| Plugin {
        prefix: prefix.to_owned(),
        path: format!("{FRAMEWORKS_PACKAGE}{prefix}:Plugin"),
        package: SDK_PACKAGE.to_owned(),
        version: binex_proto::VERSION.to_owned(),
    }));
    installed.sort_by(|a, b| (&a.prefix, &a.package).cmp(&(&b.prefix, &b.package)));
    installed
}

pub(super) fn is_framework(target: &Target) -> bool {
    target.path.starts_with(FRAMEWORKS_PACKAGE)
}

pub(crate) fn plugin_for<'a>(scheme: &str, plugins: &'a [Plugin], site: &Site) -> Result<&'a Plugin, Failure> {
    let candidates: Vec<_> = plugins.iter().filter(|plugin| plugin.prefix == scheme).collect();
    let message = match candidates[..] {
        [only] => return Ok(only),
        [] => format!(
            "no plugin serves `{scheme}://` in {}; install one with `{}`, or name its class in `config.adapter_class`",
            site.interpreter.display(),
            site.install_command("PACKAGE"),
        ),
        [first, second, ..] => format!(
            "both {} and {} serve `{scheme}://`; uninstall one, or name a class in `config.adapter_class`",
            first.package, second.package
        ),
    };
    Err(Failure::new(FailureKind::Config, message))
}
