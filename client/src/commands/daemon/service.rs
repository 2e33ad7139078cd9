//! The systemd unit or launchd agent of a home, made from the files in deploy/.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use binex_proto::{DAEMON_VARIABLES, Error, Home, Manager, Result, ServiceUnit, user_folder};

use crate::files;
use crate::print::note;
use crate::session::Session;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum ManagerChoice {
    Systemd,
    Launchd,
}

const THIS_SYSTEMS_MANAGER: ManagerChoice =
    if cfg!(target_os = "macos") { ManagerChoice::Launchd } else { ManagerChoice::Systemd };

/// A service, with the text of the file that defines it.
pub(super) struct ServiceFile {
    pub(super) unit: ServiceUnit,
    pub(super) text: String,
}

impl ServiceFile {
    pub(super) fn new(session: &Session, manager: Option<ManagerChoice>) -> Result<Self> {
        let user = user_folder()?;
        let command = DaemonCommand::new(session)?;
        let base_name = base_name(&session.home, &user);
        let installed = ServiceUnit::of(&session.home);
        match manager.unwrap_or(THIS_SYSTEMS_MANAGER) {
            ManagerChoice::Launchd => {
                let name = service_name(Manager::Launchd, &base_name, installed);
                let file = user.join(format!("Library/LaunchAgents/{name}.plist"));
                let text = command.launchd_text(&name);
                Ok(Self { unit: ServiceUnit { manager: Manager::Launchd, name, file }, text })
            }
            ManagerChoice::Systemd => {
                let name = service_name(Manager::Systemd, &base_name, installed);
                let file = config_folder(session, &user).join("systemd/user").join(&name);
                let text = command.systemd_text();
                Ok(Self { unit: ServiceUnit { manager: Manager::Systemd, name, file }, text })
            }
        }
    }

    /// Fails if the home has a service under the other manager. A home records only one service, so installing this one
    /// would leave that one enabled and forgotten.
    pub(super) fn require_no_other_manager(&self, home: &Home) -> Result<()> {
        if let Some(installed) = ServiceUnit::of(home)
            && installed.manager != self.unit.manager
        {
            let message = format!("{} is installed already, under another manager", installed.file.display());
            return Err(Error::conflict(message).with_hint("run `binex daemon uninstall` first"));
        }
        Ok(())
    }

    /// Writes the files and starts the service. Nothing is left behind if the manager refuses it.
    pub(super) fn install(&self, home: &Home) -> Result<()> {
        home.create()?;
        self.write_files(home).map_err(|cause| files::cannot_write(&self.unit.file, &cause))?;
        let started = self.enable_and_start();
        if started.is_err() {
            let _ = self.unit.disable();
            let _ = remove_files(home, &self.unit);
        }
        started
    }

    fn write_files(&self, home: &Home) -> io::Result<()> {
        files::overwrite(&self.unit.file, &self.text)?;
        std::fs::write(ServiceUnit::record(home), serde_json::to_vec(&self.unit)?)
    }

    fn enable_and_start(&self) -> Result<()> {
        self.unit.enable()?;
        self.unit.start()
    }
}

pub(super) fn uninstall(home: &Home, unit: &ServiceUnit) -> Result<()> {
    if let Err(error) = unit.disable() {
        note!("warning: {}", error.message);
    }
    remove_files(home, unit).map_err(|cause| Error::conflict(format!("cannot remove {}: {cause}", unit.file.display())))
}

fn remove_files(home: &Home, unit: &ServiceUnit) -> io::Result<()> {
    std::fs::remove_file(&unit.file)?;
    std::fs::remove_file(ServiceUnit::record(home))
}

/// A service that is installed already under this manager keeps its name.
fn service_name(manager: Manager, base_name: &str, installed: Option<ServiceUnit>) -> String {
    if let Some(installed) = installed
        && installed.manager == manager
    {
        return installed.name;
    }
    match manager {
        Manager::Launchd => format!("dev.binex.{base_name}"),
        Manager::Systemd => format!("{base_name}.service"),
    }
}

/// Each home has a service of its own, so any home but the default one puts a hash of its path in the name.
fn base_name(home: &Home, user: &Path) -> String {
    if home.path() == user.join(".binex") {
        return "binexd".to_owned();
    }
    let mut hasher = DefaultHasher::new();
    home.path().hash(&mut hasher);
    format!("binexd-{:08x}", hasher.finish() as u32)
}

fn config_folder(session: &Session, user: &Path) -> PathBuf {
    match session.caller.env.get("XDG_CONFIG_HOME") {
        Some(folder) if !folder.is_empty() => PathBuf::from(folder),
        _ => user.join(".config"),
    }
}

/// How a service starts the daemon.
struct DaemonCommand {
    program: String,
    variables: Vec<(&'static str, String)>,
}

impl DaemonCommand {
    fn new(session: &Session) -> Result<Self> {
        let program = binex_proto::daemon_program().to_string_lossy().into_owned();
        let mut variables = vec![("BINEX_HOME", session.home.path().to_string_lossy().into_owned())];
        for &name in DAEMON_VARIABLES {
            if let Some(value) = session.caller.env.get(name) {
                variables.push((name, value.clone()));
            }
        }
        if program.contains(char::is_control) || variables.iter().any(|(_, value)| value.contains(char::is_control)) {
            return Err(Error::invalid("a service's paths and settings cannot hold control characters"));
        }
        Ok(Self { program, variables })
    }

    fn launchd_text(&self, label: &str) -> String {
        let mut entries = String::new();
        for (name, value) in &self.variables {
            entries += &format!("\n    <key>{name}</key><string>{}</string>", escape_xml(value));
        }
        include_str!("../../../templates/dev.binex.binexd.plist")
            .replace(">dev.binex.binexd<", &format!(">{label}<"))
            .replace(">/usr/local/bin/binexd<", &format!(">{}<", escape_xml(&self.program)))
            .replace("<dict></dict>", &format!("<dict>{entries}\n  </dict>"))
    }

    fn systemd_text(&self) -> String {
        let settings: Vec<_> =
            self.variables.iter().map(|(name, value)| quote_for_systemd(&format!("{name}={value}"))).collect();
        include_str!("../../../templates/binexd.service")
            .replace("%h/.cargo/bin/binexd", &quote_for_systemd(&self.program))
            .replace("BINEX_HOME=%h/.binex", &settings.join(" "))
    }
}

fn escape_xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn quote_for_systemd(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_installed_name_is_kept_only_under_its_own_manager() {
        let installed = ServiceUnit { manager: Manager::Systemd, name: "old.service".into(), file: PathBuf::new() };
        assert_eq!(service_name(Manager::Systemd, "binexd", Some(installed.clone())), "old.service");
        assert_eq!(service_name(Manager::Launchd, "binexd", Some(installed)), "dev.binex.binexd");
    }
}
