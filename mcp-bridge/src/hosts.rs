//! Registering the bridge in a host's settings. The rest of the settings file keeps its order and its text.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use binex_proto::{Error, Result, user_folder};
use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Host {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
}

impl Host {
    pub fn title(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
        }
    }

    /// The entry that the host has for Binex.
    pub fn registered(self) -> Result<Option<Value>> {
        Ok(Settings::read(&self.settings_path()?)?.binex_entry())
    }

    /// Writes the entry for Binex, and returns the path of the settings file. Whatever an earlier entry had beyond the
    /// command, such as keys in `env`, stays.
    pub fn register(self, new_entry: Value) -> Result<PathBuf> {
        let path = self.settings_path()?;
        let settings = Settings::read(&path)?;
        let mut entry = settings.binex_entry().unwrap_or(json!({}));
        entry["command"] = new_entry["command"].clone();
        entry["args"] = new_entry["args"].clone();
        if !new_entry["env"].is_null() {
            if !entry["env"].is_object() {
                entry["env"] = json!({});
            }
            entry["env"]["BINEX_HOME"] = new_entry["env"]["BINEX_HOME"].clone();
        }
        settings
            .write_with_entry(&path, &entry)
            .map_err(|cause| Error::conflict(format!("cannot write {}: {cause}", path.display())))?;
        Ok(path)
    }

    fn settings_path(self) -> Result<PathBuf> {
        const DESKTOP_SETTINGS: &str = "Claude/claude_desktop_config.json";
        let user = user_folder()?;
        let path = match self {
            Self::ClaudeDesktop if cfg!(target_os = "macos") => {
                user.join("Library/Application Support").join(DESKTOP_SETTINGS)
            }
            Self::ClaudeDesktop => {
                folder_from_variable("XDG_CONFIG_HOME").unwrap_or(user.join(".config")).join(DESKTOP_SETTINGS)
            }
            Self::ClaudeCode => folder_from_variable("CLAUDE_CONFIG_DIR").unwrap_or(user).join(".claude.json"),
            Self::Cursor => user.join(".cursor/mcp.json"),
        };
        // Settings are often a link into a folder of dotfiles.
        Ok(path.canonicalize().unwrap_or(path))
    }
}

fn folder_from_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// An object whose values stay exactly as they were written.
type VerbatimObject = IndexMap<String, Box<RawValue>>;

/// A host's settings file.
struct Settings {
    top_level: VerbatimObject,
    /// The entries of `mcpServers`.
    servers: VerbatimObject,
}

impl Settings {
    /// A file that does not exist counts as empty.
    fn read(path: &Path) -> Result<Self> {
        let text = match std::fs::read_to_string(path) {
            Ok(text) => text,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => String::new(),
            Err(cause) => return Err(unreadable(path, cause)),
        };
        let top_level = parse_object(&text).map_err(|cause| unreadable(path, cause))?;
        let servers_text = top_level.get("mcpServers").map_or("", |servers| servers.get());
        let servers = parse_object(servers_text).map_err(|cause| unreadable(path, cause))?;
        Ok(Self { top_level, servers })
    }

    fn binex_entry(&self) -> Option<Value> {
        let entry = self.servers.get("binex")?;
        serde_json::from_str(entry.get()).ok().filter(Value::is_object)
    }

    fn write_with_entry(mut self, path: &Path, entry: &Value) -> io::Result<()> {
        // serde_json copies a raw value without indenting it, so the two new values are indented here.
        let entry_text = format!("{entry:#}").replace('\n', "\n    ");
        self.servers.insert("binex".into(), RawValue::from_string(entry_text)?);
        let lines: Vec<_> = self.servers.iter().map(|(name, entry)| format!("    {}: {entry}", json!(name))).collect();
        let servers_text = format!("{{\n{}\n  }}", lines.join(",\n"));
        self.top_level.insert("mcpServers".into(), RawValue::from_string(servers_text)?);
        replace_file(path, &serde_json::to_string_pretty(&self.top_level)?)
    }
}

/// Blank text and `null` count as an empty object.
fn parse_object(text: &str) -> serde_json::Result<VerbatimObject> {
    match text.trim_start_matches('\u{feff}').trim() {
        "" | "null" => Ok(VerbatimObject::new()),
        text => serde_json::from_str(text),
    }
}

fn unreadable(path: &Path, cause: impl Display) -> Error {
    Error::invalid(format!("{} cannot be read, and is left as it is: {cause}", path.display()))
        .with_hint("mend it, or add the entry that --print shows yourself")
}

/// Replaces a file's text in one step, and keeps its permissions.
fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.with_file_name("");
    std::fs::create_dir_all(&folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(draft, "{text}")?;
    if let Ok(old) = path.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
