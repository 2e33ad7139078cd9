//! The API between `binexd` and its clients, and how a client finds or starts the daemon.

mod connect;
mod decision;
mod error;
pub mod figures;
mod home;
mod json;
mod service;

mod generated {
    tonic::include_proto!("binex.v1");
}

pub use connect::{Client, DAEMON_VARIABLES, connect, connect_or_start, daemon_program, wait_until_stopped};
pub use decision::Decision;
pub use error::Result;
pub use generated::*;
pub use home::{Home, is_base_variable};
pub use json::{Json, Timestamp, coerce_arguments, name_of, scalars_as_text};

pub use service::{Manager, ServiceUnit};

/// For gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The request header in which a client states its version.
pub const VERSION_HEADER: &str = "binex-version";

/// The variable in which a client reports its umask, in octal.
pub const UMASK_VARIABLE: &str = "BINEX_UMASK";

/// This process's umask. The system call would change it for a moment, for every thread, so Linux is asked through
/// `/proc` and other systems through a shell.
pub fn current_umask() -> Option<u32> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let octal = match status.lines().find_map(|line| line.strip_prefix("Umask:")) {
        Some(octal) => octal.to_owned(),
        None => {
            String::from_utf8(std::process::Command::new("/bin/sh").args(["-c", "umask"]).output().ok()?.stdout).ok()?
        }
    };
    u32::from_str_radix(octal.trim(), 8).ok()
}

impl RunStatus {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Running | Self::Waiting | Self::Interrupted)
    }
}

impl NodeStatus {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Requested | Self::Running | Self::Waiting | Self::Interrupted)
    }
}

impl Check {
    pub fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self { name: name.into(), status: "ok".into(), detail: detail.into(), required: false, remedy: None }
    }

    pub fn warning(name: &str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { status: "warning".into(), remedy: Some(remedy.into()), ..Self::ok(name, detail) }
    }

    /// Marks a check without which Binex cannot work.
    #[must_use]
    pub fn required(self) -> Self {
        Self { required: true, status: self.status.replace("warning", "error"), ..self }
    }
}

impl Caller {
    /// This process's directory and variables, and its umask as one more of them.
    pub fn current() -> Result<Self> {
        let cwd = std::env::current_dir().map_err(|cause| {
            Error::invalid(format!("cannot read the current directory: {cause}")).with_hint("change to one that exists")
        })?;
        let umask = current_umask().map(|umask| (UMASK_VARIABLE.to_owned(), format!("{umask:03o}")));
        let env = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .chain(umask)
            .collect();
        Ok(Self { cwd: cwd.to_string_lossy().into_owned(), env })
    }
}
