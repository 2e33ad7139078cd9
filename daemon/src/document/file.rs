//! Reads a file's text, and tells its format from its name.

use std::fs::File;
use std::io::{self, Read as _};
use std::path::Path;

use binex_proto::{Error, ErrorKind, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Yaml,
    Json,
}

impl Format {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "yaml" | "yml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}

/// Reads a text file however it was saved: with or without a byte-order mark, with any line ending.
pub(crate) fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let name = path.display();
    // Opening a pipe or a device could block for ever.
    let metadata = path.metadata().map_err(|cause| unreadable(path, &cause))?;
    if !metadata.is_file() {
        return Err(Error::invalid(format!("{name} is not a file")));
    }
    let bytes = read_at_most(path, metadata.len(), max_bytes + 1).map_err(|cause| unreadable(path, &cause))?;
    if bytes.len() as u64 > max_bytes {
        return Err(Error::invalid(format!("{name} is over the limit of {} MB", max_bytes >> 20))
            .with_hint("raise `limits.file_mb` in config.yaml"));
    }
    let (text, _encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(Error::invalid(format!("{name} is not UTF-8 text")).with_hint("save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn read_at_most(path: &Path, expected_bytes: u64, max_bytes: u64) -> io::Result<Vec<u8>> {
    // With room to spare, one read gets it all and the next finds the end.
    let mut bytes = Vec::with_capacity(expected_bytes.min(max_bytes) as usize + 1);
    File::open(path)?.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn unreadable(path: &Path, cause: &io::Error) -> Error {
    let name = path.display();
    if cause.kind() == io::ErrorKind::NotFound {
        Error::new(ErrorKind::FileNotFound, format!("{name} does not exist"))
    } else {
        Error::invalid(format!("cannot read {name}: {cause}"))
    }
}
