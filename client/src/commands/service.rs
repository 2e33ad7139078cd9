//! The systemd unit or launchd agent of a home, made from the files in deploy/.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use binex_proto::{DAEMON_VARIABLES, Error, Manager, Result, ServiceUnit};

use crate::session::Session;

pub(super) fn describe(session: &Session, manager: Option<&str>) -> Result<(ServiceUnit, String)> {
    let user =
        std::env::home_dir().ok_or_else(|| Error::invalid("cannot find your home folder").with_hint("set HOME"))?;
    let (home, program) = (session.home.path(), binex_proto::daemon_program().to_string_lossy().into_owned());
    let mut variables = vec![("BINEX_HOME", home.to_string_lossy().into_owned())];
    variables.extend(DAEMON_VARIABLES.iter().filter_map(|&name| Some((name, session.caller.env.get(name)?.clone()))));
    if variables.iter().map(|(_, value)| value).chain([&program]).any(|text| text.contains(char::is_control)) {
        return Err(Error::invalid("a service's paths and settings cannot hold control characters"));
    }
    // Each home has a service of its own.
    let mut hasher = DefaultHasher::new();
    home.hash(&mut hasher);
    let name = if home == user.join(".binex") {
        "binexd".to_owned()
    } else {
        format!("binexd-{:08x}", hasher.finish() as u32)
    };
    let installed = ServiceUnit::of(&session.home).map(|unit| unit.name);
    if manager.map_or(cfg!(target_os = "macos"), |manager| manager == "launchd") {
        let name = installed.unwrap_or(format!("dev.binex.{name}"));
        let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let entries: String = variables
            .iter()
            .map(|(name, value)| format!("\n    <key>{name}</key><string>{}</string>", escaped(value)))
            .collect();
        let text = include_str!("../../templates/dev.binex.binexd.plist")
            .replace(">dev.binex.binexd<", &format!(">{name}<"))
            .replace(">/usr/local/bin/binexd<", &format!(">{}<", escaped(&program)))
            .replace("<dict></dict>", &format!("<dict>{entries}\n  </dict>"));
        return Ok((
            ServiceUnit {
                manager: Manager::Launchd,
                file: user.join(format!("Library/LaunchAgents/{name}.plist")),
                name,
            },
            text,
        ));
    }
    let name = installed.unwrap_or(format!("{name}.service"));
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"));
    let settings = Vec::from_iter(variables.iter().map(|(name, value)| quoted(&format!("{name}={value}")))).join(" ");
    let text = include_str!("../../templates/binexd.service")
        .replace("%h/.cargo/bin/binexd", &quoted(&program))
        .replace("BINEX_HOME=%h/.binex", &settings);
    let config = session
        .caller
        .env
        .get("XDG_CONFIG_HOME")
        .filter(|folder| !folder.is_empty())
        .map_or(user.join(".config"), PathBuf::from);
    Ok((ServiceUnit { manager: Manager::Systemd, file: config.join("systemd/user").join(&name), name }, text))
}

/// Leaves nothing behind if the manager refuses it.
pub(super) fn install(session: &Session, unit: &ServiceUnit, text: &str) -> Result<()> {
    session.home.create()?;
    let write = || {
        std::fs::create_dir_all(unit.file.with_file_name(""))?;
        std::fs::write(&unit.file, text)?;
        std::fs::write(ServiceUnit::record(&session.home), serde_json::to_vec(unit)?)
    };
    write().map_err(|cause| Error::conflict(format!("cannot write {}: {cause}", unit.file.display())))?;
    unit.enable().and_then(|()| unit.start()).inspect_err(|_| {
        let _ = (unit.disable(), remove_files(session, unit));
    })
}

pub(super) fn uninstall(session: &Session, unit: &ServiceUnit) -> Result<()> {
    unit.disable().unwrap_or_else(|error| crate::print::note!("warning: {}", error.message));
    remove_files(session, unit)
        .map_err(|cause| Error::conflict(format!("cannot remove {}: {cause}", unit.file.display())))
}

fn remove_files(session: &Session, unit: &ServiceUnit) -> std::io::Result<()> {
    std::fs::remove_file(&unit.file).and_then(|()| std::fs::remove_file(ServiceUnit::record(&session.home)))
}
