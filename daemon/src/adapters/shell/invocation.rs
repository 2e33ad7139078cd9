//! A command that is ready to run, and how it ended.

use std::path::PathBuf;

use crate::project::Variables;

pub(crate) struct Invocation {
    /// For `sh -c`.
    pub(crate) script: String,
    pub(crate) folder: PathBuf,
    pub(crate) variables: Variables,
    pub(crate) stdin: Vec<u8>,
}

pub(crate) struct Ended {
    /// As a shell gives it: 128 and its number for a signal.
    pub(crate) code: i32,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
    /// Whether the start of either is missing.
    pub(crate) is_cut: bool,
}
