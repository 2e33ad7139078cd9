//! Why the store could not do something.

use std::path::PathBuf;
use std::str::Utf8Error;
use std::sync::Arc;
use std::{fmt, io};

use crate::model::RunId;

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

/// Causes are in an `Arc`, because one failed write is reported to every commit that shared it.
#[derive(Debug, Clone)]
pub(crate) enum StoreError {
    Io(Arc<io::Error>),
    Database(Arc<sled::Error>),
    /// The index cannot be trusted, and is rebuilt.
    IndexInDoubt,
    /// A value cannot be written as JSON, or read from it.
    Json(Arc<serde_json::Error>),
    Head(postcard::Error),
    /// Stored text is not UTF-8.
    NotText(Utf8Error),
    WriterStopped,
    NoSuchRun(RunId),
    UnreadableRun {
        run: RunId,
        cause: Arc<StoreError>,
    },
    /// A segment or a blob does not hold what it should.
    DamagedFile {
        path: PathBuf,
    },
    UnreadableFile {
        path: PathBuf,
        cause: Arc<io::Error>,
    },
    /// No whole record holds a content that is named.
    LostContent,
    /// The folder of the current generation does not exist.
    MissingGeneration {
        name: String,
    },
    MissingPointer {
        path: PathBuf,
    },
    /// The store or a backup names a format that this Binex does not know.
    NewerFormat {
        found: String,
        newest_known: u32,
    },
    RecordTooLarge,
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

    /// Whether something that was stored is lost, so that another try would be of no use.
    pub(crate) fn is_damage(&self) -> bool {
        if let Self::UnreadableRun { cause, .. } = self {
            return cause.is_damage();
        }
        if let Self::UnreadableFile { cause, .. } = self {
            return cause.kind() == io::ErrorKind::NotFound;
        }
        matches!(self, Self::DamagedFile { .. } | Self::LostContent | Self::Json(_))
    }

    fn cause(&self) -> String {
        const ADVICE: &str = "restore it from a backup, or run its node again";
        match self {
            Self::Io(cause) => cause.to_string(),
            Self::Database(cause) => format!("{cause}, in its index; `binex daemon restart` rebuilds that"),
            Self::IndexInDoubt => {
                "it is not known to be whole, or was made for another version or time zone".to_owned()
            }
            Self::Json(cause) => cause.to_string(),
            Self::Head(cause) => cause.to_string(),
            Self::NotText(cause) => cause.to_string(),
            Self::WriterStopped => "it has been closed".to_owned(),
            Self::NoSuchRun(run) => format!("{run} has been removed"),
            Self::UnreadableRun { run, cause } => format!("the records of {run} cannot be read: {}", cause.cause()),
            Self::DamagedFile { path } => format!("{} is damaged; {ADVICE}", path.display()),
            Self::UnreadableFile { path, cause } => format!("{} cannot be read ({cause}); {ADVICE}", path.display()),
            Self::LostContent => format!("a stored content is damaged or gone; {ADVICE}"),
            Self::MissingGeneration { name } => format!("its folder `{name}` is gone; `binex restore` a backup"),
            Self::MissingPointer { path } => {
                format!("{} is gone; write the name of the `data` folder to use into it", path.display())
            }
            Self::NewerFormat { found, newest_known } => format!(
                "it has format {found}, and this Binex reads formats up to {newest_known}; upgrade Binex to open it"
            ),
            Self::RecordTooLarge => "a record is over 4 GiB".to_owned(),
            Self::BadBackup { path, reason } => format!("{} is not a whole Binex backup: {reason}", path.display()),
        }
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The rest of the store can be used when a part of it is lost.
        let opening =
            if self.is_damage() || matches!(self, Self::NoSuchRun(_)) { "" } else { "the store cannot be used: " };
        write!(f, "{opening}{}", self.cause())
    }
}

impl From<io::Error> for StoreError {
    fn from(cause: io::Error) -> Self {
        Self::Io(Arc::new(cause))
    }
}

impl From<sled::Error> for StoreError {
    fn from(cause: sled::Error) -> Self {
        let sled::Error::Io(cause) = cause else { return Self::Database(Arc::new(cause)) };
        // When sled repeats an error, it keeps the kind and puts a debug dump in place of the message.
        if cause.kind() == io::ErrorKind::StorageFull {
            return io::Error::from(rustix::io::Errno::NOSPC).into();
        }
        cause.into()
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(cause: serde_json::Error) -> Self {
        Self::Json(Arc::new(cause))
    }
}

impl From<postcard::Error> for StoreError {
    fn from(cause: postcard::Error) -> Self {
        Self::Head(cause)
    }
}

impl From<Utf8Error> for StoreError {
    fn from(cause: Utf8Error) -> Self {
        Self::NotText(cause)
    }
}
