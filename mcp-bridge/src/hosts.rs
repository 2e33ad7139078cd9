//! Registering the bridge in a host's settings.

use std::io::Write;
use std::path::PathBuf;

use binex_proto::{Error, Home, Result};
use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{DEFAULT_WAIT, Options};

/// An object whose values stay exactly as they were written.
type Verbatim = IndexMap<String, Box<RawValue>>;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Host {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
}

impl Options {
    /// How a host starts the bridge with these options, from any folder and with no `PATH`.
    pub fn entry(&self) -> Result<Value> {
        let program = std::env::current_exe().map_err(|cause| Error::internal(cause.to_string()))?;
        let mut arguments = vec!["mcp".to_owned(), "serve".to_owned()];
        arguments.extend(self.project()?.into_iter().flat_map(|folder| ["--project".into(), folder]));
        arguments.extend((self.wait != DEFAULT_WAIT).then(|| format!("--wait={}", self.wait)));
        arguments.extend(self.allow_approvals.then(|| "--allow-approvals".into()));
        let mut entry = json!({"command": program.to_string_lossy(), "args": arguments});
        if std::env::var_os("BINEX_HOME").is_some() {
            entry["env"] = json!({"BINEX_HOME": Home::locate()?.path().to_string_lossy()});
        }
        Ok(entry)
    }
}

impl Host {
    pub fn title(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
        }
    }

    fn config(self) -> Result<PathBuf> {
        let user =
            std::env::home_dir().ok_or_else(|| Error::invalid("cannot find your home folder").with_hint("set HOME"))?;
        let chosen = |name| std::env::var_os(name).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let desktop = "Claude/claude_desktop_config.json";
        let path = match self {
            Self::ClaudeDesktop if cfg!(target_os = "macos") => user.join("Library/Application Support").join(desktop),
            Self::ClaudeDesktop => chosen("XDG_CONFIG_HOME").unwrap_or(user.join(".config")).join(desktop),
            Self::ClaudeCode => chosen("CLAUDE_CONFIG_DIR").unwrap_or(user).join(".claude.json"),
            Self::Cursor => user.join(".cursor/mcp.json"),
        };
        // Settings are often a link into a folder of dotfiles.
        Ok(path.canonicalize().unwrap_or(path))
    }

    /// The whole file, and its servers.
    fn read(self) -> Result<(Verbatim, Verbatim)> {
        let path = self.config()?;
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("{} cannot be read, and is left as it is: {cause}", path.display()))
                .with_hint("mend it, or add the entry that --print shows yourself")
        };
        let text = match std::fs::read_to_string(&path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => String::new(),
            other => other.map_err(|cause| unusable(&cause))?,
        };
        let parse = |text: &str| match text.trim_start_matches('\u{feff}').trim() {
            "" | "null" => Ok(Verbatim::new()),
            text => serde_json::from_str(text).map_err(|cause| unusable(&cause)),
        };
        let all = parse(&text)?;
        let servers = parse(all.get("mcpServers").map_or("", |servers| servers.get()))?;
        Ok((all, servers))
    }

    /// The entry that the host has for Binex.
    pub fn registered(self) -> Result<Option<Value>> {
        Ok(self
            .read()?
            .1
            .get("binex")
            .and_then(|entry| serde_json::from_str(entry.get()).ok())
            .filter(Value::is_object))
    }

    /// Returns the file. What an earlier entry had beyond the command, such as keys in `env`, stays.
    pub fn register(self, new: Value) -> Result<PathBuf> {
        let (path, (mut all, mut servers)) = (self.config()?, self.read()?);
        let mut entry = self.registered()?.unwrap_or(json!({}));
        (entry["command"], entry["args"]) = (new["command"].clone(), new["args"].clone());
        if !new["env"].is_null() {
            entry["env"] = Some(entry["env"].take()).filter(Value::is_object).unwrap_or(json!({}));
            entry["env"]["BINEX_HOME"] = new["env"]["BINEX_HOME"].clone();
        }
        let mut write = || {
            servers.insert("binex".into(), RawValue::from_string(format!("{entry:#}").replace('\n', "\n    "))?);
            let lines: Vec<_> = servers.iter().map(|(name, entry)| format!("    {}: {entry}", json!(name))).collect();
            all.insert("mcpServers".into(), RawValue::from_string(format!("{{\n{}\n  }}", lines.join(",\n")))?);
            let folder = path.with_file_name("");
            std::fs::create_dir_all(&folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(draft, "{}", serde_json::to_string_pretty(&all)?)?;
            path.metadata().into_iter().try_for_each(|old| draft.as_file().set_permissions(old.permissions()))?;
            draft.as_file().sync_all()?;
            std::io::Result::Ok(draft.persist(&path)?)
        };
        write().map_err(|cause| Error::conflict(format!("cannot write {}: {cause}", path.display())))?;
        Ok(path)
    }
}
