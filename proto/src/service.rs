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
    /// The file in the home that describes it.
    pub fn record(home: &Home) -> PathBuf {
        home.path().join("service.json")
    }

    pub fn of(home: &Home) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(Self::record(home)).ok()?).ok().filter(|unit: &Self| unit.file.exists())
    }

    /// Makes it start at login.
    pub fn enable(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => self.tell(&["daemon-reload"]).and_then(|()| self.tell(&["enable", &self.name])),
            Manager::Launchd => {
                let _ = self.disable();
                self.tell(&["bootstrap", &domain(), &self.file.to_string_lossy()])
            }
        }
    }

    pub fn disable(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => self.tell(&["disable", "--now", &self.name]),
            Manager::Launchd => self.tell(&["bootout", &format!("{}/{}", domain(), self.name)]),
        }
    }

    pub fn start(&self) -> Result<()> {
        match self.manager {
            Manager::Systemd => {
                // systemd refuses a sixth start within ten seconds. That is for crash loops, so the count starts anew.
                // This fails for a unit that is not loaded, which has no count.
                let _ = self.tell(&["reset-failed", &self.name]);
                self.tell(&["start", &self.name])
            }
            Manager::Launchd => self.tell(&["kickstart", &format!("{}/{}", domain(), self.name)]),
        }
    }

    /// The process that the manager is running for it, if any.
    pub fn pid(&self) -> Result<Option<u32>> {
        let (said, label) = match self.manager {
            Manager::Systemd => (self.ask(&["show", "--property=MainPID", &self.name])?, "MainPID="),
            Manager::Launchd => (self.ask(&["print", &format!("{}/{}", domain(), self.name)])?, "pid = "),
        };
        let pid = said.lines().find_map(|line| line.trim().strip_prefix(label)?.parse().ok());
        Ok(pid.filter(|&pid| pid != 0))
    }

    fn tell(&self, arguments: &[&str]) -> Result<()> {
        self.ask(arguments).map(drop)
    }

    /// Runs the manager's command, and gives its output.
    fn ask(&self, arguments: &[&str]) -> Result<String> {
        let (program, scope) = match self.manager {
            Manager::Systemd => ("systemctl", Some("--user")),
            Manager::Launchd => ("launchctl", None),
        };
        // A desktop host's bare environment does not say where the user's manager is.
        let runtime = std::env::var("XDG_RUNTIME_DIR").unwrap_or(format!("/run/user/{}", uid()));
        let mut command = Command::new(program);
        let said =
            match command.args(scope).args(arguments).env("XDG_RUNTIME_DIR", runtime).stdin(Stdio::null()).output() {
                Ok(output) if output.status.success() => {
                    return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
                }
                Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
                Err(cause) => cause.to_string(),
            };
        Err(Error::unavailable(format!("`{program} {}` failed: {said}", arguments.join(" ")))
            .with_hint("Binex needs no service: any command starts the daemon"))
    }
}

fn uid() -> u32 {
    rustix::process::getuid().as_raw()
}

fn domain() -> String {
    format!("gui/{}", uid())
}
