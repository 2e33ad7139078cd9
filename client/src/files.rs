//! Writing the files that commands make.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use binex_proto::{Error, Result};
use serde_json::json;

use crate::print::{out, safe};
use crate::session::Session;

pub(crate) struct NewFile<'a> {
    pub(crate) path: PathBuf,
    pub(crate) text: &'a str,
}

/// Writes all the files, or none if one exists already. It then prints their names and `next_step`.
pub(crate) fn create_all(session: &Session, files: &[NewFile], next_step: &str) -> Result<()> {
    if let Some(existing) = files.iter().find(|file| file.path.exists()) {
        let message = format!("{} exists already", existing.path.display());
        return Err(Error::conflict(message).with_hint("choose another name or folder"));
    }
    for file in files {
        create(file).map_err(|cause| cannot_write(&file.path, &cause))?;
    }
    let names: Vec<_> = files.iter().map(|file| file.path.to_string_lossy()).collect();
    session.show(&json!({"files": names}), |_| out!("Wrote {}.\n{next_step}", safe(&names.join(", "))));
    Ok(())
}

fn create(file: &NewFile) -> io::Result<()> {
    create_folder_of(&file.path)?;
    File::create_new(&file.path)?.write_all(file.text.as_bytes())
}

/// Writes a file, in place of any that is there. Its folder is created if need be.
pub(crate) fn overwrite(path: &Path, text: &str) -> io::Result<()> {
    create_folder_of(path)?;
    std::fs::write(path, text)
}

fn create_folder_of(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path.with_file_name(""))
}

pub(crate) fn cannot_write(path: &Path, cause: &io::Error) -> Error {
    Error::conflict(format!("cannot write {}: {cause}", path.display()))
}
