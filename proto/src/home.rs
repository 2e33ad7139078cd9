//! The folder in which one daemon keeps everything.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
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
        let not_found = || Error::invalid("cannot find a home folder").with_hint("set BINEX_HOME");
        let path = match std::env::var_os("BINEX_HOME") {
            Some(chosen) if !chosen.is_empty() => PathBuf::from(chosen),
            _ => std::env::home_dir().ok_or_else(not_found)?.join(".binex"),
        };
        std::path::absolute(path).map(Self).map_err(|_| not_found())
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

    /// Connects to the daemon's socket. Returns `None` if no daemon listens on it.
    pub(crate) fn connect_socket(&self) -> Result<Option<UnixStream>> {
        match self.with_socket_address(|address| UnixStream::connect(address)) {
            Ok(socket) => Ok(Some(socket)),
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
                Ok(None)
            }
            Err(cause) => Err(self.unusable(&cause)),
        }
    }

    /// The error for a failed read or write in the home.
    pub fn unusable(&self, cause: &io::Error) -> Error {
        Error::unavailable(format!("cannot use the Binex home {}: {cause}", self.0.display()))
            .with_hint("check its permissions and free space, or set BINEX_HOME to another folder")
    }
}

/// The user's own folder, `~`.
pub fn user_folder() -> Result<PathBuf> {
    std::env::home_dir().ok_or_else(|| Error::invalid("cannot find your home folder").with_hint("set HOME"))
}
