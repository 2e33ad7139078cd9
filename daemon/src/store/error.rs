//! Why the store could not do something.

use std::path::PathBuf;
use std::str::Utf8Error;
use std::sync::Arc;
use std::{fmt, io};

use tokio::sync::oneshot::error::RecvError;

use crate::model::RunId;

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

/// Causes are in an `Arc`, because one failed write is reported to every commit that shared it.
#[derive(Debug, Clone)]
pub(crate) enum StoreError {
    Io(Arc<io::Error>),
    Database(Arc<sled::Error>),
    /// A value cannot be written as JSON, or read from it.
    Json(Arc<serde_json::Error>),
    /// Stored text is not UTF-8.
    NotText(Utf8Error),
    /// The writer thread ended without acknowledging a write.
    WriterStopped(RecvError),
    DamagedRun {
        run: RunId,
        cause: Arc<serde_json::Error>,
    },
    /// A blob's content does not have the hash that is its name.
    DamagedBlob {
        path: PathBuf,
    },
    UnreadableBlob {
        path: PathBuf,
        cause: Arc<io::Error>,
    },
    /// The folder of the current generation does not exist.
    MissingGeneration {
        name: String,
    },
    /// The store or a backup names a format that this Binex does not know.
    NewerFormat {
        found: String,
        newest_known: u32,
    },
    RecordTooLarge {
        max_bytes: usize,
    },
    BadBackup {
        path: PathBuf,
        reason: String,
    },
}

impl StoreError {
    /// The message without its opening, "the store cannot be used".
    pub(crate) fn into_cause(self) -> String {
        self.cause()
    }

    fn cause(&self) -> String {
        const BLOB_ADVICE: &str = "restore it from a backup, or run its node again";
        match self {
            Self::Io(cause) => cause.to_string(),
            Self::Database(cause) => cause.to_string(),
            Self::Json(cause) => cause.to_string(),
            Self::NotText(cause) => cause.to_string(),
            Self::WriterStopped(cause) => cause.to_string(),
            Self::DamagedRun { run, cause } => format!("the records of {run} cannot be read: {cause}"),
            Self::DamagedBlob { path } => format!("{} is damaged; {BLOB_ADVICE}", path.display()),
            Self::UnreadableBlob { path, cause } => {
                format!("{} cannot be read ({cause}); {BLOB_ADVICE}", path.display())
            }
            Self::MissingGeneration { name } => format!("its folder `{name}` is gone; `binex restore` a backup"),
            Self::NewerFormat { found, newest_known } => format!(
                "it has format {found}, and this Binex reads formats up to {newest_known}; upgrade Binex to open it"
            ),
            Self::RecordTooLarge { max_bytes } => format!("a record is over {max_bytes} bytes"),
            Self::BadBackup { path, reason } => format!("{} is not a whole Binex backup: {reason}", path.display()),
        }
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the store cannot be used: {}", self.cause())
    }
}

impl From<io::Error> for StoreError {
    fn from(cause: io::Error) -> Self {
        Self::Io(Arc::new(cause))
    }
}

impl From<sled::Error> for StoreError {
    fn from(cause: sled::Error) -> Self {
        Self::Database(Arc::new(cause))
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(cause: serde_json::Error) -> Self {
        Self::Json(Arc::new(cause))
    }
}

impl From<Utf8Error> for StoreError {
    fn from(cause: Utf8Error) -> Self {
        Self::NotText(cause)
    }
}
