//! The service that runs a home's daemon, if one is installed.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::{Error, Home, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Manager {
    Systemd,
    Launchd,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ServiceUnit {
    pub manager: Manager,
    pub name: String,
    pub file: PathBuf,
}

impl ServiceUnit {
    /// The file in a home that records which service is installed for it.
    pub fn record(home: &Home) -> PathBuf {
        home.path().join("service.json")
    }

    /// The home's service, unless none was installed or its file has been deleted.
    pub fn of(home: &Home) -> Option<Self> {
        let record = std::fs::read(Self::record(home)).ok()?;
        let unit: Self = serde_json::from_slice(&record).ok()?;
        if unit.file.exists() { Some(unit) } else { None }
    }

    /// Makes the service start at login.
    pub fn enable(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => {
                self.manager.run(&["daemon-reload"])?;
                self.manager.run(&["enable", &self.name])
            }
            Manager::Launchd => {
                let _ = self.disable();
                self.manager.run(&["bootstrap", &launchd_domain(), &self.file.to_string_lossy()])
            }
        }
    }

    pub fn disable(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => self.manager.run(&["disable", "--now", &self.name]),
            Manager::Launchd => self.manager.run(&["bootout", &self.launchd_target()]),
        }
    }

    pub fn start(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => {
                // systemd refuses a sixth start within ten seconds. That limit is for crash loops, so the count is
                // reset. The reset fails for a unit that is not loaded, which has no count.
                let _ = self.manager.run(&["reset-failed", &self.name]);
                self.manager.run(&["start", &self.name])
            }
            Manager::Launchd => self.manager.run(&["kickstart", &self.launchd_target()]),
        }
    }

    /// The process that the manager is running for the service, if any.
    pub fn pid(&self) -> Result<Option<u32>> {
        let pid = match self.manager {
            Manager::Systemd => {
                let properties = self.manager.output_of(&["show", "--property=MainPID", &self.name])?;
                number_after("MainPID=", &properties)
            }
            Manager::Launchd => {
                let description = self.manager.output_of(&["print", &self.launchd_target()])?;
                number_after("pid = ", &description)
            }
        };
        Ok(pid.filter(|&pid| pid != 0))
    }

    fn launchd_target(&self) -> String {
        format!("{}/{}", launchd_domain(), self.name)
    }
}

impl Manager {
    fn run(self, arguments: &[&str]) -> Result<()> {
        self.output_of(arguments)?;
        Ok(())
    }

    /// Runs the manager's command, and returns its stdout.
    fn output_of(self, arguments: &[&str]) -> Result<String> {
        let program = match self {
            Self::Systemd => "systemctl",
            Self::Launchd => "launchctl",
        };
        let mut command = Command::new(program);
        if self == Self::Systemd {
            command.arg("--user");
        }
        // A desktop host's bare environment does not say where the user's manager is.
        let runtime_folder = std::env::var("XDG_RUNTIME_DIR").unwrap_or(format!("/run/user/{}", uid()));
        command.args(arguments).env("XDG_RUNTIME_DIR", runtime_folder).stdin(Stdio::null());
        let problem = match command.output() {
            Ok(output) if output.status.success() => return Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(cause) => cause.to_string(),
        };
        Err(Error::unavailable(format!("`{program} {}` failed: {problem}", arguments.join(" ")))
            .with_hint("Binex needs no service: any command starts the daemon"))
    }
}

/// The number on the first line that consists of the label and a number.
fn number_after(label: &str, output: &str) -> Option<u32> {
    output.lines().find_map(|line| line.trim().strip_prefix(label)?.parse().ok())
}

fn uid() -> u32 {
    rustix::process::getuid().as_raw()
}

fn launchd_domain() -> String {
    format!("gui/{}", uid())
}
