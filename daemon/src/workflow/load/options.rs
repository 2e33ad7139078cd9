//! What the caller of `load` says about a workflow: where it comes from, why it is loaded, and with what variables.

use std::path::Path;

use binex_proto::Severity;

use crate::project::{Environment, Variables};
use crate::workflow::InputFiles;

/// Where a workflow's text comes from.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    /// The file at this path. Prompt files are read from beside it.
    File(&'a Path),
    /// A run's snapshot of the file at this path, which holds the prompts too.
    Stored(&'a Path),
    /// The workflow of `binex hello` or of a recorded command, which has no file.
    BuiltIn,
}

impl<'a> Origin<'a> {
    pub(super) fn path(self) -> Option<&'a Path> {
        match self {
            Self::File(path) | Self::Stored(path) => Some(path),
            Self::BuiltIn => None,
        }
    }
}

/// Why a workflow is loaded, which decides how strict the loader is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Run,
    /// An unset variable gives only a warning.
    Check,
    /// Like `Check`, for a form that is about to ask for the `${user.*}` values. Those give no warning.
    Form,
    /// The run has started already, perhaps in a version of Binex with fewer rules.
    Recovery,
}

impl Purpose {
    /// Whether the workflow is only looked at, and so can do without its variables.
    pub(super) fn only_checks(self) -> bool {
        matches!(self, Self::Check | Self::Form)
    }

    /// The severity of a rule that the workflow of a run stored in format 1 may break. Such a run must still be able to
    /// end, so recovery only warns.
    pub(super) fn severity_of_new_rules(self) -> Severity {
        match self {
            Self::Run | Self::Check | Self::Form => Severity::Error,
            Self::Recovery => Severity::Warning,
        }
    }
}

/// What a workflow's text may refer to outside itself.
#[derive(Clone, Copy)]
pub(crate) struct Bindings<'a> {
    /// The values for `${env.*}`.
    pub(crate) env: &'a Environment,
    /// The values for `${user.*}`.
    pub(crate) vars: &'a Variables,
    /// Without this, no file is read for an input.
    pub(crate) input_files: Option<InputFiles<'a>>,
    pub(crate) has_gateway: bool,
    /// Without this, a missing plugin shows only when its node runs.
    pub(crate) find_plugin: Option<PluginFinder<'a>>,
}

/// Looks for the plugin that serves a scheme. An error says why there is none.
type PluginFinder<'a> = &'a dyn Fn(&str) -> Result<(), String>;
