//! The names of the environment variables that configure a workflow from outside its file.

pub(crate) const MAX_CONCURRENCY: &str = "BINEX_MAX_CONCURRENCY";
pub(super) const DEFAULT_DEADLINE_MS: &str = "BINEX_DEFAULT_DEADLINE_MS";
pub(super) const DEFAULT_MAX_RETRIES: &str = "BINEX_DEFAULT_MAX_RETRIES";
pub(super) const DEFAULT_BACKOFF: &str = "BINEX_DEFAULT_BACKOFF";
pub(super) const JUDGE_MODEL: &str = "BINEX_JUDGE_MODEL";
pub(crate) const WEBHOOK_URL: &str = "BINEX_WEBHOOK_URL";
pub(crate) const WEBHOOK_SECRET: &str = "BINEX_WEBHOOK_SECRET";

/// The variables that set a workflow's defaults, and what its tools may do.
pub(crate) const SETTINGS: &[&str] = &[
    MAX_CONCURRENCY,
    DEFAULT_DEADLINE_MS,
    DEFAULT_MAX_RETRIES,
    DEFAULT_BACKOFF,
    JUDGE_MODEL,
    "BINEX_ALLOW_PRIVATE_URLS",
    "BINEX_SHELL_ALLOW",
    "BINEX_SHELL_ALLOW_ALL",
];
