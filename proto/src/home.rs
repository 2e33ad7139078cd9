//! The folder in which one daemon keeps everything.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::{Error, Result};

const SOCKET: &str = "binexd.sock";
/// macOS allows a socket path 104 bytes, Linux 108.
const MAX_SOCKET_PATH: usize = 100;

#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    /// `path` must be absolute.
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    /// `$BINEX_HOME`, else `~/.binex`.
    pub fn locate() -> Result<Self> {
        let chosen = std::env::var_os("BINEX_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = chosen.or_else(|| Some(std::env::home_dir()?.join(".binex")));
        path.and_then(|path| std::path::absolute(path).ok())
            .map(Self)
            .ok_or_else(|| Error::invalid("cannot find a home folder").with_hint("set BINEX_HOME"))
    }

    pub fn create(&self) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map_err(|cause| self.unusable(&cause))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join(SOCKET)
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("binexd.log")
    }

    /// The file that a daemon keeps locked for as long as it lives.
    pub fn lock_file(&self) -> PathBuf {
        self.0.join("binexd.lock")
    }

    pub fn daemon_lock(&self) -> Result<File> {
        self.open_for_append(self.lock_file())
    }

    pub fn open_for_append(&self, name: impl AsRef<Path>) -> Result<File> {
        let file = OpenOptions::new().create(true).append(true).mode(0o600).open(self.0.join(name));
        file.map_err(|cause| self.unusable(&cause))
    }

    /// Binds or connects to the socket. A home too deep for a socket address is reached through a short-lived link.
    pub fn with_socket_address<T>(&self, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let direct = self.socket();
        if direct.as_os_str().len() <= MAX_SOCKET_PATH {
            return open(&direct);
        }
        let shortcut = tempfile::Builder::new().prefix("binex").tempdir_in("/tmp")?;
        let link = shortcut.path().join("home");
        std::os::unix::fs::symlink(&self.0, &link)?;
        open(&link.join(SOCKET))
    }

    pub fn unusable(&self, cause: &io::Error) -> Error {
        Error::unavailable(format!("cannot use the Binex home {}: {cause}", self.0.display()))
            .with_hint("check its permissions and free space, or set BINEX_HOME to another folder")
    }
}

/// Whether a variable describes the machine, and so may be shared by every project's runs.
pub fn is_base_variable(name: &str, value: &str) -> bool {
    const NAMES: &[&str] = &[
        "PATH",
        "HOME",
        "USER",
        "LOGNAME",
        "TMPDIR",
        "TZ",
        "LANG",
        "LANGUAGE",
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
        "REQUESTS_CA_BUNDLE",
        "CURL_CA_BUNDLE",
        "LC_ALL",
        "LC_CTYPE",
        "LC_COLLATE",
        "LC_MESSAGES",
        "LC_MONETARY",
        "LC_NUMERIC",
        "LC_TIME",
    ];
    let is_proxy = matches!(name.to_lowercase().as_str(), "http_proxy" | "https_proxy" | "all_proxy" | "no_proxy");
    // A proxy address with a password in it is a secret.
    NAMES.contains(&name) || is_proxy && !value.contains('@')
}
