//! A home as one tar file: its records, blobs, workspaces and `config.yaml`, but not `.env`, the token or the key
//! for sealed secrets. The records are the log as it stands at one moment. A restore rebuilds the index from them.
//!
//! The file's last entry, its trailer, holds the format and a hash of all the bytes before that entry. So a backup that
//! is cut short, damaged or from a newer Binex is refused before anything is unpacked.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::error::{Result, StoreError};
use super::generation::FINGERPRINT_KEY_FILE;
use super::handle::{BLOBS_FOLDER, Store};
use super::log::{Found, scan};
use super::migration::{self, FORMAT, FORMAT_FILE};
use super::records::SEGMENTS_FOLDER;
use crate::files::{SteadyWriter, sync_folder};

/// The folder in a backup that holds a generation.
pub(super) const RECORDS_FOLDER: &str = "records";
/// The folders of a home that a backup holds as they are.
pub(super) const HOME_FOLDERS: [&str; 2] = [BLOBS_FOLDER, "workspaces"];
pub(super) const CONFIG_FILE: &str = "config.yaml";
const TRAILER_ENTRY: &str = "binex-backup";
const MAX_TRAILER_BYTES: u64 = 100;

const BUFFER_BYTES: usize = 1 << 20;

type Archive<'a> = tar::Builder<BufWriter<HashingWriter<'a>>>;

struct HashingWriter<'a> {
    file: SteadyWriter<'a>,
    hasher: blake3::Hasher,
}

struct Trailer {
    /// Where the entry starts in the file.
    position: u64,
    text: String,
}

pub(crate) struct WrittenBackup {
    pub(crate) bytes: u64,
    /// The store's files that have a damaged record. The backup holds them as they are.
    pub(crate) damaged: Vec<PathBuf>,
}

impl Store {
    /// Writes a backup to a file that must not exist yet. This blocks, and no sweep may run meanwhile.
    pub(crate) fn back_up(&self, path: &Path) -> Result<WrittenBackup> {
        let folder = path.with_file_name("");
        let draft = tempfile::Builder::new().prefix("binex-unfinished-backup-").tempfile_in(&folder)?;
        let writer = HashingWriter { file: SteadyWriter::new(draft.as_file()), hasher: blake3::Hasher::new() };
        let mut archive = tar::Builder::new(BufWriter::with_capacity(BUFFER_BYTES, writer));
        archive.follow_symlinks(false);
        // Blobs come after the records, so that each one which those name is there.
        let damaged = self.append_records(&mut archive)?;
        append_home_files(&mut archive, &self.home)?;
        append_trailer(&mut archive)?;
        archive.into_inner()?.flush()?;
        draft.as_file().sync_all()?;

        let file = draft.persist_noclobber(path).map_err(|cause| io::Error::other(cause.to_string()))?;
        sync_folder(&folder)?;
        Ok(WrittenBackup { bytes: file.metadata()?.len(), damaged })
    }

    /// Returns the segments that are damaged.
    fn append_records(&self, archive: &mut Archive) -> Result<Vec<PathBuf>> {
        let records = &self.records;
        let end = records.writer.paused(|appender| Ok(appender.end()))?;
        let folder = Path::new(RECORDS_FOLDER);
        for name in [FORMAT_FILE, FINGERPRINT_KEY_FILE] {
            archive.append_path_with_name(records.folder.join(name), folder.join(name))?;
        }
        let mut buffer = Vec::new();
        let mut damaged = Vec::new();
        for number in records.segments.numbers()?.into_iter().filter(|&number| number <= end.segment()) {
            records.segments.read_whole(number, &mut buffer)?;
            if number == end.segment() {
                buffer.truncate(end.offset() as usize);
            }
            let path = records.segments.path_of(number);
            append_bytes(archive, &folder.join(SEGMENTS_FOLDER).join(path.file_name().unwrap_or_default()), &buffer)?;
            if scan(&buffer).any(|found| matches!(found, Found::Damage(_))) {
                damaged.push(path);
            }
        }
        Ok(damaged)
    }
}

impl Write for HashingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn append_home_files(archive: &mut Archive, home: &Path) -> io::Result<()> {
    for folder in HOME_FOLDERS {
        for entry in WalkDir::new(home.join(folder)).into_iter().flatten() {
            let name = entry.path().strip_prefix(home).map_err(io::Error::other)?;
            // Runs go on meanwhile, so one of their drafts may be gone by the time it is read.
            if let Err(cause) = archive.append_path_with_name(entry.path(), name)
                && cause.kind() != io::ErrorKind::NotFound
            {
                return Err(cause);
            }
        }
    }
    let config = home.join(CONFIG_FILE);
    if config.exists() {
        archive.append_file(CONFIG_FILE, &mut File::open(config)?)?;
    }
    Ok(())
}

fn append_trailer(archive: &mut Archive) -> io::Result<()> {
    archive.get_mut().flush()?;
    let text = format!("{FORMAT} {}\n", archive.get_ref().get_ref().hasher.finalize());
    append_bytes(archive, Path::new(TRAILER_ENTRY), text.as_bytes())
}

fn append_bytes(archive: &mut Archive, name: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(bytes.len() as u64);
    header.set_mode(0o600);
    archive.append_data(&mut header, name, bytes)
}

/// Checks a backup against its trailer, and then unpacks it into a folder.
pub(super) fn unpack(backup: &Path, destination: &Path) -> Result<()> {
    let bad_backup = |reason: String| StoreError::BadBackup { path: backup.to_owned(), reason };
    let trailer = read_trailer(backup).map_err(|cause| bad_backup(cause.to_string()))?;
    let (format, hash) = trailer.text.trim().split_once(' ').unwrap_or((&trailer.text, ""));
    migration::parse_format(format)?;
    if hash != hash_of_start(backup, trailer.position)? {
        return Err(bad_backup("it is damaged".to_owned()));
    }
    tar::Archive::new(File::open(backup)?).unpack(destination)?;
    Ok(())
}

fn read_trailer(backup: &Path) -> io::Result<Trailer> {
    let mut archive = tar::Archive::new(File::open(backup)?);
    for entry in archive.entries_with_seek()?.flatten() {
        if &*entry.path_bytes() == TRAILER_ENTRY.as_bytes() {
            let position = entry.raw_header_position();
            let text = io::read_to_string(entry.take(MAX_TRAILER_BYTES))?;
            return Ok(Trailer { position, text });
        }
    }
    Err(io::Error::other("its last entry is missing"))
}

/// The hash of a file's first `length` bytes.
fn hash_of_start(path: &Path, length: u64) -> io::Result<String> {
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(File::open(path)?.take(length))?;
    Ok(hasher.finalize().to_string())
}
